"""What `gateway dev` and the test kit ask of the database."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import asyncpg

from gateway.store.connecting import Connector
from gateway.store.database import Database


class Glimpse(NamedTuple):
    """An event with one of its jobs, or with none if no consumer wants it."""

    id: int
    source: str
    event_id: str
    type: str | None
    duplicates: int
    consumer: str | None
    claim: int | None
    state: str | None
    seconds: float | None
    result: str | None
    trace: str | None  # of the latest exception


class JobRow(NamedTuple):
    consumer: str
    state: str
    error: str | None
    attempts: int
    result: str | None
    steps: list[tuple[str, int, str]]
    history: list[tuple[str, str | None, str | None, str | None]]
    retry_in: float | None
    source: str
    event_id: str
    type: str | None
    body: bytes
    content_type: str | None


async def glance(db: Database, limit: int) -> list[Glimpse]:
    return [Glimpse(*row) for row in await db.fetch("glance_at_latest_events", limit)]


async def read_jobs(db: Database, consumer: str | None) -> list[JobRow]:
    return [JobRow(*row) for row in await db.fetch("read_jobs_for_a_test", consumer, timeout=60)]


async def skip_waits(db: Database, consumers: list[str]) -> None:
    await db.fetch("skip_waits", consumers, timeout=60)


async def run_users_sql(db: Database, text: str, arguments: Sequence[object]) -> list[tuple[Any, ...]]:
    async with db.borrow() as connection:
        try:
            statement = await connection.prepare(text)
        except asyncpg.PostgresSyntaxError:
            if arguments:
                raise
            await connection.execute(text)  # A script cannot be prepared. A real mistake raises again.
            return []
        return [tuple(row) for row in await statement.fetch(*arguments)]


async def create_database(server_url: str) -> str:
    """Returns the URL of a new, empty database."""
    name = f"gateway_test_{secrets.token_hex(8)}"
    await _on_server(server_url, f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'")
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()


async def drop_database(server_url: str, url: str) -> None:
    """`url` is one that `create_database` returned."""
    await _on_server(server_url, f"DROP DATABASE {urlsplit(url).path[1:]} WITH (FORCE)")


async def _on_server(url: str, statement: str) -> None:
    connection = await Connector(url, needs_schema=False).connect()
    try:
        await connection.execute(statement)
    finally:
        await connection.close()
