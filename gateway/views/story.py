"""Everything that happened to one event, and why any of its jobs is waiting now."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from gateway import payloads
from gateway.config import Config
from gateway.model import SUSPECT_AFTER
from gateway.store import Database, history
from gateway.store.history import Attempt, EventRow, StoredJob
from gateway.store.looking import Look, look
from gateway.text import printable
from gateway.views import timeline
from gateway.views.capacity import Capacity, Holdup
from gateway.views.documents import Json, body_data
from gateway.views.listing import Search, read_selection
from gateway.views.selecting import NotFound
from gateway.views.words import ago, counted, moment

SHOWN = 100_000  # characters of a body or a result, for people


@dataclass(frozen=True)
class JobStory:
    consumer: str
    state: str
    run: int
    attempts: int  # spent since it was created, retried or replayed
    max_attempts: int | None
    cancel_requested: bool
    lease_ran_out: bool
    waiting: Holdup | None
    behind: EventRow | None  # the event whose job holds this one's order key
    finished_at: datetime | None
    error_step: str | None
    error_kind: str | None
    error: str | None
    result: Json | None
    verbs: list[str]  # the actions that its state allows

    def progress(self) -> str:
        if self.lease_ran_out:
            return "its worker has gone silent, so the sweeper will reclaim it"
        if self.cancel_requested:
            return "its worker has been asked to stop it"
        spent = f"{self.attempts} of {counted(self.max_attempts, 'attempt')}" if self.max_attempts else ""
        return (spent or counted(self.attempts, "attempt")) + (f", run {self.run}" if self.run > 1 else "")


@dataclass(frozen=True)
class Story:
    now: datetime
    number: int
    source: str
    event_id: str
    type: str | None
    status: str
    origin: str
    received_at: datetime
    dedupe_until: datetime
    erased_at: datetime | None
    duplicates: int
    conflicts: int  # duplicates that had another body
    parent: EventRow | None
    children: list[EventRow]
    jobs: list[JobStory]
    timeline: list[timeline.Entry]
    headers: dict[str, str]
    query: dict[str, str]
    size: int
    body: str | None  # with bytes that are not UTF-8 spelled out
    data: Json | None

    def remarks(self) -> Iterator[str]:
        """What someone would otherwise wonder about."""
        if self.erased_at:
            yield f"Its data was erased at {moment(self.erased_at)} UTC."
        if self.status == "pruned":
            yield f"It finished and was pruned. Its id is kept until {moment(self.dedupe_until)} UTC."
        if self.status == "unrouted":
            yield "No consumer wanted it: none matched its source, type and `when`."
        if self.body is not None and self.data is None:
            yield "Its body is neither JSON nor a form, so expressions find nothing in it and `data` is None."
        if self.duplicates:
            differing = (
                f", {self.conflicts:,} with another body, which was not kept" if self.conflicts else ""
            )
            yield f"It was delivered {counted(self.duplicates, 'more time')}{differing}."

    def payload(self) -> str:
        """The body for people: indented if it is JSON or a form, and ending in … if it is long."""
        return self.data.pretty(SHOWN) if self.data else printable(self.body or "", SHOWN, multiline=True)


async def find_stories(db: Database, config: Config, source: str, event_id: str) -> list[Story]:
    """Newest first. There are several where the sender has used the id again after `dedupe_for`."""
    selection = await read_selection(db, [("source", source), ("id", event_id)])
    numbers = [match.number async for matches in Search(db, selection, None, None) for match in matches]
    if not numbers:
        raise NotFound(
            f"{selection.source} has no event with the id {printable(event_id, 200)}. "
            "Try `gateway events --id ID` for any source, or `gateway events --search TEXT`."
        )
    return [await read_story(db, config, number) for number in numbers]


async def read_body(db: Database, number: int) -> bytes:
    async with look(db) as session:
        event = await history.event(session, number)
    if event is None or event.body is None:
        raise NotFound(f"Event #{number} has no body: it was erased, pruned or never stored.")
    return event.body


async def read_story(db: Database, config: Config, number: int) -> Story:
    async with look(db) as session:
        event = await history.event(session, number)
        jobs = await history.jobs(session, number)
        related = [number, *(job.key_holder for job in jobs)] + (
            [event.parent, *event.children] if event else []
        )
        rows = {
            row.number: row for row in await history.event_rows(session, [each for each in related if each])
        }
        if event is None or number not in rows:
            raise NotFound(f"There is no event #{number}. It may have been pruned.")
        row = rows[number]
        actions = await history.actions_on(session, number)
        entries = [*timeline.of_event(row, event), *map(timeline.of_action, actions)]
        stories = []
        for job in jobs:
            attempts = await history.attempts(session, number, job.consumer)
            steps = await history.steps(session, number, job.consumer)
            entries += timeline.of_job(job, attempts, steps, actions)
            behind = rows.get(job.key_holder or 0)
            waiting = await _why_waiting(session, config, job, attempts, behind)
            stories.append(_job_story(config, job, waiting, behind, session.now, erased=row.erased))
    headers = _texts(event.headers)
    return Story(
        now=session.now,
        number=number,
        source=row.source,
        event_id=row.event_id,
        type=row.type,
        status=row.status,
        origin=event.origin,
        received_at=row.received_at,
        dedupe_until=event.dedupe_until,
        erased_at=event.erased_at,
        duplicates=row.duplicates,
        conflicts=event.conflicts,
        parent=rows.get(event.parent or 0),
        children=[rows[child] for child in event.children if child in rows],
        jobs=stories,
        timeline=sorted(entries, key=lambda entry: entry.at),
        headers=headers,
        query=_texts(event.query),
        size=len(event.body or b""),
        body=None if event.body is None else event.body.decode("utf-8", "backslashreplace"),
        data=None if event.body is None else body_data(event.body, headers.get("content-type")),
    )


def _texts(stored: str | None) -> dict[str, str]:
    pairs = payloads.loads(stored or "{}").items()
    return {printable(name, SHOWN): printable(str(value), SHOWN) for name, value in pairs}


def _job_story(
    config: Config,
    job: StoredJob,
    waiting: Holdup | None,
    behind: EventRow | None,
    now: datetime,
    *,
    erased: bool,
) -> JobStory:
    settings = config.consumers.get(job.consumer)
    may_run = settings is not None and not erased
    backed_off = job.state == "waiting" and job.error_kind and job.due_at > now
    allowed = {
        "retry": may_run and (job.state in ("failed", "cancelled") or backed_off),
        "replay": may_run and job.state != "running",
        "cancel": job.state not in ("done", "cancelled") and not job.cancel_requested,
    }
    return JobStory(
        job.consumer,
        job.state,
        job.run,
        job.attempts,
        settings.max_attempts if settings else None,
        job.cancel_requested,
        job.lease_until is not None and job.lease_until < now,
        waiting,
        behind,
        job.finished_at,
        job.error_step,
        job.error_kind,
        job.error,
        None if job.result is None else Json(job.result),
        [verb for verb, is_allowed in allowed.items() if is_allowed],
    )


async def _why_waiting(
    session: Look, config: Config, job: StoredJob, attempts: list[Attempt], behind: EventRow | None
) -> Holdup | None:
    if job.state != "waiting":
        return None
    if job.holdup == "key" and behind:
        holder = f"{behind.source} {printable(behind.event_id, 80)}"
        return Holdup("key", f"Behind {holder}, which has the same order key and must end first.")
    if job.holdup == "key":
        return Holdup(
            "key", "Its order key is free, and the sweeper's next pass lets the oldest job on it run."
        )
    if job.holdup == "delay":
        when = f"{ago(job.due_at, session.now)}, at {moment(job.due_at)} UTC"
        if attempts and attempts[-1].ending == "snoozed":
            return Holdup("snoozed", f"The handler snoozed it. It runs again {when}.")
        return Holdup("retry", f"Backing off after an error. It is tried again {when}.")
    holdup = (await Capacity.read(session, config)).holdup(job.consumer)
    if holdup.reason == "backlog" and job.lost_claims >= SUSPECT_AFTER:
        return Holdup(
            "suspect", "It may have crashed its workers, so it waits for one that runs no other such job."
        )
    return holdup
