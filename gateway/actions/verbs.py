"""What retry, replay, cancel and erase each apply to, and what they do to it."""

import asyncio
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

from gateway.config import Config
from gateway.config.mistakes import choose_from
from gateway.intake import Router, stored_scope
from gateway.model import NewJob
from gateway.store import Database, Session, actions
from gateway.store.actions import Changed
from gateway.store.looking import look
from gateway.store.selection import Match, Selection
from gateway.views.selecting import BadRequest

STOP_WITHIN = 30.0  # seconds that erasing waits for a running job to give up its order key


class Target(NamedTuple):
    event: int
    consumer: str | None  # None for the event itself
    state: str
    routed: NewJob | None = None


class Verb:
    name: ClassVar[str]
    applies_to: ClassVar[str]
    effect: ClassVar[str]
    # Jobs that will run go in oldest first, to keep their order. Stopping goes newest first,
    # so that freeing a key does not start a job that is about to be stopped.
    revives: ClassVar[bool] = False
    default_states: ClassVar[tuple[str, ...]] = ()  # spares it the finished jobs, which are nearly all

    def __init__(self, config: Config, selection: Selection) -> None:
        self.config = config
        self.selection = selection
        self.scanned = replace(selection, default_states=self.default_states)  # where to look for targets
        self._router = Router(config)
        if self.revives and selection.consumer and selection.consumer not in config.consumers:
            hint = choose_from(selection.consumer[:100], config.consumers)
            raise BadRequest(f'The configuration has no consumer "{selection.consumer[:100]}". {hint}')

    async def targets(self, session: Session, matches: Sequence[Match]) -> list[Target]:
        raise NotImplementedError

    async def prepare(self, db: Database, events: Sequence[int]) -> None:
        """Before a batch's transaction."""

    async def apply(self, session: Session, targets: Sequence[Target]) -> list[Changed]:
        raise NotImplementedError

    async def _route(self, session: Session, events: Collection[int]) -> dict[int, dict[str, NewJob]]:
        """The jobs that today's configuration makes of each event, by consumer."""
        consumers = [self.selection.consumer] if self.selection.consumer else list(self.config.consumers)
        sources = {source for name in consumers for source in self.config.consumers[name].sources}
        routed = {}
        async for number, source, type, body, headers, query in actions.routables(session, events, sources):
            jobs = self._router.route(source, type, stored_scope(body, headers, query))
            routed[number] = {job.consumer: job for job in jobs if job.consumer in consumers}
        return routed


def _jobs_in(matches: Sequence[Match], *states: str) -> list[Target]:
    return [
        Target(match.number, consumer, state)
        for match in matches
        for consumer, state in match.jobs.items()
        if state in states and not match.erased
    ]


def _ids(targets: Sequence[Target]) -> list[actions.JobId]:
    return [(target.event, target.consumer) for target in targets if target.consumer]


class Retry(Verb):
    name = "retry"
    applies_to = "failed and backed-off jobs of configured consumers, and cancelled ones under that status"
    effect = (
        "Each job goes on from where it stopped. "
        "Finished steps do not run again, and idempotency keys stay the same."
    )
    revives = True
    default_states = ("failed", "retrying")

    async def targets(self, session: Session, matches: Sequence[Match]) -> list[Target]:
        states = ["cancelled"] if self.selection.status == "cancelled" else ["failed", "backed_off"]
        return [target for target in _jobs_in(matches, *states) if target.consumer in self.config.consumers]

    async def apply(self, session: Session, targets: Sequence[Target]) -> list[Changed]:
        jobs = _ids(targets)
        # A job that failed in routing has no key or version yet, and may not be wanted at all.
        unrouted = await actions.unrouted_jobs(session, [event for event, _ in jobs]) & set(jobs)
        routed = await self._route(session, {event for event, _ in unrouted})
        anew = {(event, name): routed.get(event, {}).get(name) for event, name in unrouted}
        return [
            *await actions.retry(session, [job for job in jobs if job not in unrouted]),
            *await actions.start(
                session, [(event, job) for (event, _), job in anew.items() if job], new_run=False
            ),
            *await actions.cancel(session, [unwanted for unwanted, job in anew.items() if not job]),
        ]


