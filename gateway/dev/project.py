"""The starter project that `gateway init` writes."""

from importlib.resources import files
from pathlib import Path

from gateway.errors import GatewayError

STARTER = ("gateway.toml", "handlers.py.tmpl", "test_handlers.py.tmpl")


def write_starter(folder: Path) -> list[Path]:
    """Writes all of its files or none, and replaces nothing."""
    targets = {folder / name.removesuffix(".tmpl"): name for name in STARTER}
    try:
        if taken := [str(path) for path in targets if path.exists()]:
            raise GatewayError(
                f"Already there: {', '.join(taken)}. Nothing was written. "
                "To start in a new folder, run: gateway init FOLDER"
            )
        folder.mkdir(parents=True, exist_ok=True)
        for path, name in targets.items():
            path.write_bytes((files("gateway.dev") / "starter" / name).read_bytes())
    except OSError as error:
        raise GatewayError(f"Cannot write to {folder}: {error.strerror}.") from None
    return list(targets)
