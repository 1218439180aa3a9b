"""The daily and the weekly report, which `gateway report` prints too."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from gateway.config import Config
from gateway.notifier import checks
from gateway.notifier.wording import Message, clock, paragraphs
from gateway.store import Database, overview, reports
from gateway.store.incidents import Incident, list_incidents
from gateway.store.looking import look
from gateway.text import printable, span
from gateway.views.status import ConsumerStatus, Status, read_status
from gateway.views.words import ago, counted

DAYS = {"daily": 1, "weekly": 7}
_LISTED = 20
_RESOLVED_READ = 1000


@dataclass(frozen=True)
class Health:
    critical: bool  # an incident is open, or the sweeper is overdue
    last_sweep_at: datetime | None
    last_job_at: datetime | None
    open_incidents: int
    unfinished_events: int


@dataclass(frozen=True)
class Report:
    name: str
    since: datetime
    until: datetime
    health: Health
    attention: list[str]
    sources: dict[str, dict[str, int]]
    consumers: dict[str, dict[str, int]]
    resolved: list[Incident]


async def read_report(db: Database, config: Config, name: str) -> Report:
    """Whole or not at all: any query that fails raises."""
    status = await read_status(db, config)
    since = status.now - timedelta(days=DAYS[name])
    async with look(db, 30) as session:
        tallies = await reports.tallies(session, since)
        unfinished = await reports.unfinished_events(session)
        last_job_at = max((await overview.last_seen(session, "job.done")).values(), default=None)
        incidents = await list_incidents(session, resolved=_RESOLVED_READ)
    sweep = status.passes.get("sweep")
    critical = bool(status.incidents or checks.stopped_sweeper(config, sweep, status.processes, status.now))
    return Report(
        name,
        since,
        status.now,
        Health(
            critical, sweep.finished_at if sweep else None, last_job_at, len(status.incidents), unfinished
        ),
        _attention(status),
        {s: {n: tallies[s][n] for n in ("accepted", "duplicate", "refused")} for s in config.sources},
        {
            c.name: {n: tallies[c.name][n] for n in ("done", "retried", "failed")} | {"waiting": c.waiting}
            for c in status.consumers
        },
        [incident for incident in incidents if incident.resolved_at and incident.resolved_at >= since],
    )


def _attention(status: Status) -> list[str]:
    now = status.now
    incidents = [f"Incident {i.id}, opened {ago(i.opened_at, now)}: {i.title}" for i in status.incidents]
    if len(incidents) > _LISTED:
        incidents[_LISTED:] = [f"And {len(incidents) - _LISTED} more incidents: gateway incidents"]
    # Most warnings are of one moment, such as a rollout. Missing workers get their own incident.
    told = {"workers", *(incident.kind for incident in status.incidents)}
    lasting = [f for f in status.findings if f.level == "error" or f.topic in ("sweeper", "notifier")]
    return [
        *incidents,
        *(line for consumer in status.consumers for line in _of_consumer(consumer, now)),
        *(printable(f"{f.text} {f.fix or ''}".strip(), 500) for f in lasting if f.topic not in told),
    ]


def _of_consumer(consumer: ConsumerStatus, now: datetime) -> list[str]:
    name, lines = consumer.name, []
    if consumer.failed:
        retry = f"gateway retry --consumer {name} --status failed"
        lines.append(f"{name} has {counted(consumer.failed, 'failed job')}. Once the cause is fixed: {retry}")
    if consumer.paused_at and consumer.waiting:
        # A pause pages nobody, so this is all that reminds people of a forgotten one.
        paused = (
            f"was paused {ago(consumer.paused_at, now)} and has {counted(consumer.waiting, 'job')} waiting"
        )
        lines.append(f"{name} {paused}. To release them: gateway resume {name}")
    return lines


def render(report: Report, timezone: str) -> Message:
    health, now = report.health, report.until
    health_line = (
        f"Health: {'CRITICAL' if health.critical else 'ok'}. "
        f"Last good sweep {ago(health.last_sweep_at, now)}, "
        f"last finished job {ago(health.last_job_at, now)}, "
        f"{counted(health.open_incidents, 'open incident')}, "
        f"{counted(health.unfinished_events, 'unfinished event')}."
    )
    resolved = [
        f"Incident {i.id}, for {span(((i.resolved_at or now) - i.began_at).total_seconds())}: {i.title}"
        for i in report.resolved[:_LISTED]
    ] + [f"And {len(report.resolved) - _LISTED} more"] * (len(report.resolved) > _LISTED)
    body = paragraphs(
        health_line if health.critical else None,
        f"From {clock(report.since, timezone)} to {clock(now, timezone)}.",
        _section("Needs attention", report.attention) or "Nothing needs attention.",
        _section("Events", _count_lines(report.sources)),
        _section("Jobs", _count_lines(report.consumers)),
        _section("Resolved", resolved),
        None if health.critical else health_line,
    )
    verdict = "critical" if health.critical else "needs attention" if report.attention else "all is well"
    return Message(f"{report.name.capitalize()} report: {verdict}", body)


def _count_lines(counts: dict[str, dict[str, int]]) -> list[str]:
    return [
        f"{subject}: {', '.join(f'{number:,} {name}' for name, number in its.items() if number) or 'none'}"
        for subject, its in counts.items()
    ]


def _section(heading: str, lines: list[str]) -> str | None:
    return "\n- ".join([heading, *lines]) if lines else None
