"""Where package managers put the programs that private servers and tests need."""

import glob
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from gateway.errors import GatewayError


def conda_prefix() -> Path:
    """Where conda-forge's packages go. Root's must be readable by the account that runs Postgres."""
    return Path("/opt/ackfirst") if os.geteuid() == 0 else Path.home() / ".local/share/ackfirst"


@dataclass(frozen=True)
class Program:
    name: str
    executable: str
    debian: str
    homebrew: str
    conda: str | None
    # Patterns of folders to search before PATH: Debian's wrappers there act on the system's own server.
    homes: tuple[str, ...] = ()
    services: tuple[str, ...] = ()  # the systemd units that Debian's package brings

    def folders(self) -> list[Path]:
        homes = [home for pattern in self.homes for home in sorted(glob.glob(pattern), key=_newest_first)]
        return [*map(Path, homes + os.get_exec_path()), conda_prefix() / "bin"]

    def find(self) -> Path | None:
        found = shutil.which(self.executable, path=os.pathsep.join(map(str, self.folders())))
        return Path(found) if found else None

    def require(self) -> Path:
        if found := self.find():
            return found
        raise GatewayError(f"{self.name} is not installed. Run: python -m gateway.dev.install {self.name}")


def _newest_first(folder: str) -> list[int]:
    return [-int(number) for number in re.findall(r"\d+", folder)]


def _homebrew(*folders: str) -> tuple[str, ...]:
    prefixes = ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew")
    return tuple(f"{prefix}/opt/{folder}" for prefix in prefixes for folder in folders)


POSTGRES = Program(
    "postgres",
    executable="initdb",
    debian="postgresql",
    homebrew="postgresql@17",
    conda="postgresql",
    homes=("/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", *_homebrew("postgresql*/bin")),
    services=("postgresql.service",),
)
RABBITMQ = Program(
    "rabbitmq",
    executable="rabbitmq-server",
    debian="rabbitmq-server",
    homebrew="rabbitmq",
    conda="rabbitmq-server",
    homes=("/usr/lib/rabbitmq/bin", *_homebrew("rabbitmq/sbin", "erlang*/bin")),
    services=("rabbitmq-server.service", "epmd.service", "epmd.socket"),
)
# Playwright, which drives it in the tests, needs libatomic1.
CHROMIUM = Program(
    "chromium", executable="chromium", debian="chromium libatomic1", homebrew="chromium", conda=None
)
PROMTOOL = Program(
    "promtool",
    executable="promtool",
    debian="prometheus",
    homebrew="prometheus",
    conda="prometheus",
    services=("prometheus.service",),
)
