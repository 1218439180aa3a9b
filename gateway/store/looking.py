"""The transaction in which people's selections are read and changed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

from gateway.store.database import Database, Session

TIMEOUT = 15.0


class Look(Session):
    """A session that plans each query for its filters, and knows the time by Postgres's clock."""

    now: datetime


@asynccontextmanager
async def look(db: Database, timeout: float = TIMEOUT) -> AsyncIterator[Look]:
    """The server ends a statement at `timeout` too, so a question that nobody waits for does not run on."""
    async with db.transaction(timeout) as transaction:
        session = Look(transaction.connection)
        session.now = await session.value("begin_looking", f"{timeout:.0f}s")
        yield session
