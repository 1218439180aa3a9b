"""A notifier whose passes the test runs one by one, on real Postgres, SMTP and HTTP servers."""

import html
import json
import textwrap
from contextlib import AsyncExitStack
from uuid import uuid4

import pytest

from gateway.notifier import Watcher
from gateway.notifier.channels import configured_channels
from gateway.notifier.courier import Courier
from gateway.notifier.monitors import Monitors
from gateway.store import Database
from gateway.store.incidents import list_incidents
from tests.support import Site

PROJECT = """
[sources.shop]
sender = "hmac"
secrets = ["the-shop-secret"]
header = "X-Signature"
id_from = "body.id"

[consumers.fulfil]
handler = "handlers:fulfil"
sources = ["shop"]
concurrency = 3
"""


class Inbox:
    """What people get, by email and on Slack."""

    def __init__(self, smtp, http_server):
        self.smtp, self.http = smtp, http_server

    def settings(self, **changes):
        settings = {
            "smtp_url": self.smtp.url,
            "email_from": "gateway@example.com",
            "email_to": ["ops@example.com"],
            "slack_url": f"{self.http.url}/slack/hook-secret",
            "heartbeat_url": f"{self.http.url}/heartbeat",
        } | changes
        return "[notifier]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())

    @property
    def subjects(self):
        return [message["Subject"].strip().removeprefix("[gateway] ") for message in self.smtp.messages]

    @property
    def emails(self):
        return [message.get_content().replace("\r\n", "\n") for message in self.smtp.messages]

    @property
    def slack(self):
        return [request.json()["text"] for request in self.http.requests_to("/slack/hook-secret")]

    @property
    def slack_subjects(self):
        return [html.unescape(text).partition("\n")[0].removeprefix("[gateway] ") for text in self.slack]


class Notifier:
    def __init__(self, config, db):
        self.config, self.db = config, db
        self.watcher, self.monitors = Watcher(config, db), Monitors(config, db)
        self.couriers = [
            Courier(db, channel, self.watcher.blindness, config.notifier.interval)
            for channel in configured_channels(config)
        ]

    async def deliver(self):
        for courier in self.couriers:
            while await courier.one_pass():
                pass

    async def tick(self):
        await self.watcher.one_pass()
        await self.deliver()

    async def incidents(self):
        return await list_incidents(self.db, resolved=100, journal=True)


class Desk:
    """Sets the scene in the database, with a sweeper and a worker that stay alive until told otherwise."""

    def __init__(self, site, inbox, stack):
        self.site, self.inbox, self.sql, self._stack = site, inbox, site.fetch, stack

    async def notifier(self, more="", *, project=PROJECT, **settings):
        self.site.configure(f"{project}\n{textwrap.dedent(more)}\n{self.inbox.settings(**settings)}")
        config = self.site.config()
        db = await self._stack.enter_async_context(Database(config.database_url, size=2, index_only=True))
        return Notifier(config, db)

    async def process(self, role, digest="same", **details):
        await self.sql(
            "INSERT INTO gateway.processes VALUES ($1, $2, 'pod', 1, '1', $3, now(), now() + '1 year', $4)",
            *(uuid4(), role, digest, json.dumps(details)),
        )

    async def jobs(self, count=1, *, consumer="fulfil", state="waiting", age=0, event_id=None, **columns):
        """Events with one job each, due `age` seconds ago. Returns the first event's number."""
        then = f"now() - interval '{age} s'"
        fixed = {"due_at": then, "created_at": then, "state": f"'{state}'", "consumer": f"'{consumer}'"}
        if state == "running":
            fixed |= {"lease_until": "now() + '1 hour'", "claimed_at": then, "started_at": then}
        elif state != "waiting":
            fixed |= {"finished_at": "now()"}
        parent = columns.pop("parent", None)
        columns = {"admitted": True} | columns
        values = [*fixed.values(), *(f"${number}" for number in range(4, 4 + len(columns)))]
        rows = await self.sql(
            f"""WITH events AS (
                    INSERT INTO gateway.events (id, id_hash, checksum, received_at, dedupe_until, source,
                                                event_id, origin, body, parent)
                    SELECT id, id, 0, now(), now(), 'shop', coalesce($2, 'order-' || id),
                           'request', 'private', $3
                    FROM (SELECT nextval('gateway.events_id_seq') AS id FROM generate_series(1, $1)) AS ids
                    RETURNING id
                ), jobs AS (
                    INSERT INTO gateway.jobs (event, {", ".join([*fixed, *columns])})
                    SELECT id, {", ".join(values)} FROM events
                ) SELECT min(id) FROM events""",
            *(count, event_id, parent, *columns.values()),
        )
        return rows[0][0]

    async def failures(self, count=1, *, step="email", kind="SMTPError", error="535 bad password", **more):
        more = {"state": "failed"} | more
        return await self.jobs(count, error_step=step, error_kind=kind, error=error, **more)

    async def finish(self, where="true"):
        await self.sql(
            "UPDATE gateway.jobs SET state = 'done', finished_at = now(), lease_until = NULL, "
            f"error_kind = NULL WHERE {where}"
        )

    async def later(self, seconds):
        """Move everything that the notifier has written into the past."""
        times = {
            "suspicions": "since",
            "incidents": "began_at opened_at escalated_at clear_since resolved_at",
            "journal": "at",
            "alerts": "created_at due_at sent_at",
            "monitors": "next_at checked_at action_at verify_at taken_until",
            "reports": "due_at made_at",
        }
        updates = ""
        for table, columns in times.items():
            changes = ", ".join(f"{column} = {column} - interval '{seconds} s'" for column in columns.split())
            updates += f"UPDATE gateway.{table} SET {changes};"
        await self.sql(f"DO $$ BEGIN {updates} END $$")


@pytest.fixture
def inbox(smtp, http_server):
    return Inbox(smtp, http_server)


@pytest.fixture
def project():
    return PROJECT


@pytest.fixture
async def desk(tmp_path, database_url, inbox):
    async with Site(tmp_path, database_url) as site, AsyncExitStack() as stack:
        desk = Desk(site, inbox, stack)
        await desk.process("work", consumers={"fulfil": {"slots": 3, "running": 0}})
        await desk.sql("INSERT INTO gateway.passes VALUES ('sweep', now() + '1 year', '{}')")
        yield desk
