"""The command that plays a sender."""

import sys
from typing import BinaryIO

import click

from gateway.cli.app import app


@app.command()
@click.argument("source")
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--id", "event_id", help="The event's id. By default a new one, or what FILE says.")
@click.option("--type", "event_type", help="The event's type. By default the sender's usual one.")
@click.option("--content-type", default="application/json", show_default=True, help="Of FILE.")
@click.option("--times", type=click.IntRange(1, 1000), default=1, help="Deliver the same event this often.")
@click.option(
    "--url", help="The gateway's address.  [default: that of `gateway dev`, or http://127.0.0.1:8000]"
)
def send(
    source: str,
    file: BinaryIO | None,
    event_id: str | None,
    event_type: str | None,
    content_type: str,
    times: int,
    url: str | None,
) -> None:
    """Post a correctly signed sample or file. FILE may be - for standard input."""
    import asyncio

    from gateway.config import load
    from gateway.config.loading import TO_VERIFY
    from gateway.config.mistakes import choose_from
    from gateway.dev import sending

    config = load(needs=[need.replace("*", source) for need in TO_VERIFY if "*" in need])
    if source not in config.sources:
        raise config.error(f"there is no [sources.{source}]. {choose_from(source, config.sources)}")
    sender = config.sender(source)
    target = sending.hook_url(url or config.environ.get("GATEWAY_URL") or sending.DEFAULT_URL, source)
    body = file.read() if file else None
    if body is not None and (doubt := sending.doubt_about(body, content_type)):
        click.echo(doubt, err=True)
    request = sending.signed(sender, target, body, event_id, event_type, content_type)
    answers = asyncio.run(sending.post(target, request, times))
    for answer in answers:
        click.echo(str(answer))
    if any(answer.status >= 300 for answer in answers):
        sys.exit(1)
