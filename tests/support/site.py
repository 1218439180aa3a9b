"""A user's project, with real `gateway` processes running in it."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import textwrap
import tomllib
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aio_pika
import httpx2

from gateway.dev import free_port, release_port
from tests.support.databases import connect
from tests.support.process import Process, loopback_client
from tests.support.waiting import until


class Site:
    """`async with Site(folder, database_url, amqp_url) as site`; leaving kills its processes and queues.

    The processes get `env`, which may be changed, say to lead through a proxy. The methods that look
    into Postgres and RabbitMQ keep using the URLs given here.
    """

    def __init__(self, directory, database_url, amqp_url=None):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.path = self.directory / "gateway.toml"
        self.database_url = database_url
        self.amqp_url = amqp_url
        self.queue_prefix = f"test-{secrets.token_hex(6)}"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("GATEWAY_")}
        self.env |= {"GATEWAY_CONFIG": str(self.path), "GATEWAY_DATABASE_URL": database_url}
        self.env |= {"PYTHONUNBUFFERED": "1"}
        if amqp_url:
            self.env["GATEWAY_AMQP_URL"] = amqp_url
        self.processes = []
        # No idle connections: one to an ingress that has been killed would fail the next request.
        self.http = loopback_client(limits=httpx2.Limits(max_keepalive_connections=0))
        self._consumers = set()

    def configure(self, toml, handlers=None):
        """Write gateway.toml and, if given, handlers.py. Both texts may be indented."""
        toml = f'queue_prefix = "{self.queue_prefix}"\n{textwrap.dedent(toml)}'
        self.path.write_text(toml, encoding="utf-8")
        with suppress(tomllib.TOMLDecodeError):  # a test may write a broken file on purpose
            self._consumers.update(tomllib.loads(toml).get("consumers", ()))
        if handlers is not None:
            (self.directory / "handlers.py").write_text(textwrap.dedent(handlers), encoding="utf-8")
            # Python would take an edit of the same length, within the same second, for no edit.
            for compiled in self.directory.glob("__pycache__/handlers.*"):
                compiled.unlink()

    def config(self):
        from gateway.config import load

        return load(self.path, environ=self.env)

    async def start(self, role, *arguments, env=None, ready=True, port=None):
        """Start a role. `env` is laid over `self.env`, where None unsets; `port` reuses an earlier one."""
        metrics_port = free_port()
        arguments = [role, *map(str, arguments), "--metrics-port", str(metrics_port)]
        if role in ("serve", "console"):
            port = port or free_port()
            arguments += ["--port", str(port)]
        process = Process(
            arguments,
            directory=self.directory,
            env=self._environment(env),
            log=self.directory / f"{len(self.processes)}-{role}.log",
            port=port,
            metrics_port=metrics_port,
        )
        self.processes.append(process)
        if ready:
            await until(process.is_ready)
        return process

    async def run(self, *arguments, input=None, env=None, timeout=120):
        """Run a command to its end, for its `returncode`, `stdout` and `stderr`."""
        return await asyncio.to_thread(
            subprocess.run,
            [sys.executable, "-m", "gateway", *map(str, arguments)],
            cwd=self.directory,
            env=self._environment(env),
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )

    async def send(self, source, data, event_id=None, event_type=None, to=None):
        """Post bytes, or anything else as JSON, signed as the sender would, to the latest ingress."""
        from gateway.senders import Sender

        to = to or [process for process in self.processes if process.role == "serve"][-1]
        body = data if isinstance(data, bytes) else json.dumps(data).encode()
        signed = Sender(self.config().sources[source]).sign(body, event_id=event_id, event_type=event_type)
        return await self.http.post(
            f"{to.url}/hooks/{source}", content=signed.body, headers=signed.headers, params=signed.query
        )

    async def fetch(self, sql, *arguments):
        async with connect(self.database_url) as connection:
            return await connection.fetch(sql, *arguments)

    async def fetchval(self, sql, *arguments):
        async with connect(self.database_url) as connection:
            return await connection.fetchval(sql, *arguments)

    def queue(self, consumer):
        """The name of a consumer's queue; for None, here and below, the spill queue."""
        return f"{self.queue_prefix}.spill" if consumer is None else f"{self.queue_prefix}.jobs.{consumer}"

    async def depth(self, consumer):
        """The messages that wait for a worker; 0 if nothing has declared the queue."""
        async with self._channel() as channel:
            try:
                queue = await channel.declare_queue(self.queue(consumer), passive=True)
            except aio_pika.exceptions.ChannelNotFoundEntity:
                return 0
            return queue.declaration_result.message_count

    async def purge(self, consumer):
        async with self._channel() as channel:
            await (await channel.get_queue(self.queue(consumer))).purge()

    async def delete_queue(self, *consumers):
        async with self._channel() as channel:
            for consumer in consumers:
                await channel.queue_delete(self.queue(consumer))

    def logs(self):
        return "\n".join(
            f"--- {process.log.name}\n{process.output()[-20_000:]}" for process in self.processes
        )

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        for process in self.processes:
            process.kill()
            release_port(process.port)
            release_port(process.metrics_port)
        await self.http.aclose()
        if self.amqp_url:
            await self.delete_queue(None, *self._consumers)

    def _environment(self, changes):
        return {name: str(value) for name, value in (self.env | (changes or {})).items() if value is not None}

    @asynccontextmanager
    async def _channel(self):
        async with await aio_pika.connect(self.amqp_url, timeout=60) as connection:
            yield await connection.channel()
