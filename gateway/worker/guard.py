"""The thread that renews leases, and ends the process when a handler cannot be ended any other way."""

import asyncio
import faulthandler
import os
import sys
from contextlib import suppress
from time import monotonic
from typing import NoReturn

from gateway.errors import SchemaError, Unavailable
from gateway.runtime import Role, log, repeat
from gateway.store import Database, activity, jobs
from gateway.worker.run import MAX_GRACE, Run, Stop
from gateway.worker.worker import Worker

EXIT_STUCK = 70
# A handler that computes and makes a system call every few milliseconds hands the interpreter's lock
# back to itself. A waiting thread insists on its turn only after this long, 5 ms by default.
SWITCH_INTERVAL = 0.0002
RECONNECT_TIMEOUT = 5.0
BLOCKED_AFTER = 1.0  # seconds without a tick of the main event loop


class Guard:
    """With an event loop and a connection of its own, it goes on when a handler blocks the main loop."""

    def __init__(self, worker: Worker, role: Role) -> None:
        self.found_stuck = False
        self._worker = worker
        self._role = role
        self._main_loop = worker.services.loop
        self._exit_now = False
        self._renewed_at = -1e9
        self._is_connected = False
        settings = [lane.settings for lane in worker.lanes.values()]
        self._interval = min(0.5, *(each.lease / 10 for each in settings))
        self._timeout = max(1, min(5, *(each.lease / 3 for each in settings)))
        self._longest_job = max(each.timeout + each.lease for each in settings) + MAX_GRACE

    def exit_now(self) -> None:
        """For jobs that outlast the drain. An orderly exit would wait for their threads for ever."""
        self._exit_now = True

    async def run(self, stop: asyncio.Event) -> None:
        sys.setswitchinterval(SWITCH_INTERVAL)
        async with Database(self._worker.config.database_url, size=1, index_only=True) as self._db:
            await repeat(self._pass, self._interval, stop)
        faulthandler.cancel_dump_traceback_later()

    async def _pass(self) -> None:
        # C code that keeps the interpreter's lock stops this thread too. This timer needs no lock.
        faulthandler.dump_traceback_later(min(self._longest_job, 1e6), exit=True)
        runs, now = self._worker.runs(), monotonic()
        if self._exit_now:
            await self._exit(runs, [])
        if now - self._worker.ticked_at > BLOCKED_AFTER:
            # The others may be overdue only because this one keeps them from running.
            blocker = asyncio.current_task(self._main_loop)
            suspects = [run for run in runs if run.task is blocker] or runs
            if stuck := [run for run in suspects if run.is_stuck(now)]:
                self._found(stuck)
                await self._exit(runs, stuck)
        elif not self.found_stuck and (
            stuck := [run for run in runs if run.journal.closed and run.is_stuck(now)]
        ):
            self._found(stuck)
            self._main_loop.call_soon_threadsafe(self._role.stopping.set)
        await self._renew(
            [run for run in runs if now - run.renewed_at >= run.consumer.settings.lease / 3], now
        )

    async def _renew(self, runs: list[Run], now: float) -> None:
        # Renewing nothing keeps the connection open, since opening one is slow beside a busy handler.
        if not runs and now - self._renewed_at < 10:
            return
        leases = [(*run.claim[:3], run.consumer.settings.lease) for run in runs]
        # A short deadline finds a dead connection soon, but might never let a new one open.
        timeout = self._timeout if self._is_connected else RECONNECT_TIMEOUT
        self._is_connected = False
        stopped = await jobs.renew(self._db, leases, timeout)
        self._is_connected, self._renewed_at = True, now
        for run in runs:
            run.renewed_at = now
            if (lost := stopped.get(run.claim[:3])) is not None:
                self._main_loop.call_soon_threadsafe(run.interrupt, Stop.CLAIM_LOST if lost else Stop.CANCEL)

    def _found(self, stuck: list[Run]) -> None:
        self.found_stuck = True
        for run in stuck:
            log.error(
                "A handler did not stop when told to, so this worker will exit",
                consumer=run.claim.consumer,
                event_id=run.claim.event_id,
                step=run.current_step,
            )

    async def _exit(self, runs: list[Run], timed_out: list[Run]) -> NoReturn:
        """If this cannot be recorded, the leases run out and the sweeper reclaims the jobs."""
        last_words = [
            run.outcome or run.outcome_of(run.stop or (Stop.TIMEOUT if run in timed_out else Stop.SHUTDOWN))
            for run in runs
        ]
        with suppress(Unavailable, SchemaError):
            await activity.record_departure(self._db, self._role.process)
            await jobs.finish(self._db, last_words)
        sys.stdout.flush()
        os._exit(EXIT_STUCK if self.found_stuck else 0)
