"""A dedupe in Postgres, then Celery with confirms, a quorum queue, late acks and two processes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import orjson
import psycopg
from celery import Celery

from benchmarks import tally
from benchmarks.peers.common import (
    AMQP_URL,
    CONCURRENCY,
    DATABASE_URL,
    INSERT_EVENT,
    QUEUE,
    create_events_table,
    main,
    pool,
)

app = Celery(broker=AMQP_URL)
app.conf.update(
    task_default_queue=QUEUE,
    task_default_queue_type="quorum",
    task_acks_late=True,
    task_ignore_result=True,
    broker_pool_limit=16,
    broker_transport_options={"confirm_publish": True},
    worker_prefetch_multiplier=CONCURRENCY // 2,
    worker_enable_remote_control=False,
)


@cache
def connection():
    return psycopg.connect(DATABASE_URL, autocommit=True)


@app.task(name="handle")
def handle(row_id):
    claim = "UPDATE events SET state = 'running' WHERE id = %s AND state <> 'done' RETURNING body"
    if row := connection().execute(claim, [row_id], binary=True).fetchone():
        orjson.loads(row[0])
        tally.add()
        connection().execute("UPDATE events SET state = 'done' WHERE id = %s", [row_id])


async def storing():
    threads, loop = ThreadPoolExecutor(16), asyncio.get_running_loop()
    async with pool() as connections:

        async def store(event_id, body):
            if row_id := await connections.fetchval(INSERT_EVENT, event_id, body):
                await loop.run_in_executor(threads, handle.delay, row_id)

        yield store


def work():
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=warning"]
    app.worker_main(["worker", "--concurrency=2", *quiet])


if __name__ == "__main__":
    main(storing, create_events_table, work)
