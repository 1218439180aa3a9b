"""The figures of a report that no view has, and the record of each scheduled report."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import Literal

from gateway.store.database import Database, Session

ReportOutcome = Literal["made", "quiet", "failed", "skipped"]


async def latest(db: Database, name: str) -> tuple[datetime, datetime | None]:
    """The time now, and the time for which this report was last dealt with."""
    ((now, due_at),) = await db.fetch("latest_reports", name)
    return now, due_at


async def record(session: Session, name: str, due_at: datetime, outcome: ReportOutcome) -> bool:
    """Returns whether this notifier was the first."""
    return bool(await session.value("record_report", name, due_at, outcome))


async def tallies(session: Session, since: datetime) -> dict[str, Counter[str]]:
    """By source or consumer: accepted, duplicate, refused, done, retried, failed and the like."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for subject, name, count in await session.fetch("report_tallies", since):
        totals[subject][name] = count
    return totals


async def unfinished_events(session: Session) -> int:
    """Those with a job that is waiting or running."""
    return int(await session.value("report_unfinished_events"))
