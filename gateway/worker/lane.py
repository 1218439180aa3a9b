"""One consumer's slots in one worker, and the finding of jobs to fill them."""

import asyncio
from collections import deque
from functools import partial
from math import ceil
from time import monotonic

from gateway import metrics
from gateway.broker import Message, Subscription
from gateway.errors import SchemaError, Unavailable
from gateway.model import SUSPECT_AFTER, Claim
from gateway.runtime import log
from gateway.store import jobs
from gateway.worker.run import Consumer, Run
from gateway.worker.services import Services, persistently

# A published job that still waits, although this lane has room and its queue has gone quiet, has lost
# its message or sits in the prefetch of a worker that cannot start it.
QUIET_AFTER = 1.0
OVERDUE_AFTER = 2.0


class Lane:
    """Messages and the search in Postgres feed the same claim, and only a claim starts a job."""

    def __init__(self, services: Services, consumer: Consumer) -> None:
        self.consumer = consumer
        self.settings = settings = consumer.settings
        self.subscription = Subscription(consumer.name, settings.concurrency, self._receive, self._forget)
        self.running: dict[Run, None] = {}  # oldest first
        self.problem: str | None = None
        self.claiming = False
        self._services = services
        limit = services.config.limits[settings.limit] if settings.limit else None
        self._claimant = jobs.Claimant(consumer.name, services.id, settings.lease, settings.limit, limit)
        # Many slots are filled a third at a time, so that Postgres claims and finishes some jobs while this
        # process runs others. Filled at once, they move as one wave, and each side waits for the other.
        self._claim_size = max(64, ceil(settings.concurrency / 3))
        self._inbox: deque[tuple[int, Message | None]] = deque()
        self._should_search = self._should_seek_suspect = True
        self._wake = asyncio.Event()
        self._stopped = False
        metrics.SLOTS.labels(consumer.name).set(settings.concurrency)
        metrics.SLOTS_USED.labels(consumer.name).set_function(lambda: len(self.running))

    def offer(self, event: int) -> None:
        """A job that this process made ready. Beyond what it can soon start, the search finds them."""
        if len(self._inbox) < 4 * self.settings.concurrency:
            self._inbox.append((event, None))
        self._wake.set()

    def poll(self) -> None:
        self._should_search = self._should_seek_suspect = True
        self._wake.set()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()

    async def run(self) -> None:
        while not self._stopped:
            try:
                if not await self.fill():
                    await self._wake.wait()
                    self._wake.clear()
            except Exception as error:
                if not isinstance(error, Unavailable | SchemaError):
                    log.error("Claiming jobs failed", consumer=self.consumer.name, exc_info=error)
                self.problem = str(error)
                await asyncio.sleep(0.5)

    async def fill(self) -> bool:
        """Claim once, if there is room and a reason to. Returns whether it did."""
        room = min(self.settings.concurrency - len(self.running), self._claim_size)
        if room <= 0 or not (self._inbox or self._should_search):
            return False
        services, inbox = self._services, self._inbox
        entries = [inbox.popleft() for _ in range(min(room, len(inbox)))]
        search = self._should_search
        suspect = self._should_seek_suspect and not services.has_suspect
        self._should_search = self._should_seek_suspect = False
        services.has_suspect |= suspect
        offered = [event for event, message in entries if message is None]
        wish = jobs.Wish(
            room, [event for event, _ in entries], search, suspect, self._overdue_after(), offered
        )
        claims, tried, limited_for = [], 0, 0.0
        self.claiming, claimed_at = True, monotonic()
        try:
            found, tried, limited_for = await jobs.claim(services.db, self._claimant, wish)
            if found and monotonic() - claimed_at > self.settings.lease / 2:
                found, claimed_at = await persistently(partial(self._still_current, found))
            claims = found
        finally:
            self.claiming = False
            inbox.extendleft(reversed(entries[tried:]))
            if suspect:
                services.has_suspect = any(claim.lost_claims >= SUSPECT_AFTER for claim in claims)
        self.problem = None
        self._start(claims, entries[:tried], claimed_at)
        if search and (limited_for or len(claims) == room):
            self._should_search = True  # More may be there.
        if limited_for:
            await asyncio.sleep(min(limited_for, 1))
        return True

    def _start(
        self, claims: list[Claim], entries: list[tuple[int, Message | None]], claimed_at: float
    ) -> None:
        unmatched = {claim.event: claim for claim in claims}
        starts: list[tuple[Claim, Message | None]] = []
        for event, message in entries:
            if claim := unmatched.pop(event, None):
                starts.append((claim, message))
            elif message:
                message.settle_one()  # Its job is someone else's, or over, or will be published again.
        for claim, message in (*starts, *((claim, None) for claim in unmatched.values())):
            self.running[
                Run(self._services, self.consumer, claim, claimed_at, partial(self._end, message))
            ] = None

    def _end(self, message: Message | None, run: Run) -> None:
        del self.running[run]
        if run.claim.lost_claims >= SUSPECT_AFTER:
            self._services.has_suspect = False
        if message:
            message.settle_one()
        self._wake.set()

    async def _still_current(self, claims: list[Claim]) -> tuple[list[Claim], float]:
        """After a blocked event loop, claims that were never renewed may have passed to another worker."""
        now, lease = monotonic(), self.settings.lease
        stopped = await jobs.renew(self._services.db, [(*claim[:3], lease) for claim in claims], 5)
        return [claim for claim in claims if not stopped.get(claim[:3])], now

    def _overdue_after(self) -> float | None:
        if not self.subscription.live:
            return 0
        return OVERDUE_AFTER if monotonic() - self.subscription.active_at > QUIET_AFTER else None

    def _receive(self, message: Message) -> None:
        self._inbox.extend([(event, message) for event in message.events])
        self._wake.set()

    def _forget(self) -> None:
        self._inbox.clear()
