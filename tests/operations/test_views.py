"""What `status` and `show` say."""

import asyncio
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway import actions, outcomes
from gateway.store import activity, diagnosis
from gateway.views.documents import Json
from gateway.views.story import find_stories
from gateway.views.traffic import read_sources, read_traffic
from tests.operations.desk import consumer
from tests.support import until
from tests.support.databases import connect

SLOTS = {"consumers": {"fulfil": {"slots": 8, "running": 8}}}


async def test_status_counts_backlogs_and_groups_like_failures(desk):
    await desk.receive(*map(str, range(30)))
    await desk.fail(message="550")
    await desk.receive("odd")
    await desk.fail(step="record", kind="KeyError", message="'total'")
    await desk.receive("again")
    await desk.fail(for_good=False, message="451")
    await desk.receive("due")
    status = await desk.status()
    groups = [(g.step, g.kind, g.failed, g.retrying, g.event_id, g.error) for g in status.failures]
    assert groups == [
        ("email", "SMTPError", 30, 1, "again", "451"),
        ("record", "KeyError", 1, 0, "odd", "'total'"),
    ]
    (fulfil,) = status.consumers
    assert (fulfil.waiting, fulfil.due, fulfil.delayed, fulfil.failed) == (2, 1, 1, 31)
    assert {"workers", "sweeper", "notifier", "alerts"} <= {finding.topic for finding in status.findings}
    assert (await desk.cli("status")).exit_code == 0
    assert (await desk.cli("status", "--check")).exit_code == 1


async def test_status_tells_of_the_broker_the_spill_and_a_rollout(desk):
    async def topics():  # Other tests on this server may be slowing it down.
        return {finding.topic for finding in (await desk.status()).findings} - {"slowdown"}

    desk.configure(consumer("fulfil") + '[notifier]\nslack_url = "http://127.0.0.1/unused"')
    await desk.appear(**SLOTS, broker="up")
    await activity.record_pass(desk.db, "notify", {})
    await activity.record_pass(desk.db, "sweep", {"spill": 0})
    assert await topics() == set()
    await desk.appear(**SLOTS, broker="down")
    await desk.appear("serve", digest="another")
    await activity.record_pass(desk.db, "sweep", {"spill": 3})
    assert await topics() == {"rabbitmq", "rollout", "spill"}


async def test_status_names_a_long_transaction_and_a_lock_holder(desk, monkeypatch):
    async def said_of(pid, words):
        return [f for f in (await desk.status()).findings if f" {pid} (" in f.text and words in f.text]

    async with connect(desk.site.database_url + "?application_name=reporting") as other, other.transaction():
        pid = other.get_server_pid()
        await other.execute("INSERT INTO gateway.pauses VALUES ('fulfil') -- a secret")
        pausing = asyncio.create_task(desk.cli("pause", "fulfil"))
        await until(lambda: said_of(pid, "holds a lock"))
        monkeypatch.setattr(diagnosis, "LONG_SECONDS", 0)
        (finding,) = await until(lambda: said_of(pid, "from vacuuming"))
    await pausing
    assert "application reporting, idle in transaction" in finding.text
    assert f"pg_terminate_backend({pid})" in finding.fix
    assert "secret" not in finding.text
    assert not await said_of(pid, "")


async def test_status_names_who_has_locked_a_table_instead_of_waiting_for_it(desk):
    async with connect(desk.site.database_url) as other, other.transaction():
        await other.execute("LOCK gateway.jobs; SELECT pg_sleep(1)")
        result = await desk.cli("status")
        assert result.exit_code == 3 and f"pg_terminate_backend({other.get_server_pid()})" in result.stderr


async def test_the_wait_of_a_retried_job_counts_from_the_retry(desk):
    await desk.receive("a")
    await desk.fail()
    await desk.site.fetch(
        "UPDATE gateway.attempts SET started_at = now() - interval '9d', ended_at = now() - interval '9d'"
    )
    await desk.site.fetch("UPDATE gateway.jobs SET created_at = now() - interval '9d 3h'")
    await desk.act("retry")
    await desk.fail(for_good=False)
    first, second = [entry.text for entry in (await desk.story("a")).timeline if entry.kind == "started"]
    assert first.endswith("waited 3 h") and second.endswith("s")


