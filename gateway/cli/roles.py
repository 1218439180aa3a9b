"""The commands that move events: serve, work and sweep, and migrate, which comes before them."""

from functools import partial

import click

from gateway.cli.app import PORT, app, role_options


@app.command()
def migrate() -> None:
    """Create or update the tables. Safe to repeat, and to run twice at once."""
    import asyncio

    from gateway import store
    from gateway.config.loading import database_url, locate

    applied = asyncio.run(store.migrate(database_url(locate()[1])))
    click.echo("\n".join(f"Applied {name}" for name in applied) or "The schema is up to date.")


@app.command()
@click.option("--port", type=PORT, default=8000, show_default=True, help="Port for /hooks/SOURCE.")
@role_options
def serve(port: int, host: str, metrics_port: int | None) -> None:
    """Verify, store and acknowledge webhooks."""
    from gateway import ingress
    from gateway.config.loading import TO_VERIFY, load
    from gateway.runtime import run_role

    main = partial(ingress.main, host=host, port=port)
    run_role("serve", load(needs=TO_VERIFY), main, host=host, metrics_port=metrics_port)


@app.command()
@click.argument("consumers", nargs=-1, metavar="[CONSUMER]...")
@role_options
def work(consumers: tuple[str, ...], host: str, metrics_port: int | None) -> None:
    """Run the handlers of all consumers, or of those named."""
    from gateway import worker
    from gateway.config import load
    from gateway.runtime import run_role

    config = load(needs=[f"consumers.{name}.options" for name in consumers or ["*"]])
    # Imported before the event loop starts, because Django refuses to set itself up inside one.
    code = worker.import_code(config, consumers)
    run_role("work", config, partial(worker.main, code=code), host=host, metrics_port=metrics_port)


@app.command()
@click.option("--once", is_flag=True, help="Do what there is to do, then exit. For cron.")
@role_options
def sweep(once: bool, host: str, metrics_port: int | None) -> None:
    """Recover what was received and not finished, and prune what is old."""
    from gateway import sweeper
    from gateway.config import load
    from gateway.runtime import run_role

    main = sweeper.once if once else sweeper.main
    run_role("sweep", load(), main, host=host, metrics_port=metrics_port)
