"""`gateway sweep`: finds what was received and not finished, and prunes what is old.

Each duty is one bounded pass that returns True if it left work undone. Every write is conditional,
so sweepers may run side by side, and one that is killed leaves nothing for the next to undo.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from time import monotonic

from gateway import intake, metrics, outcomes, spill
from gateway.batching import Batcher
from gateway.broker import Inspector
from gateway.config import Config, ConsumerSettings
from gateway.dispatch import Dispatcher
from gateway.errors import GatewayError, Refused, SchemaError, Unavailable
from gateway.model import Claim, Outcome, Parcel
from gateway.runtime import Role, background, log, pause, repeat
from gateway.store import Database, activity, jobs, sweep

BATCH = 500
PUBLISH_BATCH = 100  # A longer burst of messages, in the midst of a rush, shows in the slowest acks.
PRUNE_EVERY = 60.0
PRUNE_DUTY = 0.1  # the share of the time that pruning may take
MEASURE_EVERY = 5.0
# For the jobs of a consumer that this sweeper's configuration lacks.
_DEFAULTS = ConsumerSettings.model_construct(handler="", sources=[])


class Sweeper:
    def __init__(self, config: Config, db: Database, *, once: bool = False) -> None:
        self.dispatcher = Dispatcher(config, db)
        self.inspector = Inspector(config.amqp_url, config.queue_prefix) if config.amqp_url else None
        self.spared: list[str] = []  # consumers with expired leases that may yet be renewed
        self._config = config
        self._db = db
        self._once = once
        self._steady_since = self._recovered_at = -1e9
        self._key_cursor = sweep.FIRST_KEY
        self._prune_cursor = sweep.OLDEST
        self._spill_depth: int | None = None
        self._unspilled: Batcher[Parcel, object] = Batcher(self._store_spilled)
        self._complained_at = -1e9

    async def recover(self) -> bool:
        """Reclaim expired leases and admit jobs to free keys."""
        try:
            more = await self._reclaim() | await self._admit()
            details = {"broker": self.dispatcher.state, "spill": self._spill_depth, "once": self._once}
            await activity.record_pass(self._db, "sweep", details)
        except (Unavailable, SchemaError):
            self._recovered_at = -1e9
            raise
        self._recovered_at = monotonic()
        metrics.LAST_PASS.labels("sweep").set_to_current_time()
        return more

    async def publish(self) -> bool:
        """Publish the jobs that are due and have no message, or have lost it.

        A loop publishes a batch per interval. Workers take the rest from Postgres at a fraction of the cost.
        """
        if not (self.inspector and self.dispatcher.will_publish):
            return False
        db, grace, more = self._db, self._config.sweeper.grace, False
        for name, unpublished, overdue in await sweep.survey_publishing(db, [*self._config.consumers], grace):
            if overdue and not unpublished:
                is_empty = not await self.inspector.depth(name)
                await sweep.forget_lost_messages(db, name, grace, queue_is_empty=is_empty, limit=20 * BATCH)
            if (unpublished or overdue) and self.dispatcher.will_publish:
                # A crash after this commit loses the messages, which a later pass notices.
                events = await sweep.undertake_publishing(db, name, PUBLISH_BATCH)
                self.dispatcher.publish((name, event) for event in events)
                await self.dispatcher.flush(timeout=5)
                metrics.SWEPT.labels("published").inc(len(events))
                more |= len(events) == PUBLISH_BATCH and self._once
        return more

    async def drain_spill(self) -> None:
        if self.inspector is None:
            return
        self._set_spill_depth(await self.inspector.depth(None))
        if self._spill_depth:
            await intake.take_in(self._db, [])  # Messages stay where they are until Postgres is writable.
            await self.inspector.drain_spill(self._unspill)
            self._set_spill_depth(await self.inspector.depth(None))

    async def prune(self) -> bool:
        began = monotonic()
        pruned, cursor = await sweep.prune(self._db, self._prune_cursor, self._config.retention, BATCH)
        self._prune_cursor = cursor or sweep.OLDEST
        metrics.SWEPT.labels("pruned").inc(pruned)
        more = await sweep.prune_expired(self._db, BATCH) or cursor is not None
        if more:
            await asyncio.sleep((monotonic() - began) * (1 / PRUNE_DUTY - 1))
        return more

    async def measure(self) -> None:
        backlog, paused = await activity.read_backlog(self._db), await sweep.paused_consumers(self._db)
        for name in self._config.consumers:
            counts = backlog.get(name) or activity.Backlog(name)
            for state in ("due", "delayed", "behind_key", "running", "failed"):
                metrics.BACKLOG.labels(name, state).set(getattr(counts, state))
            metrics.OLDEST_WAIT.labels(name).set(counts.oldest_wait)
            metrics.PAUSED.labels(name).set(name in paused)

    async def _reclaim(self) -> bool:
        # While Postgres was away no worker could renew, so each gets a whole lease to do it now.
        if monotonic() - self._recovered_at > self._config.sweeper.interval + 3:
            self._steady_since = monotonic()
        self.spared = []
        if not (expired := await sweep.consumers_with_expired_claims(self._db)):
            return False
        steady_for = min(monotonic() - self._steady_since, await sweep.server_uptime(self._db))
        self.spared = [name for name in expired if steady_for < self._settings(name).lease]
        due = [name for name in expired if name not in self.spared]
        ended = (
            await sweep.reclaim(self._db, self._outcome_of_lost, consumers=due, limit=BATCH) if due else []
        )
        for outcome in ended:
            outcomes.count(outcome)
        if ended:
            metrics.SWEPT.labels("reclaimed").inc(len(ended))
            failed = sum(outcome.state == "failed" for outcome in ended)
            log.warning("Reclaimed jobs whose worker had gone", jobs=len(ended), failed=failed)
        return len(ended) == BATCH

    async def _admit(self) -> bool:
        keys = await sweep.keys_with_a_queue(self._db, self._key_cursor, BATCH)
        self._key_cursor = keys[-1] if len(keys) == BATCH else sweep.FIRST_KEY
        admitted = await jobs.admit(self._db, keys, will_publish=False) if keys else []
        metrics.SWEPT.labels("admitted").inc(len(admitted))
        # Most keys with a queue are simply busy, so a loop walks through them a batch per interval.
        return len(keys) == BATCH and (self._once or bool(admitted))

    def _settings(self, consumer: str) -> ConsumerSettings:
        return self._config.consumers.get(consumer, _DEFAULTS)

    def _outcome_of_lost(self, claim: Claim) -> Outcome:
        return outcomes.lost(claim, self._settings(claim.consumer).max_attempts)

    def _set_spill_depth(self, depth: int) -> None:
        self._spill_depth = depth
        metrics.SPILL_DEPTH.set(depth)

    async def _unspill(self, messages: list[bytes]) -> list[bool]:
        async def store(message: bytes) -> None:
            await self._unspilled.submit(spill.unpack(message), len(message))

        errors = await asyncio.gather(*map(store, messages), return_exceptions=True)
        for error in filter(None, errors):
            if isinstance(error, GatewayError):
                raise error
            if monotonic() - self._complained_at > 60:
                self._complained_at = monotonic()
                log.error("A spilled message cannot be stored, and stays in its queue", error=error)
        metrics.SWEPT.labels("unspilled").inc(errors.count(None))
        return [error is None for error in errors]

    async def _store_spilled(self, parcels: list[Parcel]) -> list[object]:
        receipt = await intake.take_in_and_admit(self._db, parcels)
        for parcel, answer in zip(parcels, receipt.answers, strict=True):
            if isinstance(answer, Refused):
                metrics.REFUSALS.labels(parcel.events[0].source, answer.reason).inc()
                log.warning(f"Dropped a spilled request: {answer}", event_id=parcel.events[0].event_id)
        return [*receipt.answers]


@asynccontextmanager
async def connected(config: Config, *, once: bool = False) -> AsyncIterator[Sweeper]:
    async with Database(config.database_url, size=4, index_only=True) as db:
        sweeper = Sweeper(config, db, once=once)
        async with background(
            sweeper.dispatcher.run(), *([sweeper.inspector.run()] if sweeper.inspector else [])
        ):
            yield sweeper


async def main(role: Role) -> None:
    interval = role.config.sweeper.interval
    async with connected(role.config) as sweeper:
        role.readiness = lambda: role.postgres.problem
        role.details = lambda: {"broker": sweeper.dispatcher.state}
        async with background(
            repeat(sweeper.recover, interval),
            repeat(sweeper.publish, interval),
            repeat(sweeper.drain_spill, interval),
            repeat(sweeper.prune, min(PRUNE_EVERY, role.config.retention)),
            repeat(sweeper.measure, MEASURE_EVERY),
        ):
            await role.stopping.wait()


async def once(role: Role) -> None:
    """Raises `Unavailable` if a server was away, after doing all that could be done without it."""

    async def exhaust(one_pass: Callable[[], Awaitable[bool]], seconds: float = 600) -> None:
        deadline = monotonic() + seconds
        while await one_pass() and monotonic() < deadline and not role.stopping.is_set():
            pass

    async with connected(role.config, once=True) as sweeper:
        role.readiness = lambda: role.postgres.problem
        inspector, publisher = sweeper.inspector, sweeper.dispatcher.publisher
        patience = monotonic() + 10
        while (
            inspector and publisher and not (inspector.ready and publisher.ready) and monotonic() < patience
        ):
            await pause(0.02, role.stopping)
        with suppress(Unavailable):
            await sweeper.drain_spill()
        await exhaust(sweeper.recover)
        if sweeper.spared:
            log.info("Some leases have run out. Their workers get one more lease's time to renew them.")
            spared = set(sweeper.spared)
            while spared.intersection(sweeper.spared) and not role.stopping.is_set():
                await pause(min(1, role.config.sweeper.interval), role.stopping)
                await exhaust(sweeper.recover)
        await exhaust(sweeper.publish)
        await exhaust(sweeper.prune, 30)
        if publisher and publisher.outage.problem:
            raise Unavailable(publisher.outage.problem)
