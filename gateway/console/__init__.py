"""The web console and its JSON API: the CLI's views and actions, behind a token, on a port of their own."""

from gateway.console.app import build
from gateway.console.gate import Gate
from gateway.runtime import Role, webserver
from gateway.store import Database

__all__ = ["Gate", "build", "main"]


async def main(role: Role, *, gate: Gate, host: str, port: int) -> None:
    async with Database(role.config.database_url, size=4) as db, build(db, role.config, gate) as app:
        # Ready without Postgres too, because a page that says so helps more than a refused connection.
        role.readiness = lambda: None
        await webserver.serve(role, app, host, port)
