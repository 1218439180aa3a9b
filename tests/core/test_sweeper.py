"""The sweeper's passes, run one at a time on backdated rows."""

import asyncio
from uuid import uuid4

import pytest

from gateway import intake, spill, sweeper
from gateway.store import jobs
from tests.support import until


async def start(core, once=False):
    sweeping = await core.stack.enter_async_context(sweeper.connected(core.config, once=once))
    await until(lambda: sweeping.dispatcher.will_publish and sweeping.inspector.ready)
    return sweeping


async def claim(core):
    claimant = jobs.Claimant("c", uuid4(), 30, None, None)
    return (await jobs.claim(core.db, claimant, jobs.Wish(10, [], True, True, 0))).claims


async def backdate(core, table, column, by="1h"):
    await core.site.fetch(f"UPDATE gateway.{table} SET {column} = {column} - interval '{by}'")


async def test_a_backlog_is_not_a_loss(core):
    core.configure(c="")
    await core.put(*({"id": n} for n in range(100)))
    sweeping = await start(core)
    for _ in range(10):
        await sweeping.recover()
        await sweeping.publish()
        await backdate(core, "jobs", "published_at")
    assert await core.site.depth("c") == 100
    assert {job["attempts"] for job in await core.jobs()} == {0}


@pytest.mark.parametrize(("once", "depths"), [(False, [100]), (True, [100, 200, 250])])
async def test_a_loop_publishes_a_short_burst_per_pass_and_a_single_run_publishes_all(core, once, depths):
    core.configure(c="")
    await intake.take_in(core.db, core.parcels(*({"id": n} for n in range(250))), will_publish=False)
    sweeping = await start(core, once=once)
    seen, more = [], True
    while more:
        more = await sweeping.publish()
        seen.append(await core.site.depth("c"))
    assert seen == depths


@pytest.mark.parametrize("loss", ["purged", "deleted", "never sent"])
async def test_lost_messages_are_published_again(core, loss):
    core.configure(c="")
    sweeping = await start(core)
    # An ingress that is killed between its commit and its publish leaves just this.
    await intake.take_in(core.db, core.parcels({"id": 1}, {"id": 2}), will_publish=loss == "never sent")
    await sweeping.publish()
    if loss != "never sent":
        await (core.site.purge if loss == "purged" else core.site.delete_queue)("c")
    await sweeping.publish()
    assert await core.site.depth("c") == 0  # They may only be on their way.

    async def published_again():
        await backdate(core, "jobs", "published_at")
        await sweeping.publish()
        return await core.site.depth("c") == 2

    await until(published_again)


async def test_a_message_that_later_ones_have_overtaken_is_lost_even_in_a_backlog(core):
    core.configure(c="")
    sweeping = await start(core)
    await intake.take_in(core.db, core.parcels({"id": "lost"}), will_publish=True)
    await backdate(core, "jobs", "published_at")
    later = (await core.put({"id": 2}, {"id": 3})).ready[0][1]
    await sweeping.publish()
    await jobs.claim(
        core.db, jobs.Claimant("c", uuid4(), 30, None, None), jobs.Wish(1, [later], False, False, None)
    )
    await sweeping.publish()
    assert await core.site.depth("c") == 3


async def test_a_new_sweeper_gives_workers_a_whole_lease_to_renew(core):
    core.configure(c='lease = "1h"')
    await core.put({"id": 1})
    await claim(core)
    await backdate(core, "jobs", "lease_until")
    sweeping = await start(core)
    await sweeping.recover()
    assert (sweeping.spared, (await core.job())["state"]) == (["c"], "running")


