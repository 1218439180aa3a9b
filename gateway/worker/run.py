"""One claim's life in a worker: run the handler, decide the outcome, record it."""

import asyncio
import traceback
from collections.abc import Callable
from enum import Enum, auto
from time import monotonic
from typing import Any

from gateway import metrics, outcomes
from gateway.config import ConsumerSettings
from gateway.errors import Fail, Snooze
from gateway.job import Job, SyncJob, call_handler
from gateway.model import CANARY, Claim, Outcome
from gateway.outcomes import Ending, Failure
from gateway.redaction import Redactor
from gateway.runtime.logs import current_claim, log
from gateway.text import printable, span
from gateway.worker.code import is_async
from gateway.worker.journal import Interrupted, Journal, encode
from gateway.worker.services import Services

MAX_GRACE = 30.0
NOTEWORTHY = 1.0  # Jobs that are done faster are logged at the debug level only.


class Stop(Enum):
    TIMEOUT = auto()
    CANCEL = auto()
    SHUTDOWN = auto()
    CLAIM_LOST = auto()


class Consumer:
    """What the runs of one consumer share."""

    def __init__(self, name: str, settings: ConsumerSettings, handler: Callable[..., Any]) -> None:
        self.name = name
        self.settings = settings
        self.handler = handler
        self.is_async = is_async(handler)
        self.wait_time = metrics.WAIT_TIME.labels(name)
        self.handler_time = metrics.HANDLER_TIME.labels(name)


class Run:
    def __init__(
        self,
        services: Services,
        consumer: Consumer,
        claim: Claim,
        claimed_at: float,
        on_end: Callable[["Run"], None],
    ) -> None:
        self.claim = claim
        self.consumer = consumer
        self.journal = Journal(services, claim, consumer.settings.lease)
        self.renewed_at = claimed_at
        self.started_at = monotonic()
        self.stop: Stop | None = None
        self.stopped_at = 0.0
        self.outcome: Outcome | None = None
        self._services = services
        self._in_handler = False
        self._stopped_in = "handler"
        # A task of the worker's own, so that a lost channel cancels nothing.
        self.task = services.loop.create_task(self._run(on_end))

    def is_stuck(self, now: float) -> bool:
        """Whether the user's code still runs a grace period after its timeout."""
        settings, journal = self.consumer.settings, self.journal
        if journal.calls_from_threads:
            return False  # It waits for Postgres, which is not the handler's doing.
        overdue = now - max(self.started_at + settings.timeout, self.stopped_at, journal.answered_at)
        return (self._in_handler or bool(journal.threads)) and overdue > min(settings.lease, MAX_GRACE)

    def interrupt(self, reason: Stop) -> None:
        if self.stop is None and self.outcome is None:
            self.stop, self.stopped_at, self._stopped_in = reason, monotonic(), self.current_step
            self.journal.closed = True
            if self._in_handler:
                self.task.cancel()

    @property
    def current_step(self) -> str:
        return [self._stopped_in, *self.journal.active][-1]

    def outcome_of(self, stop: Stop) -> Outcome:
        claim, settings = self.claim, self.consumer.settings
        if stop is Stop.TIMEOUT:
            message = f"It ran past its timeout of {span(settings.timeout)}"
            return outcomes.errored(claim, settings, Failure(self.current_step, "Timeout", message))
        return outcomes.cancelled(claim) if stop is Stop.CANCEL else outcomes.released(claim)

    async def _run(self, on_end: Callable[["Run"], None]) -> None:
        claim, journal = self.claim, self.journal
        current_claim.set(claim)
        try:
            outcome = self.outcome = await self._attempt()
            journal.closed = True
            # The slot and the order key are held until every thread has ended and every step is recorded.
            while journal.pending:
                await asyncio.wait(journal.pending)
            seconds = monotonic() - self.started_at
            # A crash before this commit leaves the lease to run out, and the job runs again.
            if await self._services.outcomes.submit(outcome, len(outcome.result or "")):
                self._report(outcome, seconds)
            else:
                log.warning("The job's claim had ended, so what came of this run was not recorded")
        except Exception as error:
            log.error("The job's outcome could not be recorded, so it will run again", exc_info=error)
        finally:
            on_end(self)

    async def _attempt(self) -> Outcome:
        claim, consumer, journal = self.claim, self.consumer, self.journal
        if self.stop:
            return self.outcome_of(self.stop)
        if claim.stale:
            return outcomes.cancelled(claim, Ending.STALE)
        if claim.source == CANARY:
            return outcomes.done(claim, None)
        self._in_handler = True
        try:
            parts = (claim, consumer.settings.options, self._services.state, journal)
            if consumer.is_async:
                result = await call_handler(consumer.handler, Job(*parts))
            else:
                result = await journal.in_thread(consumer.handler, SyncJob(*parts))
            return outcomes.done(claim, None if result is None else encode(result))
        except GeneratorExit:
            raise
        except BaseException as error:  # Not even sys.exit() in a handler may end its neighbours.
            return self._outcome_of_error(error)
        finally:
            self._in_handler = False

    def _outcome_of_error(self, error: BaseException) -> Outcome:
        claim, settings = self.claim, self.consumer.settings
        while isinstance(error, BaseExceptionGroup):  # from a TaskGroup
            error = error.exceptions[0]
        if self.stop or isinstance(error, Interrupted):
            return self.outcome_of(self.stop or Stop.CLAIM_LOST)
        step = self.journal.step_that_raised(error)
        if isinstance(error, Snooze):
            return outcomes.snoozed(claim, settings, error.seconds, step)
        failure = _describe(error, step, self._services.config.redact)
        return outcomes.errored(
            claim, settings, failure, Ending.GAVE_UP if isinstance(error, Fail) else Ending.ERROR
        )

    def _report(self, outcome: Outcome, seconds: float) -> None:
        if self.claim.source == CANARY:
            return
        outcomes.count(outcome)
        self.consumer.wait_time.observe(self.claim.waited)
        self.consumer.handler_time.observe(seconds)
        if outcome.error_kind:
            details = {"step": outcome.error_step, "error": f"{outcome.error_kind}: {outcome.error}"}
            if outcome.state == "failed":
                log.error("Job failed", attempt=self.claim.attempts + 1, **details)
            else:
                retry_in = span(outcome.delay)
                log.warning("Attempt failed", attempt=self.claim.attempts + 1, retry_in=retry_in, **details)
        elif seconds < NOTEWORTHY and outcome.ending in (Ending.DONE, Ending.SNOOZED):
            log.debug("Job %s", outcome.ending)
        else:
            log.info("Job %s", outcome.ending, seconds=round(seconds, 3))


def _describe(error: BaseException, step: str, redact: Redactor) -> Failure:
    def clean(text: str, limit: int) -> str:
        # Cut generously first, so that the final cut cannot leave half of a secret.
        return printable(redact(text[: limit + 10_000]), limit, multiline=True)

    described = traceback.TracebackException.from_exception(error, limit=-20)
    trace = "".join(clean(part, 2000) for part in list(described.format())[-60:])
    return Failure(step, printable(type(error).__name__, 100), clean(str(described), 2000), trace[-16_000:])
