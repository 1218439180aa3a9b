"""The gateway's roles as child processes of `gateway dev`."""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import IO

from gateway.dev import screen
from gateway.dev.ports import LOOPBACK, free_port
from gateway.dev.processes import Child
from gateway.errors import ConfigError

_RESTART_AFTER = 2.0


class RoleProcess:
    def __init__(self, directory: Path, name: str, *arguments: str) -> None:
        self.name = name
        self._directory = directory
        self._probe_port = free_port()
        # -P: the user's own modules must not stand in for the gateway's libraries.
        self._command = [sys.executable, "-P", "-u", "-m", "gateway", name, *arguments]
        self._command += ["--metrics-port", str(self._probe_port)]
        self._child: Child | None = None
        self._restart_at: float | None = None

    @property
    def started(self) -> bool:
        return self._child is not None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.running

    def start(self, environ: Mapping[str, str]) -> None:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._child = Child(self._directory, self.name, self._command, env=environ, errors="replace", **pipes)
        self._relay = threading.Thread(target=self._show, args=[self._child.popen.stdout], daemon=True)
        self._relay.start()
        self._restart_at = None

    def _show(self, output: IO[str]) -> None:
        with output:
            for line in output:
                screen.relay(self.name, line.rstrip("\n"))

    def is_ready(self) -> bool:
        connection = HTTPConnection(LOOPBACK, self._probe_port, timeout=1)
        try:
            with suppress(OSError, HTTPException):
                connection.request("GET", "/readyz")
                return connection.getresponse().status == 200
            return False
        finally:
            connection.close()

    def ask_to_stop(self) -> None:
        """The first time lets running jobs finish, and the second hands them back."""
        if self._child and self._child.running:
            self._child.popen.send_signal(signal.SIGTERM)

    def end(self) -> int:
        """Kill it if it still runs. Returns its exit code, once its last words are shown."""
        if self._child is None:
            return 0
        child, self._child = self._child, None
        child.kill()
        self._relay.join(1)
        return child.popen.returncode

    def keep_alive(self, environ: Mapping[str, str]) -> None:
        """Restart after a crash, as production would. A mistake in the project waits for an edit."""
        if self._child and not self._child.running:
            code = self.end()
            if code == ConfigError.exit_code:
                screen.say("dev", f"{self.name} could not start. Save a fix to try again.", "red")
            else:
                how = f"with code {code}" if code >= 0 else f"on signal {-code}"
                screen.say("dev", f"{self.name} ended {how}, and will be started again.", "red")
                self._restart_at = time.monotonic() + _RESTART_AFTER
        elif self._restart_at and time.monotonic() > self._restart_at:
            self.start(environ)
