"""What a handler may do, and what becomes of its job."""

import asyncio
import functools
import sys
import threading
from contextlib import asynccontextmanager, contextmanager
from datetime import date

import pytest

from gateway import Fail, Job, Snooze, SyncJob
from gateway.errors import ConfigError
from gateway.worker import import_code
from tests.support import until


async def test_a_handler_sees_the_event_and_its_result_is_stored(core):
    core.configure(c="options = { shop = 7 }")
    await core.put({"id": 2**64 + 1, "type": "paid"})

    async def c(job):
        event = job.event
        assert isinstance(job, Job)
        assert event.received_at.tzinfo and "x-signature" not in event.headers
        return [event.id, event.source, event.type, event.data["id"], job.attempt, job.options["shop"]]

    await core.run(c=c)
    job = await core.job()
    assert (job["state"], job["result"]) == ("done", f'["{2**64 + 1}","crm","paid",{2**64 + 1},1,7]')


async def test_a_retry_skips_recorded_steps_and_keeps_its_keys(core):
    core.configure(c='backoff = "0s"')
    await core.put({"id": 1})
    calls, seen = [], []

    def fetch(number):
        calls.append((number, threading.current_thread() is threading.main_thread()))
        return (number, date(2027, 1, 4))

    async def flaky(attempt):
        if attempt < 3:
            raise OSError("not yet")

    async def c(job):
        values = [await job.step("fetch", fetch, 1), await job.step("fetch", fetch, number=2)]
        seen.append((values, job.idempotency_key("a"), job.idempotency_key("b")))
        await job.step("flaky", lambda: flaky(job.attempt))

    await core.run(c=c)
    assert calls == [(1, False), (2, False)]
    assert seen == [seen[0]] * 3
    assert seen[0][0] == [[1, "2027-01-04"], [2, "2027-01-04"]] and seen[0][1] != seen[0][2]
    steps = await core.site.fetch("SELECT error_step, error_kind, error FROM gateway.attempts")
    assert [tuple(row) for row in steps] == [("flaky", "OSError", "not yet")] * 2
    job = await core.job()
    assert (job["state"], job["attempts"], job["error"]) == ("done", 3, None)


async def test_backoff_doubles_up_to_its_cap_and_the_last_attempt_fails(core):
    core.configure(c='backoff = "100s"\nmax_backoff = "300s"\nmax_attempts = 4')
    await core.put({"id": 1})

    async def c(job):
        raise ValueError("no")

    for low, high in [(80, 120), (160, 240), (300, 300)]:
        assert await core.run(c=c) == 1
        delay = await core.site.fetchval(
            "SELECT min(date_part('epoch', due_at - ended_at)) FROM gateway.jobs, gateway.attempts"
        )
        assert low <= delay <= high
        await core.site.fetch("UPDATE gateway.jobs SET due_at = now()")
    await core.run(c=c)
    assert (await core.job())["state"] == "failed"


async def test_snoozing_spends_no_attempt_but_ends_at_the_deadline(core):
    core.configure(c='max_attempts = 1\ndeadline = "1h"')
    await core.put({"id": 1})
    delays = [0, 0, 7200]

    async def c(job):
        assert job.attempt == 1
        raise Snooze(delays.pop(0))

    await core.run(c=c)
    job = await core.job()
    assert (job["state"], job["attempts"], job["error_kind"]) == ("failed", 0, "DeadlineExceeded")


async def _in_a_group(job):
    async def refuse():
        raise Fail("no such product")

    async with asyncio.TaskGroup() as group:
        group.create_task(job.step("look up", refuse))


async def _raises_cancelled(job):
    raise asyncio.CancelledError


async def _unstorable(job):
    return object()


async def _exits(job):
    sys.exit(1)


@pytest.mark.parametrize(
    ("handler", "state", "step", "kind"),
    [
        (_in_a_group, "failed", "look up", "Fail"),
        (_unstorable, "failed", "handler", "UnstorableResult"),
        (_raises_cancelled, "waiting", "handler", "CancelledError"),
        (_exits, "waiting", "handler", "SystemExit"),
        (lambda job: sys.exit(1), "waiting", "handler", "RuntimeError"),
        (lambda job: next(iter([])), "waiting", "handler", "RuntimeError"),
    ],
)
async def test_every_way_out_of_a_handler_is_recorded(core, handler, state, step, kind):
    core.configure(c="")
    await core.put({"id": 1})
    await core.run(c=handler)
    job = await core.job()
    assert (job["state"], job["error_step"], job["error_kind"]) == (state, step, kind)


