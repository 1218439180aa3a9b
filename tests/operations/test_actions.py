"""Retry, replay, cancel, pause and resume, on the real store."""

import asyncio

import pytest

from gateway import actions, outcomes
from gateway.actions import performing
from gateway.errors import Unavailable
from gateway.store import jobs
from gateway.views.selecting import BadRequest
from tests.operations.desk import consumer
from tests.support.databases import connect, until_blocking

KEYED = consumer("fulfil", 'order_key = "body.key"')


def on_one_key(*ids):
    return [{"id": each, "key": "k"} for each in ids]


async def test_retry_keeps_run_and_steps_and_starts_the_allowance_again(desk):
    await desk.receive("failed")
    await desk.fail(after='"a summary"')
    await desk.receive("backed off")
    await desk.fail(for_good=False)
    await desk.receive("done")
    await desk.succeed()
    await desk.site.fetch("UPDATE gateway.jobs SET started_at = now() - interval '9 days', lost_claims = 4")

    plan = await desk.plan("retry")
    assert plan.preview.by_consumer == {"fulfil": {"failed": 1, "backed_off": 1}}
    assert await desk.claim() == []
    assert (await desk.perform(plan)).jobs == 2
    assert (await desk.plan("retry")).preview.jobs == 0

    claims = {claim.event_id: claim for claim in await desk.claim()}
    assert {(c.number, c.run, c.attempts, c.lost_claims, c.age) for c in claims.values()} == {(2, 1, 0, 0, 0)}
    assert claims.keys() == {"failed", "backed off"}
    assert await jobs.read_steps(desk.db, claims["failed"]) == {("summarise", 1): '"a summary"'}


async def test_retry_leaves_snoozed_jobs_and_those_of_removed_consumers(desk):
    desk.configure(consumer("fulfil") + consumer("gone"))
    await desk.receive("a")
    await desk.end(
        [outcomes.snoozed(c, desk.config.consumers["fulfil"], 600, "") for c in await desk.claim()]
    )
    await desk.fail("gone")
    desk.configure(consumer("fulfil"))
    assert (await desk.plan("retry")).preview.jobs == 0
    with pytest.raises(BadRequest, match='no consumer "gone"'):
        await desk.plan("retry", consumer="gone")
    assert (await desk.act("cancel", consumer="gone")).jobs == 1


async def test_retried_keyed_jobs_queue_in_order_behind_the_holder(desk, monkeypatch):
    monkeypatch.setattr(performing, "BATCH", 1)
    desk.configure(KEYED)
    await desk.receive(*on_one_key("1", "2", "3"))
    await desk.fail()
    await desk.fail()
    (holder,) = await desk.claim()
    await desk.act("retry")
    assert await desk.claim() == []
    await desk.end([outcomes.done(holder, None)])
    assert [await desk.succeed() for _ in range(3)] == [["1"], ["2"], []]

    await desk.act("replay", source="shop")
    assert [await desk.succeed() for _ in range(4)] == [["1"], ["2"], ["3"], []]


async def test_retry_routes_again_what_failed_in_routing(desk):
    desk.configure(consumer("fulfil", 'order_key = "body.id"', 'version_from = "body.wrong"'))
    await desk.receive(
        *({"id": i, "wrong": "x", "v": v} for i, v in [("good", 7), ("bad", "x"), ("unwanted", 1)])
    )
    assert set((await desk.states()).values()) == {"failed"}
    fixed = ('order_key = "body.id"', 'version_from = "body.v"', "when = \"body.id != 'unwanted'\"")
    desk.configure(consumer("fulfil", *fixed))
    await desk.act("retry")
    assert await desk.states() == {"good": "waiting", "bad": "failed", "unwanted": "cancelled"}
    assert (
        await desk.site.fetchval("SELECT version FROM gateway.jobs WHERE state = 'waiting' AND run = 1") == 7
    )
    assert await desk.succeed() == ["good"]


async def test_replay_starts_a_new_run_also_for_a_consumer_added_since(desk):
    await desk.receive("a")
    await desk.fail(after="1")
    await desk.act("retry")
    await desk.succeed(result='"first"')
    await desk.receive("running")
    await desk.claim()
    desk.configure(consumer("fulfil") + consumer("audit"))

    plan = await desk.plan("replay", source="shop")
    assert plan.preview.by_consumer == {"fulfil": {"done": 1}, "audit": {"missing": 2}}
    assert "effects will repeat" in plan.preview.effect
    await desk.perform(plan)
    (claim,) = await desk.claim()
    assert (claim.event_id, claim.run, claim.number, claim.attempts) == ("a", 2, 3, 0)
    assert await jobs.read_steps(desk.db, claim) == {}
    assert await desk.succeed("audit") == ["a", "running"]
    kinds = [entry.kind for entry in (await desk.story("a")).timeline if entry.consumer == "fulfil"]
    assert kinds == ["started", "step", "gave_up", "by_hand", "started", "done", "started"]


