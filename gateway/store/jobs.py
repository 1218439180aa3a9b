"""A job's transitions: admitted, claimed, renewed, checkpointed, finished."""

from collections.abc import Collection, Sequence
from typing import NamedTuple
from uuid import UUID

import asyncpg

from gateway.config import LimitSettings
from gateway.model import Claim, Outcome, Step
from gateway.store.database import Database, Session
from gateway.store.events import columns

CLAIM_TIMEOUT = 8.0  # longer than the usual, because a claim brings the bodies

ClaimId = tuple[int, str, int]  # event, consumer, claim number
OrderKey = UUID | str


class Claimant(NamedTuple):
    consumer: str
    worker: UUID
    lease: float
    limit_name: str | None
    limit: LimitSettings | None


class Wish(NamedTuple):
    """What a worker would like to start."""

    room: int
    delivered: Sequence[int]  # events named by messages, to be tried in this order
    search: bool  # whether to fill the room that is left with jobs found in Postgres
    suspect: bool  # whether one of those may be a suspect
    overdue_after: float | None  # whether, and from what age, they may be jobs that were published
    offered: Sequence[int] = ()  # those of `delivered` that this worker made ready itself


class Claimed(NamedTuple):
    claims: list[Claim]
    tried: int  # how many of the delivered events were dealt with, claimed or not
    limited_for: float  # seconds until the limit may allow more, if it held anything back


async def claim(db: Database, claimant: Claimant, wish: Wish) -> Claimed:
    """A crash after this commit leaves running jobs that nobody renews, and the sweeper reclaims them."""
    limit, name = claimant.limit, claimant.limit_name
    if limit is None:
        async with db.session(CLAIM_TIMEOUT) as session:
            return await _claim(session, claimant, wish, wish.room)
    async with db.transaction(CLAIM_TIMEOUT) as session:
        tokens: float = await session.value("lock_limit", name, limit.rate or 0, limit.bucket_size)
        allowed = int(tokens) if limit.rate else wish.room
        if limit.concurrency:
            allowed = min(allowed, limit.concurrency - await session.value("count_running_under_limit", name))
        claimed = Claimed([], 0, 0)
        if allowed > 0:
            claimed = await _claim(session, claimant, wish, min(allowed, wish.room))
        if claimed.claims and limit.rate:
            tokens -= len(claimed.claims)
            await session.fetch("debit_limit", name, len(claimed.claims))
    if allowed >= wish.room or len(claimed.claims) < allowed:
        return claimed
    # Nothing announces that another worker freed a slot, so a full concurrency is asked again soon.
    return claimed._replace(limited_for=max(0.02, (1 - tokens) / limit.rate if limit.rate else 0))


async def _claim(session: Session, claimant: Claimant, wish: Wish, room: int) -> Claimed:
    # A suspect has no message, so under a standing backlog it needs a slot kept free for it.
    delivered = wish.delivered[: room - wish.suspect]
    rows = await session.fetch(
        "claim_jobs",
        *claimant[:4],
        delivered,
        room - len(delivered) if wish.search else 0,
        wish.suspect,
        wish.overdue_after,
        wish.offered,
    )
    return Claimed(list(map(Claim._make, rows)), len(delivered), 0)


async def finish(db: Database | Session, outcomes: Sequence[Outcome]) -> dict[ClaimId, UUID | None]:
    """Record outcomes. Returns the claims that were current, each with the order key that it gave up.

    A crash after this commit leaves those keys free with nobody admitted, which the sweeper mends.
    """
    rows = await db.fetch("finish_jobs", *columns(outcomes, len(Outcome._fields)))
    return {(event, consumer, number): freed_key for event, consumer, number, freed_key in rows}


async def admit(db: Database, keys: Collection[OrderKey], *, will_publish: bool) -> list[tuple[str, int]]:
    """Let the next job on each free key run. Returns their consumers and events."""
    while True:
        try:
            return [(row[0], row[1]) for row in await db.fetch("admit_jobs", list(keys), will_publish)]
        except asyncpg.UniqueViolationError:
            continue  # Someone else admitted another job on one of the keys, as the next try will see.


async def renew(
    db: Database, leases: Sequence[tuple[int, str, int, float]], timeout: float
) -> dict[ClaimId, bool]:
    """Returns the claims that must stop: true if it is no longer current, false if it is being cancelled."""
    rows = await db.fetch("renew_leases", *columns(leases, 4), timeout=timeout)
    return {(event, consumer, number): lost for event, consumer, number, lost in rows}


async def record_steps(db: Database | Session, steps: Sequence[Step]) -> list[bool | None]:
    """For each step: true if stored now, false if it was stored before, None if its claim is not current."""
    rows = await db.fetch("record_steps", *columns(steps, len(Step._fields)))
    is_new = {row["position"]: row["is_new"] for row in rows}
    return [is_new.get(position) for position in range(1, len(steps) + 1)]


async def read_steps(db: Database, claim: Claim) -> dict[tuple[str, int], str]:
    rows = await db.fetch("read_steps", claim.event, claim.consumer, claim.run)
    return {(name, occurrence): result for name, occurrence, result in rows}
