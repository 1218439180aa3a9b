"""An action is planned, which changes nothing and gives its preview, and then performed in batches."""

from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from gateway.actions.verbs import Verb
from gateway.errors import GatewayError
from gateway.runtime import background, repeat
from gateway.store import Database, Session, actions, incidents, jobs
from gateway.store.actions import Action, Changed
from gateway.store.looking import look
from gateway.store.selection import match, newest_event
from gateway.views.listing import Search
from gateway.views.selecting import NotFound, describe
from gateway.views.words import PAST, counted

BATCH = 500  # events in one transaction
SIGN_OF_LIFE = 10.0  # seconds
ACTIONS_SHOWN = 100


@dataclass
class Preview:
    verb: str
    selection: str
    effect: str
    applies_to: str
    up_to: int  # as a filter, keeps out the events that arrive after this preview
    complete: bool = True  # False if time ran out, and the counts are of the newest events only
    events: int = 0
    jobs: int = 0
    emitted: int = 0  # further events that go with those erased
    by_consumer: dict[str, Counter[str]] = field(default_factory=dict)  # jobs in each state
    oldest: datetime | None = None
    newest: datetime | None = None

    def extent(self) -> str:
        if self.verb == "erase":
            return counted(self.events, "event") + (
                f" and {self.emitted:,} emitted from them" if self.emitted else ""
            )
        return f"{counted(self.jobs, 'job')} of {counted(self.events, 'event')}"


@dataclass(frozen=True)
class Plan:
    verb: Verb
    preview: Preview
    events: Sequence[int]  # newest first


async def plan(db: Database, verb: Verb, *, patience: float | None = None) -> Plan:
    """A selection's `limit` counts the events that the verb would change, from the newest."""
    selection = verb.selection
    async with look(db) as session:
        up_to = selection.up_to or max(1, await newest_event(session))
    preview = Preview(verb.name, describe(selection), verb.effect, verb.applies_to, up_to)
    events = array("q")
    search = Search(db, verb.scanned, None, patience)
    async for found in search:
        for start in range(0, len(found), BATCH):
            matches = [each for each in found[start : start + BATCH] if each.number <= up_to]
            async with look(db, actions.BATCH_TIMEOUT) as session:
                targets = await verb.targets(session, matches)
                touched = {target.event for target in targets if target.state != "emitted"}
                matches = [each for each in matches if each.number in touched]
                if selection.limit and len(matches) > (room := selection.limit - len(events)):
                    targets = await verb.targets(session, matches := matches[:room])
            events.extend(each.number for each in matches)
            for target in targets:
                preview.emitted += target.state == "emitted"
                if target.consumer:
                    preview.jobs += 1
                    preview.by_consumer.setdefault(target.consumer, Counter())[target.state] += 1
            if matches:
                preview.newest = preview.newest or matches[0].received_at
                preview.oldest = matches[-1].received_at
            preview.events = len(events)
            if len(events) == selection.limit:
                return Plan(verb, preview, events)
            if search.is_late() and found[start + BATCH :]:
                preview.complete = False
                break
    preview.complete &= not search.cut_short
    return Plan(verb, preview, events)


async def begin(db: Database, verb: Verb, actor: str, ticket: str | None = None) -> actions.Begun:
    """Open an action's record, or find the one that `ticket` opened before."""
    async with look(db) as session:
        return await actions.begin(
            session, verb.name, actor, describe(verb.selection, for_record=True), ticket
        )


async def perform(
    db: Database,
    verb: Verb,
    action: int,
    planned: Plan | None = None,
    progress: Callable[[int], object] = int,
) -> Action:
    """Each batch commits with its record. A crash leaves the rest untouched, and the record "stopped"."""
    try:
        async with background(repeat(partial(actions.touch, db, action), SIGN_OF_LIFE)):
            consumers = await _in_batches(db, planned or await plan(db, verb), action, progress)
    except BaseException as error:
        problem = verb.config.redact(str(error)) if isinstance(error, GatewayError) else "It was interrupted."
        with suppress(GatewayError):
            async with look(db, 2) as session:
                await actions.end(session, action, problem)
        raise
    async with look(db) as session:
        await actions.end(session, action)
        (done,) = await actions.read(session, 1, action)
        note = f"{PAST[verb.name]} by {done.actor}: {counted(done.jobs, 'job')}, selected by {done.selection}"
        await incidents.note_by_hand(session, note, consumers=consumers)
    return done


async def _in_batches(
    db: Database, planned: Plan, action: int, progress: Callable[[int], object]
) -> set[str]:
    """Returns the consumers whose jobs changed."""
    verb, consumers = planned.verb, set[str]()
    events = planned.events[::-1] if verb.revives else planned.events
    await actions.touch(db, action, len(events))
    for start in range(0, len(events), BATCH):
        batch = list(events[start : start + BATCH])
        await verb.prepare(db, batch)
        changed = await actions.atomically(db, partial(_change, verb, action, batch))
        consumers.update(job.consumer for job in changed if job.consumer)
        # A crash before this leaves free keys with nobody admitted, which the sweeper mends.
        if keys := {job.order_key for job in changed if job.order_key}:
            await jobs.admit(db, keys, will_publish=False)
        progress(len(batch))
    return consumers


async def _change(verb: Verb, action: int, batch: list[int], session: Session) -> list[Changed]:
    await actions.lock_events(session, batch)
    # Matched again, because jobs have moved on since the plan.
    changed = await verb.apply(
        session, await verb.targets(session, await match(session, verb.scanned, batch))
    )
    await actions.advance(session, action, len(batch), changed)
    return changed


async def read_actions(db: Database) -> list[Action]:
    async with look(db) as session:
        return await actions.read(session, ACTIONS_SHOWN)


async def read_action(db: Database, action: int) -> Action:
    async with look(db) as session:
        if found := await actions.read(session, 1, action):
            return found[0]
    raise NotFound(f"There is no action #{action}.")
