"""Signs of life and counts, written by the roles and read by the views."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

import orjson

from gateway.model import Refusal
from gateway.store.database import Database
from gateway.store.events import columns

REFUSALS_KEPT = 5  # of each source and reason


class Process(NamedTuple):
    id: UUID
    role: str
    host: str
    pid: int
    version: str
    config_digest: str


class Backlog(NamedTuple):
    consumer: str
    due: int = 0
    delayed: int = 0
    behind_key: int = 0
    running: int = 0
    failed: int = 0
    oldest_wait: float = 0.0


async def record_presence(
    db: Database,
    process: Process,
    details: Mapping[str, object],
    tallies: Sequence[tuple[str, str, int, float]],
) -> None:
    await db.fetch("record_presence", *process, orjson.dumps(details).decode(), *columns(tallies, 4))


async def record_departure(db: Database, process: Process) -> None:
    await db.fetch("record_departure", process.id, timeout=1)


async def record_pass(db: Database, name: str, details: Mapping[str, object]) -> None:
    await db.fetch("record_pass", name, orjson.dumps(details).decode())


async def record_refusals(db: Database, refusals: Sequence[Refusal]) -> None:
    await db.fetch("record_refusals", *columns(refusals, len(Refusal._fields)), REFUSALS_KEPT - 1)


async def read_backlog(db: Database) -> dict[str, Backlog]:
    """By consumer, for those that have unfinished or failed jobs."""
    return {row["consumer"]: Backlog(*row) for row in await db.fetch("read_backlog", timeout=15)}
