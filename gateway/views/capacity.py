"""Who is there to run jobs, and what holds a consumer's due jobs back."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from gateway.config import Config
from gateway.store import overview
from gateway.store.database import Session
from gateway.views.words import counted


@dataclass(frozen=True)
class Holdup:
    reason: str  # paused, key, retry, snoozed, unknown_consumer, no_worker, limit, suspect or backlog
    text: str


class Slots(NamedTuple):
    workers: int
    total: int
    used: int


@dataclass(frozen=True)
class Capacity:
    config: Config
    processes: list[overview.LiveProcess]
    pauses: dict[str, datetime]
    limits: dict[str, overview.LimitUse]

    @classmethod
    async def read(cls, session: Session, config: Config) -> Self:
        processes = await overview.live_processes(session)
        return cls(config, processes, await overview.pauses(session), await overview.limits(session))

    def slots(self, consumer: str) -> Slots:
        """A worker that is draining takes no more jobs, so it does not count."""
        offers = [
            process.details["consumers"][consumer]
            for process in self.processes
            if consumer in process.details.get("consumers", ()) and not process.details.get("draining")
        ]
        return Slots(len(offers), sum(o["slots"] for o in offers), sum(o["running"] for o in offers))

    def holdup(self, consumer: str) -> Holdup:
        """Why a job of this consumer that is due, and has its key, has not started."""
        slots = self.slots(consumer)
        if consumer in self.pauses:
            return Holdup("paused", f"The consumer is paused. Run `gateway resume {consumer}`.")
        if not slots.workers and consumer not in self.config.consumers:
            remedy = f"Add it again, or run `gateway cancel --consumer {consumer}`."
            return Holdup("unknown_consumer", f"The configuration has no such consumer. {remedy}")
        if not slots.workers:
            return Holdup("no_worker", f"No live worker runs this consumer. Start `gateway work {consumer}`.")
        if limit := self._limit_reached(consumer):
            return Holdup("limit", limit)
        in_use = f"{slots.used:,} of {counted(slots.total, 'slot')} in use"
        return Holdup("backlog", f"Queued for a free slot: {in_use}, on {counted(slots.workers, 'worker')}.")

    def _limit_reached(self, consumer: str) -> str | None:
        name = settings.limit if (settings := self.config.consumers.get(consumer)) else None
        if name is None or name not in self.limits:
            return None
        limit, use = self.config.limits[name], self.limits[name]
        if limit.concurrency and use.running >= limit.concurrency:
            return f"The limit {name} allows {counted(limit.concurrency, 'job')} at once, and is in full use."
        # Workers take each token soon after it appears, so a bucket under pressure was left empty just now.
        if limit.rate and use.tokens < 1 and use.idle < 1 + 1 / limit.rate:
            return f"The limit {name} lets {limit.rate * 60:,.4g} jobs start a minute, and is in full use."
        return None
