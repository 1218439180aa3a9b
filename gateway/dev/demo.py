"""The sample order of `gateway dev`: sent twice, fulfilled once."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from gateway.config import Config
from gateway.dev import screen, sending
from gateway.dev.commentary import Commentary
from gateway.dev.workbench import Workbench
from gateway.errors import GatewayError

_HANDLER = "gateway.consumers.orders:fulfil"
_PATIENCE = 15.0


def _harmless_sources(bench: Workbench, config: Config) -> Iterator[str]:
    """The sources of orders on which a made-up one can reach no real shop's data and no real mailbox."""
    consumers = [consumer for consumer in config.consumers.values() if consumer.handler == _HANDLER]
    if bench.is_private and all(consumer.options.get("smtp_url") == bench.sink.url for consumer in consumers):
        for name, source in config.sources.items():
            is_shop = source.sender in ("shopify", "woocommerce") and bench.made_up.issuperset(source.secrets)
            if is_shop and any(name in consumer.sources for consumer in consumers):
                yield name


async def show(bench: Workbench, config: Config, address: str, commentary: Commentary) -> None:
    if not (source := next(_harmless_sources(bench, config), None)):
        return
    known = {row.id for row in commentary.latest}
    url = sending.hook_url(address, source)
    screen.say("demo", f"A shop posts one order to {url}, and then posts it again.")
    try:
        answers = await sending.post(url, config.sender(source).sample(), times=2)
    except GatewayError as error:
        screen.say("demo", str(error), "red")
        return
    for answer in answers:
        screen.say("demo", str(answer))
    with suppress(TimeoutError):  # A real LLM may take longer. The commentary goes on telling.
        async with asyncio.timeout(_PATIENCE):
            while True:
                await asyncio.sleep(0.05)
                new = [row for row in commentary.latest if row.id not in known]
                states = {row.state for row in new if row.source == source}
                if states and not states & {"waiting", "running"}:
                    break
        if states == {"done"}:
            screen.say("demo", "Acknowledged twice, deduplicated, and fulfilled once.")
