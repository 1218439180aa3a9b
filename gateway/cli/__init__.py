"""The `gateway` command. Its modules import the rest of the gateway only once a command runs."""

from gateway.cli import acting, backfill, dev, looking, notify, roles, send  # noqa: F401  (each adds its commands)
from gateway.cli.app import app


def main() -> None:
    app(prog_name="gateway")
