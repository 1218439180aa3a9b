"""Notices when the configuration or the handlers' code is saved."""

from contextlib import suppress
from pathlib import Path

from gateway.config import Config


class Edits:
    """Watches the file, the modules beside it, and the packages there that hold a handler."""

    def __init__(self, config: Config) -> None:
        self._path = config.path
        self.follow(config)
        self._seen = self._look()

    def follow(self, config: Config) -> None:
        paths = [consumer.handler for consumer in config.consumers.values()] + [config.worker.lifespan]
        self._packages = {path.partition(":")[0].partition(".")[0] for path in paths if path}

    def since_last_time(self) -> set[Path]:
        earlier, self._seen = self._seen, self._look()
        return {path for path, _ in earlier ^ self._seen}

    def _look(self) -> set[tuple[Path, int]]:
        folder = self._path.parent
        paths = [self._path, *folder.glob("*.py")]
        for package in self._packages:
            paths += (folder / package).rglob("*.py")
        seen = set()
        for path in paths:
            if path != self._path and path.name.startswith(("test_", "conftest.", ".")):
                continue
            with suppress(OSError):  # Editors save by replacing the file.
                seen.add((path, path.stat().st_mtime_ns))
        return seen
