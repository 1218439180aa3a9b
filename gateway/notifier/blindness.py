"""What the notifier keeps in memory while it cannot use Postgres, and writes down once it can."""

import math
import time
from dataclasses import replace
from datetime import timedelta

from gateway.config import NotifierSettings
from gateway.errors import Unavailable
from gateway.notifier.checks import BrokerState
from gateway.notifier.findings import Finding, Kind, key_of
from gateway.notifier.ledger import Ledger
from gateway.notifier.wording import Message, explain, paragraphs
from gateway.text import span
from gateway.views.words import counted

KEY = key_of(Kind.POSTGRES)
_DOWN = "Postgres is unreachable"
_BOTH_DOWN = "Postgres and RabbitMQ are unreachable"


class Blindness:
    """Its times are this process's own, because the only shared clock is the one that is away."""

    def __init__(self, settings: NotifierSettings, *, has_broker: bool) -> None:
        self._settings = settings
        self._has_broker = has_broker
        self._last_seen_lasting = -math.inf
        self._began_at: float | None = None
        self._broker_lost_at: float | None = None
        self._finding: Finding | None = None  # once confirmed
        self._told: dict[str, tuple[float, str]] = {}  # by channel: when, and under which title

    def pass_failed(self, error: Exception, problem: str, broker: BrokerState) -> None:
        now, confirm_after = time.monotonic(), self._settings.confirm_after
        if self._began_at:
            self._last_seen_lasting = now
        self._began_at = self._began_at or now
        self._broker_lost_at = (self._broker_lost_at or now) if broker.problem else None
        if now - self._began_at < confirm_after:
            return
        fix = "Bring Postgres back, and every role reconnects by itself. To test it:\n  gateway check"
        title = _DOWN
        if not isinstance(error, Unavailable):
            title, effect = "The notifier cannot read Postgres", "Other problems go unnoticed meanwhile."
            fix = "Read the notifier's log, and test the database:\n  gateway check"
        elif self._broker_lost_at and now - self._broker_lost_at >= confirm_after:
            title, effect = _BOTH_DOWN, f"{broker.problem}\nSenders get 503, and no job runs."
        elif self._has_broker:
            effect = f"No job runs. Events are parked in RabbitMQ: {counted(broker.spill, 'request')} so far."
        else:
            effect = "Senders get 503, and no job runs."
        self._finding = Finding(Kind.POSTGRES, title, f"{problem}\n{effect}", fix, confirm_after)

    def ended_within(self, seconds: float) -> bool:
        """One failed pass is no outage, or a pass that fails now and then would mute checks for good."""
        return time.monotonic() - self._last_seen_lasting < self._settings.interval + seconds

    def message_for(self, channel: str) -> Message | None:
        if not (self._finding and self._began_at):
            return None
        now, repeat_after = time.monotonic(), self._settings.repeat_after
        if told := self._told.get(channel):
            got_worse = self._finding.title == _BOTH_DOWN != told[1]
            if now - told[0] < repeat_after and not got_worse:
                return None
        limits = (
            f"This has lasted {span(now - self._began_at)}. Without Postgres, dedupe of alerts is "
            f"unavailable: each notifier sends this from memory, at most every {span(repeat_after)}."
        )
        return Message(self._finding.title, paragraphs(explain(self._finding.account), limits))

    def was_told(self, channel: str, message: Message) -> None:
        self._told[channel] = (time.monotonic(), message.subject)

    async def write_down(self, ledger: Ledger) -> None:
        """Open the incident after the fact, unless another notifier has. The pass then resolves it."""
        if not (self._finding and self._began_at):
            return
        turn, now = ledger.turn, time.monotonic()
        began_at = turn.now - timedelta(seconds=now - self._began_at)
        if KEY in await ledger.cases() or await turn.resolved_since(KEY, began_at):
            return
        # If RabbitMQ is still away, it gets an incident of its own.
        title = _DOWN if self._finding.title == _BOTH_DOWN else self._finding.title
        opened_at = began_at + timedelta(seconds=self._settings.confirm_after)
        incident = await ledger.open(replace(self._finding, title=title), began_at, opened_at)
        for channel, (told_at, title) in self._told.items():
            at = turn.now - timedelta(seconds=now - told_at)
            await turn.write(incident, "alerted", f'{channel} took "{title}", sent from memory', at=at)

    def pass_succeeded(self, *, incident_is_open: bool) -> None:
        self._began_at = self._broker_lost_at = self._finding = None
        if not incident_is_open:  # It stays open while Postgres flaps, and people know of it already.
            self._told.clear()