async def test_a_waiting_job_always_says_why(desk):
    async def why(event_id):
        return (await desk.story(event_id)).jobs[0].waiting.reason

    desk.configure(
        consumer("fulfil", 'order_key = "body.key"', 'limit = "llm"') + "[limits.llm]\nconcurrency = 1"
    )
    await desk.receive({"id": "first", "key": 1}, {"id": "second", "key": 1})
    await desk.fail(for_good=False)
    await desk.receive("snoozed")
    await desk.end(
        [outcomes.snoozed(c, desk.config.consumers["fulfil"], 600, "") for c in await desk.claim()]
    )
    await desk.receive("running")
    await desk.claim()
    await desk.receive("due")
    assert [await why(each) for each in ("first", "second", "snoozed", "due")] == [
        "retry",
        "key",
        "snoozed",
        "no_worker",
    ]
    assert (await desk.story("second")).jobs[0].behind.event_id == "first"

    await desk.appear(**SLOTS, draining=True)
    assert await why("due") == "no_worker"
    await desk.appear(**SLOTS)
    assert await why("due") == "backlog"
    await desk.site.fetch("UPDATE gateway.jobs SET lost_claims = 2, limit_name = 'llm'")
    await desk.appear(**SLOTS)
    assert await why("due") == "suspect"
    await desk.site.fetch("INSERT INTO gateway.limits VALUES ('llm', 1, now())")
    await desk.appear(**SLOTS)
    assert await why("due") == "limit"
    await actions.set_paused(desk.db, desk.config, "fulfil", True, "a test")
    assert await why("due") == "paused"
    await actions.set_paused(desk.db, desk.config, "fulfil", False, "a test")
    await desk.appear()
    desk.configure("")
    assert await why("due") == "unknown_consumer"


async def test_show_tells_of_duplicates_conflicts_and_every_use_of_an_id(desk):
    await desk.receive({"id": "a", "n": 1})
    await desk.receive({"id": "a", "n": 1}, {"id": "a", "n": 2})
    await desk.succeed(result='{"total":1.10}')
    await desk.site.fetch("UPDATE gateway.events SET dedupe_until = now()")
    await desk.receive({"id": "a", "n": 3})

    newer, older = await find_stories(desk.db, desk.config, "shop", "a")
    assert (newer.status, newer.duplicates, older.status, older.duplicates, older.conflicts) == (
        "waiting",
        0,
        "done",
        2,
        1,
    )
    assert [entry.kind for entry in older.timeline] == [
        "received",
        "duplicate",
        "duplicate",
        "started",
        "done",
    ]
    shown = (await desk.cli("show", "shop", "a")).stdout
    for words in (
        "used this id for 2 events",
        "2 more times, 1 with another body",
        '"total": 1.10',
        '"n": 3',
    ):
        assert words in shown


async def test_traffic_and_sources_add_up_the_tallies(desk):
    counts = [("accepted", "shop", 5), ("accepted", "canary", 9), ("refused.bad_signature", "shop", 2)]
    counts += [("refused.unknown_source", "(unknown)", 1), ("job.failed", "fulfil", 3)]
    await desk.appear(tallies=[*((*count, 0.0) for count in counts), ("wait", "fulfil", 4, 10.0)])
    await desk.site.fetch(
        "INSERT INTO gateway.tallies VALUES (now() - interval '3h', 'accepted', 'shop', 100, 0)"
    )
    hour, day = [(await read_traffic(desk.db, window)).periods for window in ("1h", "24h")]
    assert [(p.accepted, p.refused, p.failed, p.wait) for p in hour if p.accepted] == [(5, 3, 3, 2.5)]
    assert [p.accepted for p in day if p.accepted] == [100, 5]
    shop, _, unknown = (await read_sources(desk.db, desk.config)).sources
    assert (shop.counts["accepted"], shop.refused_for, sum(shop.hourly)) == (105, {"bad_signature": 2}, 105)
    assert (unknown.name, unknown.counts) == ("(unknown)", {"refused": 1})


DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.text('{}[]",:\\ é\n'),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('a":', max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None)
@given(DOCUMENTS)
def test_indenting_changes_no_value(document):
    assert Json(json.dumps(document)).pretty(100_000) == json.dumps(document, indent=2, ensure_ascii=False)


async def test_show_says_when_a_body_could_not_be_read(desk):
    desk.configure(consumer("fulfil"))
    await desk.receive("good", b'{"id": "bad",}')
    remarks = []
    for event in await desk.site.fetch("SELECT event_id FROM gateway.events ORDER BY id"):
        [story] = await find_stories(desk.db, desk.config, "shop", event["event_id"])
        remarks.append("neither JSON nor a form" in " ".join(story.remarks()))
    assert remarks == [False, True]
