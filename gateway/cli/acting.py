"""The commands that put things right: retry, replay, cancel, erase, pause and resume."""

import sys
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.app import Command, app
from gateway.cli.operating import (
    actor,
    as_filters,
    filter_options,
    json_option,
    names_of,
    print_json,
    with_database,
)

if TYPE_CHECKING:
    from gateway.actions import Plan
    from gateway.config import Config
    from gateway.store import Database
    from gateway.store.actions import Action


def _action_options(command: Command) -> Command:
    everything = click.option("--all", "everything", is_flag=True, help="Act although no filter is given.")
    dry_run = click.option("--dry-run", is_flag=True, help="Only show what would be changed.")
    yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
    return filter_options(everything(dry_run(yes(json_option(command)))))


@app.command()
@_action_options
def retry(**options: Any) -> None:
    """Resume failed or backed-off jobs. Finished steps do not run again."""
    _act("retry", **options)


@app.command()
@_action_options
@click.option("--missing", is_flag=True, help="Only add the jobs that --consumer lacks, as after a rollout.")
def replay(**options: Any) -> None:
    """Run events afresh, also for a consumer added since. Effects repeat."""
    _act("replay", **options)


@app.command()
@_action_options
def cancel(**options: Any) -> None:
    """Give up waiting and failed jobs, and stop running ones."""
    _act("cancel", **options)


@app.command()
@_action_options
def erase(**options: Any) -> None:
    """Remove events' personal data for good. Their duplicates still run nothing."""
    _act("erase", **options)


def _act(
    name: str,
    *,
    everything: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    missing: bool = False,
    **options: tuple[str, ...],
) -> None:
    from gateway import actions
    from gateway.cli import printing
    from gateway.views.listing import read_selection
    from gateway.views.words import outcome

    async def make_plan(db: "Database", config: "Config") -> "Plan":
        selection = await read_selection(db, as_filters(options))
        with printing.busy("Counting"):
            return await actions.plan(
                db, actions.choose_verb(name, config, selection, missing=missing, everything=everything)
            )

    async def perform(db: "Database", config: "Config") -> "Action":
        action, _ = await actions.begin(db, plan.verb, actor())
        with printing.progress(len(plan.events)) as advance:
            return await actions.perform(db, plan.verb, action, plan, advance)

    plan, done = with_database(make_plan), None
    if not as_json or not (yes or dry_run):
        printing.preview(plan.preview, aside=as_json)
    if plan.events and not dry_run:
        if not yes:
            _confirm(f"{name.capitalize()} {plan.preview.extent()}?")
        done = with_database(perform)
    if as_json:
        print_json({"preview": plan.preview, "action": done})
    elif plan.events:
        click.echo(f"{outcome(done)}." if done else "This was a dry run, and nothing was changed.")


def _confirm(question: str) -> None:
    try:
        if click.confirm(question, err=True):
            return
    except click.Abort:
        click.echo(err=True)
    click.echo("Nothing was changed. Add --yes to act without being asked.", err=True)
    sys.exit(1)


@app.command()
@click.argument("consumer", shell_complete=names_of("consumers"))
def pause(consumer: str) -> None:
    """Hold a consumer's jobs. Events are still stored, and running jobs finish."""
    state = "now" if _set_paused(consumer, True) else "already"
    click.echo(f"{consumer} is {state} paused. Release it with `gateway resume {consumer}`.")


@app.command()
@click.argument("consumer", shell_complete=names_of("consumers"))
def resume(consumer: str) -> None:
    """Release a paused consumer's jobs."""
    click.echo(f"{consumer} is resumed." if _set_paused(consumer, False) else f"{consumer} was not paused.")


def _set_paused(consumer: str, paused: bool) -> bool:
    from gateway.actions import set_paused

    return with_database(lambda db, config: set_paused(db, config, consumer, paused, actor()))
