"""A user's project on the drill's servers, with every role running."""

import asyncio
import os
import shutil
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path

from gateway.store import migrate
from tests.drill.load import KEYS, SECRET
from tests.drill.servers import Servers
from tests.support import Site, until

HERE = Path(__file__).parent
COPIES = {"serve": 2, "work": 2, "sweep": 2, "notify": 1, "console": 1}
CONSUMERS = {
    "tally": 'sources = ["drill", "internal"]\ntypes = ["plain", "child"]',
    "balance": 'sources = ["drill"]\ntypes = ["keyed"]\norder_key = "body.key"',
    "witness": 'sources = ["drill"]\nwhen = "body.witness"',
}
# Short waits, so that a fault of a few seconds outlasts a lease. `--timings` runs without them.
LEASE = 3
HURRIED_CONSUMER = f'lease = "{LEASE}s"\ntimeout = "30s"\nbackoff = "0.1s"\nconcurrency = 24'
HURRIED_ROLES = '[sweeper]\ninterval = "0.5s"\ngrace = "3s"\n[worker]\ntransactions = 24'


class Stage:
    def __init__(self, servers, site):
        self.servers = servers
        self.site = site
        self.roles = defaultdict(list)  # the processes that must be alive

    async def start(self, role, port=None):
        process = await self.site.start(role, port=port, ready=False)
        self.roles[role].append(process)
        await until(process.is_ready, 120)

    async def replace(self, process):
        """Start a successor to a process that the drill has ended."""
        self.roles[process.role].remove(process)
        await self.start(process.role, process.port)

    def follow_servers(self):
        """After a failover, lead the roles and the drill's own look-ups to the new server."""
        servers = self.servers
        self.site.database_url = servers.postgres.url
        servers.to_postgres.lead_to((servers.pgbouncer or servers.postgres).url)
        if servers.rabbitmq:
            self.site.amqp_url = servers.rabbitmq.url
            servers.to_rabbitmq.lead_to(servers.rabbitmq.url)

    def processes(self):
        return [process for copies in self.roles.values() for process in copies]


@asynccontextmanager
async def staged(directory, topology="single", *, hurried=True, sabotage=None, copies=COPIES, **options):
    async with (
        Servers(directory, topology, **options) as servers,
        Site(directory / "site", servers.to_postgres.url) as site,
    ):
        stage = Stage(servers, site)
        stage.follow_servers()
        _write_project(site, hurried)
        if servers.rabbitmq:
            site.env["GATEWAY_AMQP_URL"] = servers.to_rabbitmq.url
        if sabotage:
            path = os.pathsep.join(filter(None, [str(HERE / "sabotage"), site.env.get("PYTHONPATH")]))
            site.env |= {"PYTHONPATH": path, "DRILL_SABOTAGE": sabotage}
        await migrate(servers.to_postgres.url)
        await servers.execute(
            "CREATE TABLE effects (event_id text, consumer text, claim int, latest_claim int, place int)",
            "CREATE TABLE balances (key int PRIMARY KEY, total bigint DEFAULT 0, count int DEFAULT 0)",
            f"INSERT INTO balances (key) SELECT generate_series(0, {KEYS - 1})",
        )
        try:
            await asyncio.gather(*(stage.start(role) for role, count in copies.items() for _ in range(count)))
            yield stage
        finally:
            site.amqp_url = None  # The queues go with the server, which may be down by now.


def _write_project(site, hurried):
    site.env["GATEWAY_CONSOLE_TOKEN"] = SECRET
    tables = [
        f'[sources.drill]\nsender = "hmac"\nsecrets = ["{SECRET}"]\nheader = "X-Signature"',
        'id_from = "body.id"\ntype_from = "body.type"',
        HURRIED_ROLES * hurried,
    ]
    for name, lines in CONSUMERS.items():
        tables += [f'[consumers.{name}]\nhandler = "handlers:{name}"', lines, HURRIED_CONSUMER * hurried]
    site.configure("\n".join(tables))
    shutil.copy(HERE / "handlers.py", site.directory)
