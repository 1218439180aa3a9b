"""`gateway serve`: verify the raw bytes, commit the event with its jobs, answer, and only then publish.

In process: `async with application(config, clock=lambda: now) as app` gives an ASGI application.
"""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import request_response
from starlette.types import ASGIApp

from gateway.config import Config
from gateway.ingress.endpoint import Endpoint
from gateway.ingress.keeping import Keeper
from gateway.ingress.offload import Offload
from gateway.ingress.refusals import Refusals
from gateway.runtime import Role, background, repeat, webserver
from gateway.store import Database

__all__ = ["application", "main"]


async def main(role: Role, *, host: str, port: int) -> None:
    async with application(role.config, role) as app:
        await webserver.serve(role, app, host, port, linger=role.config.ingress.linger)


@asynccontextmanager
async def application(
    config: Config, role: Role | None = None, *, clock: Callable[[], float] = time.time
) -> AsyncIterator[ASGIApp]:
    async with Database(config.database_url, size=4, index_only=True) as db:
        keeper, refusals, offload = Keeper(config, db), Refusals(config, db), Offload()
        probes = _probes(role.not_ready if role else keeper.problem)
        endpoint = Endpoint(config, keeper, refusals, offload, probes, clock)

        async with background(keeper.run(), repeat(refusals.record, 1), repeat(offload.end_if_idle, 10)):
            await keeper.await_first_answers()
            if role:
                role.readiness = keeper.problem
                role.details = lambda: {"broker": keeper.dispatcher.state}
            try:
                yield endpoint
            finally:
                offload.end()
            await keeper.dispatcher.flush(timeout=2)


def _probes(problem: Callable[[], str | None]) -> dict[str, ASGIApp]:
    async def alive(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(_: Request) -> Response:
        # This port is public, so the cause is told only on the metrics port.
        return PlainTextResponse("not ready\n", 503) if problem() else PlainTextResponse("ok\n")

    return {"/healthz": request_response(alive), "/readyz": request_response(ready)}
