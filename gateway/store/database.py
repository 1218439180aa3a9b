"""A connection pool on which every call has a deadline, and an outage is always `Unavailable`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self, cast

import asyncpg

from gateway.errors import Unavailable
from gateway.store.connecting import Connector
from gateway.store.statements import QUERIES

TIMEOUT = 5.0
# Lost connection, read-only, idle transaction ended, no resources, lock not had, shutdown, broken disk.
_OUTAGE_STATES = ("08", "25006", "25P03", "53", "55P03", "57", "58", "XX")


def is_outage(error: BaseException) -> bool:
    """Whether the server or the network is at fault, as opposed to the statement or its data."""
    if isinstance(error, asyncpg.PostgresError):
        return str(getattr(error, "sqlstate", "")).startswith(_OUTAGE_STATES)
    broken = (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError)
    return isinstance(error, broken) and not isinstance(error, ValueError)


def unavailable(error: BaseException) -> Unavailable:
    return Unavailable(f"Postgres is unavailable: {str(error) or 'no answer in time'}")


class Session:
    """Runs named queries on one connection."""

    def __init__(self, connection: asyncpg.Connection) -> None:
        self.connection = connection

    async def fetch(self, query: str, *args: object) -> list[asyncpg.Record]:
        while True:
            try:
                return await self.connection.fetch(QUERIES[query], *args)
            except asyncpg.DeadlockDetectedError:
                # On its own, the statement was rolled back whole, and the other one has got through.
                if self.connection.is_in_transaction():
                    raise

    async def value(self, query: str, *args: object) -> Any:
        rows = await self.fetch(query, *args)
        return rows[0][0] if rows else None


class Database:
    """Runs named queries, each in a transaction of its own. Connections open as they are needed."""

    def __init__(self, url: str, *, size: int = 4, index_only: bool = False) -> None:
        self._connector = Connector(url, index_only=index_only)
        self._size = size

    async def __aenter__(self) -> Self:
        self._pool = await asyncpg.create_pool(
            min_size=0,
            max_size=self._size,
            max_queries=2**62,
            connect=self._connector.connect,
            reset=_keep_settings,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.terminate()

    async def fetch(self, query: str, *args: object, timeout: float = TIMEOUT) -> list[asyncpg.Record]:
        async with self.session(timeout) as session:
            return await session.fetch(query, *args)

    async def value(self, query: str, *args: object, timeout: float = TIMEOUT) -> Any:
        async with self.session(timeout) as session:
            return await session.value(query, *args)

    @asynccontextmanager
    async def session(self, timeout: float = TIMEOUT) -> AsyncIterator[Session]:
        """One connection for `timeout` seconds in all, including the wait for it."""
        try:
            async with asyncio.timeout(timeout), self.borrow() as connection:
                yield Session(connection)
        except Exception as error:
            if not is_outage(error):
                raise
            await self.distrust_idle_connections()
            raise unavailable(error) from error

    async def distrust_idle_connections(self) -> None:
        """They lead to the server that just failed, and each would take a deadline to find that out."""
        await self._pool.expire_connections()

    @asynccontextmanager
    async def transaction(self, timeout: float = TIMEOUT) -> AsyncIterator[Session]:
        async with self.session(timeout) as session:
            await session.connection.execute(f"BEGIN; {bound_idle_time(timeout)}")
            yield session
            await session.connection.execute("COMMIT")

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[asyncpg.Connection]:
        """A connection with no deadline. Errors pass through as they are."""
        borrowed = await self._pool.acquire()
        try:
            yield cast(asyncpg.Connection, borrowed)
        except BaseException as error:
            # Cancelling a statement or rolling back would wait on a network that may be dead.
            # Dropping the connection rolls back too, and takes no time.
            try:
                if borrowed.is_in_transaction() or is_outage(error) or not isinstance(error, Exception):
                    borrowed.terminate()
            except asyncpg.InterfaceError:
                pass  # The pool has already taken back the closed connection.
            raise
        finally:
            await self._pool.release(borrowed)


def bound_idle_time(seconds: float) -> str:
    """Makes the server free a transaction's locks if this process freezes or vanishes."""
    return f"SET LOCAL idle_in_transaction_session_timeout = {min(int(seconds * 1000) + 1, 2**31 - 1)}"


async def _keep_settings(_: object) -> None:
    """Replaces asyncpg's reset, which costs a round trip per statement and undoes our settings."""
