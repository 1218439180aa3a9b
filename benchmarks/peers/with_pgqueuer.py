"""PgQueuer, taking jobs in batches of 128. Its dedupe lasts only while a job is queued."""

import asyncpg
import orjson
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Queries, QueueManager

from benchmarks import tally
from benchmarks.peers.common import CONCURRENCY, DATABASE_URL, main, pool


async def prepare():
    await Queries(AsyncpgDriver(await asyncpg.connect(DATABASE_URL))).install()


async def storing():
    async with pool() as connections:
        queries = Queries(AsyncpgPoolDriver(connections))

        async def store(event_id, body):
            await queries.enqueue("order", body, dedupe_key=event_id, on_conflict="skip")

        yield store


async def work():
    manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(DATABASE_URL))))

    @manager.entrypoint("order")
    async def handle(job):
        orjson.loads(job.payload)
        tally.add()

    await manager.run(batch_size=CONCURRENCY // 2, max_concurrent_tasks=CONCURRENCY)


if __name__ == "__main__":
    main(storing, prepare, work)
