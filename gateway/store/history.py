"""Reads what happened to events."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from gateway.store.database import Session

# A handler may snooze or loop without end, so a page shows only the latest of each.
ATTEMPTS_SHOWN = 50
STEPS_SHOWN = 200
CHILDREN_SHOWN = 100
LARGEST_STEP_RESULT = 20_000


class JobSummary(NamedTuple):
    consumer: str
    state: str
    error: str | None


@dataclass(frozen=True)
class EventRow:
    number: int  # the gateway's own, which tells apart events under one reused id
    source: str
    event_id: str
    type: str | None
    received_at: datetime
    status: str
    erased: bool
    duplicates: int
    jobs: list[JobSummary]


class StoredEvent(NamedTuple):
    origin: str
    dedupe_until: datetime
    erased_at: datetime | None
    parent: int | None
    headers: str | None
    query: str | None
    body: bytes | None
    conflicts: int
    duplicate_times: list[datetime]
    children: list[int]


class StoredJob(NamedTuple):
    consumer: str
    state: str
    run: int
    attempts: int
    lost_claims: int
    cancel_requested: bool
    created_at: datetime
    due_at: datetime
    claimed_at: datetime | None
    lease_until: datetime | None
    finished_at: datetime | None
    error_step: str | None
    error_kind: str | None
    error: str | None
    result: str | None
    worker: str | None
    holdup: str | None
    key_holder: int | None


class Attempt(NamedTuple):
    run: int
    attempt: int
    started_at: datetime
    ended_at: datetime
    ending: str
    error_step: str | None = None
    error_kind: str | None = None
    error: str | None = None
    trace: str | None = None


class StoredStep(NamedTuple):
    run: int
    name: str
    occurrence: int
    seconds: float
    finished_at: datetime
    result_bytes: int
    result: str | None


class EventAction(NamedTuple):
    action: int
    at: datetime
    verb: str
    actor: str
    consumers: list[str]


async def event_rows(session: Session, numbers: Sequence[int]) -> list[EventRow]:
    rows = []
    for *event, consumers, states, errors in await session.fetch("view_event_rows", numbers):
        event.append(list(map(JobSummary, consumers or (), states or (), errors or ())))
        rows.append(EventRow(*event))
    return rows


async def event(session: Session, number: int) -> StoredEvent | None:
    rows = await session.fetch("view_event", number, CHILDREN_SHOWN)
    return StoredEvent(*rows[0]) if rows else None


async def jobs(session: Session, number: int) -> list[StoredJob]:
    return [StoredJob(*row) for row in await session.fetch("view_jobs", number)]


async def attempts(session: Session, number: int, consumer: str) -> list[Attempt]:
    return [Attempt(*row) for row in await session.fetch("view_attempts", number, consumer, ATTEMPTS_SHOWN)]


async def steps(session: Session, number: int, consumer: str) -> list[StoredStep]:
    rows = await session.fetch("view_steps", number, consumer, STEPS_SHOWN, LARGEST_STEP_RESULT)
    return [StoredStep(*row) for row in rows]


async def actions_on(session: Session, number: int) -> list[EventAction]:
    return [EventAction(*row) for row in await session.fetch("view_event_actions", number, ATTEMPTS_SHOWN)]
