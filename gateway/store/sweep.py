"""The statements with which the sweeper finds what was dropped, and prunes what is old."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime
from uuid import UUID

from gateway.model import Claim, Outcome
from gateway.store import jobs
from gateway.store.database import Database

PruneCursor = tuple[datetime, int]
OLDEST: PruneCursor = (datetime(1970, 1, 1, tzinfo=UTC), 0)
FIRST_KEY = UUID(int=0)


async def server_uptime(db: Database) -> float:
    return float(await db.value("server_uptime"))


async def consumers_with_expired_claims(db: Database) -> list[str]:
    return [row["consumer"] for row in await db.fetch("consumers_with_expired_claims")]


async def paused_consumers(db: Database) -> set[str]:
    return {row["consumer"] for row in await db.fetch("names_of_paused_consumers")}


async def reclaim(
    db: Database, decide: Callable[[Claim], Outcome], *, consumers: Collection[str], limit: int
) -> list[Outcome]:
    """End expired claims as `decide` says. The row locks keep a late renewal or finish from being undone."""
    async with db.transaction() as session:
        outcomes = [
            decide(Claim(*row)) for row in await session.fetch("lock_expired_claims", list(consumers), limit)
        ]
        if outcomes:
            await jobs.finish(session, outcomes)
    return outcomes


async def survey_publishing(db: Database, consumers: list[str], grace: float) -> list[tuple[str, bool, bool]]:
    """Each consumer that is not paused, whether it has unpublished jobs, and whether it has overdue ones."""
    return [(row[0], row[1], row[2]) for row in await db.fetch("survey_publishing", consumers, grace)]


async def forget_lost_messages(
    db: Database, consumer: str, grace: float, *, queue_is_empty: bool, limit: int
) -> None:
    await db.fetch("forget_lost_messages", consumer, grace, queue_is_empty, limit)


async def undertake_publishing(db: Database, consumer: str, limit: int) -> list[int]:
    return list(await db.value("undertake_publishing", consumer, limit))


async def keys_with_a_queue(db: Database, after: UUID, limit: int) -> list[UUID]:
    return list(await db.value("keys_with_a_queue", after, limit))


async def prune(
    db: Database, after: PruneCursor, retention: float, limit: int
) -> tuple[int, PruneCursor | None]:
    """Prune among the next `limit` old events. Returns how many went, and where to go on if more are left."""
    async with db.transaction(30) as session:
        old = await session.fetch("lock_old_events", *after, retention, limit)
        if not old:
            return 0, None
        ((pruned, envelopes),) = await session.fetch("prune_events", [row["id"] for row in old], retention)
        if envelopes:
            await session.fetch("lock_envelopes", envelopes)
            await session.fetch("prune_envelopes", envelopes)
    return pruned, (old[-1]["received_at"], old[-1]["id"]) if len(old) == limit else None


async def prune_expired(db: Database, limit: int) -> bool:
    """Returns whether more may be left."""
    return bool(await db.value("prune_expired", limit) == limit)
