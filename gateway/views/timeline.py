"""Words each thing that happened to an event as one entry in time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from gateway.outcomes import Ending
from gateway.store.history import (
    ATTEMPTS_SHOWN,
    Attempt,
    EventAction,
    EventRow,
    StoredEvent,
    StoredJob,
    StoredStep,
)
from gateway.text import span
from gateway.views.documents import Json
from gateway.views.words import PAST, counted

_ORIGINS = {
    "request": "Received and acknowledged",
    "spill": "Received, and parked in RabbitMQ until Postgres was back",
    "backfill": "Fetched from the sender by a backfill",
    "emit": "Emitted by a job of its parent",
}
_ENDINGS = {
    Ending.DONE: "Done",
    Ending.ERROR: "Failed",
    Ending.GAVE_UP: "The handler gave up",
    Ending.SNOOZED: "Snoozed",
    Ending.RELEASED: "Handed back by a worker that was stopping",
    Ending.LOST: "Its worker vanished, and the job was reclaimed",
    Ending.CRASHED: "Its worker crashed again",
    Ending.CANCELLED: "Cancelled",
    Ending.STALE: "Dropped because a newer version is done",
}


@dataclass(frozen=True)
class Entry:
    at: datetime
    kind: str  # received, duplicate, by_hand, note, started, step, or a value of `Ending`
    text: str
    consumer: str | None = None
    error: str | None = None
    trace: str | None = None
    result: Json | None = None


def of_event(row: EventRow, event: StoredEvent) -> Iterator[Entry]:
    yield Entry(row.received_at, "received", _ORIGINS.get(event.origin, "Received"))
    for age, at in enumerate(event.duplicate_times):
        yield Entry(at, "duplicate", f"Delivered again, and recognised (duplicate {row.duplicates - age:,})")


def of_action(action: EventAction) -> Entry:
    consumers = None if action.verb == "erase" else ", ".join(action.consumers)
    return Entry(action.at, "by_hand", f"{PAST[action.verb]} by {action.actor}", consumers)


def of_job(
    job: StoredJob, attempts: list[Attempt], steps: list[StoredStep], actions: list[EventAction]
) -> Iterator[Entry]:
    revivals = [action.at for action in actions if job.consumer in action.consumers]
    waiting_since = job.created_at
    if len(attempts) == ATTEMPTS_SHOWN:
        waiting_since = attempts[0].started_at
        yield Entry(
            waiting_since, "note", f"Only the latest {ATTEMPTS_SHOWN} attempts are shown", job.consumer
        )
    if job.state == "done" and job.claimed_at and job.finished_at:
        attempts = [*attempts, Attempt(job.run, job.attempts, job.claimed_at, job.finished_at, Ending.DONE)]
    for attempt in attempts:
        # Only the latest claim's due time is kept. For the others, a backoff counts as waiting.
        since = max(
            at
            for at in (waiting_since, job.due_at, *revivals)
            if at <= attempt.started_at or at == waiting_since
        )
        yield _started(job, attempt.run, attempt.attempt, attempt.started_at, since)
        yield _ended(job, attempt)
        waiting_since = attempt.ended_at
    if job.state == "running" and job.claimed_at:
        yield _started(job, job.run, job.attempts + 1, job.claimed_at, job.due_at)
    if job.error_step == "routing" and not job.attempts and job.finished_at:
        yield Entry(job.finished_at, "error", "Could not be routed", job.consumer, job.error)
    for step in steps:
        name = step.name if step.occurrence == 1 else f"{step.name} ({step.occurrence})"
        large = "" if step.result else f", with a result of {counted(step.result_bytes, 'byte')}"
        result = None if step.result in (None, "null") else Json(step.result or "")
        yield Entry(
            step.finished_at,
            "step",
            f"Step {name} took {span(step.seconds)}{large}",
            job.consumer,
            result=result,
        )


def _started(job: StoredJob, run: int, attempt: int, at: datetime, since: datetime) -> Entry:
    of_run = f" of run {run}" if job.run > 1 else ""
    on = f" on {job.worker}" if job.worker and at == job.claimed_at else ""
    waited = span(max(0, (at - since).total_seconds()))
    return Entry(
        at, "started", f"Attempt {attempt}{of_run} started{on}, having waited {waited}", job.consumer
    )


def _ended(job: StoredJob, attempt: Attempt) -> Entry:
    in_step = f" in {attempt.error_step}" if attempt.error_step else ""
    took = span(max(0, (attempt.ended_at - attempt.started_at).total_seconds()))
    error = attempt.error_kind and f"{attempt.error_kind}: {attempt.error or ''}".removesuffix(": ")
    text = f"{_ENDINGS[Ending(attempt.ending)]}{in_step} after {took}"
    return Entry(attempt.ended_at, attempt.ending, text, job.consumer, error, attempt.trace)
