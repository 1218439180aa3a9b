"""Connections to RabbitMQ, and the queues on it."""

import asyncio
import random
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import aio_pika
from aiormq.abc import AbstractChannel, AbstractConnection
from aiormq.exceptions import ChannelNotFoundEntity
from yarl import URL

from gateway.errors import ConfigError, Unavailable
from gateway.runtime import Outage, log

TIMEOUT = 5.0
# The client gives up on a silent broker after three missed beats, which by default take three minutes.
HEARTBEAT = 5


class Queues:
    """The names and arguments of the queues. Arguments never change, or redeclaring would be refused."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.spill = f"{prefix}.spill"

    def of(self, consumer: str) -> str:
        return f"{self._prefix}.jobs.{consumer}"

    async def declare(self, channel: AbstractChannel, queue: str) -> int:
        """Returns how many messages wait in it."""
        # RabbitMQ 4 drops a message after 20 deliveries, and a spilled one is the only copy of its event.
        limit = {"x-delivery-limit": 2_000_000_000} if queue == self.spill else {}
        async with answering():
            answer = await channel.queue_declare(
                queue, durable=True, arguments={"x-queue-type": "quorum", **limit}
            )
        return answer.message_count or 0


def parse_url(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip("\"'"))  # Some readers of .env files keep the quotes.
        if url.scheme in ("amqp", "amqps") and url.host and not url.fragment and "@" not in url.path_qs:
            url = _settle_tls(url)
            return url if "heartbeat" in url.query else url.update_query(heartbeat=HEARTBEAT)
    raise ConfigError(
        "GATEWAY_AMQP_URL must look like amqp://user:password@host:5672/vhost (or amqps://), "
        "with any of @ : / ? # in the password percent-encoded"
    )


def _settle_tls(url: URL) -> URL:
    """A wish for TLS is never dropped, and a bad file does not pass for an outage."""
    if "cacertfile" in url.query:  # RabbitMQ's own name for it
        url = url.update_query(cafile=url.query["cacertfile"])
    query = url.query
    if url.scheme == "amqp" and any(key.lower().startswith(("ca", "cert", "ssl", "tls")) for key in query):
        raise ConfigError("GATEWAY_AMQP_URL has TLS settings, but amqp:// is not encrypted. Write amqps://.")
    # The client would take no_verify_ssl=false for a yes.
    if query.get("no_verify_ssl", "0") not in ("0", "1"):
        raise ConfigError("GATEWAY_AMQP_URL: no_verify_ssl must be 0 or 1.")
    if query.keys() & {"cafile", "certfile"}:
        key = "cafile"
        try:
            context = ssl.create_default_context(cafile=query.get(key))
            if (key := "certfile") in query:
                context.load_cert_chain(query[key], query.get("keyfile"), "")
        except OSError as error:
            raise ConfigError(
                f"GATEWAY_AMQP_URL: {key}={query[key]} cannot be used: {error.strerror}. "
                "Name PEM files that this process can read."
            ) from None
    return url


def unavailable(error: BaseException) -> BaseException:
    """What to raise for an error of the client, which reports some lost connections as cancellations."""
    if (task := asyncio.current_task()) and task.cancelling():
        return asyncio.CancelledError()
    if isinstance(error, Unavailable):
        return Unavailable(*error.args)
    silence = "no answer in time" if isinstance(error, TimeoutError) else "the connection was lost"
    return Unavailable(f"RabbitMQ is unavailable: {str(error) or silence}")


@asynccontextmanager
async def answering(timeout: float | None = TIMEOUT) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout):
            yield
    except (Exception, asyncio.CancelledError) as error:
        raise unavailable(error) from error


@asynccontextmanager
async def connected(url: URL) -> AsyncIterator[AbstractConnection]:
    async with answering():
        connection = await aio_pika.connect(url)
    assert connection.transport
    try:
        # aio-pika's own message and channel objects would double the cost of a message.
        yield connection.transport.connection
    finally:
        closing = asyncio.ensure_future(connection.close())
        closing.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([closing], timeout=0.5)


async def open_channel(connection: AbstractConnection) -> AbstractChannel:
    async with answering():
        return await connection.channel(publisher_confirms=True, on_return_raises=True)


async def stay_connected(
    url: URL, use: Callable[[AbstractConnection], Awaitable[object]], outage: Outage | None
) -> None:
    """Call `use` with one connection after another, for ever. Nothing is carried over between them."""
    while True:
        try:
            async with connected(url) as connection:
                await use(connection)
        except Exception as error:
            if not isinstance(error, Unavailable):
                log.error("The connection to RabbitMQ failed, and will be opened again", exc_info=error)
            if outage:
                outage.began(error)
        await asyncio.sleep(random.uniform(0.3, 1))


async def probe(amqp_url: str, queue_prefix: str) -> int:
    """Check that the broker takes messages, and return how many wait in the spill."""
    async with connected(parse_url(amqp_url)) as connection:
        channel = await open_channel(connection)
        try:
            # A broker under an alarm behaves well until something is published. This goes to no queue.
            async with answering(3):
                await channel.basic_publish(b"", routing_key=f"{queue_prefix}.nowhere")
        except Unavailable:
            raise Unavailable("RabbitMQ takes no messages: it may be under a memory or disk alarm") from None
        async with answering():
            with suppress(ChannelNotFoundEntity):
                spill = await channel.queue_declare(Queues(queue_prefix).spill, passive=True)
                return spill.message_count or 0
        return 0
