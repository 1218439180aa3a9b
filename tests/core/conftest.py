import asyncio
import json
from contextlib import AsyncExitStack

import pytest

from gateway import intake
from gateway.store import Database
from gateway.worker import Code, Worker
from tests.support import until

SOURCE = """
[sources.crm]
sender = "hmac"
secrets = ["crm-secret-value"]
header = "X-Signature"
id_from = "body.id"
type_from = "body.type"
"""


class Core:
    """A site with the source "crm", whose events can be stored and run without a process."""

    def __init__(self, site, stack):
        self.site = site
        self.stack = stack

    def configure(self, *, top="", source="", more="", handlers=None, **consumers):
        """Each keyword is a consumer of "crm" with the given lines; its handler has the same name."""
        tables = "".join(
            f'\n[consumers.{name}]\nhandler = "handlers:{name}"\nsources = ["crm", "internal"]\n{lines}\n'
            for name, lines in consumers.items()
        )
        self.site.configure(f"{top}\n{SOURCE}{source}\n{tables}\n{more}", handlers)
        self.config = self.site.config()

    def parcels(self, *bodies):
        source = intake.Source("crm", self.config.sources["crm"], intake.Router(self.config))
        encoded = [body if isinstance(body, bytes) else json.dumps(body).encode() for body in bodies]
        requests = [source.sender.sign(body) for body in encoded]
        return [source.parcel(request, source.sender.read(request)) for request in requests]

    async def put(self, *bodies):
        return await intake.take_in_and_admit(self.db, self.parcels(*bodies))

    async def worker(self, lifespan=None, **handlers):
        return await self.stack.enter_async_context(Worker(self.config, Code(handlers, lifespan)))

    async def run(self, **handlers):
        async with Worker(self.config, Code(handlers, None)) as worker, asyncio.timeout(60):
            return await worker.run_due()

    async def jobs(self):
        return await self.site.fetch(
            "SELECT jobs.*, event_id FROM gateway.jobs JOIN gateway.events ON id = event ORDER BY 1, consumer"
        )

    async def job(self):
        (job,) = await self.jobs()
        return job

    async def count(self, state):
        return await self.site.fetchval("SELECT count(*) FROM gateway.jobs WHERE state = $1", state)

    async def until(self, state, count=1, timeout=60):
        async def reached():
            return await self.count(state) == count

        await until(reached, timeout)

    async def endings(self):
        return [row[0] for row in await self.site.fetch("SELECT ending FROM gateway.attempts ORDER BY claim")]

    def notes(self, name="notes"):
        """The lines that handlers in other processes appended to a file."""
        file = self.site.directory / name
        return file.read_text().splitlines() if file.exists() else []

    def touch(self, name):
        (self.site.directory / name).touch()


@pytest.fixture
async def core(site):
    async with AsyncExitStack() as stack:
        core = Core(site, stack)
        core.db = await stack.enter_async_context(Database(site.database_url, index_only=True))
        (site.directory / "aids.py").write_text(AIDS)
        yield core


AIDS = """
import asyncio, os

def note(text, name="notes"):
    with open(name, "a") as file:
        file.write(f"{text}\\n")

async def wait_for(name):
    while not os.path.exists(name):
        await asyncio.sleep(0.02)
"""
