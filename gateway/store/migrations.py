"""Brings a database's schema up to date."""

import asyncpg

from gateway.errors import SchemaError
from gateway.store.connecting import Connector
from gateway.store.database import is_outage, unavailable
from gateway.store.statements import MIGRATIONS, QUERIES


async def migrate(url: str) -> list[str]:
    """Apply the missing migrations, all or none, and return their names."""
    try:
        connection = await Connector(url, needs_schema=False).connect()
        try:
            async with connection.transaction():
                await connection.execute(QUERIES["begin_migrating"])
                applied = {row["name"] for row in await connection.fetch(QUERIES["applied_migrations"])}
                missing = [name for name in MIGRATIONS if name not in applied]
                for name in missing:
                    await connection.execute(MIGRATIONS[name])
                    await connection.execute(QUERIES["record_migration"], name)
            return missing
        finally:
            connection.terminate()
    except Exception as error:
        if is_outage(error):
            raise unavailable(error) from error
        if isinstance(error, asyncpg.PostgresError):
            raise SchemaError(f"The migration failed and changed nothing: {error}") from error
        raise
