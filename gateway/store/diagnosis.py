"""Asks Postgres about itself: whether it keeps what it commits, and what is slowing it down."""

from typing import NamedTuple

from gateway.store.database import Session

# From what age, in seconds or in later transactions, an open transaction counts as a hindrance.
LONG_SECONDS = 60.0
LONG_TRANSACTIONS = 10_000


class Hindrance(NamedTuple):
    kind: str  # transaction, prepared, slot, standby, lock or table
    name: str
    seconds: float | None
    transactions: int | None
    about: str


class Server(NamedTuple):
    version: str
    synchronous_commit: str
    full_page_writes: bool
    names_standbys: bool
    stuck_commits: int
    standbys: int
    read_only: bool
    autovacuum: bool
    max_connections: int
    connections: int
    unlogged: list[str]
    forbidden: list[str]  # tables that this user may not both read and write


async def hindrances(session: Session) -> list[Hindrance]:
    return [
        Hindrance(*row) for row in await session.fetch("find_hindrances", LONG_SECONDS, LONG_TRANSACTIONS)
    ]


async def server(session: Session) -> Server:
    return Server(*(await session.fetch("inspect_durability"))[0])
