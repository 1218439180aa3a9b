"""One look at the whole gateway, at a cost that does not grow with what is stored or waiting."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from gateway.store import overview
from gateway.store.database import Session
from gateway.store.overview import LiveProcess, Pass

GROUPS_PER_CONSUMER = 50
SERIOUS_AFTER = 3  # attempts
_FAILURES_COUNTED = 20_000
_DUE_COUNTED = 1000
_KEYS_TRIED = 500

EventName = Sequence[str]  # the source and the sender's id


class SourceTraffic(NamedTuple):
    source: str
    quiet_for: float | None  # None if no request has ever passed
    refused: int
    refusal: str | None


class FailureGroup(NamedTuple):
    consumer: str
    step: str
    kind: str
    failed: int
    failing: int
    more: bool  # the counts stop short
    is_serious: bool
    error: str | None
    examples: list[EventName]


class Queue(NamedTuple):
    consumer: str
    due: int
    more: bool
    running: int
    still_for: float


class StalledJob(NamedTuple):
    source: str
    event_id: str
    running: bool
    has_waiting_child: bool


class BlockedKeys(NamedTuple):
    """The rest describes the job that has held its key the longest."""

    consumer: str
    keys: int
    state: str
    failing: bool
    held_for: float
    holder: EventName


class BrokenChannel(NamedTuple):
    channel: str
    waiting: int
    problem: str


class Survey(NamedTuple):
    now: datetime
    processes: list[LiveProcess]
    sweep: Pass | None
    paused: set[str]
    sources: list[SourceTraffic]
    failures: list[FailureGroup]  # one more than GROUPS_PER_CONSUMER where a consumer has too many
    queues: list[Queue]
    stalled: dict[str, list[StalledJob]]  # by consumer
    blocked: list[BlockedKeys]
    broken_channels: list[BrokenChannel]


async def survey(
    session: Session, sources: Collection[str], consumers: Collection[str], stalled_after: float
) -> Survey:
    fetch = session.fetch
    queues = [Queue(*row) for row in await fetch("watch_queues", _DUE_COUNTED)]
    failures = await fetch("watch_failures", GROUPS_PER_CONSUMER + 1, _FAILURES_COUNTED, SERIOUS_AFTER)
    blocked = await fetch("watch_keys", stalled_after, _KEYS_TRIED, list(consumers))
    return Survey(
        await session.value("watch_clock"),
        await overview.live_processes(session),
        (await overview.passes(session)).get("sweep"),
        set(await overview.pauses(session)),
        [SourceTraffic(*row) for row in await fetch("watch_sources", list(sources))],
        [FailureGroup(*row) for row in failures],
        queues,
        {
            queue.consumer: [StalledJob(*row) for row in await fetch("watch_stall", queue.consumer)]
            for queue in queues
            if queue.still_for >= stalled_after
        },
        [BlockedKeys(*row) for row in blocked],
        [BrokenChannel(*row) for row in await fetch("watch_channels")],
    )
