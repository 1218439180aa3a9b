"""Traffic over time, in all and by source. It comes from the tallies, and never from the events."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from gateway.config import Config
from gateway.store import Database, overview
from gateway.store.looking import look
from gateway.store.overview import RefusedRequest
from gateway.views.selecting import BadRequest

WINDOWS = {"1h": (60, 60.0), "6h": (72, 300.0), "24h": (72, 1200.0)}  # periods, and seconds in each
_OF_SOURCES = ("accepted", "duplicate", "spilled", "refused.%")


@dataclass
class Period:
    start: datetime
    accepted: int = 0
    duplicate: int = 0
    spilled: int = 0
    refused: int = 0
    done: int = 0
    retried: int = 0
    failed: int = 0
    started: int = 0
    wait: float = 0.0  # the mean, in seconds, of the jobs that started


@dataclass(frozen=True)
class Traffic:
    window: str
    periods: list[Period]  # oldest first


@dataclass
class SourceHealth:
    """The counts are of the last 24 hours."""

    name: str
    sender: str | None  # None for a source that is not in the configuration
    last_event_at: datetime | None
    counts: Counter[str] = field(default_factory=Counter)
    refused_for: Counter[str] = field(default_factory=Counter)
    hourly: list[int] = field(default_factory=lambda: [0] * 24)  # accepted, oldest first
    refusals: list[RefusedRequest] = field(default_factory=list)  # the latest of each reason


@dataclass(frozen=True)
class Sources:
    now: datetime
    sources: list[SourceHealth]


async def read_traffic(db: Database, window: str) -> Traffic:
    if window not in WINDOWS:
        raise BadRequest(f"The window must be one of {', '.join(WINDOWS)}.")
    count, length = WINDOWS[window]
    names = (*_OF_SOURCES, "job.done", "job.retried", "job.failed", "wait")
    async with look(db) as session:
        tallies = await overview.tallies(session, names, periods=count, period=length, by_subject=False)
    current = datetime.fromtimestamp(session.now.timestamp() // length * length, UTC)
    periods = [Period(current - timedelta(seconds=age * length)) for age in range(count)]
    for tally in tallies:
        period = periods[tally.periods_ago]
        if tally.name == "wait":
            period.started, period.wait = tally.total, tally.seconds / max(tally.total, 1)
        else:
            name = tally.name.removeprefix("job.").partition(".")[0]
            setattr(period, name, getattr(period, name) + tally.total)
    return Traffic(window, periods[::-1])


async def read_sources(db: Database, config: Config) -> Sources:
    names = (*_OF_SOURCES, "conflict", "generated_id")
    async with look(db) as session:
        tallies = await overview.tallies(session, names, periods=24, period=3600, by_subject=True)
        last_seen = await overview.last_seen(session, "accepted")
        refusals = defaultdict(list)
        for refusal in await overview.refusals(session):
            refusals[refusal.source].append(refusal)
    senders = {name: settings.sender for name, settings in config.sources.items()}
    others = sorted({*(tally.subject for tally in tallies), *refusals} - senders.keys(), reverse=True)
    sources = {
        name: SourceHealth(name, senders.get(name), last_seen.get(name), refusals=refusals[name])
        for name in (*senders, *others)
    }
    for tally in tallies:
        source, (name, _, reason) = sources[tally.subject], tally.name.partition(".")
        source.counts[name] += tally.total
        if reason:
            source.refused_for[reason] += tally.total
        if name == "accepted":
            source.hourly[-1 - tally.periods_ago] += tally.total
    return Sources(session.now, list(sources.values()))
