"""The commands that tell people: notify, report and incidents."""

from typing import TYPE_CHECKING

import click

from gateway.cli.app import app, role_options
from gateway.cli.operating import json_option
from gateway.errors import GatewayError

if TYPE_CHECKING:
    from gateway.config import Config
    from gateway.store.incidents import Incident

_RESOLVED_LISTED = 20


@app.command()
@click.option("--test", is_flag=True, help="Send a test message through each channel, then exit.")
@click.option(
    "--dry-run", is_flag=True, help="Print what would be told, then exit. Sends and records nothing."
)
@role_options
def notify(test: bool, dry_run: bool, host: str, metrics_port: int | None) -> None:
    """Watch the gateway, and tell people of failures and stalls."""
    from gateway import notifier
    from gateway.config import load
    from gateway.runtime import logs, run_role

    if not (test or dry_run):
        config = load(needs=["notifier", "monitors", "canary_secret"])
        run_role("notify", config, notifier.main, host=host, metrics_port=metrics_port)
        return
    config = load(needs=["notifier"] if test else ["notifier", "monitors"])
    logs.configure("notify", config.redact)
    if dry_run:
        _print_dry_run(config, test=test)
    else:
        _test_channels(config)


def _test_channels(config: "Config") -> None:
    import asyncio

    from gateway.notifier import trial

    problems = asyncio.run(trial.test_channels(config))
    for channel, problem in problems.items():
        click.echo(f"{channel}: FAILED. {problem}" if problem else f"{channel}: sent")
    if broken := [channel for channel, problem in problems.items() if problem]:
        raise GatewayError(f"Alerts would not arrive by {' or '.join(broken)}.")


def _print_dry_run(config: "Config", *, test: bool) -> None:
    import asyncio

    from gateway.notifier import trial, wording
    from gateway.notifier.running import NOBODY_IS_TOLD
    from gateway.text import span

    findings = [] if test else asyncio.run(trial.dry_run(config))
    for finding in findings:
        when = f"if it lasts {span(finding.confirm_after)}" if finding.confirm_after else "at once"
        click.echo(f"== {finding.title} (told {when})\n\n{wording.explain(finding.account)}\n")
    if not findings:
        click.echo("\n".join(trial.TEST) if test else "No check fails.")
    channels = ", ".join(config.notifier.channels)
    click.echo(f"Nothing was sent. Alerts go to: {channels}." if channels else NOBODY_IS_TOLD)


@app.command()
@click.option("--weekly", is_flag=True, help="Cover the last seven days instead of the last one.")
@json_option
def report(weekly: bool, as_json: bool) -> None:
    """Print the report that the notifier sends."""
    import asyncio

    from gateway.config import load
    from gateway.notifier.reports import Report, read_report, render
    from gateway.notifier.wording import problem_of
    from gateway.store import Database
    from gateway.views.documents import to_json

    config = load()

    async def read() -> Report:
        async with Database(config.database_url, size=1) as db:
            return await read_report(db, config, "weekly" if weekly else "daily")

    try:
        made = asyncio.run(read())
    except GatewayError:
        raise
    except Exception as error:
        raise GatewayError(f"The report could not be made. {problem_of(error, config.redact)}") from None
    click.echo(to_json(made) if as_json else "\n\n".join(render(made, config.notifier.timezone)))


@app.command()
@click.argument("number", type=click.IntRange(1, 2**63 - 1), required=False)
@click.option("--note", metavar="TEXT", help="Record what you did about it. Drops a planned recovery action.")
@json_option
def incidents(number: int | None, note: str | None, as_json: bool) -> None:
    """List the incidents, or show one with its journal."""
    import asyncio

    from gateway.config import load
    from gateway.notifier import wording
    from gateway.store import Database
    from gateway.store.incidents import list_incidents, note_by_hand, read_incident
    from gateway.views.documents import to_json

    if note is not None and not (number and note.strip()):
        raise click.UsageError(
            'A note needs an incident and a text: gateway incidents 12 --note "Restarted it"'
        )
    config = load()

    async def read() -> "list[Incident] | Incident":
        async with Database(config.database_url, size=1) as db:
            if number is None:
                return await list_incidents(db, resolved=_RESOLVED_LISTED)
            is_noted = note and await note_by_hand(db, config.redact(note), incident=number)
            if not (incident := await read_incident(db, number)):
                raise GatewayError(f"There is no incident {number}. `gateway incidents` lists them.")
            if note and not is_noted:
                raise GatewayError(f"Incident {number} is resolved, so its journal is closed.")
            return incident

    found, timezone = asyncio.run(read()), config.notifier.timezone
    if as_json:
        click.echo(to_json(found))
    elif isinstance(found, list):
        click.echo("\n".join(wording.headline(incident, timezone) for incident in found) or "No incidents.")
    else:
        click.echo(wording.story(found, timezone))
