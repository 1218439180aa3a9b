"""An alert counts as sent only once a channel took it, with or without Postgres."""

import pytest

from gateway.errors import Unavailable
from gateway.notifier.checks import BrokerState
from gateway.store import ledger
from tests.support import Answer, until

TITLE = "fulfil fails in step email with SMTPError"


async def test_a_refused_alert_is_sent_again_in_order_and_holds_up_no_other_channel(desk, inbox):
    notifier = await desk.notifier()
    inbox.smtp.refusal = "451 Try later"
    await desk.failures()
    await notifier.tick()
    await desk.finish()
    await notifier.tick()
    assert (inbox.subjects, inbox.slack_subjects) == ([], [TITLE, f"Resolved: {TITLE}"])
    inbox.smtp.refusal = None
    await desk.later(11)
    await notifier.tick()
    assert inbox.subjects == inbox.slack_subjects == [TITLE, f"Resolved: {TITLE}"]
    (incident,) = await notifier.incidents()
    assert ["451 Try later" in entry.text for entry in incident.journal if entry.kind == "undelivered"] == [
        True
    ]


async def test_a_channel_that_stays_broken_is_told_through_the_others(desk, inbox):
    notifier = await desk.notifier()
    inbox.http.answer(Answer(404, "No /slack/hook-secret here"))
    await desk.failures()
    for _ in range(3):
        await notifier.tick()
        await desk.later(200)
    await notifier.tick()
    assert inbox.subjects == [TITLE, "Alerts cannot be sent by slack"]
    assert "answered 404" in inbox.emails[1]
    assert "hook-secret" not in inbox.emails[1]
    assert notifier.watcher.can_tell
    inbox.smtp.refusal = "550 No"
    await desk.failures(kind="Other")
    await notifier.tick()
    await notifier.tick()
    assert not notifier.watcher.can_tell


async def test_slack_is_left_alone_for_as_long_as_it_asks(desk, inbox):
    notifier = await desk.notifier()
    inbox.http.answer(Answer(429, headers={"Retry-After": "200"}))
    await desk.failures()
    await desk.failures(kind="Other")
    await notifier.tick()
    await notifier.tick()
    assert (len(inbox.slack), len(inbox.subjects)) == (1, 2)


async def test_a_message_that_a_dead_notifier_had_taken_is_sent_by_another(desk, inbox):
    notifier = await desk.notifier()
    await desk.failures()
    await notifier.watcher.one_pass()
    assert await ledger.take_alerts(notifier.db, "email", 60, 5, 20)
    await notifier.tick()
    assert inbox.subjects == []
    await desk.later(61)
    await notifier.tick()
    assert inbox.subjects == [TITLE]


async def test_a_channel_added_later_hears_of_what_is_open(desk, inbox):
    await desk.failures()
    await (await desk.notifier(slack_url="")).tick()
    await (await desk.notifier()).tick()
    assert inbox.subjects == inbox.slack_subjects == [TITLE]


async def test_apprise(desk, inbox):
    notifier = await desk.notifier(apprise_urls=[f"json://127.0.0.1:{inbox.http.port}/apprise"])
    inbox.http.answer(500, 200, path="/apprise")
    await desk.failures(error="<!channel> @everyone")
    await notifier.tick()
    await desk.later(11)
    await notifier.tick()
    _, taken = (request.json() for request in inbox.http.requests_to("/apprise"))
    assert taken["title"] == f"[gateway] {TITLE}"
    assert "<\u200b!channel> @\u200beveryone" in taken["message"]


async def blind_tick(notifier, broker=None):
    with pytest.raises(Unavailable):
        await notifier.watcher.check(broker or BrokerState())
    with pytest.raises(Unavailable):
        await notifier.deliver()
    with pytest.raises(Unavailable):
        while await notifier.couriers[1].one_pass():
            pass


async def test_without_postgres_each_notifier_alerts_from_memory_and_one_gives_the_all_clear(
    desk, inbox, proxy
):
    postgres = proxy(desk.site.database_url)
    desk.site.env["GATEWAY_DATABASE_URL"] = postgres.url
    postgres.cut()
    notifiers = [await desk.notifier(confirm_after="0s") for _ in range(2)]
    for notifier in notifiers * 3:
        await blind_tick(notifier)
    assert inbox.subjects == inbox.slack_subjects == ["Postgres is unreachable"] * 2
    assert "dedupe of alerts is unavailable" in inbox.emails[0]
    for _ in range(2):
        await blind_tick(notifiers[0], BrokerState("Refused"))
    assert inbox.subjects[2:] == ["Postgres and RabbitMQ are unreachable"]
    postgres.restore()
    for notifier in notifiers[::-1] * 2:
        await notifier.tick()
    assert inbox.subjects[3:] == ["Resolved: Postgres is unreachable"]
    (incident,) = await notifier.incidents()
    assert sum("from memory" in entry.text for entry in incident.journal) == 2


async def test_a_short_outage_of_postgres_is_not_told_and_a_long_one_is_repeated(desk, inbox, proxy):
    postgres = proxy(desk.site.database_url)
    desk.site.env["GATEWAY_DATABASE_URL"] = postgres.url
    patient, eager = await desk.notifier(), await desk.notifier(confirm_after="0s", repeat_after="500ms")
    postgres.cut()
    await blind_tick(patient)
    assert inbox.subjects == []

    async def reminded():
        await blind_tick(eager)
        return len(inbox.subjects) >= 2

    await until(reminded)


async def test_a_read_only_postgres_is_told(desk, inbox):
    name = desk.site.database_url.rpartition("/")[2]
    await desk.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    await blind_tick(await desk.notifier(confirm_after="0s"))
    assert "read-only" in inbox.emails[0]


async def test_roles_get_time_to_find_postgres_again_before_they_are_missed(desk, inbox, proxy):
    postgres = proxy(desk.site.database_url)
    desk.site.env["GATEWAY_DATABASE_URL"] = postgres.url
    notifier = await desk.notifier(confirm_after="0s", interval="5m")
    postgres.cut()
    await blind_tick(notifier)
    await blind_tick(notifier)
    await desk.sql("UPDATE gateway.processes SET seen_at = now() - interval '1 h'")
    await desk.sql("UPDATE gateway.passes SET finished_at = now() - interval '1 h'")
    await desk.jobs(age=3600)
    postgres.restore()
    await notifier.tick()
    await notifier.tick()
    assert inbox.subjects == ["Postgres is unreachable", "Resolved: Postgres is unreachable"]
