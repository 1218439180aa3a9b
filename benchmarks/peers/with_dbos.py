"""DBOS, with the event's id as the workflow's, and a queue that is polled every 50 ms."""

import asyncio

import orjson
from dbos import DBOS, DBOSClient

from benchmarks import tally
from benchmarks.peers.common import CONCURRENCY, DATABASE_URL, main


@DBOS.workflow(name="handle")
async def handle(body):
    orjson.loads(body)
    tally.add()


async def launch():
    settings = {"system_database_url": DATABASE_URL, "application_version": "1", "log_level": "WARNING"}
    DBOS(config={"name": "benchmark", **settings})
    DBOS.launch()
    await DBOS.register_queue_async("orders", worker_concurrency=CONCURRENCY, polling_interval_sec=0.05)


async def prepare():
    await launch()
    DBOS.destroy()


async def storing():
    client = await asyncio.to_thread(
        DBOSClient, system_database_url=DATABASE_URL, system_database_pool_size=16
    )

    async def store(event_id, body):
        options = {"queue_name": "orders", "workflow_name": "handle", "app_version": "1"}
        await client.enqueue_async({**options, "workflow_id": event_id}, body)

    yield store


async def work():
    await launch()
    await asyncio.Event().wait()


if __name__ == "__main__":
    main(storing, prepare, work)
