"""Makes each report once per time on its cron schedule, however many notifiers run."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from gateway.config import Config
from gateway.config.notifier import OFF
from gateway.notifier.reports import read_report, render
from gateway.notifier.wording import Message, problem_of
from gateway.runtime import log
from gateway.store import Database, ledger, reports
from gateway.store.reports import ReportOutcome


async def make_due_reports(db: Database, config: Config) -> None:
    """After a time without a notifier, only the latest of the missed reports is made."""
    settings = config.notifier
    for name, schedule in (("daily", settings.daily_report), ("weekly", settings.weekly_report)):
        if schedule == OFF:
            continue
        now, dealt_with = await reports.latest(db, name)
        due_at = latest_time(schedule, settings.timezone, now)
        if dealt_with and due_at <= dealt_with:
            continue
        outcome, message = await _make(db, config, name) if dealt_with else ("skipped", None)
        # A crash before this commit leaves the report due, and one after it leaves it in the outbox.
        async with ledger.turn(db) as turn:
            if await reports.record(turn.session, name, due_at, outcome) and message:
                await turn.queue(settings.channels, None, *message)


def latest_time(schedule: str, timezone: str, now: datetime) -> datetime:
    """The latest time on the schedule that is not after `now`."""
    start = (now + timedelta(seconds=1)).astimezone(ZoneInfo(timezone))
    times = (time.astimezone(UTC) for time in CronSim(schedule, start, reverse=True))
    return next(time for time in times if time <= now)


async def _make(db: Database, config: Config, name: str) -> tuple[ReportOutcome, Message | None]:
    try:
        report = await read_report(db, config, name)
    except Exception as error:
        log.error("A report could not be made", report=name, exc_info=error)
        body = (
            f"{problem_of(error, config.redact)}\nNo figures are sent, because a part of them could "
            "look like good health.\n\nTo try again:\n  gateway report"
        )
        return "failed", Message(f"The {name} report could not be made", body)
    if name == "daily" and not (report.attention or report.health.critical):
        return "quiet", None
    return "made", render(report, config.notifier.timezone)
