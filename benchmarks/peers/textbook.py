"""One asyncpg insert and one confirmed aio-pika publish per request."""

import asyncio

import aio_pika
import orjson

from benchmarks import tally
from benchmarks.peers.common import (
    AMQP_URL,
    CONCURRENCY,
    INSERT_EVENT,
    QUEUE,
    create_events_table,
    main,
    pool,
)


async def declare(channel):
    return await channel.declare_queue(QUEUE, durable=True, arguments={"x-queue-type": "quorum"})


async def storing():
    async with pool() as connections, await aio_pika.connect(AMQP_URL) as broker:
        channel = await broker.channel()
        await declare(channel)

        async def store(event_id, body):
            if row_id := await connections.fetchval(INSERT_EVENT, event_id, body):
                message = aio_pika.Message(b"%d" % row_id, delivery_mode=aio_pika.DeliveryMode.PERSISTENT)
                await channel.default_exchange.publish(message, QUEUE)

        yield store


async def work():
    async with pool() as connections, await aio_pika.connect(AMQP_URL) as broker:

        async def handle(message):
            row_id = int(message.body)
            claim = "UPDATE events SET state = 'running' WHERE id = $1 AND state <> 'done' RETURNING body"
            if body := await connections.fetchval(claim, row_id):
                orjson.loads(body)
                tally.add()
                await connections.execute("UPDATE events SET state = 'done' WHERE id = $1", row_id)
            await message.ack()

        channel = await broker.channel()
        await channel.set_qos(prefetch_count=CONCURRENCY)
        await (await declare(channel)).consume(handle)
        await asyncio.Event().wait()


if __name__ == "__main__":
    main(storing, create_events_table, work)
