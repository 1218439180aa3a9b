"""The private servers of one drill, in one of several topologies, and the network that leads to them."""

import asyncio
import os
import pwd
import shutil
import threading
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import uvloop

from gateway.dev import Postgres, RabbitMQ, free_port
from gateway.dev.ports import is_listening
from gateway.dev.processes import Child
from tests.support import Proxy, until
from tests.support.databases import connect

TOPOLOGIES = ("single", "no-broker", "cluster", "pgbouncer", "standby")


class Route(Proxy):
    """The one address by which the roles know a server, as a load balancer or a DNS name would give."""

    def __init__(self, server_url):
        super().__init__(server_url)
        self._transports = set()
        # Every statement passes through here, which on asyncio's own loop costs as much as a worker.
        self._loop.close()
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def lead_to(self, server_url):
        self._target = urlsplit(server_url)

    def strand(self):
        """Open connections fall silent for good, while new ones work, as when a NAT forgets them."""
        self._run(self._strand())

    async def _strand(self):
        for transport in self._transports:
            transport.pause_reading()

    async def _pump(self, reader, writer):
        self._transports.add(writer.transport)
        try:
            with suppress(RuntimeError):  # uvloop's word for a write to a closed connection
                await super()._pump(reader, writer)
        finally:
            self._transports.discard(writer.transport)


class PgBouncer:
    def __init__(self, directory, postgres):
        self._directory = directory
        self._port = free_port()
        self.url = postgres.url.replace(f":{postgres.port}/", f":{self._port}/")
        directory.mkdir()
        (directory / "users").write_text(f'"gateway" "{postgres.password}"\n')
        (directory / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self._port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            "max_client_conn = 1000\ndefault_pool_size = 30\nserver_login_retry = 1\n"
        )

    async def start(self):
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if program is None:
            raise SystemExit("This topology needs PgBouncer. Install the package pgbouncer.")
        account = {"user": pwd.getpwnam("nobody").pw_uid} if os.geteuid() == 0 else {}  # It refuses root.
        with (self._directory / "server.log").open("ab") as log:
            command = [program, "pgbouncer.ini"]
            self._child = Child(
                self._directory, "pgbouncer", command, cwd=self._directory, stderr=log, **account
            )
        await until(lambda: is_listening(self._port))

    def kill(self):
        self._child.kill()


class Servers:
    """`postgres` and `rabbitmq` are the servers that the routes lead to now."""

    def __init__(self, directory, topology="single", rabbitmq_settings=None):
        self.topology = topology
        self.nodes = []
        self.rabbitmq = self.to_rabbitmq = self.standby = self.pgbouncer = None
        self._directory = directory
        self._rabbitmq_settings = rabbitmq_settings
        self._stack = ExitStack()
        self._databases = 0

    async def __aenter__(self):
        try:
            async with asyncio.TaskGroup() as starting:
                starting.create_task(self._start_postgres())
                if self.topology != "no-broker":
                    starting.create_task(self._start_rabbitmq())
        except BaseException:
            self._stack.close()
            raise
        return self

    async def __aexit__(self, *exception):
        self._stack.close()

    async def execute(self, *statements):
        async with connect(self.postgres.url) as connection:
            return [await connection.fetchval(statement) for statement in statements][-1]

    async def add_standby(self):
        """Until it streams, no commit returns."""
        self.standby = await self._started(self._new_postgres().follow(self.postgres))
        await until(lambda: self.execute("SELECT true FROM pg_stat_replication WHERE sync_state = 'sync'"))

    async def _start_postgres(self):
        self.postgres = entrance = await self._started(self._new_postgres())
        if self.topology == "standby":
            await self.add_standby()
        if self.topology == "pgbouncer":
            self.pgbouncer = entrance = PgBouncer(self._directory / "pgbouncer", self.postgres)
            await self.pgbouncer.start()
            self._stack.callback(self.pgbouncer.kill)
        self.to_postgres = self._stack.enter_context(Route(entrance.url))

    def _new_postgres(self):
        self._databases += 1
        settings = {"max_connections": 300}
        if self.topology == "standby":
            settings |= {"synchronous_standby_names": "*", "wal_retrieve_retry_interval": "200ms"}
        return Postgres(self._directory / f"postgres-{self._databases}", settings=settings)

    async def _start_rabbitmq(self):
        for name in "abc" if self.topology == "cluster" else "a":
            node = RabbitMQ(
                self._directory / f"rabbitmq-{name}",
                node=name,
                join=self.rabbitmq,
                settings=self._rabbitmq_settings,
            )
            self.nodes.append(await self._started(node))
            self.rabbitmq = self.nodes[0]
        self.to_rabbitmq = self._stack.enter_context(Route(self.rabbitmq.url))

    async def _started(self, server):
        self._stack.callback(server.stop)
        self._stack.callback(server.kill)  # Its data is of no more use.
        return await asyncio.to_thread(server.start)
