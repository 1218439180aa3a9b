"""Routing, order per key, versions and shared limits."""

import asyncio
import random
import time
from collections import defaultdict

import pytest

from gateway import Fail
from tests.support import until
from tests.support.databases import connect, until_blocking


async def test_routing_by_type_and_condition(core):
    core.configure(all="", orders='types = ["orders/*"]', big='when = "length(body.items) > `1`"')
    await core.put(
        {"id": 1, "type": "orders/create", "items": [1, 2]}, {"id": 2, "items": []}, {"id": 3, "items": 5}
    )
    assert [
        (job["event_id"], job["consumer"], job["state"], job["error_step"]) for job in await core.jobs()
    ] == [
        ("1", "all", "waiting", None),
        ("1", "big", "waiting", None),
        ("1", "orders", "waiting", None),
        ("2", "all", "waiting", None),
        ("3", "all", "waiting", None),
        ("3", "big", "failed", "routing"),
    ]


async def test_a_balance_of_100_plus_20_plus_15_is_135(core):
    core.configure(c='order_key = "body.customer"')
    await core.put({"id": 1, "customer": 9, "add": 20}, {"id": 2, "customer": 9, "add": 15})
    balance = [100]

    async def c(job):
        before = balance[0]
        await job.step("think", asyncio.sleep, 0)
        balance[0] = before + job.event.data["add"]

    await core.run(c=c)
    assert balance == [135]


async def test_5000_events_on_50_keys_and_three_workers_run_in_order_through_retries(core):
    core.configure(c='order_key = "body.key"\nbackoff = "0s"\nconcurrency = 16')
    chance, seen, busy = random.Random(5), defaultdict(list), set()
    events = [{"id": n, "key": chance.randrange(50), "flaky": chance.random() < 0.05} for n in range(5000)]

    async def c(job):
        event = job.event.data
        if event["key"] in busy:
            raise Fail("two at once")
        busy.add(event["key"])
        before = seen[event["key"]]
        await asyncio.sleep(0)
        busy.remove(event["key"])
        if event["flaky"] and job.attempt == 1:
            raise OSError
        seen[event["key"]] = [*before, event["id"]]

    for _ in range(3):
        (await core.worker(c=c)).start()
    for start in range(0, 5000, 100):
        await core.put(*events[start : start + 100])
    await core.until("done", 5000, timeout=180)
    assert seen == {key: [e["id"] for e in events if e["key"] == key] for key in range(50)}


async def test_a_long_queue_on_one_key_holds_no_slot_and_null_means_no_order(core):
    core.configure(c='order_key = "body.key"\nconcurrency = 4')
    await core.put(
        *({"id": n, "key": "hot"} for n in range(500)), {"id": "a"}, {"id": "b"}, {"id": "c", "key": 1}
    )
    started, release = [], asyncio.Event()

    async def c(job):
        started.append(job.event.id)
        await release.wait()

    (await core.worker(c=c)).start()
    await until(lambda: len(started) == 4)
    assert sorted(started) == ["0", "a", "b", "c"]


async def test_a_job_keeps_its_key_through_a_retry_and_gives_it_up_by_failing(core):
    core.configure(c='order_key = "body.key"\nmax_attempts = 2')
    await core.put({"id": 1, "key": "k"}, {"id": 2, "key": "k"})

    async def c(job):
        assert job.event.id == "2"

    await core.run(c=c)
    assert [job["state"] for job in await core.jobs()] == ["waiting", "waiting"]
    await core.site.fetch("UPDATE gateway.jobs SET due_at = now()")
    await core.run(c=c)
    assert [job["state"] for job in await core.jobs()] == ["failed", "done"]


async def test_a_group_shares_keys_between_consumers(core):
    shared = 'order_key = "body.key"\norder_group = "g"\ntypes = '
    core.configure(a=shared + '["a"]', b=shared + '["b"]')
    await core.put(*({"id": n, "key": "k", "type": "ba"[n % 2]} for n in range(6)))
    order = []

    async def handler(job):
        order.append(job.event.id)
        await job.step("work", asyncio.sleep, 0)
        order.append(job.event.id)

    await core.run(a=handler, b=handler)
    assert "".join(order) == "001122334455"


@pytest.mark.parametrize(
    ("newer", "older"),
    [(10, 9), ("10", "9.5"), (2**64 + 1, 2**64), ("2027-01-04T10:00:00-05:00", "2027-01-04T14:59:59.5Z")],
)
async def test_an_older_version_is_cancelled_as_stale(core, newer, older):
    core.configure(c='order_key = "body.key"\nversion_from = "body.v"')
    versions = [newer, older, newer, None, "soon"]
    await core.put(*({"id": n, "key": "k", "v": version} for n, version in enumerate(versions)))
    await core.run(c=lambda job: None)
    assert [job["state"] for job in await core.jobs()] == ["done", "cancelled", "done", "done", "failed"]
    assert await core.endings() == ["stale"]


async def test_a_rate_is_shared_by_workers_and_consumers_and_never_exceeded(core):
    core.configure(a='limit = "api"', b='limit = "api"', more='[limits.api]\nrate = "20/s"')
    await core.put(*({"id": n} for n in range(30)))

    async def handler(job):
        pass

    began = time.time()
    for _ in range(3):
        (await core.worker(a=handler, b=handler)).start()
    await core.until("done", 60)
    starts = sorted(job["claimed_at"].timestamp() for job in await core.jobs())
    assert all(count <= 5 + 20 * (start - began + 0.001) for count, start in enumerate(starts, 1))
    assert await core.endings() == []


async def test_a_claim_that_waited_for_its_limit_dates_from_the_end_of_the_wait(core):
    core.configure(c='limit = "api"', more='[limits.api]\nrate = "20/s"')
    await core.put({"id": 1})
    async with connect(core.site.database_url) as rival, rival.transaction():
        await rival.execute("INSERT INTO gateway.limits (name, tokens, filled_at) VALUES ('api', 5, now())")
        (await core.worker(c=lambda job: None)).start()
        await until_blocking(rival)
        freed_at = await rival.fetchval("SELECT clock_timestamp()")
    await core.until("done")
    job = await core.job()
    assert job["claimed_at"] == job["started_at"] >= freed_at


async def test_a_concurrency_limit_is_shared(core):
    core.configure(a='limit = "api"', b='limit = "api"', more="[limits.api]\nconcurrency = 3")
    await core.put(*({"id": n} for n in range(15)))
    running, peaks, together = set(), [], asyncio.Barrier(3)

    async def handler(job):
        running.add(job)
        peaks.append(len(running))
        await together.wait()
        running.remove(job)

    for _ in range(2):
        (await core.worker(a=handler, b=handler)).start()
    await core.until("done", 30)
    assert max(peaks) == 3


async def test_one_consumer_s_backlog_does_not_delay_another(core):
    core.configure(slow='types = ["slow"]', quick='types = ["quick"]')
    await core.put(*({"id": n, "type": "slow"} for n in range(1000)), {"id": "q", "type": "quick"})
    release = asyncio.Event()

    async def slow(job):
        await release.wait()

    (await core.worker(slow=slow, quick=lambda job: None)).start()
    await core.until("done", 1)
    await core.until("running", 8)
