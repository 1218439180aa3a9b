"""The gateway and its peers behind one interface, each on a database and a queue of its own."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import aio_pika
import psutil

from benchmarks import load, tally
from gateway.dev import free_port
from gateway.dev.processes import kill_tree
from tests.support import Site, until
from tests.support.databases import connect

ROOT = Path(__file__).parent.parent
SHOP = f'[sources.shop]\nsender = "shopify"\nsecrets = ["{load.SECRET}"]\n'


def consumer(name="c", handler="plain", more="", sources='["shop"]', concurrency=256):
    table = f'[consumers.{name}]\nhandler = "benchmarks.handlers:{handler}"\nsources = {sources}\n'
    return f"{table}concurrency = {concurrency}\n{more}\n"


class Stack:
    """`stored` counts jobs, and `unfinished` tells whether any is not yet recorded as done."""

    migrated = False
    port: int
    stored: str
    unfinished: str

    def place(self, directory, database_url, amqp_url):
        self.site = Site(directory, database_url, amqp_url)
        self.site.env |= {"TALLY": str(directory), "PYTHONPATH": str(ROOT)}

    def tally(self):
        return tally.read(self.site.directory)

    async def count_stored(self):
        """Once the requests that the load left unanswered have landed."""
        earlier, count = None, await self.site.fetchval(self.stored)
        while count != earlier:
            await asyncio.sleep(0.2)
            earlier, count = count, await self.site.fetchval(self.stored)
        return count

    async def finish(self, calls, timeout=600):
        """Wait for that many handler calls, then for every job's end to be recorded. Returns the time."""
        async with asyncio.timeout(timeout):
            while self.tally().count < calls:
                await asyncio.sleep(0.02)
            async with connect(self.site.database_url) as connection:
                while True:
                    asked_at = time.monotonic()
                    if not await connection.fetchval(self.unfinished):
                        return asked_at
                    await asyncio.sleep(0.02)


class Gateway(Stack):
    migrated = True
    stored = "SELECT count(*) FROM gateway.jobs"
    unfinished = """SELECT (SELECT true FROM gateway.jobs WHERE state = 'waiting' AND admitted LIMIT 1)
        OR (SELECT true FROM gateway.jobs WHERE lease_until IS NOT NULL LIMIT 1)"""

    def __init__(self, toml=None, env=None):
        self._toml = toml or SHOP + consumer()
        self._env = env or {}

    async def serve(self):
        """With the sweeper and the notifier beside it, and metrics and logs on, as in production."""
        self.site.configure(self._toml)
        self.site.env |= self._env
        has_postgres = "GATEWAY_DATABASE_URL" not in self._env
        others = [self.site.start(role, ready=has_postgres) for role in ("sweep", "notify")]
        self.ingress, *_ = await asyncio.gather(self.site.start("serve"), *others)
        self.port = self.ingress.port

    async def work(self):
        # Not probed for readiness, which would take CPU from the first jobs.
        self.worker = await self.site.start("work", ready=False)

    async def close(self):
        await self.site.__aexit__()


class Peer(Stack):
    def __init__(self, module, table="events", done="state = 'done'", stored=None):
        self._module = module
        self._processes = []
        self.stored = stored or f"SELECT count(*) FROM {table}"
        self.unfinished = f"SELECT true FROM {table} WHERE NOT ({done}) LIMIT 1"

    async def serve(self):
        self.port = free_port()
        if await asyncio.to_thread(self._start("prepare").wait):
            raise RuntimeError((self.site.directory / "prepare.log").read_text())
        server = self._start("serve")

        async def answers():
            if server.poll() is not None:
                raise RuntimeError((self.site.directory / "serve.log").read_text())
            with suppress(OSError):
                return await load.send_one(self.port, b"GET / HTTP/1.0\r\n\r\n")

        await until(answers)

    async def work(self):
        self._start("work")

    async def close(self):
        for process in self._processes:
            if process.poll() is None:
                kill_tree(psutil.Process(process.pid))
                process.wait()
        async with await aio_pika.connect(self.site.amqp_url) as connection:
            await (await connection.channel()).queue_delete(self.site.queue_prefix)
        await self.site.__aexit__()

    def _start(self, action):
        site = self.site
        names = {"DATABASE_URL": site.database_url, "AMQP_URL": site.amqp_url, "QUEUE": site.queue_prefix}
        with (site.directory / f"{action}.log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", f"benchmarks.peers.{self._module}", action],
                env=os.environ | site.env | names | {"PORT": str(self.port), "C_FORCE_ROOT": "1"},
                stdout=log,
                stderr=log,
            )
        self._processes.append(process)
        return process


CEILING = "Starlette, storing nothing"
GATEWAY, BATCHED, TEXTBOOK = "Ackfirst", "Ackfirst, 16 jobs per message", "Textbook"
PEERS = {
    TEXTBOOK: lambda: Peer("textbook"),
    "PgQueuer": lambda: Peer(
        "with_pgqueuer",
        "pgqueuer",
        "false",
        stored="SELECT last_value FROM pgqueuer_id_seq",  # It deletes a job that is done.
    ),
    "Celery": lambda: Peer("with_celery"),
    "DBOS": lambda: Peer("with_dbos", "dbos.workflow_status", "status = 'SUCCESS'"),
}
STACKS = {
    CEILING: lambda: Peer("ceiling"),
    GATEWAY: Gateway,
    BATCHED: lambda: Gateway(SHOP + consumer(more="jobs_per_message = 16")),
    **PEERS,
}
