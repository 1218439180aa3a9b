"""`gateway dev`: starts everything, keeps it running, and stops it in order."""

import asyncio
import os
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

from gateway import store
from gateway.config import Config
from gateway.dev import demo
from gateway.dev.commentary import Commentary
from gateway.dev.edits import Edits
from gateway.dev.ports import LOOPBACK, free_port, is_free
from gateway.dev.roles import RoleProcess
from gateway.dev.workbench import DATABASE, TOKEN, Workbench, say
from gateway.errors import ConfigError, GatewayError, SchemaError, Unavailable
from gateway.runtime import background

CONSOLE_PORT = 8001
_TICK = 0.25
_READY_WITHIN = 60.0
_LAST_CHANCE = 10.0  # for a role that was told twice to stop


class Signals:
    """Counts requests to stop. Only a start is interrupted by one: a stop must always run to its end."""

    def __init__(self) -> None:
        self.count = 0
        self.interrupts = True
        self._latest = 0.0
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._receive)

    def _receive(self, number: int, _frame: object) -> None:
        # One Ctrl-C can arrive twice, from the terminal and by way of make or another wrapper.
        if self.count == 0 or time.monotonic() - self._latest > 0.2:
            self.count += 1
        self._latest = time.monotonic()
        if self.interrupts:
            self.interrupts = False
            raise KeyboardInterrupt


def run(*, port: int, console_port: int | None, broker: bool, with_demo: bool) -> None:
    signals = Signals()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            bench = Workbench(stack, f"http://{LOOPBACK}:{port}")
            config = bench.configure()
            for option, wanted in (("--port", port), ("--console-port", console_port)):
                if wanted and not is_free(wanted):
                    raise ConfigError(
                        f"Port {wanted} cannot be used. Free it, or choose another with {option}."
                    )
            console_port = console_port or free_port(CONSOLE_PORT if port != CONSOLE_PORT else None)
            bench.start_servers(broker=broker)
        finally:
            signals.interrupts = False
        asyncio.run(Supervisor(bench, config, signals, port, console_port).run(with_demo))
    say("Stopped.")


def _command() -> str:
    """As it must be typed. Under `make run` the environment is not activated."""
    script = Path(sys.executable).with_name("gateway")
    return (
        "gateway" if shutil.which("gateway") or not script.exists() else shlex.quote(os.path.relpath(script))
    )


class Supervisor:
    def __init__(
        self, bench: Workbench, config: Config, signals: Signals, port: int, console_port: int
    ) -> None:
        self._bench = bench
        self._config = config
        self._signals = signals
        self._url = f"http://{LOOPBACK}:{port}"
        self._console_url = f"http://{LOOPBACK}:{console_port}"
        self._edits = Edits(config)
        self._roles = [
            RoleProcess(bench.directory, "serve", "--port", str(port)),
            RoleProcess(bench.directory, "work"),
            RoleProcess(bench.directory, "sweep"),
            RoleProcess(bench.directory, "notify"),
            RoleProcess(bench.directory, "console", "--port", str(console_port)),
        ]

    async def run(self, with_demo: bool) -> None:
        database_url = self._bench.environ[DATABASE]
        await store.migrate(database_url)
        self._bench.share()
        try:
            async with store.Database(database_url, size=1) as db:
                commentary = Commentary(db)
                await commentary.update(self._config.redact)
                self._start(self._roles)
                await self._until_ready()
                async with background(self._welcome(commentary, with_demo)):
                    while not self._signals.count:
                        await self._tend()
                        with suppress(Unavailable, SchemaError):  # The roles report these.
                            await commentary.update(self._config.redact)
                        self._bench.show_emails()
                        await asyncio.sleep(_TICK)
            say("Stopping")
            await self._stop(self._roles, patient=True)
        finally:
            await self._stop(self._roles, patient=False)

    def _start(self, roles: Sequence[RoleProcess]) -> None:
        for role in roles:
            if role.name == "work" and not self._config.consumers:
                say("There is no consumer yet, so events are stored and nothing runs.", "yellow")
            elif role.name == "notify" and not self._config.notifier.channels:
                say("[notifier] has no channel, so nobody will be told of a failure.", "yellow")
            else:
                role.start(self._bench.environ)

    async def _until_ready(self) -> None:
        deadline = time.monotonic() + _READY_WITHIN
        waiting = [role for role in self._roles if role.started]
        while waiting and not self._signals.count:
            for role in waiting:
                if not role.running:
                    error = GatewayError(f"`gateway {role.name}` could not start. It says why above.")
                    error.exit_code = max(role.end(), 1)
                    raise error
            if time.monotonic() > deadline:
                say(f"Not ready yet: {', '.join(role.name for role in waiting)}. Going on.", "yellow")
                return
            await asyncio.sleep(0.1)
            waiting = [role for role in waiting if not role.is_ready()]

    async def _welcome(self, commentary: Commentary, with_demo: bool) -> None:
        if with_demo:
            await demo.show(self._bench, self._config, self._url, commentary)
        sources = list(self._config.sources)
        lines = ["Ready. Ctrl-C stops everything."]
        lines += [f"Webhooks  {self._url}/hooks/{source}" for source in sources]
        lines += [f"Console   {self._console_url}/login?token={quote(self._bench.environ[TOKEN], safe='')}"]
        lines += [f"Try       {_command()} send {source}    (in another terminal)" for source in sources[:1]]
        say("\n".join(lines), "green")

    async def _tend(self) -> None:
        for server in self._bench.servers:
            if not server.running:
                say(f"{server.name} ended, and is being started again. Its log is {server.log}", "red")
                await asyncio.to_thread(server.start)
        for role in self._roles:
            role.keep_alive(self._bench.environ)
        if edited := self._edits.since_last_time():
            await self._apply(self._bench.path in edited, ", ".join(sorted(path.name for path in edited)))

    async def _apply(self, is_configuration: bool, names: str) -> None:
        roles = [role for role in self._roles if is_configuration or role.name == "work"]
        try:
            self._config = self._bench.configure()
        except ConfigError as error:
            say(f"{self._config.redact(str(error))}\nNothing is restarted until that is fixed.", "red")
            return
        self._bench.share()
        self._edits.follow(self._config)
        self._edits.since_last_time()
        say(f"{names} changed. Restarting {', '.join(role.name for role in roles)}.")
        await self._stop(roles, patient=False)
        self._start(roles)

    async def _stop(self, roles: Sequence[RoleProcess], *, patient: bool) -> None:
        """With patience, running jobs may finish until the next Ctrl-C. Otherwise they are handed back."""

        async def wait(seconds: float, *, or_second_signal: bool = False) -> bool:
            deadline = time.monotonic() + seconds
            while any(role.running for role in roles):
                if time.monotonic() > deadline or (or_second_signal and self._signals.count > 1):
                    return False
                await asyncio.sleep(0.05)
            return True

        for role in roles:
            role.ask_to_stop()
        if not await wait(3 if patient else 1, or_second_signal=patient):
            if patient and self._signals.count < 2:
                say("Waiting for running jobs. Press Ctrl-C again to hand them back to the queue.")
                await wait(self._config.worker.drain, or_second_signal=True)
            for role in roles:
                role.ask_to_stop()
            await wait(_LAST_CHANCE)
        for role in roles:
            role.end()
