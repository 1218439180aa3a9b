"""Carries messages to one channel. Each channel has its own courier, so a broken one holds up no other."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from gateway.notifier.blindness import Blindness
from gateway.notifier.channels import SEND_TIMEOUT, Channel, Undelivered
from gateway.notifier.wording import Message, digest
from gateway.runtime import log
from gateway.store import Database, ledger

_SINGLY = 5  # With more than this due, they go as a digest.
_IN_A_DIGEST = 20
_LONGEST_BACKOFF = 300.0


class Courier:
    def __init__(self, db: Database, channel: Channel, blindness: Blindness, interval: float) -> None:
        self._db = db
        self._channel = channel
        self._blindness = blindness
        self._interval = interval
        self._rest_until = 0.0
        self._failures_from_memory = 0
        self._unrecorded: Callable[[], Awaitable[None]] | None = None

    async def one_pass(self) -> bool:
        """Send one message, and return whether there was one."""
        if time.monotonic() < self._rest_until:
            return False
        if message := self._blindness.message_for(self._channel.name):
            await self._send_from_memory(message)
            return True
        await self._record()
        alerts = await ledger.take_alerts(
            self._db, self._channel.name, 3 * SEND_TIMEOUT, _SINGLY, _IN_A_DIGEST
        )
        if not alerts:
            return False
        # A crash between the send and its record sends the message twice, which beats not at all.
        error = await self._send(digest([Message(alert.subject, alert.body) for alert in alerts]))
        if error and not error.partly:
            retry_in = self._backoff(min(alert.failures for alert in alerts), error)
            self._unrecorded = partial(ledger.record_unsent, self._db, alerts, str(error), retry_in)
        else:
            self._unrecorded = partial(ledger.record_sent, self._db, alerts, str(error) if error else None)
        await self._record()
        return True

    async def _record(self) -> None:
        """If Postgres has gone meanwhile, the next pass tries again."""
        if self._unrecorded:
            await self._unrecorded()
            self._unrecorded = None

    async def _send_from_memory(self, message: Message) -> None:
        error = await self._send(message)
        if error and not error.partly:
            self._rest_until = time.monotonic() + self._backoff(self._failures_from_memory, error)
            self._failures_from_memory += 1
        else:
            self._failures_from_memory = 0
            self._blindness.was_told(self._channel.name, message)

    async def _send(self, message: Message) -> Undelivered | None:
        try:
            await self._channel.send(message)
        except Undelivered as error:
            log.error("A message was not delivered", channel=self._channel.name, problem=error)
            self._rest_until = time.monotonic() + min(error.retry_after or 0, _LONGEST_BACKOFF)
            return error
        log.info("Sent", channel=self._channel.name, subject=message.subject)
        return None

    def _backoff(self, failures: int, error: Undelivered) -> float:
        return min(error.retry_after or self._interval * 2 ** min(failures, 5), _LONGEST_BACKOFF)
