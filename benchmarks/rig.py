"""Private servers, and the three measurements that every benchmark is made of."""

import asyncio
import re
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import psutil

from benchmarks import load, tally
from gateway.dev import Postgres, RabbitMQ
from tests.support import until
from tests.support.databases import connect, fresh_database

# The same for every stack. Commits are synchronous.
POSTGRES = {"shared_buffers": "1GB", "max_wal_size": "8GB", "default_toast_compression": "lz4"}


class Rig:
    def __init__(self, directory, postgres, rabbitmq, options):
        self.postgres_url, self.amqp_url = postgres.url, rabbitmq.url
        self.seconds, self.runs, self.options = options.seconds, options.runs, options
        self._directory = directory

    @asynccontextmanager
    async def serving(self, stack, database_url=None):
        """The stack's ingress, on an empty database unless one is given."""
        async with AsyncExitStack() as exits:
            if database_url is None:
                database_url = await exits.enter_async_context(self.database(stack.migrated))
            stack.place(Path(tempfile.mkdtemp(dir=self._directory)), database_url, self.amqp_url)
            exits.push_async_callback(stack.close)
            await stack.serve()
            await self.execute("CHECKPOINT")
            yield stack

    def wants(self, name):
        return re.search(self.options.only, name, re.IGNORECASE)

    def database(self, migrated=True):
        return fresh_database(self.postgres_url, migrated=migrated)

    async def execute(self, *statements):
        async with connect(self.postgres_url) as connection:
            for statement in statements:
                await connection.execute(statement)

    async def acks(self, stack, requests=None, **options):
        """Answers with no worker running, after a second to warm up."""
        await load.run(stack.port, requests, seconds=1, **options)
        return await load.run(stack.port, requests, seconds=self.seconds, **options)

    async def drain(self, stack):
        """Jobs per second out of the backlog, from the first handler call to the last job's record."""
        stored, earlier = await stack.count_stored(), stack.tally().count
        asked_at = time.monotonic()
        await stack.work()
        ended_at = await stack.finish(stored)
        handled = stack.tally()
        assert handled.count == stored, f"{stored} jobs were stored and {handled.count} handled"
        began_at = tally.first_call_after(stack.site.directory, asked_at)
        return (stored - earlier) / (ended_at - began_at)

    async def end_to_end(self, stack, requests=None, **options):
        """Events per second from the first request to the last job's record, with everything running."""
        await stack.work()
        await load.send_one(stack.port, load.shop_request())
        await until(lambda: stack.tally().count)
        await load.run(stack.port, requests, seconds=1, **options)
        await stack.finish(before := await stack.count_stored())
        sent = await load.run(stack.port, requests, seconds=self.seconds, **options)
        ended_at = await stack.finish(before + sent.acknowledged)
        await stack.finish(stored := await stack.count_stored())
        assert before + sent.acknowledged <= stored == stack.tally().count, "an acknowledged event was lost"
        return sent.acknowledged / (ended_at - (sent.ended_at - sent.seconds))

    async def idle_start(self, stack):
        """Median milliseconds from a lone request to its handler's start. The worker must be running."""
        delays = []
        for _ in range(40):
            await asyncio.sleep(0.03)
            count = stack.tally().count
            sent_at, _ = await load.send_one(stack.port, load.shop_request())
            await asyncio.sleep(0.02)
            await until(lambda count=count: stack.tally().count > count)
            delays.append(stack.tally().latest - sent_at)
        return 1000 * statistics.median(delays)


@contextmanager
def private_rig(options):
    with (
        tempfile.TemporaryDirectory(prefix="gateway-benchmarks-") as name,
        Postgres(Path(name, "postgres"), settings=POSTGRES) as postgres,
        RabbitMQ(Path(name, "rabbitmq")) as rabbitmq,
    ):
        yield Rig(Path(name), postgres, rabbitmq, options)


def megabytes(process):
    """Resident memory, with that of any process that it started."""
    parent = psutil.Process(process.pid)
    return sum(each.memory_info().rss for each in [parent, *parent.children(recursive=True)]) / 1e6


async def milliseconds(call, times=5):
    """The median of a few calls, after one to warm up."""
    spans = []
    for _ in range(times + 1):
        began = time.perf_counter()
        await call()
        spans.append(1000 * (time.perf_counter() - began))
    return statistics.median(spans[1:])


class Table:
    """Prints Markdown a row at a time, so that a long run shows its progress."""

    def __init__(self, *headings):
        print()
        self.row(*headings)
        print("|---|" + "--:|" * (len(headings) - 1))

    def row(self, *cells):
        print("| " + " | ".join(map(_cell, cells)) + " |", flush=True)


def _cell(value):
    if isinstance(value, int | float):
        return (
            f"{value:,.0f}"
            if value >= 20 or isinstance(value, int)
            else f"{value:.2g}"
            if value < 10
            else f"{value:.0f}"
        )
    return value or ""
