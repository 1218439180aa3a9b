"""What a test can assert on."""

from dataclasses import dataclass, field
from typing import Any, Self

from gateway import payloads
from gateway.store.dev import JobRow


@dataclass(frozen=True)
class Try:
    """A run of the handler that did not end in done."""

    ending: str  # error, gave_up, snoozed or stale
    step: str | None
    error: str | None
    trace: str | None = field(repr=False)


@dataclass(frozen=True)
class JobRecord:
    """A job as it stood when it was read."""

    consumer: str
    state: str  # waiting, done, failed or cancelled
    error: str | None  # the latest, until the job is done
    attempts: int
    result: Any
    steps: dict[str, Any]  # results by name, in the order of recording; a repeated name is "name#2"
    history: list[Try]
    retry_in: float | None  # the seconds that it would now wait
    source: str
    event_id: str
    type: str | None
    data: Any = field(repr=False)

    @classmethod
    def of(cls, row: JobRow) -> Self:
        steps = {
            name if occurrence == 1 else f"{name}#{occurrence}": payloads.loads(result)
            for name, occurrence, result in row.steps
        }
        return cls(
            consumer=row.consumer,
            state=row.state,
            error=row.error,
            attempts=row.attempts,
            result=payloads.loads(row.result or "null"),
            steps=steps,
            history=[Try(*attempt) for attempt in row.history],
            retry_in=row.retry_in,
            source=row.source,
            event_id=row.event_id,
            type=row.type,
            data=payloads.parse_body(row.body, row.content_type),
        )
