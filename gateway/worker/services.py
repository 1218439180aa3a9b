"""What all the jobs of one worker process share."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from gateway.batching import Batcher
from gateway.config import Config
from gateway.errors import SchemaError, Unavailable
from gateway.intake import Router
from gateway.model import Outcome, Step
from gateway.store import Database, jobs

Result = TypeVar("Result")


async def persistently(write: Callable[[], Awaitable[Result]]) -> Result:
    """Wait out an outage. The lease thread keeps the claim, and `write` must be safe to repeat."""
    while True:
        try:
            return await write()
        except (Unavailable, SchemaError):
            await asyncio.sleep(0.5)


class Services:
    def __init__(self, config: Config, id: UUID, offer: Callable[[Iterable[tuple[str, int]]], None]) -> None:
        self.config = config
        self.id = id
        self.loop = asyncio.get_running_loop()
        self.router = Router(config)
        self.offer = offer  # tells this worker's lanes of jobs that have just become ready
        self.state: Any = None
        self.has_suspect = False  # A process runs one suspect at a time, so that a crash has one culprit.
        self.db = Database(config.database_url, size=4, index_only=True)
        # Apart from the other, so that slow transactions of the user's cannot hold up claims.
        self.user_db = Database(config.database_url, size=config.worker.transactions)
        self.outcomes: Batcher[Outcome, bool] = Batcher(self._finish)
        self.steps: Batcher[Step, bool | None] = Batcher(
            lambda steps: persistently(partial(jobs.record_steps, self.db, steps))
        )
        slots = sum(settings.concurrency for settings in config.consumers.values())
        self.threads = ThreadPoolExecutor(4 * slots + 32, "handler")  # Threads start only as needed.

    def in_thread(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> asyncio.Future[Any]:
        call = partial(contextvars.copy_context().run, _call, function, args, kwargs)
        return self.loop.run_in_executor(self.threads, call)

    async def _finish(self, outcomes: list[Outcome]) -> list[bool]:
        current = await persistently(partial(jobs.finish, self.db, outcomes))
        # A crash here leaves keys that are free with nobody admitted, which the sweeper mends.
        if keys := {key for key in current.values() if key}:
            self.offer(await persistently(partial(jobs.admit, self.db, keys, will_publish=False)))
        return [outcome[:3] in current for outcome in outcomes]


def _call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except (StopIteration, SystemExit, KeyboardInterrupt) as error:
        # A future cannot hold the first, and the others would end the event loop.
        raise RuntimeError(f"{type(error).__name__} was raised: {error}") from error