async def test_an_error_is_cleaned_capped_and_free_of_secrets(core):
    core.configure(c="max_attempts = 1")
    await core.put({"id": 1})

    async def c(job):
        raise ValueError("a\0b \ud83d " + "crm-secret" + "-value " + "x" * 5_000_000)

    await core.run(c=c)
    (row,) = await core.site.fetch("SELECT error, trace FROM gateway.attempts")
    assert row["error"].startswith("a\\u0000b \\ud83d [hidden] xxx") and len(row["error"]) < 2100
    assert "crm-secret-value" not in row["trace"] and len(row["trace"]) <= 16_000


async def test_a_timeout_names_its_step(core):
    core.configure(c='timeout = "1s"')
    await core.put({"id": 1})

    async def c(job):
        await job.step("hang", asyncio.Event().wait)

    await core.run(c=c)
    job = await core.job()
    assert (job["state"], job["attempts"], job["error_step"], job["error_kind"]) == (
        "waiting",
        1,
        "hang",
        "Timeout",
    )


async def test_a_timed_out_thread_keeps_its_slot_and_key_and_its_step_counts(core):
    core.configure(c='timeout = "1s"\nbackoff = "0s"\norder_key = "body.key"')
    await core.put({"id": 1, "key": "k"}, {"id": 2, "key": "k"})
    release, calls = threading.Event(), []

    def slow(event_id):
        calls.append(event_id)
        release.wait(60)

    def c(job):
        job.step("slow", slow, job.event.id)
        job.step("after", calls.append, f"after {job.attempt}")

    worker = await core.worker(c=c)
    worker.start()
    await until(lambda: any(run.outcome for run in worker.runs()))
    assert [job["state"] for job in await core.jobs()] == ["running", "waiting"]
    release.set()
    await core.until("done", 2)
    assert calls == ["1", "after 2", "2", "after 1"]


async def test_a_sync_handler_steps_in_its_own_thread_and_emits(core):
    core.configure(c='types = ["parent"]', d='types = ["child"]')
    await core.put({"id": 1, "type": "parent"})

    def c(job):
        assert isinstance(job, SyncJob) and job.envelope() is None
        assert job.step("where", threading.get_ident) == threading.get_ident()
        assert job.step("async", asyncio.sleep, 0, "slept") == "slept"
        return job.emit("child", {"n": 5})

    def traced(handler):
        return functools.wraps(handler)(lambda job: handler(job))

    @traced
    async def d(job):
        return [job.event.source, job.event.data]

    await core.run(c=c, d=d)
    parent, child = await core.jobs()
    assert (parent["result"], child["result"]) == (f'"{child["event_id"]}"', '["internal",{"n":5}]')


async def test_three_parents_in_three_slots_and_their_children_all_finish_once(core):
    core.configure(c='concurrency = 3\nbackoff = "0s"')
    await core.put(*({"id": n, "type": "parent"} for n in range(3)))
    together = asyncio.Barrier(3)

    async def c(job):
        if job.event.type == "parent":
            await job.emit("child", {})
            if job.attempt == 1:
                await together.wait()
                raise OSError

    await core.run(c=c)
    assert [job["state"] for job in await core.jobs()] == ["done"] * 6
    assert await core.site.fetchval("SELECT count(DISTINCT parent) FROM gateway.events") == 3


@asynccontextmanager
async def _async_lifespan():
    yield "async"


@contextmanager
def _sync_lifespan():
    yield "sync"


async def _bare_lifespan():
    yield "bare"


@pytest.mark.parametrize("lifespan", [_async_lifespan, _sync_lifespan, _bare_lifespan])
async def test_what_the_lifespan_yields_is_the_state(core, lifespan):
    core.configure(c="")
    await core.put({"id": 1})
    await (await core.worker(lifespan, c=lambda job: job.state)).run_due()
    assert (await core.job())["result"] == f'"{lifespan.__name__.split("_")[1]}"'


@pytest.mark.parametrize(
    ("handler", "remedy"),
    [
        ("nowhere:c", "Put nowhere.py beside"),
        ("json:lods", 'Did you mean "loads"'),
        ("os:getcwd", r"called as getcwd\(job\)"),
        ("ast:walk", "it yields"),
    ],
)
async def test_a_handler_that_cannot_run_stops_the_start(site, monkeypatch, handler, remedy):
    monkeypatch.setattr(sys, "path", [*sys.path])
    site.configure(f'[consumers.c]\nhandler = "{handler}"\nsources = ["internal"]')
    with pytest.raises(ConfigError, match=remedy):
        import_code(site.config())
