"""Like failures make one incident, and an incident makes few messages."""

import asyncio

HOURS = 3600
TITLE = "fulfil fails in step email with SMTPError"


async def test_a_thousand_like_failures_and_a_different_one_make_two_alerts(desk, inbox):
    notifier = await desk.notifier()
    for _ in range(4):
        await desk.failures(250)
        await notifier.tick()
    await desk.failures(step="record", kind="KeyError", error="'total'")
    await notifier.tick()
    await notifier.tick()
    assert inbox.subjects == inbox.slack_subjects == [TITLE, "fulfil fails in step record with KeyError"]
    assert [incident.affected for incident in await notifier.incidents()] == [1, 1000]
    for text in (inbox.emails[0], inbox.slack[0]):
        assert "Events: order-1 (shop), order-2 (shop), order-3 (shop), …" in text
        assert "Error: 535 bad password" in text
        assert "gateway retry --consumer fulfil --step email --kind SMTPError --status failed" in text
        assert "private" not in text


async def test_reminds_with_a_count_and_resolves_only_when_no_job_is_failed_or_failing(desk, inbox):
    notifier = await desk.notifier()
    await desk.failures()
    await notifier.tick()
    await desk.failures(6)
    await desk.later(5.9 * HOURS)
    await notifier.tick()
    assert inbox.subjects == [TITLE]
    await desk.later(0.2 * HOURS)
    await notifier.tick()
    assert "7 jobs of fulfil: 7 failed for good" in inbox.emails[1]
    await desk.sql("UPDATE gateway.jobs SET state = 'waiting', finished_at = NULL, attempts = 0")
    await desk.finish("event > 1")
    await notifier.tick()
    assert inbox.subjects == [TITLE, f"Still open: {TITLE}"]
    await desk.finish()
    await notifier.tick()
    await notifier.tick()
    assert inbox.subjects[2:] == inbox.slack_subjects[2:] == [f"Resolved: {TITLE}"]
    (incident,) = await notifier.incidents()
    assert incident.error is None
    assert [entry.kind for entry in incident.journal] == [
        "opened",
        *["alerted"] * 4,
        "resolved",
        *["alerted"] * 2,
    ]


async def test_a_job_that_keeps_failing_alerts_at_its_third_attempt(desk, inbox):
    notifier = await desk.notifier()
    await desk.failures(state="waiting", attempts=2)
    await notifier.tick()
    assert inbox.subjects == []
    await desk.sql("UPDATE gateway.jobs SET attempts = 3")
    await notifier.tick()
    assert "1 job of fulfil: 1 still being retried" in inbox.emails[0]


async def test_a_paused_consumer_pages_nobody_until_it_is_resumed(desk, inbox):
    notifier = await desk.notifier(confirm_after="0s")
    await desk.sql("INSERT INTO gateway.pauses VALUES ('fulfil')")
    await desk.sql("DELETE FROM gateway.processes")
    await desk.failures()
    await desk.jobs(age=HOURS)
    await notifier.tick()
    await desk.later(HOURS)
    await notifier.tick()
    assert inbox.subjects == []
    await desk.sql("DELETE FROM gateway.pauses")
    await notifier.tick()
    assert inbox.subjects == ["No worker is running", TITLE]


async def test_two_notifiers_do_not_double_the_alerts(desk, inbox):
    notifiers = [await desk.notifier() for _ in range(3)]
    for number in range(3):
        await desk.failures(kind=f"Error{number}")
        await asyncio.gather(*(notifier.tick() for notifier in notifiers))
    await desk.later(7 * HOURS)
    await asyncio.gather(*(notifier.tick() for notifier in notifiers))
    await desk.finish()
    await asyncio.gather(*(notifier.tick() for notifier in notifiers))
    assert len(inbox.subjects) == len(set(inbox.subjects)) == len(inbox.slack) == 9


async def test_a_problem_that_flaps_must_stay_away_ever_longer(desk, inbox):
    notifier = await desk.notifier()
    for _ in range(8):
        await desk.failures()
        await notifier.tick()
        await desk.finish()
        await notifier.tick()
    assert inbox.subjects == [TITLE, f"Resolved: {TITLE}"] * 2 + [TITLE]
    await desk.later(61)
    await notifier.tick()
    assert inbox.subjects[5:] == [f"Resolved: {TITLE}"]


async def test_a_storm_of_different_failures_comes_in_digests_and_hides_no_other_consumer(desk, inbox):
    notifier = await desk.notifier()
    await desk.failures(step="zz-last")
    await notifier.tick()
    await desk.failures(200, step="item")
    await desk.sql("UPDATE gateway.jobs SET error_step = 'item-' || event WHERE error_step = 'item'")
    await desk.failures(consumer="ship")
    await notifier.tick()
    assert len(inbox.subjects) == 4
    assert "fulfil fails in more than 50 different ways" in inbox.emails[-1]
    assert "ship fails in step email" in inbox.emails[-1]
    assert not any(incident.resolved_at for incident in await notifier.incidents())


async def test_event_text_stays_text_and_secrets_stay_out(desk, inbox):
    notifier = await desk.notifier()
    error = "<!channel> @here <https://example.com|click> the-shop-secret\nBcc: x@example.com " + "x" * 5000
    step = "=?utf-8?q?a=0D=0ABcc:_x@example.com?="
    await desk.failures(error=error, step=step, event_id="-1'; rm x; <b>")
    await desk.failures(kind="Other", event_id="line\nbreak" + "y" * 10_000)
    await notifier.tick()
    assert inbox.smtp.recipients == [["ops@example.com"]] * 2
    assert not any(message["Bcc"] or "=" in message["Subject"] for message in inbox.smtp.messages)
    for text in inbox.emails + inbox.slack:
        assert len(text) < 1500
        assert "the-shop-secret" not in text
        assert "\nBcc" not in text
        assert "\nbreak" not in text
    assert not any(markup in inbox.slack[0] for markup in ("<", ">", "@here"))
    assert """gateway show -- shop '-1'"'"'; rm x; <b>'""" in inbox.emails[0]
    assert "gateway events --consumer fulfil --step email --kind Other" in inbox.emails[1]


async def test_a_pass_reads_a_bounded_number_of_rows_however_much_is_stored(desk):
    notifier = await desk.notifier()
    await notifier.watcher.one_pass()  # Plans made while the tables were empty must do, too.
    await desk.jobs(30_000, state="done")
    await desk.jobs(30_000, age=HOURS)
    await desk.failures(30_000)
    read = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
              WHERE relnamespace = 'gateway'::regnamespace AND relname ~ '^(jobs|events)'"""
    async with notifier.db.transaction(30) as session:
        before = await session.connection.fetchval(read)
        findings, _ = await notifier.watcher.look(session, await notifier.watcher.probe_broker())
        assert 10_000 < await session.connection.fetchval(read) - before < 13_000
    assert [finding.detail.partition(" jobs")[0] for finding in findings] == [
        "At least 1,000",
        "At least 10,000",
    ]