async def test_replay_by_status_spares_the_events_other_jobs(desk):
    desk.configure(consumer("fulfil") + consumer("audit"))
    await desk.receive("a")
    await desk.succeed("audit")
    await desk.fail()
    assert (await desk.plan("replay", status="failed")).preview.by_consumer == {"fulfil": {"failed": 1}}
    assert (await desk.plan("replay", consumer="audit")).preview.by_consumer == {"audit": {"done": 1}}


async def test_replay_missing_adds_only_the_jobs_that_an_older_ingress_left_out(desk, monkeypatch):
    monkeypatch.setattr("gateway.store.actions.ROUTED_AT_ONCE", 1)
    old, new = consumer("fulfil"), consumer("fulfil") + consumer("audit", 'types = ["paid"]')
    for toml, event_id, event_type in [
        (old, "1", "paid"),
        (new, "2", "paid"),
        (old, "3", "other"),
        (old, "4", "paid"),
    ]:
        desk.configure(toml)
        await desk.receive({"id": event_id, "type": event_type})
    desk.configure(new)
    await desk.succeed()
    assert await desk.succeed("audit") == ["2"]

    assert "Replayed 2 jobs" in (await desk.cli("replay", "--missing", "--consumer", "audit", "--yes")).stdout
    assert (await desk.succeed("audit"), await desk.succeed()) == (["1", "4"], [])
    assert (await desk.plan("replay", missing=True, consumer="audit")).preview.jobs == 0


async def test_cancel_frees_the_key_asks_running_jobs_to_stop_and_can_be_undone(desk):
    desk.configure(KEYED)
    await desk.receive("running")
    (running,) = await desk.claim()
    await desk.receive(*on_one_key("holder", "next"))
    await desk.act("cancel", id=["holder", "running"])
    assert await desk.states() == {"running": "running", "holder": "cancelled", "next": "waiting"}
    assert await jobs.renew(desk.db, [(*running[:3], 30)], 30) == {running[:3]: False}
    assert await desk.succeed() == ["next"]

    assert (await desk.plan("retry")).preview.jobs == 0
    await desk.act("retry", status="cancelled")
    assert await desk.succeed() == ["holder"]


async def test_an_action_takes_what_was_previewed_and_still_applies(desk):
    await desk.receive("1", "2", "3", "4")
    await desk.fail()
    await desk.act("cancel", id="4")
    plan = await desk.plan("retry", source="shop", limit=2)
    await desk.receive("later")
    await desk.fail()
    await desk.act("cancel", id="3")
    done = await desk.perform(plan)
    assert (done.planned, done.handled, done.events, done.state) == (2, 2, 1, "done")
    assert await desk.succeed() == ["2"]


async def test_an_action_that_stops_halfway_says_how_far_it_got(desk, monkeypatch):
    monkeypatch.setattr(performing, "BATCH", 2)
    await desk.receive("1", "2", "3")
    await desk.fail()

    def lose_postgres(_):
        raise Unavailable("Postgres is unavailable")

    with pytest.raises(Unavailable):
        await desk.perform(await desk.plan("retry"), progress=lose_postgres)
    (record,) = await actions.read_actions(desk.db)
    assert (record.state, record.planned, record.jobs, record.problem) == (
        "stopped",
        3,
        2,
        "Postgres is unavailable",
    )
    assert await desk.states() == {"1": "waiting", "2": "waiting", "3": "failed"}


async def test_a_replay_waits_for_pruning_and_then_finds_nothing(desk):
    await desk.receive("a")
    await desk.succeed()
    plan = await desk.plan("replay", id="a")
    async with connect(desk.site.database_url) as sweeper, sweeper.transaction():
        await sweeper.execute(
            "UPDATE gateway.events SET pruned = true, body = NULL; DELETE FROM gateway.jobs"
        )
        replay = asyncio.create_task(desk.perform(plan))
        await until_blocking(sweeper)
    assert (await replay).jobs == 0
    assert await desk.states() == {}


async def test_pause_holds_jobs_and_resume_releases_those_whose_message_is_gone(desk):
    await desk.receive("a")
    assert "now paused" in (await desk.cli("pause", "fulfil")).stdout
    assert "already paused" in (await desk.cli("pause", "fulfil")).stdout
    assert await desk.claim() == []
    await desk.site.fetch("UPDATE gateway.jobs SET published_at = now()")
    assert "is resumed" in (await desk.cli("resume", "fulfil")).stdout
    assert await desk.succeed() == ["a"]
    assert [action.verb for action in await actions.read_actions(desk.db)] == ["resume", "pause"]
