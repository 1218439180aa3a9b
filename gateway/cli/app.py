"""The command group, and what its commands share."""

import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from gateway.errors import GatewayError

Command = TypeVar("Command", bound=Callable[..., Any])
PORT = click.IntRange(1, 65535)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GatewayError as error:
            from gateway.redaction import Redactor

            click.echo(f"Error: {Redactor.of(os.environ)(str(error))}", err=True)
            sys.exit(error.exit_code)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="ackfirst", message="ackfirst %(version)s")
def app() -> None:
    """Ackfirst acknowledges webhooks in milliseconds and does the slow work afterwards.

    \b
    It reads gateway.toml (or the file in GATEWAY_CONFIG), GATEWAY_DATABASE_URL and GATEWAY_AMQP_URL.
    To start: gateway init && gateway dev
    """


def role_options(command: Command) -> Command:
    """`--host` and `--metrics-port`, which every long-running role takes."""
    host = click.option("--host", default="127.0.0.1", show_default=True, help="Address to listen on.")
    port = click.option("--metrics-port", type=PORT, help="Port for /metrics, /healthz and /readyz.")
    return host(port(command))
