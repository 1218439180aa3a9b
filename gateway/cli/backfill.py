"""The command that fetches missed events from their sender."""

import click

from gateway.cli.app import app


@app.command()
@click.argument("source")
@click.option(
    "--since", required=True, metavar="TIME", help='Such as "3d" (ago) or "2026-05-01 14:00" (UTC).'
)
@click.option("--until", metavar="TIME", help="By default, now.")
@click.option("--type", "types", multiple=True, metavar="GLOB", help="Only events of this type. May repeat.")
@click.option("--account", metavar="ID", help="Fetch the events of this connected account.")
@click.option("--dry-run", is_flag=True, help="Count what is missing, and store nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
def backfill(
    source: str,
    since: str,
    until: str | None,
    types: tuple[str, ...],
    account: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Fetch the events that Stripe never delivered. Safe to repeat."""
    import asyncio
    import json
    from datetime import UTC, datetime

    from rich import progress as bars
    from rich.console import Console

    from gateway.backfill import STRIPE_KEEPS, Backfill, Progress
    from gateway.config import load
    from gateway.views.selecting import select

    now = datetime.now(UTC)
    period = select([("since", since), *([] if until is None else [("until", until)])], now)
    assert period.since
    config = load(needs=[f"sources.{source}.api_key", f"sources.{source}.api_url"])
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = (bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn())
    bar = bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("Fetching", total=1)

    def show(progress: Progress) -> None:
        if progress.waiting:
            console.print(progress.waiting)
        elif stored := progress.new + progress.known:
            bar.update(
                task, description=f"Storing: {progress.new:,} new", completed=stored / progress.fetched
            )
        else:
            bar.update(task, description=f"Fetching: {progress.fetched:,}", completed=progress.share_fetched)

    job = Backfill(config, source, show)
    if (now - period.since).total_seconds() > STRIPE_KEEPS:
        console.print("Stripe lists only the last 30 days. Older events cannot be fetched.")
    with bar:
        done = asyncio.run(job.run(period.since, period.until, types=types, account=account, dry_run=dry_run))
    if as_json:
        click.echo(
            json.dumps({"fetched": done.fetched, "new": done.new, "known": done.known, "dry_run": dry_run})
        )
    else:
        new = f"{done.new:,} missing (not stored: this is a dry run)" if dry_run else f"{done.new:,} new"
        click.echo(f"Fetched {done.fetched:,}: {new}, {done.known:,} already here.")
