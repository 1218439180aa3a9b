"""A running `gateway` command."""

import signal
import subprocess
import sys
from contextlib import suppress

import httpx2
import psutil
from prometheus_client.parser import text_string_to_metric_families

from gateway.dev.processes import kill_tree
from tests.support.waiting import until


def loopback_client(**options):
    return httpx2.AsyncClient(trust_env=False, verify=False, timeout=60, **options)


class Metrics(dict):
    """Each sample's total over all labels, by name; call it to choose: `metrics(name, source="shop")`."""

    def __init__(self, text):
        self.text = text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]
        super().__init__({name: self(name) for name in {sample.name for sample in self.samples}})

    def __call__(self, name, /, **labels):
        return sum(s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items())


class Process:
    """`port` and `url` are the role's own listener if it has one, and otherwise its metrics listener."""

    def __init__(self, arguments, *, directory, env, log, port=None, metrics_port=None):
        self.role = arguments[0]
        self.log = log
        self.port = port or metrics_port
        self.metrics_port = metrics_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.metrics_url = f"http://127.0.0.1:{metrics_port}"
        with log.open("wb") as output:
            self._popen = subprocess.Popen(
                [sys.executable, "-m", "gateway", *arguments],
                cwd=directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self.pid = self._popen.pid

    @property
    def returncode(self):
        return self._popen.poll()

    def output(self):
        return self.log.read_text(errors="replace")

    async def metrics(self):
        async with loopback_client() as client:
            return Metrics((await client.get(f"{self.metrics_url}/metrics")).raise_for_status().text)

    async def is_ready(self):
        if self.returncode is not None:
            raise RuntimeError(f"{self.role} ended with code {self.returncode}:\n{self.output()}")
        with suppress(httpx2.TransportError):
            async with loopback_client() as client:
                return (await client.get(f"{self.metrics_url}/readyz")).status_code == 200
        return False

    async def until_on_broker(self, connected=True):
        """A role is ready before it has reached RabbitMQ, since it can do without."""

        async def reached():
            return (await self.metrics())("gateway_dependency_up", dependency="rabbitmq") == connected

        await until(reached)

    def signal(self, number):
        self._popen.send_signal(number)

    def kill(self):
        """`kill -9` on the process and whatever it started. They are gone when this returns."""
        if self.returncode is None:
            kill_tree(psutil.Process(self.pid))
            self._popen.wait()

    async def stop(self, timeout=60):
        self.signal(signal.SIGTERM)
        return await self.wait(timeout)

    async def wait(self, timeout=60):
        await until(lambda: self.returncode is not None, timeout)
        return self.returncode
