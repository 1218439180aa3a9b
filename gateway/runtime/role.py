"""Runs one role as a process."""

import asyncio
import gc
import os
import signal
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from importlib.metadata import version
from uuid import uuid4

import uvloop

from gateway import metrics
from gateway.config import Config
from gateway.errors import SchemaError, Unavailable
from gateway.runtime import logs
from gateway.runtime.listening import Probe, serve_probes
from gateway.runtime.logs import Outage, log
from gateway.runtime.loops import repeat
from gateway.store import Database, activity

PRESENCE_INTERVAL = 2.0


class Role:
    """What a role's `main` is given. It may replace `readiness`, `liveness` and `details`.

    Those three are called from other threads, so they only read.
    """

    def __init__(self, name: str, config: Config) -> None:
        self.config = config
        self.process = activity.Process(
            uuid4(), name, socket.gethostname(), os.getpid(), version("ackfirst"), config.digest
        )
        self.stopping = asyncio.Event()  # set by the first SIGTERM or SIGINT
        self.hurrying = asyncio.Event()  # set by the second
        self.postgres = Outage("Postgres")  # as the latest sign of life found it
        self.awaits_listener = name in ("serve", "console")
        self.readiness: Probe = lambda: "starting"
        self.liveness: Probe = lambda: None
        self.details: Callable[[], Mapping[str, object]] = dict  # shown beside the process in the views
        self._recorded: dict[tuple[str, str], tuple[float, float]] = {}

    def not_ready(self) -> str | None:
        if self.stopping.is_set():
            return "stopping"
        problem = "not listening yet" if self.awaits_listener else self.readiness()
        return problem and self.config.redact(problem)

    def stop(self) -> None:
        (self.hurrying if self.stopping.is_set() else self.stopping).set()

    async def record_presence(self, db: Database) -> None:
        """A crash loses the counts since the last one. They feed charts, and no promise rests on them."""
        totals = {(name, subject): (count, seconds) for name, subject, count, seconds in metrics.totals()}
        growth = []
        for key, (count, seconds) in totals.items():
            earlier_count, earlier_seconds = self._recorded.get(key, (0, 0))
            if count > earlier_count:
                growth.append((*key, int(count - earlier_count), seconds - earlier_seconds))
        try:
            await activity.record_presence(db, self.process, self.details(), growth)
        except (Unavailable, SchemaError) as error:
            self.postgres.began(error)
            raise
        self.postgres.ended()
        self._recorded = totals


def run_role(
    name: str, config: Config, main: Callable[[Role], Awaitable[None]], *, host: str, metrics_port: int | None
) -> None:
    """Run `main` until it returns, which it should soon after `role.stopping` is set."""
    logs.configure(name, config.redact)
    role = Role(name, config)

    async def live() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, role.stop)
        # A database that needs a migration stops the start. One that is away does not.
        async with Database(config.database_url, size=1) as db:
            with suppress(Unavailable):
                await role.record_presence(db)
        log.info("Started", version=role.process.version, pid=os.getpid())
        async with aside("presence", lambda stop: _stay_present(role, stop)):
            await main(role)
        log.info("Stopped")

    # What is loaded by now lives as long as the process, and most of the rest dies by reference count.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    with ExitStack() as stack:
        if metrics_port is not None:
            probes = {"/healthz": lambda: role.liveness(), "/readyz": role.not_ready}
            stack.enter_context(serve_probes(host, metrics_port, probes))
        uvloop.run(live())


async def _stay_present(role: Role, stop: asyncio.Event) -> None:
    async with Database(role.config.database_url, size=1) as db:
        await repeat(lambda: role.record_presence(db), PRESENCE_INTERVAL, stop)
        with suppress(Unavailable, SchemaError):
            await role.record_presence(db)
            await activity.record_departure(db, role.process)


@asynccontextmanager
async def aside(
    name: str, main: Callable[[asyncio.Event], Awaitable[None]]
) -> AsyncIterator[threading.Thread]:
    """Run `main(stop)` on an event loop of its own, which goes on when a handler blocks the main one."""
    loop, stop = uvloop.new_event_loop(), asyncio.Event()
    thread = threading.Thread(target=lambda: loop.run_until_complete(main(stop)), name=name, daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        loop.call_soon_threadsafe(stop.set)
        await asyncio.to_thread(thread.join, 2)
        if not thread.is_alive():
            loop.close()
