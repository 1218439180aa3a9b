"""A worker's lanes, its clock, and the order in which it starts and stops."""

import asyncio
import inspect
from collections.abc import Iterable
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from time import monotonic
from typing import Any, Self
from uuid import UUID, uuid4

from gateway.config import Config
from gateway.runtime import background, pause
from gateway.worker.code import Code, blame
from gateway.worker.lane import Lane
from gateway.worker.run import Consumer, Run, Stop
from gateway.worker.services import Services

TICK = 0.05
# How often each lane looks in Postgres for retries and for what was never published.
POLL_WITH_BROKER, POLL_WITHOUT = 0.25, 0.1
LANES_AT_FULL_RATE = 4  # With more, each polls less often, so an idle worker's load on Postgres is bounded.
UNWIND = 5.0  # seconds for cancelled handlers to end and be recorded


class Worker:
    def __init__(self, config: Config, code: Code, id: UUID | None = None) -> None:
        self.config = config
        self.services = Services(config, id or uuid4(), self._offer)
        self.lanes = {
            name: Lane(self.services, Consumer(name, config.consumers[name], handler))
            for name, handler in code.handlers.items()
        }
        self.ticked_at = monotonic()
        self._lifespan = code.lifespan
        self._claimers: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.services.db)
            await stack.enter_async_context(self.services.user_db)
            stack.callback(self.services.threads.shutdown, wait=False)
            self.services.state = await self._enter_lifespan(stack)
            await stack.enter_async_context(background(self._tick()))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop_claiming()
        await self.drain(0, asyncio.Event())
        await self._stack.aclose()

    def runs(self) -> list[Run]:
        """Safe to call from another thread."""
        return [run for lane in self.lanes.values() for run in list(lane.running)]

    def problem(self) -> str | None:
        return next((lane.problem for lane in self.lanes.values() if lane.problem), None)

    def start(self) -> None:
        self._claimers = [asyncio.create_task(lane.run()) for lane in self.lanes.values()]

    async def run_due(self) -> int:
        """In place of `start`: run jobs until none is due. Returns how many were run."""
        count = 0
        while True:
            for lane in self.lanes.values():
                lane.poll()
                while await lane.fill() and not lane.running:
                    pass
            if not (runs := self.runs()):
                return count
            done, _ = await asyncio.wait([run.task for run in runs], return_when=asyncio.FIRST_COMPLETED)
            count += len(done)

    def stop_claiming(self) -> None:
        for lane in self.lanes.values():
            lane.stop()

    async def drain(self, seconds: float, hurry: asyncio.Event) -> bool:
        """Let jobs finish, then hand back the rest at no cost of an attempt. Returns whether all ended."""
        # A claim that is under way is let through, or its jobs would wait for their leases to run out.
        deadline = monotonic() + seconds
        while self._may_finish() and monotonic() < deadline and not hurry.is_set():
            await pause(0.02, hurry)
        deadline = monotonic() + UNWIND
        while self._is_busy() and monotonic() < deadline:
            for run in self.runs():
                run.interrupt(Stop.SHUTDOWN)
            await asyncio.sleep(0.02)
        for claimer in self._claimers:
            claimer.cancel()
        return not self.runs()

    def _may_finish(self) -> bool:
        now = monotonic()
        claiming = any(lane.claiming for lane in self.lanes.values())
        return claiming or not all(run.is_stuck(now) for run in self.runs())

    def _is_busy(self) -> bool:
        return any(lane.running or lane.claiming for lane in self.lanes.values())

    def _offer(self, ready: Iterable[tuple[str, int]]) -> None:
        for consumer, event in ready:
            if lane := self.lanes.get(consumer):
                lane.offer(event)

    async def _tick(self) -> None:
        """One timer for all timeouts and polls, because one for each job would cost as much as the job."""
        slowdown = max(1, len(self.lanes) / LANES_AT_FULL_RATE)
        polled_at = dict.fromkeys(self.lanes.values(), 0.0)
        while True:
            now = self.ticked_at = monotonic()
            for lane in self.lanes.values():
                if now - polled_at[lane] >= slowdown * (
                    POLL_WITH_BROKER if lane.subscription.live else POLL_WITHOUT
                ):
                    polled_at[lane] = now
                    lane.poll()
                for run in lane.running:
                    if now - run.started_at < lane.settings.timeout:
                        break
                    run.interrupt(Stop.TIMEOUT)
            await asyncio.sleep(TICK)

    async def _enter_lifespan(self, stack: AsyncExitStack) -> Any:
        lifespan: Any = self._lifespan
        if lifespan is None:
            return None
        if inspect.isasyncgenfunction(lifespan):
            lifespan = asynccontextmanager(lifespan)
        elif inspect.isgeneratorfunction(lifespan):
            lifespan = contextmanager(lifespan)
        try:
            manager: Any = lifespan()
            if hasattr(manager, "__aenter__"):
                return await stack.enter_async_context(manager)
            # In a thread, like the sync handlers that it serves: Django refuses to query on an event loop.
            enter, leave = type(manager).__enter__, type(manager).__exit__
            state = await self.services.in_thread(enter, manager)
            stack.push_async_callback(self.services.in_thread, leave, manager, None, None, None)
            return state
        except Exception as error:
            raise self.config.error(
                f"worker.lifespan: entering it failed{blame(self.config, error)}"
            ) from None
