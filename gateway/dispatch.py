"""Tells workers of new jobs through RabbitMQ, without holding up whoever stored them.

What is dropped here, by an outage or a crash, is still in Postgres, where workers and the sweeper find it.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from gateway.broker import Publisher
from gateway.config import Config
from gateway.errors import SchemaError, Unavailable
from gateway.runtime import background, log
from gateway.store import Database, jobs

# A message costs as much CPU as a request, and a job that a worker finds in Postgres next to nothing.
# So a busy caller publishes slowly, and stores as not published what it could not publish soon.
BUSY_PAUSE = 0.005  # seconds between messages
MAX_WAITING = 100  # messages
MAX_UNCONFIRMED = 256
SLICE = 8  # messages per turn of the event loop


class Dispatcher:
    def __init__(self, config: Config, db: Database, is_busy: Callable[[], bool] = bool) -> None:
        url = config.amqp_url
        self.publisher = Publisher(url, config.queue_prefix, config.consumers) if url else None
        self._db = db
        self._is_busy = is_busy
        self._per_message = {name: settings.jobs_per_message for name, settings in config.consumers.items()}
        self._waiting: dict[str, deque[int]] = {}
        self._unconfirmed: set[asyncio.Task[None]] = set()
        self._keys: set[str] = set()
        self._has_jobs, self._has_keys = asyncio.Event(), asyncio.Event()

    @property
    def will_publish(self) -> bool:
        """Whether the caller should store its jobs as published, and hand them in."""
        waiting = sum(len(events) / self._per_message.get(name, 1) for name, events in self._waiting.items())
        return self.publisher is not None and self.publisher.ready and waiting < MAX_WAITING

    @property
    def state(self) -> str:
        return "none" if self.publisher is None else "up" if self.publisher.ready else "down"

    def publish(self, ready: Iterable[tuple[str, int]]) -> None:
        for consumer, event in ready:
            if consumer not in self._waiting:
                self._waiting[consumer] = deque()
            self._waiting[consumer].append(event)
        self._has_jobs.set()

    def admit(self, keys: Collection[str]) -> None:
        if keys:
            self._keys.update(keys)
            self._has_keys.set()

    async def flush(self, timeout: float) -> None:
        """Wait until all that was handed in has been confirmed or dropped."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self._waiting or self._unconfirmed or self._has_keys.is_set():
                    await asyncio.sleep(0.005)

    async def run(self) -> None:
        loops = [self.publisher.run(), self._publish(self.publisher)] if self.publisher else []
        async with background(*loops):
            await self._admit()

    async def _admit(self) -> None:
        while await self._has_keys.wait():
            keys, self._keys = self._keys, set()
            will_publish = self.will_publish
            try:
                admitted = await jobs.admit(self._db, keys, will_publish=will_publish)
                if will_publish:
                    self.publish(admitted)
            except Exception as error:
                if not isinstance(error, Unavailable | SchemaError):
                    log.error("Admitting jobs failed, so it is left to the sweeper", exc_info=error)
            if not self._keys:
                self._has_keys.clear()

    async def _publish(self, publisher: Publisher) -> None:
        while await self._has_jobs.wait():
            if len(self._unconfirmed) >= MAX_UNCONFIRMED:
                await asyncio.wait([next(iter(self._unconfirmed))], timeout=0.05)
                continue
            is_busy = self._is_busy()
            for _ in range(1 if is_busy else SLICE):
                if self._waiting:
                    task = asyncio.create_task(publisher.publish_jobs(*self._next_message()))
                    self._unconfirmed.add(task)
                    task.add_done_callback(self._unconfirmed.discard)
            if not self._waiting:
                self._has_jobs.clear()
            await asyncio.sleep(BUSY_PAUSE if is_busy else 0)

    def _next_message(self) -> tuple[str, list[int]]:
        """Consumers take turns, so that one's burst does not delay another's job."""
        consumer = next(iter(self._waiting))
        waiting = self._waiting.pop(consumer)
        events = [waiting.popleft() for _ in range(min(len(waiting), self._per_message.get(consumer, 1)))]
        if waiting:
            self._waiting[consumer] = waiting
        return consumer, events
