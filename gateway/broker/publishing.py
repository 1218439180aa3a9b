"""Publishing with confirms, on a connection of its own, because an alarm blocks those that publish."""

import asyncio
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count

import orjson
from aiormq import spec
from aiormq.abc import AbstractChannel, AbstractConnection

from gateway import metrics
from gateway.broker.connecting import Queues, open_channel, parse_url, stay_connected, unavailable
from gateway.errors import Unavailable
from gateway.runtime import Outage, pause

STALLED_AFTER = 2.0
GIVE_UP_AFTER = 30.0  # A confirm can be lost for good when a queue's leader changes.


class Publisher:
    def __init__(self, url: str, prefix: str, consumers: Collection[str]) -> None:
        self.outage = Outage("RabbitMQ")
        self._url = parse_url(url)
        self._queues = Queues(prefix)
        self._consumers = consumers
        self._channel: AbstractChannel | None = None
        self._broken = asyncio.Event()
        self._unconfirmed: dict[int, float] = {}  # when each was sent, oldest first
        self._numbers = count()

    @property
    def ready(self) -> bool:
        return self._channel is not None and self.outage.problem is None

    async def run(self) -> None:
        await stay_connected(self._url, self._use, self.outage)

    async def publish_jobs(self, consumer: str, events: Sequence[int]) -> None:
        """A message only tells a worker where to look, so one that is lost or repeated does no harm."""
        with suppress(Unavailable):
            await self._publish(self._queues.of(consumer), orjson.dumps(events))
            metrics.PUBLISHED.inc()
            metrics.PUBLISHED_JOBS.inc(len(events))

    async def spill(self, body: bytes) -> None:
        """Returns once the broker holds the message durably."""
        await self._publish(self._queues.spill, body)

    async def _publish(self, queue: str, body: bytes) -> None:
        channel, broken = self._channel, self._broken
        if channel is None:
            raise Unavailable(self.outage.problem or "RabbitMQ is unavailable: the connection was lost")
        number = next(self._numbers)
        # The client matches a returned message to its publish by this id.
        properties = spec.Basic.Properties(delivery_mode=2, message_id=str(number))
        self._unconfirmed[number] = time.monotonic()
        try:
            await channel.basic_publish(  # type: ignore[call-arg]
                body, routing_key=queue, properties=properties, mandatory=True, wait=False
            )
        except (Exception, asyncio.CancelledError) as error:
            raised = unavailable(error)
            if isinstance(raised, Unavailable):
                broken.set()  # Perhaps the queue was deleted. The next connection declares it again.
            raise raised from error
        finally:
            del self._unconfirmed[number]

    async def _use(self, connection: AbstractConnection) -> None:
        channel = await open_channel(connection)
        for queue in (self._queues.spill, *map(self._queues.of, self._consumers)):
            await self._queues.declare(channel, queue)
        self._channel, self._broken = channel, asyncio.Event()
        channel.closing.add_done_callback(lambda _, broken=self._broken: broken.set())  # type: ignore[misc]
        since = time.monotonic()
        try:
            while not self._broken.is_set():
                now = time.monotonic()
                waited = now - max(since, next(iter(self._unconfirmed.values()), now))
                if waited < STALLED_AFTER:
                    self.outage.ended()
                elif waited < GIVE_UP_AFTER:
                    self.outage.began("RabbitMQ confirms no messages: it may be under a memory or disk alarm")
                else:
                    break
                await pause(0.25, self._broken)
        finally:
            self._channel = None
        raise Unavailable("RabbitMQ is unavailable: it dropped the connection or refused a message")
