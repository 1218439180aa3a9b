"""What the commands that look and act have in common: filters, a database, JSON, and who is acting."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gateway.cli.app import Command

if TYPE_CHECKING:
    from gateway.config import Config
    from gateway.store import Database

T = TypeVar("T")
# The same as in gateway.store.selection, which is too slow to import for --help.
STATUSES = ("failed", "retrying", "unfinished", "waiting", "running", "done", "cancelled", "unrouted")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def names_of(table: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Shell completion from the configuration's sources or consumers."""

    def complete(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
        from gateway.config import load
        from gateway.errors import ConfigError

        try:
            return [name for name in getattr(load(), table) if name.startswith(typed)]
        except ConfigError:
            return []

    return complete


def filter_options(command: Command) -> Command:
    """Each takes several values only so that a repeated one is noticed, and not dropped."""
    options: list[tuple[str, str, dict[str, Any]]] = [
        (
            "--source",
            "Only events from this source.",
            {"metavar": "NAME", "shell_complete": names_of("sources")},
        ),
        (
            "--consumer",
            "Only this consumer's jobs.",
            {"metavar": "NAME", "shell_complete": names_of("consumers")},
        ),
        ("--type", "The event's type; * and ? match anything.", {"metavar": "GLOB"}),
        ("--status", f"{', '.join(STATUSES)}.", {"metavar": "STATUS", "type": click.Choice(STATUSES)}),
        ("--id", "The sender's id of the event. May repeat.", {"metavar": "ID"}),
        ("--number", "The gateway's number of the event. May repeat.", {"metavar": "N"}),
        ("--since", 'Received since an age ("2h") or a time ("2026-03-01 14:30", UTC).', {"metavar": "TIME"}),
        ("--until", "Received before an age or a time.", {"metavar": "TIME"}),
        ("--error", "Text in the kind or message of the job's latest error.", {}),
        ("--kind", "That error's exact kind, such as TimeoutError.", {"metavar": "NAME"}),
        ("--step", "The step in which it happened.", {"metavar": "NAME"}),
        ("--search", "Text in the payload. Case counts.", {}),
        ("--limit", "At most this many events, from the newest.", {"metavar": "N"}),
    ]
    for name, help, more in reversed(options):
        command = click.option(name, multiple=True, help=help, **more)(command)
    return command


def as_filters(options: Mapping[str, tuple[str, ...]]) -> list[tuple[str, str]]:
    return [(name, value) for name, values in options.items() for value in values]


def with_database(work: "Callable[[Database, Config], Awaitable[T]]") -> T:
    import asyncio

    from gateway.config import load
    from gateway.store import Database

    async def run() -> T:
        config = load()
        async with Database(config.database_url, size=2) as db:
            return await work(db, config)

    return asyncio.run(run())


def print_json(view: object) -> None:
    from gateway.views.documents import to_json

    click.echo(to_json(view))


def actor() -> str:
    import getpass
    import os
    import socket

    from gateway.text import printable

    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        user = f"user {os.getuid()}"
    return printable(f"{user}@{socket.gethostname()} (CLI)", 200)