class Replay(Verb):
    name = "replay"
    applies_to = (
        "events that still have their body, for each consumer that wants them now and is not running them"
    )
    effect = (
        "Each job starts afresh. Every step runs again under new idempotency keys, "
        "so emails, charges and other effects will repeat."
    )
    revives = True

    def __init__(self, config: Config, selection: Selection) -> None:
        super().__init__(config, selection)
        if not selection.states:  # The consumer may have no jobs yet to be found by.
            self.scanned = replace(selection, consumer=None)

    def _wants(self, state: str) -> bool:
        return state != "running" and (state != "missing" or not self.selection.states)

    async def targets(self, session: Session, matches: Sequence[Match]) -> list[Target]:
        states = {match.number: match.jobs for match in matches}
        targets = [
            Target(event, consumer, states[event].get(consumer, "missing"), job)
            for event, jobs in (await self._route(session, states)).items()
            for consumer, job in jobs.items()
        ]
        return [target for target in targets if self._wants(target.state)]

    async def apply(self, session: Session, targets: Sequence[Target]) -> list[Changed]:
        return await actions.start(session, [(t.event, t.routed) for t in targets if t.routed], new_run=True)


class ReplayMissing(Replay):
    applies_to = "events that the consumer wants and has no job for"
    effect = "Each event gets the job that it lacks, however old it is. No job that exists runs again."

    def __init__(self, config: Config, selection: Selection) -> None:
        super().__init__(config, selection)
        if not selection.consumer:
            raise BadRequest("Name the consumer whose jobs are missing.")
        if selection.states:
            raise BadRequest("A missing job has no status, step or error to select it by.")

    def _wants(self, state: str) -> bool:
        return state == "missing"

    async def targets(self, session: Session, matches: Sequence[Match]) -> list[Target]:
        return await super().targets(session, [m for m in matches if self.selection.consumer not in m.jobs])


class Cancel(Verb):
    name = "cancel"
    applies_to = "waiting, running and failed jobs"
    effect = (
        "Waiting and failed jobs are given up, and running ones are asked to stop. "
        "Retrying them under the status cancelled brings them back."
    )
    default_states = ("failed", "waiting", "running")

    async def targets(self, session: Session, matches: Sequence[Match]) -> list[Target]:
        return _jobs_in(matches, "waiting", "backed_off", "running", "failed")

    async def apply(self, session: Session, targets: Sequence[Target]) -> list[Changed]:
        return await actions.cancel(session, _ids(targets))


class Erase(Verb):
    name = "erase"
    applies_to = "events that are not erased yet"
    effect = (
        "This cannot be undone. Bodies, headers, steps, results and errors go, for all consumers and "
        "also of emitted events, and so does the batch that an event came in. Jobs that are not done "
        "are cancelled. The id stays, so a duplicate still runs nothing."
    )

    async def targets(self, session: Session, matches: Sequence[Match]) -> list[Target]:
        events = [match.number for match in matches if not match.erased]
        emitted = set(await actions.descendants(session, events)) - set(events)
        return [Target(e, None, "selected") for e in events] + [Target(e, None, "emitted") for e in emitted]

    async def prepare(self, db: Database, events: Sequence[int]) -> None:
        """Erasing takes a claim away at once, so the next job on its key would start beside its handler."""
        deadline = time.monotonic() + STOP_WITHIN
        while time.monotonic() < deadline:
            async with look(db) as session:
                family = [*events, *await actions.descendants(session, events)]
                if not await actions.stop_keyed_jobs(session, family):
                    return
            await asyncio.sleep(0.1)

    async def apply(self, session: Session, targets: Sequence[Target]) -> list[Changed]:
        changed, events = [], [target.event for target in targets]
        while events:
            await actions.lock_events(session, events)
            changed += await actions.erase(session, events)
            events = await actions.descendants(session, events)  # emitted while this waited for their parents
        return changed


VERBS: dict[str, type[Verb]] = {verb.name: verb for verb in (Retry, Replay, Cancel, Erase)}


def choose_verb(
    name: str, config: Config, selection: Selection, *, missing: bool = False, everything: bool = False
) -> Verb:
    if missing and name != "replay":
        raise BadRequest("Only a replay can add missing jobs.")
    if name != "retry" and not everything and replace(selection, up_to=None, limit=None) == Selection():
        raise BadRequest(f"No filter says what to {name}. Give one, or `all` if you mean every event.")
    return (ReplayMissing if missing else VERBS[name])(config, selection)
