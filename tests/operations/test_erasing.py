"""Erasing leaves no copy of an event's data, and neither it nor pruning lets a duplicate run."""

import asyncio

from gateway import intake, outcomes
from gateway.model import Step
from gateway.notifier.wording import explain
from gateway.store import jobs
from gateway.store.incidents import list_incidents
from tests.operations.desk import consumer
from tests.support import until

JANE = "jane@example.org"


async def emit(desk, parent, event_id):
    number = await desk.site.fetchval("SELECT id FROM gateway.events WHERE event_id = $1", parent)
    await intake.take_in(
        desk.db, [intake.child(intake.Router(desk.config), number, event_id, "mail", "Jane Doe")]
    )


async def test_no_table_keeps_a_trace(desk):
    desk.configure(consumer("fulfil") + consumer("audit") + consumer("mail", source="internal"))
    await desk.receive({"id": "a", "email": JANE}, headers={"x-customer": JANE})
    await desk.fail(step=f"email {JANE}", message=f"550 {JANE}", after=f'"{JANE}"')
    await desk.act("retry", search=JANE, error=JANE)
    await desk.fail(message=JANE)
    await desk.succeed("audit", f'"{JANE}"')
    await emit(desk, "a", "child")
    await emit(desk, "child", "grandchild")
    await desk.receive({"items": [{"id": "b", "to": JANE}, {"id": "c", "to": "John"}]}, source="batches")
    await desk.site.fetch(
        "INSERT INTO gateway.incidents (key, kind, subject, title, detail, error, fix, count, began_at)"
        "VALUES ('k', 'failure', 'fulfil', 'A job failed', 'Details', $1, 'The fix', 1, now())",
        JANE,
    )
    alert = explain((await list_incidents(desk.db))[0])
    await desk.site.fetch(
        "INSERT INTO gateway.alerts (incident, channel, subject, body) VALUES (1, '', '', $1)", alert
    )
    assert JANE in alert

    plan = await desk.plan("erase", search=JANE)
    assert plan.preview.extent() == "2 events and 2 emitted from them"
    assert (await desk.perform(plan)).events == 4
    stored = await desk.everything_stored()
    assert "jane" not in stored.lower()
    assert "John" in stored and "The fix" in stored
    assert await desk.states("mail") == {"child": "cancelled", "grandchild": "cancelled"}
    assert (await desk.states(), await desk.states("audit")) == ({"a": "cancelled"}, {"a": "done"})
    story = await desk.story("a")
    assert (story.body, story.headers, story.timeline[-1].text) == (None, {}, "Erased by a test")
    for verb, filters in [
        ("retry", {"status": "cancelled"}),
        ("replay", {"id": "a"}),
        ("erase", {"id": "a"}),
    ]:
        assert (await desk.plan(verb, **filters)).preview.events == 0


async def test_a_running_job_records_nothing_afterwards(desk):
    await desk.receive("a")
    (claim,) = await desk.claim()
    await desk.act("erase", id="a")
    assert await jobs.renew(desk.db, [(*claim[:3], 30)], 30) == {claim[:3]: True}
    assert await jobs.record_steps(desk.db, [Step(*claim[:3], "late", 1, 0, f'"{JANE}"')]) == [None]
    assert await desk.end([outcomes.done(claim, f'"{JANE}"')]) == {}
    assert JANE not in await desk.everything_stored()


async def test_a_running_job_keeps_its_order_key_until_it_has_stopped(desk):
    desk.configure(consumer("fulfil", 'order_key = "body.key"'))
    await desk.receive({"id": "a", "key": 1}, {"id": "b", "key": 1})
    (claim,) = await desk.claim()
    erasing = asyncio.create_task(desk.act("erase", id="a"))
    await until(lambda: jobs.renew(desk.db, [(*claim[:3], 600)], 30))
    assert await desk.claim() == []
    await desk.end([outcomes.done(claim, f'"{JANE}"')])
    await erasing
    assert await desk.succeed() == ["b"]
    assert JANE not in await desk.everything_stored()


async def test_a_duplicate_after_erasing_or_pruning_runs_nothing(desk):
    await desk.receive("pruned")
    await desk.succeed()
    await desk.receive("erased, then pruned")
    await desk.act("erase", id="erased, then pruned")
    assert await desk.prune() == 2
    await desk.receive({"id": "erased", "email": JANE})
    await desk.act("erase", id="erased")

    answers = await desk.receive("pruned", "erased, then pruned", {"id": "erased", "email": JANE})
    assert [answer.status for answer in answers] == ["done", "done", "cancelled"]
    assert await desk.claim() == []
    assert JANE not in await desk.everything_stored()
    assert await desk.ids() == ["erased"]
    assert "was pruned" in (await desk.cli("show", "shop", "pruned")).stdout
    assert await desk.site.fetchval("SELECT count(*) FROM gateway.action_events") == 1
