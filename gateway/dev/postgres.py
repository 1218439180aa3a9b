"""A private Postgres."""

import os
import pwd
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psutil

from gateway.dev.directory import write_private
from gateway.dev.ports import LOOPBACK
from gateway.dev.processes import Child, is_alive
from gateway.dev.programs import POSTGRES
from gateway.dev.server import Server, environment_without
from gateway.errors import GatewayError


class Postgres(Server):
    name = "Postgres"
    _stop_signal = signal.SIGINT  # the shutdown that does not wait for clients to leave
    _primary: "Postgres | None" = None

    def follow(self, primary: "Postgres") -> Self:
        """Make the first start a streaming standby of `primary`, instead of an empty database."""
        self._primary = primary
        self.password = primary.password
        return self

    @property
    def data(self) -> Path:
        return self.directory / "cluster" / "data"

    def _launch(self) -> Child:
        self.url = f"postgresql://gateway:{self.password}@{LOOPBACK}:{self.port}/postgres"
        programs = POSTGRES.require().parent
        settings = {
            "listen_addresses": LOOPBACK,
            "port": self.port,
            "unix_socket_directories": "",  # a socket's path may be only about 100 bytes long
            **self.settings,
        }
        with _unprivileged(self.data.parent) as (cluster, options):
            if not self.data.exists():
                self._create(programs, cluster, options)
            self._forget_dead_postmaster()
            flags = [f"--{name}={value}" for name, value in settings.items()]
            return self._spawn("postgres", [programs / "postgres", "-D", cluster / "data", *flags], **options)

    def _create(self, programs: Path, cluster: Path, options: dict[str, Any]) -> None:
        """Build the data beside its place and then move it there, so a crash leaves no half of it."""
        draft, password = self.data.with_name("draft"), self.data.with_name("password")
        shutil.rmtree(draft, ignore_errors=True)
        write_private(password, self.password)
        if "user" in options:
            os.chown(password, options["user"], options["group"])
        if primary := self._primary:
            program, flags = "pg_basebackup", ["-R", "--checkpoint=fast", f"--port={primary.port}"]
            flags += [f"--host={LOOPBACK}"]
            options = options | {"env": options["env"] | {"PGPASSWORD": self.password}}
        else:
            program, flags = "initdb", ["--auth=scram-sha-256", f"--pwfile={cluster / password.name}"]
            flags += ["--encoding=UTF8", "--locale=C"]
        command = [str(programs / program), "-D", str(cluster / draft.name), "--username=gateway", *flags]
        child = self._spawn(program, command, **options)
        try:
            child.popen.wait()
            self._wait_until(lambda: child.popen.returncode == 0, child)
        finally:
            child.kill()
            password.unlink()
        draft.rename(self.data)

    def _status(self) -> list[str]:
        """The lines of postmaster.pid: the process id first, and the server's state eighth."""
        try:
            return [line.strip() for line in (self.data / "postmaster.pid").read_text().splitlines()]
        except FileNotFoundError:
            return []

    def _forget_dead_postmaster(self) -> None:
        """Postgres takes a zombie, or any process that has its old id, for a server that still runs."""
        with suppress(psutil.Error, IndexError, ValueError):
            process = psutil.Process(int(self._status()[0]))
            if is_alive(process) and process.name() == "postgres":
                return
        (self.data / "postmaster.pid").unlink(missing_ok=True)

    def _usable(self) -> bool:
        status = self._status()
        return len(status) >= 8 and status[0] == str(self.pid) and status[7] == "ready"


@contextmanager
def _unprivileged(cluster: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The path by which Postgres' programs reach `cluster`, and the options with which to start them."""
    cluster.mkdir(mode=0o700, exist_ok=True)
    options: dict[str, Any] = {"cwd": "/", "env": environment_without("PG") | {"LC_ALL": "C"}}
    if os.geteuid() != 0:
        yield cluster, options
        return
    # Postgres refuses to run as root, and no other account may walk down to `cluster`. An inherited
    # descriptor leads straight there, so no permission above it has to be loosened.
    account = _service_account()
    os.chown(cluster, account.pw_uid, account.pw_gid)
    descriptor = os.open(cluster, os.O_RDONLY)
    options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [], "pass_fds": [descriptor]}
    try:
        yield Path(f"/proc/self/fd/{descriptor}"), options
    finally:
        os.close(descriptor)


def _service_account() -> pwd.struct_passwd:
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            return pwd.getpwnam(name)
    raise GatewayError("Postgres does not run as root, and there is no account `postgres`. Use another user.")