async def test_lost_claims_are_free_until_the_job_is_a_suspect_and_then_fail_it(core):
    core.configure(c='lease = "1s"\norder_key = "body.key"')
    await core.put({"id": 1, "key": "k"}, {"id": 2, "key": "k"})
    sweeping = await start(core)

    async def reclaimed():
        await sweeping.recover()
        return not await core.count("running")

    for _ in range(5):
        assert [claimed.event_id for claimed in await claim(core)] == ["1"]
        await backdate(core, "jobs", "lease_until")
        await until(reclaimed)
    assert await core.endings() == ["lost", "lost", "crashed", "crashed", "crashed"]
    first, _ = await core.jobs()
    assert (first["state"], first["attempts"], first["error_kind"]) == ("failed", 3, "WorkerCrashed")
    assert [claimed.event_id for claimed in await claim(core)] == ["2"]


async def test_a_key_that_a_crash_left_free_is_given_out(core):
    core.configure(c='order_key = "body.key"')
    await intake.take_in(core.db, core.parcels({"id": 1, "key": "k"}, {"id": 2, "key": "k"}))
    assert await claim(core) == []
    await (await start(core)).recover()
    assert [claimed.event_id for claimed in await claim(core)] == ["1"]


async def test_the_spill_drains_through_the_dedupe_and_keeps_what_it_cannot_read(core):
    core.configure(source='split = "body.items"', c="")
    sweeping = await start(core)
    await core.put({"items": [{"id": "a"}]})
    (parcel,) = core.parcels({"items": [{"id": "a"}, {"id": "b\0"}]})
    for message in (b'{"version": 99}\n', spill.pack(parcel), b"\xff", spill.pack(parcel)):
        await sweeping.dispatcher.publisher.spill(message)
    await sweeping.drain_spill()
    rows = await core.site.fetch("SELECT event_id, origin, body FROM gateway.events ORDER BY id")
    assert [tuple(row) for row in rows] == [
        ("a", "request", b'{"id":"a"}'),
        ("b\\u0000", "spill", b'{"id":"b\\u0000"}'),
    ]
    assert await core.count("waiting") == 2

    async def two_are_left():
        return await core.site.depth(None) == 2

    await until(two_are_left)


async def test_pruning_keeps_dedupe_keys_and_all_that_failed_or_is_unfinished(core):
    core.configure(c="max_attempts = 1", source='split = "body.items"')
    await core.put({"items": [{"id": "done"}]}, {"items": [{"id": "failed"}]})

    async def c(job):
        await job.step("work", asyncio.sleep, 0)
        assert job.event.id == "done"

    await core.run(c=c)
    await core.put({"id": "waiting"})
    await backdate(core, "events", "received_at", "31d")
    sweeping = await start(core)
    await sweeping.prune()
    assert len(await core.jobs()) == 3  # Retention counts from a job's end.
    await backdate(core, "jobs", "finished_at", "31d")
    await sweeping.prune()
    assert [job["event_id"] for job in await core.jobs()] == ["failed", "waiting"]
    for table in ("steps", "envelopes"):
        assert await core.site.fetchval(f"SELECT count(*) FROM gateway.{table}") == 1
    receipt = await core.put({"id": "done"})
    assert (receipt.answers[0][0].status, receipt.ready) == ("done", [])
    await backdate(core, "events", "dedupe_until", "91d")
    await sweeping.prune()
    assert await core.site.fetchval("SELECT count(*) FROM gateway.events") == 2


async def test_an_id_is_new_again_after_its_window(core):
    core.configure(c="")
    await core.put({"id": 1})
    await backdate(core, "events", "dedupe_until", "91d")
    receipt = await core.put({"id": 1}, {"id": 1})
    assert [bool(answer[0]) for answer in receipt.answers] == [False, True]
    assert await core.count("waiting") == 2


async def test_sweep_once_does_everything_and_exits(core):
    core.configure(c='lease = "1s"')
    await core.put({"id": 1})
    await claim(core)
    await backdate(core, "jobs", "lease_until")
    result = await core.site.run("sweep", "--once")
    assert result.returncode == 0, result.stderr
    assert (await core.endings(), await core.site.depth("c")) == (["lost"], 1)
