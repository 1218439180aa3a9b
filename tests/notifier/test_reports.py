"""Reports come on schedule, whole or not at all."""

import asyncio
import json
from datetime import UTC, datetime

import pytest

from gateway.notifier.schedule import latest_time, make_due_reports

DAY = 86400


async def reports_after(desk, notifier, seconds):
    await notifier.tick()
    await make_due_reports(notifier.db, notifier.config)  # A first start owes no report.
    await desk.later(seconds)
    await asyncio.gather(*(make_due_reports(notifier.db, notifier.config) for _ in range(2)))
    await notifier.deliver()
    rows = await desk.sql(
        "SELECT name, outcome FROM gateway.reports WHERE outcome <> 'skipped' ORDER BY name"
    )
    return [tuple(row) for row in rows]


async def test_an_empty_week_sends_its_report_and_a_quiet_day_is_only_recorded(desk, inbox):
    assert await reports_after(desk, await desk.notifier(), 7 * DAY) == [
        ("daily", "quiet"),
        ("weekly", "made"),
    ]
    assert inbox.subjects == inbox.slack_subjects == ["Weekly report: all is well"]
    assert inbox.emails[0].splitlines()[-1].startswith("Health: ok. Last good sweep")
    assert "shop: none" in inbox.emails[0]


async def test_a_critical_health_line_moves_to_the_top(desk, inbox):
    await desk.failures(2)
    await desk.jobs(3)
    await desk.sql(
        """INSERT INTO gateway.tallies VALUES
           (now(), 'accepted', 'shop', 1200, 0), (now(), 'job.done', 'fulfil', 9, 0),
           (now(), 'refused.a', 'shop', 1, 0), (now(), 'refused.b', 'shop', 2, 0),
           (now() - interval '25 h', 'accepted', 'shop', 7, 0)"""
    )
    await reports_after(desk, await desk.notifier(weekly_report="off"), DAY)
    assert inbox.subjects[1:] == ["Daily report: critical"]
    lines = inbox.emails[1].splitlines()
    assert lines[0].startswith("Health: CRITICAL")
    assert lines[0].endswith("1 open incident, 3 unfinished events.")
    assert {"- shop: 1,200 accepted, 3 refused", "- fulfil: 9 done, 3 waiting"} <= set(lines)
    printed, as_json = await asyncio.gather(desk.site.run("report"), desk.site.run("report", "--json"))
    assert printed.stdout.splitlines()[0] == "Daily report: critical"
    assert printed.stdout.splitlines()[-5:] == lines[-5:]
    assert json.loads(as_json.stdout)["health"]["unfinished_events"] == 3


async def test_a_forgotten_pause_is_in_the_daily_report(desk, inbox):
    await desk.sql("INSERT INTO gateway.pauses VALUES ('fulfil')")
    await desk.jobs(age=DAY)
    await reports_after(desk, await desk.notifier(weekly_report="off"), DAY)
    assert inbox.subjects == ["Daily report: needs attention"]
    assert "gateway resume fulfil" in inbox.emails[0]


async def test_a_query_that_fails_sends_an_alert_in_place_of_the_report(desk, inbox):
    await desk.sql("ALTER TABLE gateway.limits RENAME TO elsewhere")
    assert await reports_after(desk, await desk.notifier(weekly_report="off"), DAY) == [("daily", "failed")]
    assert inbox.subjects == ["The daily report could not be made"]
    assert "gateway.limits" in inbox.emails[0]
    assert "Health" not in inbox.emails[0]


@pytest.mark.parametrize(
    ("schedule", "now", "latest"),
    [
        ("0 8 * * *", "2026-01-10 07:00:00.0", "2026-01-10 07:00"),
        ("0 8 * * *", "2026-01-10 06:59:59.5", "2026-01-09 07:00"),
        ("0 8 * * *", "2026-07-10 06:30:00.0", "2026-07-10 06:00"),
        ("30 2 * * *", "2026-03-29 05:00:00.0", "2026-03-29 01:00"),  # a time that the day skips
        ("30 2 * * *", "2026-10-25 01:45:00.0", "2026-10-25 00:30"),  # a time that it has twice
    ],
)
def test_schedules_follow_the_time_zone(schedule, now, latest):
    found = latest_time(schedule, "Europe/Berlin", datetime.fromisoformat(f"{now}Z"))
    assert found.astimezone(UTC) == datetime.fromisoformat(f"{latest}Z")
