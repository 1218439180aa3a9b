"""Makes a parcel durable before it is acknowledged: in Postgres, or failing that, in RabbitMQ's spill."""

import asyncio
from contextlib import suppress
from itertools import cycle
from time import monotonic, thread_time

from gateway import intake, metrics, spill
from gateway.batching import Batcher
from gateway.config import Config
from gateway.dispatch import Dispatcher
from gateway.errors import Refused, SchemaError, Unavailable
from gateway.model import Duplicate, Parcel
from gateway.runtime import Outage, background, log
from gateway.store import Database

# Seconds from when a parcel is offered. The least patient senders wait for three.
ANSWER_WITHIN = 2.3
SPILL_AFTER = 1.4
SHORTEST_TRY = 0.4  # With less time than this, a healthy Postgres might be taken for a dead one.
BYTES_PER_SECOND = 5_000_000  # Large parcels get more time.
LARGE = 500_000
BUSY = 0.4  # of a core
BUSY_WINDOW = 0.05  # seconds

Answer = list[Duplicate | None] | Refused | None  # None: Postgres did not take it, as far as we know


class _Load:
    """How much CPU the event loop has used lately."""

    def __init__(self) -> None:
        self._since, self._cpu, self._share = monotonic(), thread_time(), 0.0

    def is_high(self) -> bool:
        if (elapsed := monotonic() - self._since) > BUSY_WINDOW:
            self._share = (thread_time() - self._cpu) / elapsed
            self._since, self._cpu = monotonic(), thread_time()
        return self._share > BUSY


class Keeper:
    def __init__(self, config: Config, db: Database) -> None:
        self.dispatcher = Dispatcher(config, db, is_busy=_Load().is_high)
        self._db = db
        # While Postgres is out, requests do not wait to find that out. Only the probe tries it.
        self._postgres = Outage("Postgres")
        self._probed = asyncio.Event()
        # A large parcel commits beside the small ones, not in front of them. Postgres spends longer
        # compressing it than we do receiving it, so two connections take turns.
        self._small: Batcher[tuple[Parcel, float], Answer] = Batcher(self._commit)
        self._large = cycle([Batcher(self._commit), Batcher(self._commit)])

    @property
    def _can_spill(self) -> bool:
        return self.dispatcher.state == "up"

    def problem(self) -> str | None:
        return None if self._can_spill else self._postgres.problem

    async def keep(self, parcel: Parcel) -> list[Duplicate | None] | None:
        """What Postgres said of each event, or None if the parcel was spilled. Otherwise raises `Refused`."""
        offered = monotonic()
        if self._postgres.problem is None:
            try:
                batcher = self._small if parcel.size < LARGE else next(self._large)
                answer = await batcher.submit((parcel, offered), parcel.size)
            except Exception as error:
                log.error("Postgres rejected an event", event_id=parcel.events[0].event_id, exc_info=error)
                answer = None
            if isinstance(answer, Refused):
                raise answer
            if answer is not None:
                return answer
        await self._spill(parcel, offered)
        return None

    async def run(self) -> None:
        async with background(self.dispatcher.run()):
            while True:
                try:
                    # An insert of nothing still fails on a read-only server, and waits for a locked table.
                    async with self._db.session(ANSWER_WITHIN) as session:
                        await intake.take_in(session, [])
                    self._postgres.ended()
                except Exception as error:
                    self._postgres.began(error)
                self._probed.set()
                await asyncio.sleep(0.25 if self._postgres.problem else 1)

    async def await_first_answers(self) -> None:
        """So that the first requests are neither spilled nor left unpublished for no reason."""
        await self._probed.wait()
        patience = monotonic() + 1
        while self.dispatcher.state == "down" and monotonic() < patience:
            await asyncio.sleep(0.01)

    async def _commit(self, batch: list[tuple[Parcel, float]]) -> list[Answer]:
        allowed = SPILL_AFTER if self._can_spill else ANSWER_WITHIN
        allowed += sum(parcel.size for parcel, _ in batch) / BYTES_PER_SECOND
        now = monotonic()
        late = sum(offered + allowed - now < SHORTEST_TRY for _, offered in batch)
        unanswered: list[Answer] = [None] * len(batch)
        if self._postgres.problem or late == len(batch):
            return unanswered
        will_publish = self.dispatcher.will_publish
        try:
            async with self._db.session(batch[late][1] + allowed - now) as session:
                parcels = [parcel for parcel, _ in batch[late:]]
                receipt = await intake.take_in(session, parcels, will_publish=will_publish)
        except (Unavailable, SchemaError) as error:
            # The commit may have happened. If so, the spilled or resent copy is a duplicate.
            self._postgres.began(error)
            return unanswered
        # A crash from here on loses messages, not jobs: workers and the sweeper find those in Postgres.
        if will_publish:
            self.dispatcher.publish(receipt.ready)
        self.dispatcher.admit(receipt.keys)
        return [*unanswered[:late], *receipt.answers]

    async def _spill(self, parcel: Parcel, offered: float) -> None:
        publisher = self.dispatcher.publisher
        if publisher and publisher.ready and parcel.size < spill.MAX_SIZE:
            message = spill.pack(parcel)
            with suppress(Unavailable, TimeoutError):
                if len(message) <= spill.MAX_SIZE:
                    # A message that is confirmed too late is a duplicate of the one that the sender resends.
                    deadline = offered + ANSWER_WITHIN + parcel.size / BYTES_PER_SECOND
                    async with asyncio.timeout(deadline - monotonic()):
                        await publisher.spill(message)
                    for event in parcel.events:
                        metrics.event_counter(event.source, "spilled").inc()
                    return
        if self._postgres.problem is None:
            raise Refused(503, "overloaded", "The event could not be stored in time. Send it again later.")
        raise Refused(503, "unavailable", "The event could not be stored. Send it again later.")
