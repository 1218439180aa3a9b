"""The notifier's pass: look at the gateway, bring the incidents up to date, queue the messages."""

from dataclasses import replace

from gateway import metrics
from gateway.broker import probe
from gateway.config import Config
from gateway.errors import Unavailable
from gateway.notifier import blindness, checks
from gateway.notifier.checks import BrokerState
from gateway.notifier.findings import Finding, Kind
from gateway.notifier.ledger import Ledger
from gateway.notifier.wording import problem_of
from gateway.runtime import Outage
from gateway.store import Database, activity, ledger, watch
from gateway.store.database import Session

# What rests on the other roles' signs of life, which an outage of Postgres interrupts.
_FROM_SIGNS_OF_LIFE = {Kind.WORKERS, Kind.STALLED, Kind.BLOCKED, Kind.SWEEPER, Kind.SPILL, Kind.SILENT}
_RECONNECTING = 15.0  # seconds that they get to find Postgres again


class Watcher:
    def __init__(self, config: Config, db: Database) -> None:
        self._config = config
        self._db = db
        self._rabbitmq = Outage("RabbitMQ") if config.amqp_url else None
        self._spill = 0
        self.blindness = blindness.Blindness(config.notifier, has_broker=bool(config.amqp_url))
        self.can_tell = True  # false while every channel is broken

    async def one_pass(self) -> list[Finding]:
        """Its cost does not grow with the events stored or waiting. It sends nothing: couriers do."""
        return await self.check(await self.probe_broker())

    async def check(self, broker: BrokerState) -> list[Finding]:
        try:
            findings = await self._reconcile(broker)
        except Exception as error:
            self.blindness.pass_failed(error, problem_of(error, self._config.redact), broker)
            raise
        metrics.LAST_PASS.labels("notify").set_to_current_time()
        return findings

    async def probe_broker(self) -> BrokerState:
        if not (self._rabbitmq and self._config.amqp_url):
            return BrokerState()
        try:
            earlier, self._spill = self._spill, await probe(self._config.amqp_url, self._config.queue_prefix)
        except Unavailable as error:
            self._rabbitmq.began(error)
            return BrokerState(problem_of(error, self._config.redact), self._spill)
        self._rabbitmq.ended()
        return BrokerState(None, self._spill, is_draining=self._spill < earlier)

    async def look(self, session: Session, broker: BrokerState) -> tuple[list[Finding], tuple[str, ...]]:
        """Changes nothing."""
        config = self._config
        survey = await watch.survey(session, config.sources, config.consumers, config.notifier.stalled_after)
        if not self._rabbitmq and survey.sweep and (spill := survey.sweep.details.get("spill")):
            # Without a URL of its own for the broker, the notifier takes the sweeper's word.
            broker, self._spill = BrokerState(None, spill, is_draining=spill < self._spill), spill
        return checks.judge(config, survey, broker)

    async def _reconcile(self, broker: BrokerState) -> list[Finding]:
        settings = self._config.notifier
        async with ledger.turn(self._db) as turn:
            book = Ledger(turn, self._config)
            findings, undecided = await self.look(turn.session, broker)
            if self.blindness.ended_within(_RECONNECTING):
                findings = [replace(f, muted=True) if f.kind in _FROM_SIGNS_OF_LIFE else f for f in findings]
            await self.blindness.write_down(book)
            # With no monitor left in the configuration, no round of theirs would close their incidents.
            kinds = checks.KINDS if self._config.monitors else frozenset(Kind)
            cases = await book.reconcile(kinds, findings, undecided)
        # This write is also what shows that Postgres is not read-only.
        await activity.record_pass(
            self._db, "notify", {"incidents": len(cases), "channels": settings.channels}
        )
        self.blindness.pass_succeeded(incident_is_open=blindness.KEY in cases)
        broken = {finding.subject for finding in findings if finding.kind == Kind.CHANNEL}
        self.can_tell = not broken or broken != set(settings.channels)
        return findings
