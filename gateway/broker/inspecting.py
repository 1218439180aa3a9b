"""Reading queue depths and the spill, on a connection that publishes nothing and so is never blocked."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from aiormq.abc import AbstractChannel, AbstractConnection, DeliveredMessage

from gateway.broker.connecting import Queues, answering, open_channel, parse_url, stay_connected
from gateway.errors import Unavailable
from gateway.runtime import pause

SPILL_PREFETCH = 100


class Inspector:
    def __init__(self, url: str, prefix: str) -> None:
        self._url = parse_url(url)
        self._queues = Queues(prefix)
        self._channel: AbstractChannel | None = None

    @property
    def ready(self) -> bool:
        return self._channel is not None

    async def run(self) -> None:
        await stay_connected(self._url, self._use, None)

    async def depth(self, consumer: str | None) -> int:
        """The messages that wait for a consumer, or with None, in the spill."""
        queue = self._queues.of(consumer) if consumer else self._queues.spill
        return await self._queues.declare(self._open_channel(), queue)

    async def drain_spill(self, keep: Callable[[list[bytes]], Awaitable[Sequence[bool]]]) -> None:
        """Pass spilled messages to `keep` until no more come. What it did not store stays in the queue."""
        channel = await open_channel(self._open_channel().connection)
        arrived: list[DeliveredMessage] = []
        has_arrived = asyncio.Event()

        async def receive(message: DeliveredMessage) -> None:
            arrived.append(message)
            has_arrived.set()

        try:
            async with answering():
                await channel.basic_qos(prefetch_count=SPILL_PREFETCH)
                await channel.basic_consume(self._queues.spill, receive)
            while True:
                await pause(0.5, has_arrived)
                has_arrived.clear()
                if not (batch := arrived.copy()):
                    return
                arrived.clear()
                stored = await keep([message.body for message in batch])
                # A crash between that commit and these acks repeats messages, which the dedupe absorbs.
                async with answering():
                    for message, is_stored in zip(batch, stored, strict=True):
                        if is_stored:
                            await channel.basic_ack(message.delivery_tag, wait=False)  # type: ignore[arg-type]
        finally:
            with suppress(Unavailable):
                async with answering(2):
                    await channel.close()

    def _open_channel(self) -> AbstractChannel:
        if self._channel is None:
            raise Unavailable("RabbitMQ is unavailable: not connected")
        return self._channel

    async def _use(self, connection: AbstractConnection) -> None:
        self._channel = await open_channel(connection)
        try:
            await asyncio.wait([self._channel.closing])
        finally:
            self._channel = None
