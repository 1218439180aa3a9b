"""What a private Postgres and a private RabbitMQ have in common."""

import json
import os
import secrets
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TextIO

from gateway.dev.directory import claim, write_private
from gateway.dev.ports import free_port, is_free, release_port
from gateway.dev.processes import Child, end_orphans
from gateway.errors import GatewayError

_START_TIMEOUT = 120


class Server(ABC):
    """A server on loopback whose data, password and port are kept in `directory` between runs.

    `settings` are the server's own and are read at every start. `url` and `port` are known from
    the first `start` on, and stay the same through `kill`, `stop` and `start`.
    """

    name: str
    url: str
    _stop_signal: signal.Signals

    def __init__(
        self, directory: str | Path, *, port: int | None = None, settings: Mapping[str, object] | None = None
    ) -> None:
        self.directory = Path(directory).absolute()
        self.log = self.directory / "server.log"
        self.settings = dict(settings or {})
        self.port = port or 0
        self.password = ""
        self._lock: TextIO | None = None
        self._child: Child | None = None

    @abstractmethod
    def _launch(self) -> Child: ...

    @abstractmethod
    def _usable(self) -> bool: ...

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.running

    @property
    def pid(self) -> int:
        if self._child is None:
            raise GatewayError(f"{self.name} has not been started.")
        return self._child.pid

    def start(self) -> Self:
        """Return when the server takes connections."""
        if self.running:
            return self
        try:
            if self._lock is None:
                self._take_directory()
            if not is_free(self.port):
                raise GatewayError(f"{self.name} cannot start: another program listens on port {self.port}.")
            self._child = self._launch()
            self._wait_until(self._usable, self._child)
        except BaseException:
            self.kill()
            self.stop()
            raise
        return self

    def stop(self) -> None:
        """Shut down in good order and give up the directory. A second call does nothing."""
        if self._child:
            self._child.stop(self._stop_signal)
        if self._lock:
            self._release()
            self._lock.close()
            self._lock = None

    def kill(self) -> None:
        """Crash the server. Follow with `start` or `stop`."""
        if self._child:
            self._child.kill()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _take_directory(self) -> None:
        self._lock = claim(self.directory)
        end_orphans(self.directory)
        file = self.directory / "access.json"
        kept = json.loads(file.read_text()) if file.exists() else {}
        self.password = self.password or kept.get("password") or secrets.token_hex(24)
        self.port = self.port or free_port(kept.get("port"))
        write_private(file, json.dumps({"port": self.port, "password": self.password}))

    def _release(self) -> None:
        release_port(self.port)

    def _spawn(self, name: str, command: Sequence[str | Path], **options: Any) -> Child:
        with self.log.open("ab") as log:
            return Child(self.directory, name, command, stdout=log, stderr=subprocess.STDOUT, **options)

    def _wait_until(self, condition: Callable[[], bool], child: Child) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while not condition():
            if not child.running or time.monotonic() > deadline:
                child.kill()
                last_words = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
                raise GatewayError(f"{self.name} did not start. The end of {self.log}:\n{last_words}")
            time.sleep(0.02)


def environment_without(*prefixes: str) -> dict[str, str]:
    """The environment, less the variables that are meant for some other server of the user's."""
    return {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
