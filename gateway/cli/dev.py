"""The commands for getting started: init and dev."""

import shlex
from pathlib import Path

import click

from gateway.cli.app import PORT, app


@app.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def init(folder: Path) -> None:
    """Write a starter project. It has a configuration, a handler and its tests."""
    from gateway.dev.project import write_starter

    for path in write_starter(folder):
        click.echo(f"Wrote {path}")
    go_there = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f"Next: {go_there}gateway dev")


@app.command()
@click.option("--port", type=PORT, default=8000, show_default=True, help="Port for /hooks/SOURCE.")
@click.option("--console-port", type=PORT, help="Port for the console.  [default: 8001, if it is free]")
@click.option("--no-rabbitmq", is_flag=True, help="Start no private RabbitMQ. Postgres alone is enough.")
@click.option("--no-demo", is_flag=True, help="Do not send the sample order.")
def dev(port: int, console_port: int | None, no_rabbitmq: bool, no_demo: bool) -> None:
    """Run everything on this machine. Saved changes apply at once.

    Unless GATEWAY_DATABASE_URL is set, it runs a private Postgres and RabbitMQ, and installs them if they
    are missing. Their data is kept in .gateway/ beside the configuration.
    """
    from gateway.dev import supervisor

    supervisor.run(port=port, console_port=console_port, broker=not no_rabbitmq, with_demo=not no_demo)
