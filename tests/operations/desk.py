"""An operator's desk: a real database, filled through the real store, with the CLI and console in process."""

import asyncio
import json
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx2
from click.testing import CliRunner

from gateway import actions, console, intake, outcomes
from gateway.cli import app
from gateway.model import Step
from gateway.senders import Request
from gateway.store import activity, jobs, sweep
from gateway.views.listing import list_events, read_selection
from gateway.views.status import read_status
from gateway.views.story import find_stories

TOKEN, READ_TOKEN = "the-token-of-the-console", "a-token-that-only-looks"
SOURCES = """
[sources.shop]
sender = "none"
id_from = "body.id"
type_from = "body.type"

[sources.batches]
sender = "none"
split = "body.items"
id_from = "body.id"
"""


def consumer(name, *lines, source="shop"):
    return "\n".join(
        ["", f"[consumers.{name}]", 'handler = "handlers:handle"', f'sources = ["{source}"]', *lines, ""]
    )


def as_filters(filters):
    return [
        (name, str(v)) for name, value in filters.items() for v in (value if type(value) is list else [value])
    ]


class Desk:
    def __init__(self, site, db):
        self.site, self.db = site, db
        self.worker = uuid4()
        self.configure(consumer("fulfil"))

    def configure(self, toml, handlers=None):
        self.site.configure(SOURCES + toml, handlers)
        self.config = self.site.config()

    async def receive(self, *payloads, source="shop", headers=None):
        """Each payload is an id, a document or bytes. Returns what each event repeats, or None."""
        receiver = intake.Source(source, self.config.sources[source], intake.Router(self.config))
        parcels = []
        for payload in payloads:
            document = {"id": payload} if isinstance(payload, str) else payload
            body = payload if isinstance(payload, bytes) else json.dumps(document).encode()
            request = Request(
                "POST", "http://localhost/", {"content-type": "application/json", **(headers or {})}, body
            )
            parcels.append(receiver.parcel(request, receiver.sender.receive(request, 0)))
        receipt = await intake.take_in_and_admit(self.db, parcels)
        return [each for answer in receipt.answers for each in answer]

    async def claim(self, name="fulfil", room=10_000):
        claimant = jobs.Claimant(name, self.worker, 600, None, None)
        return (await jobs.claim(self.db, claimant, jobs.Wish(room, [], True, False, None))).claims

    async def end(self, endings):
        freed = await jobs.finish(self.db, endings)
        await jobs.admit(self.db, {key for key in freed.values() if key}, will_publish=False)
        return freed

    async def succeed(self, name="fulfil", result=None):
        """Run every job that may run. Returns their events' ids."""
        claims = await self.claim(name)
        await self.end([outcomes.done(claim, result) for claim in claims])
        return sorted(claim.event_id for claim in claims)

    async def fail(
        self, name="fulfil", step="email", kind="SMTPError", message="no", *, for_good=True, after=None
    ):
        """`after` is the JSON result of a step that went well first."""
        claims = await self.claim(name)
        if after:
            await jobs.record_steps(
                self.db, [Step(*claim[:3], "summarise", 1, 0.5, after) for claim in claims]
            )
        failure = outcomes.Failure(
            step, kind, message, f"Traceback (most recent call last):\n{kind}: {message}"
        )
        ending = outcomes.Ending.GAVE_UP if for_good else outcomes.Ending.ERROR
        settings = self.config.consumers[name].model_copy(update={"backoff": 3000.0})
        await self.end([outcomes.errored(claim, settings, failure, ending) for claim in claims])

    async def appear(self, role="work", digest=None, tallies=(), **details):
        process = activity.Process(
            self.worker if role == "work" else uuid4(), role, "host", 7, "1", digest or self.config.digest
        )
        await activity.record_presence(self.db, process, details, tallies)

    async def prune(self):
        return (await sweep.prune(self.db, sweep.OLDEST, 0, 1000))[0]

    async def states(self, name="fulfil"):
        query = (
            "SELECT event_id, state FROM gateway.jobs JOIN gateway.events ON id = event WHERE consumer = $1"
        )
        return dict(await self.site.fetch(query, name))

    async def ids(self, **filters):
        selection = await read_selection(self.db, as_filters(filters))
        return [row.event_id for row in (await list_events(self.db, selection, patience=600)).events]

    async def story(self, event_id, source="shop"):
        (story,) = await find_stories(self.db, self.config, source, event_id)
        return story

    async def status(self):
        return await read_status(self.db, self.config)

    async def plan(self, verb, *, missing=False, **filters):
        selection = await read_selection(self.db, as_filters(filters))
        return await actions.plan(self.db, actions.choose_verb(verb, self.config, selection, missing=missing))

    async def perform(self, plan, **options):
        action, _ = await actions.begin(self.db, plan.verb, "a test")
        return await actions.perform(self.db, plan.verb, action, plan, **options)

    async def act(self, verb, **filters):
        return await self.perform(await self.plan(verb, **filters))

    async def cli(self, *arguments, input=None, env=None):
        env = {"GATEWAY_AMQP_URL": None, **self.site.env, **(env or {})}
        return await asyncio.to_thread(
            CliRunner().invoke, app, arguments, input=input, env=env, catch_exceptions=False
        )

    @asynccontextmanager
    async def console(self):
        """A client of the console that has not logged in."""
        async with console.build(self.db, self.config, console.Gate(TOKEN, READ_TOKEN)) as application:
            transport = httpx2.ASGITransport(application)
            async with httpx2.AsyncClient(transport=transport, base_url="http://console.test") as client:
                yield client

    async def everything_stored(self):
        """Every row of every table as text, with bodies spelled out."""
        tables = await self.site.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'gateway'")
        rows = [await self.site.fetch(f"SELECT * FROM gateway.{table}") for (table,) in tables]
        return repr([[tuple(row) for row in table] for table in rows])
