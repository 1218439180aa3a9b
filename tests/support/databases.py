"""A fresh database for each test, copied from a migrated template."""

import hashlib
import secrets
from contextlib import asynccontextmanager
from importlib.resources import files
from urllib.parse import urlsplit

import asyncpg

from tests.support.waiting import until


@asynccontextmanager
async def connect(url):
    connection = await asyncpg.connect(url)
    try:
        yield connection
    finally:
        await connection.close()


def database_on(server_url, name):
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()


@asynccontextmanager
async def fresh_database(server_url, *, migrated=True):
    """The URL of a new database, which is dropped afterwards."""
    name = f"test_{secrets.token_hex(8)}"
    async with connect(server_url) as server:
        template = await _template(server, server_url) if migrated else "template0"
        await server.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    try:
        yield database_on(server_url, name)
    finally:
        async with connect(server_url) as server:
            await server.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


async def _template(server, server_url):
    """Named after the migrations' text, so a server that outlives a test run never has a stale one."""
    from gateway.store import migrate

    migrations = sorted((files("gateway.sql") / "migrations").iterdir(), key=lambda file: file.name)
    text = b"".join(file.read_bytes() for file in migrations if file.name.endswith(".sql"))
    name = f"template_{hashlib.sha256(text).hexdigest()[:16]}"
    await server.execute("SELECT pg_advisory_lock(hashtext($1))", name)
    if not await server.fetchval("SELECT true FROM pg_database WHERE datname = $1", name):
        draft = f"{name}_draft"
        await server.execute(f"DROP DATABASE IF EXISTS {draft} WITH (FORCE)")
        await server.execute(f"CREATE DATABASE {draft}")
        await migrate(database_on(server_url, draft))
        await server.execute(f"ALTER DATABASE {draft} RENAME TO {name}")
    await server.execute("SELECT pg_advisory_unlock(hashtext($1))", name)
    return name


async def until_blocking(connection):
    """Returns once another session waits for a lock that this connection holds."""
    waiters = "SELECT count(*) FROM pg_locks WHERE NOT granted AND $1 = ANY(pg_blocking_pids(pid))"
    await until(lambda: connection.fetchval(waiters, connection.get_server_pid()))
