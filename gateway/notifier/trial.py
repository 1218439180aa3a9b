"""Trying the notifier out: a test message through each channel, and a look that sends nothing."""

import asyncio

from gateway.config import Config
from gateway.errors import ConfigError
from gateway.notifier.channels import Channel, Undelivered, configured_channels
from gateway.notifier.findings import Finding
from gateway.notifier.monitors import Monitors
from gateway.notifier.running import NOBODY_IS_TOLD
from gateway.notifier.watcher import Watcher
from gateway.notifier.wording import Message
from gateway.store import Database

TEST = Message("Test message", "This was sent by `gateway notify --test`. Alerts will arrive here too.")


async def test_channels(config: Config) -> dict[str, str | None]:
    """What went wrong with each channel, or None. It needs no database."""

    async def problem_of(channel: Channel) -> str | None:
        try:
            await channel.send(TEST)
        except Undelivered as error:
            return str(error)
        return None

    if not (channels := configured_channels(config)):
        raise ConfigError(NOBODY_IS_TOLD)
    return dict(zip(config.notifier.channels, await asyncio.gather(*map(problem_of, channels)), strict=True))


async def dry_run(config: Config) -> list[Finding]:
    """What fails now. Nothing is written or sent, so canaries and POST checks are left out."""
    configured_channels(config)
    async with Database(config.database_url, size=1, index_only=True) as db:
        watcher, monitors = Watcher(config, db), Monitors(config, db)
        broker = await watcher.probe_broker()
        async with db.session(30) as session:
            findings, _ = await watcher.look(session, broker)
    harmless = (name for name, its in config.monitors.items() if not its.canary and its.method != "POST")
    results = await monitors.check(harmless)
    findings += [monitors.finding(name, problem) for name, problem in results.items() if problem]
    return [finding for finding in findings if not finding.muted]
