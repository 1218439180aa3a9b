"""`job.transaction`: the user's writes, then the checkpoint under the fence, in one commit."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import asyncpg

from gateway.errors import Fail, SchemaError, Unavailable
from gateway.model import Claim, Step
from gateway.store import jobs
from gateway.store.database import Database, Session, bound_idle_time, is_outage, unavailable

OWN_TIMEOUT = 10.0  # for our statements; the user's are bounded by the job's timeout
SHORTEST_IDLE = 10.0
MAX_INTERRUPTIONS = 3  # More suggest that the transaction itself ends its connection.


class _Superseded(Exception):
    """Rolls the transaction back."""


async def commit_once(
    db: Database,
    claim: Claim,
    step: tuple[str, int],
    write: Callable[[Session], Awaitable[Step]],
    lease: float,
) -> str | None:
    """Returns the step's recorded result, or None if the claim is no longer current. Waits out an outage.

    A crash before the commit undoes the writes and the checkpoint together; after it, both stand.
    """
    tries = 0

    async def counted_write(session: Session) -> Step:
        nonlocal tries
        tries += 1
        return await write(session)

    while True:
        try:
            if tries:
                await jobs.record_steps(db, [])  # Fails while the server is read-only, and costs no try.
                # A commit that got no answer may have happened.
                if (recorded := (await jobs.read_steps(db, claim)).get(step)) is not None:
                    return recorded
            return await _try(db, counted_write, max(lease, SHORTEST_IDLE))
        except _Superseded:
            with suppress(Unavailable, SchemaError):
                return (await jobs.read_steps(db, claim)).get(step)
        except (Unavailable, SchemaError):
            if tries > MAX_INTERRUPTIONS:
                raise
        await asyncio.sleep(0.5)


async def _try(db: Database, write: Callable[[Session], Awaitable[Step]], idle_timeout: float) -> str:
    ours = True  # whether an error comes from the database and not from the user's code
    try:
        async with db.borrow() as connection:
            # Through asyncpg's own object, so that a nested `connection.transaction()` is a savepoint.
            transaction = connection.transaction()
            async with asyncio.timeout(OWN_TIMEOUT):
                await transaction.start()
                await connection.execute(bound_idle_time(idle_timeout))
            try:
                row = await write(Session(connection))
            except Exception as error:
                ours = _is_lost(connection) or isinstance(error, asyncpg.ReadOnlySQLTransactionError)
                raise
            if not connection.is_in_transaction():
                raise Fail("The function given to job.transaction must not commit or roll back by itself")
            async with asyncio.timeout(OWN_TIMEOUT):
                if await jobs.record_steps(Session(connection), [row]) != [True]:
                    raise _Superseded
                await transaction.commit()
            return row.result
    except Exception as error:
        if ours and is_outage(error):
            await db.distrust_idle_connections()
            raise unavailable(error) from error
        raise


def _is_lost(connection: asyncpg.Connection) -> bool:
    try:
        return connection.is_closed()
    except asyncpg.InterfaceError:
        return True  # The pool has already taken it back.
