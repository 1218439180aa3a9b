"""The commands that change nothing: status, events, show, actions and check. And the console."""

import sys
from functools import partial
from typing import TYPE_CHECKING

import click

from gateway.cli.app import PORT, app, role_options
from gateway.cli.operating import as_filters, filter_options, json_option, names_of, print_json, with_database

if TYPE_CHECKING:
    from gateway.config import Config
    from gateway.store import Database
    from gateway.views.listing import Listing


@app.command()
@click.option("--check", "strict", is_flag=True, help="Exit with 1 if anything needs attention.")
@json_option
def status(strict: bool, as_json: bool) -> None:
    """Show backlogs, failures, workers and open incidents."""
    from gateway.cli import printing
    from gateway.views.status import read_status

    view = with_database(read_status)
    (print_json if as_json else printing.status)(view)
    sys.exit(1 if strict and not view.healthy else 0)


@app.command()
@filter_options
@click.option("--unfinished", is_flag=True, help="Only events with a waiting or running job.")
@click.option(
    "--before", type=click.IntRange(1, 2**63 - 1), metavar="N", help="Go on where an earlier list ended."
)
@click.option(
    "--patience",
    type=click.FloatRange(0.01, 86400),
    default=10,
    metavar="SECONDS",
    help="How long to search.  [default: 10]",
)
@json_option
def events(
    unfinished: bool, before: int | None, patience: float, as_json: bool, **options: tuple[str, ...]
) -> None:
    """List the newest 50 events that pass the filters, or search their payloads."""
    from gateway.cli import printing
    from gateway.store.selection import NEWEST
    from gateway.views.listing import list_events, read_selection

    if unfinished and options["status"]:
        raise click.UsageError("--unfinished is short for --status unfinished. Give only one of them.")
    filters = as_filters(options) + [("status", "unfinished")] * unfinished

    async def read(db: "Database", _: "Config") -> "Listing":
        return await list_events(
            db, await read_selection(db, filters), patience=patience, before=before or NEWEST
        )

    (print_json if as_json else printing.listing)(with_database(read))


@app.command()
@click.argument("source", shell_complete=names_of("sources"))
@click.argument("event_id")
@click.option("--body", is_flag=True, help="Print only the body, byte for byte.")
@json_option
def show(source: str, event_id: str, body: bool, as_json: bool) -> None:
    """Tell what happened to one event, and why it is waiting."""
    from gateway.cli import printing
    from gateway.views.story import find_stories, read_body

    stories = with_database(lambda db, config: find_stories(db, config, source, event_id))
    if body:
        raw = with_database(lambda db, _: read_body(db, stories[0].number))
        click.echo(stories[0].payload() if sys.stdout.isatty() else raw, nl=sys.stdout.isatty())
    elif as_json:
        print_json({"events": stories})
    else:
        printing.stories(stories)


@app.command()
@json_option
def actions(as_json: bool) -> None:
    """List who retried, replayed, cancelled, erased, paused or resumed what."""
    from gateway.actions import read_actions
    from gateway.cli import printing

    done = with_database(lambda db, _: read_actions(db))
    print_json({"actions": done}) if as_json else printing.actions(done)


@app.command()
@json_option
def check(as_json: bool) -> None:
    """Test the configuration, handlers, connections, schema and alert channels."""
    from contextlib import redirect_stdout

    from gateway import checks, worker
    from gateway.cli import printing
    from gateway.notifier.channels import configured_channels
    from gateway.notifier.probes import Probe

    def set_up_notifier(config: "Config") -> object:
        return configured_channels(config), [Probe(config, name) for name in config.monitors]

    with redirect_stdout(sys.stderr):  # A handler's module may print as it is imported.
        findings, exit_code = checks.check(worker.import_code, set_up_notifier)
    print_json({"ok": not exit_code, "findings": findings}) if as_json else printing.findings(findings)
    sys.exit(exit_code)


@app.command()
@click.option("--port", type=PORT, default=8001, show_default=True, help="Port for the pages and /api.")
@role_options
def console(port: int, host: str, metrics_port: int | None) -> None:
    """Serve the web console. It needs GATEWAY_CONSOLE_TOKEN."""
    from gateway import console
    from gateway.config import load
    from gateway.runtime import run_role

    config = load()
    main = partial(console.main, gate=console.Gate.of(config.environ, host), host=host, port=port)
    run_role("console", config, main, host=host, metrics_port=metrics_port)
