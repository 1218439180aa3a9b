"""The changes that people make by hand, and the record of them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, TypeVar
from uuid import UUID

import asyncpg

from gateway.model import NewJob
from gateway.store.database import Database, Session
from gateway.store.events import columns
from gateway.store.looking import look

BATCH_TIMEOUT = 60.0
ROUTED_AT_ONCE = 8_000_000  # bytes of bodies in memory
ABANDONED_AFTER = 60.0  # seconds without a sign of life

T = TypeVar("T")
JobId = tuple[int, str]  # event, consumer


class Changed(NamedTuple):
    event: int
    consumer: str | None  # None for the event itself
    order_key: UUID | None = None


class Begun(NamedTuple):
    id: int
    is_new: bool


class Routable(NamedTuple):
    number: int
    source: str
    type: str | None
    body: bytes
    headers: str
    query: str | None


@dataclass(frozen=True)
class Action:
    id: int
    verb: str
    actor: str
    selection: str
    started_at: datetime
    finished_at: datetime | None
    planned: int  # events
    handled: int
    events: int  # changed
    jobs: int
    problem: str | None
    state: str  # running, done or stopped


async def atomically(db: Database, change: Callable[[Session], Awaitable[T]]) -> T:
    while True:
        # Workers lock several jobs at once too. The loser of a deadlock was rolled back whole.
        with suppress(asyncpg.DeadlockDetectedError):
            async with look(db, BATCH_TIMEOUT) as session:
                return await change(session)


async def lock_events(session: Session, events: Sequence[int]) -> None:
    await session.fetch("lock_events", events)


async def routables(
    session: Session, events: Collection[int], sources: Collection[str]
) -> AsyncIterator[Routable]:
    """Those of `events` that are from `sources` and still have a body."""
    left = list(events)
    while left and (rows := await session.fetch("read_for_routing", left, ROUTED_AT_ONCE, list(sources))):
        for row in rows:
            yield Routable(*row)
        left = [event for event in left if event > rows[-1]["id"]]


async def unrouted_jobs(session: Session, events: Sequence[int]) -> set[JobId]:
    return {(event, consumer) for event, consumer in await session.fetch("find_unrouted_jobs", events)}


async def retry(session: Session, jobs: Sequence[JobId]) -> list[Changed]:
    return await _change(session, "retry_jobs", *columns(jobs, 2))


async def start(session: Session, jobs: Sequence[tuple[int, NewJob]], *, new_run: bool) -> list[Changed]:
    return await _change(session, "start_jobs", *columns([(event, *job) for event, job in jobs], 5), new_run)


async def cancel(session: Session, jobs: Sequence[JobId]) -> list[Changed]:
    return await _change(session, "cancel_jobs", *columns(jobs, 2))


async def descendants(session: Session, events: Sequence[int]) -> list[int]:
    """The events, not yet erased, that jobs of `events` emitted, and those that theirs did."""
    return list(await session.value("find_descendants", events))


async def stop_keyed_jobs(session: Session, events: Sequence[int]) -> bool:
    """Returns whether any is still running."""
    return bool(await session.fetch("stop_keyed_jobs", events))


async def erase(session: Session, events: Sequence[int]) -> list[Changed]:
    jobs = await _change(session, "erase_jobs", events)
    await session.fetch("erase_quotations", list({job.consumer for job in jobs}))
    return jobs + [Changed(row["id"], None) for row in await session.fetch("erase_events", events)]


async def _change(session: Session, query: str, *arguments: object) -> list[Changed]:
    return [Changed(*row) for row in await session.fetch(query, *arguments)]


async def set_paused(session: Session, consumer: str, paused: bool) -> datetime | None:
    """Returns the time of the change, or None if it was so already."""
    at: datetime | None = await session.value("pause_consumer" if paused else "resume_consumer", consumer)
    return at


async def forget_messages(session: Session, consumer: str, before: datetime, limit: int) -> int:
    return len(await session.fetch("forget_messages", consumer, before, limit))


async def begin(session: Session, verb: str, actor: str, selection: str, ticket: str | None = None) -> Begun:
    return Begun(*(await session.fetch("begin_action", verb, actor, selection, ticket))[0])


async def touch(db: Database, action: int, planned: int | None = None) -> None:
    """Show that the action's process lives."""
    await db.fetch("touch_action", action, planned, timeout=BATCH_TIMEOUT)


async def advance(session: Session, action: int, handled: int, changed: Sequence[Changed]) -> None:
    await session.fetch("advance_action", action, handled, *columns(changed, 2))


async def end(session: Session, action: int, problem: str | None = None) -> None:
    await session.fetch("end_action", action, problem)


async def read(session: Session, limit: int, action: int | None = None) -> list[Action]:
    return [Action(**row) for row in await session.fetch("view_actions", limit, action, ABANDONED_AFTER)]
