"""What each release has stored stays usable. `release.py` writes those files."""

import asyncio
import json
from importlib.metadata import version

import aio_pika
import pytest

from gateway import intake
from gateway.broker.connecting import Queues
from gateway.store import Database, migrate
from gateway.store.statements import MIGRATIONS
from gateway.worker import Code, Worker
from tests.deploy.release import BATCH, BODIES, RELEASES, SPILLED, command, configure, parcel
from tests.support import Site
from tests.support.databases import connect

STORED = sorted(path.parent.name for path in RELEASES.glob("*/database.sql"))
JOBS = "SELECT event_id, {} FROM gateway.jobs JOIN gateway.events ON id = event WHERE consumer = 'fulfil'"
SCHEMA = """
    SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, column_default)
    FROM information_schema.columns WHERE table_schema = 'gateway'
    UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'gateway'
    UNION SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'gateway'::regnamespace
"""


@pytest.fixture(params=STORED)
def release(request):
    return RELEASES / request.param


@pytest.fixture
async def upgraded(release, empty_database_url, amqp_url, tmp_path):
    async with connect(empty_database_url) as connection:
        await connection.execute((release / "database.sql").read_text("utf-8"))
    await migrate(empty_database_url)
    async with Site(tmp_path, empty_database_url, amqp_url) as site:
        yield site


def test_this_release_is_stored():
    assert version("ackfirst") in STORED, "Run: python -m tests.deploy.release"


async def test_migrations_that_run_at_once_are_applied_once(empty_database_url):
    applied = await asyncio.gather(*(migrate(empty_database_url) for _ in range(4)))
    assert sorted(applied) == [[], [], [], list(MIGRATIONS)]


async def test_an_upgraded_database_has_the_schema_of_a_new_one(upgraded, database_url):
    async with connect(database_url) as new:
        expected = {row[0] for row in await new.fetch(SCHEMA)}
    assert {row[0] for row in await upgraded.fetch(SCHEMA)} == expected, (
        "A released migration was edited. Add a new one, or if unreleased: python -m tests.deploy.release"
    )


async def test_everything_is_whole_and_every_job_goes_on(upgraded, release):
    site, config = upgraded, configure(upgraded)
    assert dict(await site.fetch(JOBS.format("state"))) == {
        **dict.fromkeys(["done", "item-1", "item-2"], "done"),
        **dict.fromkeys(["retrying", "behind-key", "due"], "waiting"),
        **{state: state for state in ("running", "failed", "cancelled")},
    }
    assert dict(await site.fetch("SELECT event_id, body FROM gateway.events WHERE source = 'crm'")) == BODIES
    assert "no such product" in await command(site, "show crm failed")
    async with Database(site.database_url) as db:
        resent = [parcel(config, "bulk", BATCH), *(parcel(config, "crm", body) for body in BODIES.values())]
        repeats = [repeat for answer in (await intake.take_in(db, resent)).answers for repeat in answer]
    assert [repeat.conflict for repeat in repeats] == [False] * 9

    async with await aio_pika.connect(site.amqp_url) as connection:
        channel = await connection.channel()
        await Queues(site.queue_prefix).declare(await channel.get_underlay_channel(), site.queue(None))
        message = aio_pika.Message((release / "spilled.bin").read_bytes())
        await channel.default_exchange.publish(message, site.queue(None))
    await command(site, "sweep --once")
    await command(site, "retry --all --yes")
    assert {row[0] for row in await site.fetch("SELECT body FROM gateway.envelopes")} == {BATCH, SPILLED}

    ran, stepped = [], set()

    async def fulfil(job):
        ran.append(job.event.id)
        key = job.idempotency_key("first")
        first = await job.step("first", lambda: stepped.add(job.event.id) or {"key": key})
        return {"same_key": first == {"key": key}, "id": job.event.data["id"]}

    async with Worker(config, Code({"fulfil": fulfil, "held": fulfil}, None)) as worker, asyncio.timeout(60):
        await worker.run_due()
    assert stepped == {"behind-key", "due", "spilled-1", "spilled-2"}
    assert sorted(ran) == sorted([*stepped, "failed", "retrying", "running"])
    assert ran.index("running") < ran.index("behind-key") < ran.index("spilled-1")
    assert {
        name: json.loads(result or "null") for name, result in await site.fetch(JOBS.format("result"))
    } == {
        **{name: {"same_key": True, "id": name} for name in ran},
        **{name: {"by": "the stored release"} for name in ("done", "item-1", "item-2")},
        "cancelled": None,
    }
