"""How the whole gateway is doing: backlogs, failures, processes, and what needs attention."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from gateway.config import Config
from gateway.store import Database, activity, diagnosis, overview
from gateway.store.incidents import Incident, list_incidents
from gateway.store.looking import look
from gateway.store.overview import FailureGroup, LiveProcess, Pass
from gateway.views import findings
from gateway.views.capacity import Capacity, Holdup
from gateway.views.findings import Finding
from gateway.views.words import ago, counted

GROUPS_SHOWN = 25
CRON_LATENESS = 600.0  # after which a sweeper that runs with --once is missed


@dataclass(frozen=True)
class ConsumerStatus:
    name: str
    configured: bool
    paused_at: datetime | None
    waiting: int  # the next three together
    due: int
    delayed: int
    behind_key: int
    running: int
    failed: int
    oldest_wait: float  # seconds, of the jobs that are due
    workers: int
    slots: int
    holdup: Holdup | None  # why the due jobs have not started


@dataclass(frozen=True)
class Status:
    now: datetime
    healthy: bool  # no failed job, open incident or finding
    findings: list[Finding]
    consumers: list[ConsumerStatus]
    failures: list[FailureGroup]  # the largest
    incidents: list[Incident]  # the open ones
    processes: list[LiveProcess]
    passes: dict[str, Pass]


async def read_status(db: Database, config: Config) -> Status:
    async with look(db) as session:
        slowdowns = list(findings.of_hindrances(await diagnosis.hindrances(session)))
        backlogs = await overview.backlogs(session)
        capacity = await Capacity.read(session, config)
        failures = await overview.failure_groups(session, GROUPS_SHOWN)
        incidents = await list_incidents(session)
        passes = await overview.passes(session)
        server = await diagnosis.server(session)
    names = [*config.consumers, *sorted((backlogs.keys() | capacity.pauses.keys()) - config.consumers.keys())]
    consumers = [_consumer(backlogs.get(name) or activity.Backlog(name), capacity) for name in names]
    found = [
        *findings.of_server(server),
        *_unattended(consumers),
        *_of_passes(passes, session.now, config),
        *_of_processes(capacity.processes, passes.get("sweep")),
        *slowdowns,
        *([] if config.notifier.channels else [findings.NO_CHANNEL]),
    ]
    healthy = not (found or incidents or any(consumer.failed for consumer in consumers))
    return Status(session.now, healthy, found, consumers, failures, incidents, capacity.processes, passes)


def _consumer(backlog: activity.Backlog, capacity: Capacity) -> ConsumerStatus:
    name, slots = backlog.consumer, capacity.slots(backlog.consumer)
    return ConsumerStatus(
        name,
        name in capacity.config.consumers,
        capacity.pauses.get(name),
        backlog.due + backlog.delayed + backlog.behind_key,
        *backlog[1:],
        workers=slots.workers,
        slots=slots.total,
        holdup=capacity.holdup(name) if backlog.due else None,
    )


def _unattended(consumers: list[ConsumerStatus]) -> Iterator[Finding]:
    for consumer in consumers:
        if consumer.holdup and consumer.holdup.reason in ("no_worker", "unknown_consumer"):
            text = f"{consumer.name} has {counted(consumer.due, 'due job')} that nothing will start."
            yield Finding("error", "workers", text, consumer.holdup.text)


def _of_passes(passes: dict[str, Pass], now: datetime, config: Config) -> Iterator[Finding]:
    for name, role, interval, meanwhile in (
        ("sweep", "sweeper", config.sweeper.interval, "jobs that a crash interrupts stay stuck"),
        ("notify", "notifier", config.notifier.interval, "nobody is told of failures"),
    ):
        last = passes.get(name)
        allowed = max(30.0, 3 * interval, CRON_LATENESS if last and last.details.get("once") else 0)
        if last is None or (now - last.finished_at).total_seconds() > allowed:
            when = f"last ran {ago(last.finished_at, now)}" if last else "has never run"
            yield Finding("warning", role, f"The {role} {when}, so {meanwhile}.", f"Start `gateway {name}`.")


def _of_processes(processes: list[LiveProcess], sweep: Pass | None) -> Iterator[Finding]:
    if cut_off := sorted({process.role for process in processes if process.details.get("broker") == "down"}):
        text = f"RabbitMQ does not answer {' and '.join(cut_off)}. Jobs go through Postgres meanwhile."
        yield Finding("warning", "rabbitmq", text, "Run `gateway check` for the cause.")
    if sweep and sweep.details.get("spill"):
        text = f"{counted(sweep.details['spill'], 'request')} parked in RabbitMQ had not reached Postgres"
        yield Finding("warning", "spill", f"{text} at the last sweep.", "A running sweeper stores them.")
    if len({process.config_digest for process in processes}) > 1:
        text = "The live processes run different configurations, as they do during a rollout."
        fix = "If it adds a consumer, follow it with `gateway replay --missing --consumer NAME --since TIME`."
        yield Finding("warning", "rollout", text, fix)
