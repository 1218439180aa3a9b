"""Receiving job messages, as many at a time as there are slots."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import orjson
from aiormq.abc import AbstractChannel, AbstractConnection, DeliveredMessage

from gateway.broker.connecting import Queues, answering, open_channel, parse_url, stay_connected
from gateway.errors import Unavailable
from gateway.runtime import Outage, pause

# RabbitMQ closes a channel that holds a message for 30 minutes. The job's lease does not need it.
ACK_EARLY_AFTER = 20 * 60


class Message:
    """Names some jobs, and is acknowledged when each of them has ended or turned out not to be ours."""

    __slots__ = ("_settled", "events", "left", "received_at")

    def __init__(self, body: bytes, settled: asyncio.Event) -> None:
        self.events: Sequence[int] = ()
        with suppress(ValueError, TypeError):  # Not one of ours, so there is nothing to do for it.
            self.events = [event for event in orjson.loads(body) if type(event) is int and 0 < event < 2**63]
        self.left = len(self.events)
        self.received_at = time.monotonic()
        self._settled = settled
        if not self.left:
            settled.set()

    def settle_one(self) -> None:
        self.left -= 1
        if not self.left:
            self._settled.set()


class Subscription:
    """One consumer's queue. `on_reset` says that the broker has taken back all that it had delivered."""

    def __init__(
        self,
        consumer: str,
        prefetch: int,
        on_message: Callable[[Message], None],
        on_reset: Callable[[], None],
    ) -> None:
        self.consumer = consumer
        self.live = False
        self.active_at = 0.0  # when the broker last delivered, or was last given a reason to
        self._prefetch = prefetch
        self._on_message = on_message
        self._on_reset = on_reset

    async def start(self, connection: AbstractConnection, queues: Queues) -> asyncio.Task[None]:
        """Returns a task that acknowledges, and ends with the subscription."""
        channel = await open_channel(connection)
        unacked: dict[int, Message] = {}
        settled = asyncio.Event()

        async def receive(delivery: DeliveredMessage) -> None:
            message = unacked[delivery.delivery.delivery_tag] = Message(delivery.body, settled)  # type: ignore
            self.active_at = message.received_at
            self._on_message(message)

        await queues.declare(channel, queues.of(self.consumer))
        async with answering():
            await channel.basic_qos(prefetch_count=self._prefetch)
            await channel.basic_consume(queues.of(self.consumer), receive)
        self.live, self.active_at = True, time.monotonic()
        return asyncio.create_task(self._acknowledge(channel, unacked, settled))

    def end(self) -> None:
        self.live = False
        self._on_reset()

    async def _acknowledge(
        self, channel: AbstractChannel, unacked: dict[int, Message], settled: asyncio.Event
    ) -> None:
        # A crash before an ack repeats the message, and its claim then finds nothing to start.
        with suppress(Unavailable):
            while not channel.is_closed and channel.consumers:  # type: ignore[attr-defined]
                await pause(0.5, settled)
                settled.clear()
                too_old = time.monotonic() - ACK_EARLY_AFTER
                tags = [tag for tag, held in unacked.items() if not held.left or held.received_at < too_old]
                if not tags:
                    continue
                self.active_at = time.monotonic()
                # One frame covers those that no unfinished message precedes.
                leading = sum(tag == held for tag, held in zip(tags, unacked, strict=False))
                for tag in tags:
                    del unacked[tag]
                async with answering():
                    if leading:
                        await channel.basic_ack(tags[leading - 1], multiple=True, wait=False)
                    for tag in tags[leading:]:
                        await channel.basic_ack(tag, wait=False)


class Subscriber:
    """Keeps subscriptions up. When one ends, as when its queue is deleted, all start afresh."""

    def __init__(self, url: str, prefix: str, subscriptions: Sequence[Subscription]) -> None:
        self.outage = Outage("RabbitMQ")
        self._url = parse_url(url)
        self._queues = Queues(prefix)
        self._subscriptions = subscriptions

    async def run(self) -> None:
        await stay_connected(self._url, self._use, self.outage)

    async def _use(self, connection: AbstractConnection) -> None:
        tasks = []
        try:
            for subscription in self._subscriptions:
                tasks.append(await subscription.start(connection, self._queues))
            self.outage.ended()
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            for subscription in self._subscriptions:
                subscription.end()
        raise Unavailable("RabbitMQ is unavailable: it ended a subscription")
