"""What becomes of a job when a claim ends. Workers and the sweeper both ask here."""

import random
from enum import StrEnum
from typing import NamedTuple

from gateway import metrics
from gateway.config import ConsumerSettings
from gateway.model import SUSPECT_AFTER, Claim, Outcome
from gateway.text import span

MAX_CRASHES = 3  # as a suspect; each takes a worker down, so it gets fewer than `max_attempts`


class Ending(StrEnum):
    DONE = "done"
    ERROR = "error"  # the handler raised, or ran past its timeout
    GAVE_UP = "gave_up"  # the handler raised Fail
    SNOOZED = "snoozed"
    RELEASED = "released"  # the worker shut down first
    LOST = "lost"  # the lease ran out, through no known fault of this job
    CRASHED = "crashed"  # the lease of a suspect ran out
    CANCELLED = "cancelled"
    STALE = "stale"  # a newer version was done on its key


class Failure(NamedTuple):
    """Like failures share `step` and `kind`. The texts are redacted, printable and capped."""

    step: str
    kind: str
    message: str
    trace: str | None = None


def done(claim: Claim, result: str | None) -> Outcome:
    return Outcome(claim.event, claim.consumer, claim.number, "done", "done", True, 0.0, 0, result)


def errored(
    claim: Claim, settings: ConsumerSettings, failure: Failure, ending: Ending = Ending.ERROR
) -> Outcome:
    """Retry with backoff, or fail."""
    attempt = claim.attempts + 1
    if ending is Ending.GAVE_UP or attempt >= settings.max_attempts or claim.age >= settings.deadline:
        return _outcome(claim, ending, "failed", spends_attempt=True, failure=failure)
    delay = min(settings.backoff * 2 ** min(attempt - 1, 40) * random.uniform(0.8, 1.2), settings.max_backoff)
    return _outcome(claim, ending, "waiting", spends_attempt=True, failure=failure)._replace(
        delay=min(delay, settings.deadline - claim.age)
    )


def snoozed(claim: Claim, settings: ConsumerSettings, seconds: float, step: str) -> Outcome:
    if claim.age + seconds > settings.deadline:
        message = (
            f"Snoozing for {span(min(seconds, 1e12))} would pass the deadline of {span(settings.deadline)}"
        )
        return _outcome(claim, Ending.SNOOZED, "failed", failure=Failure(step, "DeadlineExceeded", message))
    return _outcome(claim, Ending.SNOOZED, "waiting")._replace(delay=seconds)


def released(claim: Claim) -> Outcome:
    return _outcome(claim, Ending.RELEASED, "waiting")._replace(lost_claims=claim.lost_claims)


def cancelled(claim: Claim, ending: Ending = Ending.CANCELLED) -> Outcome:
    return _outcome(claim, ending, "cancelled")


def lost(claim: Claim, max_attempts: int) -> Outcome:
    """A crash blames no neighbour: only a suspect, of which a process runs one at a time, pays for it."""
    lost_claims = claim.lost_claims + 1
    if claim.lost_claims < SUSPECT_AFTER:
        return _outcome(claim, Ending.LOST, "waiting")._replace(lost_claims=lost_claims)
    failure = Failure("handler", "WorkerCrashed", f"Its worker died or froze {lost_claims} times in a row")
    gives_up = lost_claims >= SUSPECT_AFTER + MAX_CRASHES or claim.attempts + 1 >= max_attempts
    state = "failed" if gives_up else "waiting"
    return _outcome(claim, Ending.CRASHED, state, spends_attempt=True, failure=failure)._replace(
        lost_claims=lost_claims
    )


def _outcome(
    claim: Claim, ending: Ending, state: str, *, spends_attempt: bool = False, failure: Failure | None = None
) -> Outcome:
    outcome = Outcome(claim.event, claim.consumer, claim.number, ending.value, state, spends_attempt)
    if failure is None:
        return outcome
    return outcome._replace(
        error_step=failure.step, error_kind=failure.kind, error=failure.message, trace=failure.trace
    )


def count(outcome: Outcome) -> None:
    """For an outcome that has been recorded."""
    word = outcome.state
    if word == "waiting":
        word = (
            "retried" if outcome.spends_attempt else "snoozed" if outcome.ending == "snoozed" else "released"
        )
    metrics.job_counter(outcome.consumer, word).inc()
