"""Runs the notifier's loops, and gives proof of life for as long as they work."""

import asyncio
import time
from functools import partial

from gateway.notifier.channels import Undelivered, call, configured_channels
from gateway.notifier.courier import Courier
from gateway.notifier.monitors import Monitors
from gateway.notifier.schedule import make_due_reports
from gateway.notifier.watcher import Watcher
from gateway.runtime import Outage, Role, background, log, pause, repeat
from gateway.store import Database, ledger

NOBODY_IS_TOLD = "No channel is configured, so nobody will be told. Set slack_url or smtp_url in [notifier]."
_HEARTBEAT_TIMEOUT = 10.0
_LAST_PASS = 25.0  # within the 30 s that Kubernetes allows
_FROZEN_AFTER = 120.0  # Every part of a pass has a shorter deadline.


async def main(role: Role) -> None:
    config, settings = role.config, role.config.notifier
    channels = configured_channels(config)
    if not channels:
        log.warning(NOBODY_IS_TOLD)
    async with Database(config.database_url, size=4, index_only=True) as db:
        watcher, monitors, passed = Watcher(config, db), Monitors(config, db), asyncio.Event()
        pass_began_at = time.monotonic()

        async def watch() -> None:
            nonlocal pass_began_at
            pass_began_at = time.monotonic()
            await watcher.one_pass()
            if watcher.can_tell:
                passed.set()

        role.readiness = lambda: None  # It is needed most when everything else is down.
        role.liveness = lambda: (
            "no pass is running"
            if time.monotonic() - pass_began_at > settings.interval + _FROZEN_AFTER
            else None
        )
        role.details = lambda: {"channels": settings.channels}
        often = min(settings.interval, 1.0)
        couriers = [Courier(db, channel, watcher.blindness, settings.interval) for channel in channels]
        async with background(
            repeat(watch, settings.interval),
            repeat(partial(make_due_reports, db, config), settings.interval),
            repeat(partial(ledger.prune, db, config.retention), 3600),
            _ping_after_each(passed, settings.heartbeat_url),
        ):
            # These end their pass before a stop, so that what was sent or called is on record.
            passes = [monitors.one_round, *(courier.one_pass for courier in couriers)]
            finished = asyncio.gather(*(repeat(one_pass, often, role.stopping) for one_pass in passes))
            finished.add_done_callback(lambda _: role.hurrying.set())
            await role.stopping.wait()
            await pause(_LAST_PASS, unless=role.hurrying)
            finished.cancel()
            await asyncio.gather(finished, return_exceptions=True)


async def _ping_after_each(passed: asyncio.Event, url: str | None) -> None:
    if not url:
        return
    heartbeat = Outage("Heartbeat")
    while await passed.wait():
        passed.clear()
        try:
            await call("GET", url, _HEARTBEAT_TIMEOUT)
        except Undelivered as error:
            heartbeat.began(f"The heartbeat was not taken: {error}")
        else:
            heartbeat.ended()
