"""The words of alerts. Every message is plain text, and each channel keeps it so."""

import shlex
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from gateway.errors import GatewayError
from gateway.notifier.findings import Kind
from gateway.redaction import Redactor
from gateway.store.incidents import Incident
from gateway.store.ledger import Account, Case
from gateway.text import printable, span
from gateway.views.words import counted

_LONGEST_ID = 120
_RESOLUTIONS = {
    Kind.FAILURE: "None of these jobs is failed or failing any more.",
    Kind.STALLED: "No due job is stuck any more: work is moving, or was paused or cancelled.",
    Kind.BLOCKED: "No key is held up any more.",
    Kind.WORKERS: "A worker is back, or none is needed any more.",
    Kind.SWEEPER: "The sweeper is back.",
    Kind.POSTGRES: "Postgres is back, and every check runs again.",
    Kind.RABBITMQ: "RabbitMQ is back.",
    Kind.SPILL: "The spill is empty.",
    Kind.REFUSED: "A request has passed again. Those that were refused are stored only if they are resent.",
    Kind.SILENT: "The source is no longer overdue.",
    Kind.DRIFT: "Every process runs the same configuration.",
    Kind.CHANNEL: "The channel takes messages again.",
    Kind.MONITOR: "The check passes again.",
    Kind.MONITORS: "They no longer fail together. One that still fails gets an incident of its own.",
}


class Message(NamedTuple):
    subject: str
    body: str


def at_least(number: int, noun: str, may_be_more: bool = True) -> str:
    return "at least " * may_be_more + counted(number, noun)


def problem_of(error: Exception, redact: Redactor) -> str:
    text = str(error) if isinstance(error, GatewayError) else f"{type(error).__name__}: {error}"
    return printable(redact(text), 300)


def listed(names: Iterable[str], most: int = 10) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def clock(time: datetime, timezone: str) -> str:
    return f"{time.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M:%S %Z}"


def event_names(events: Iterable[Sequence[str]]) -> str:
    return ", ".join(f"{printable(event_id, _LONGEST_ID)} ({source})" for source, event_id in events)


def typed(text: str) -> str | None:
    """`text` as one word of a shell command, unless it is too long or odd to be copied from a message."""
    return shlex.quote(text) if printable(text, _LONGEST_ID) == text else None


def show_command(source: str, event_id: str, filters: str) -> str:
    """`filters` find the event where its id cannot be typed."""
    if word := typed(event_id):
        return f"gateway show {'-- ' * event_id.startswith('-')}{source} {word}"
    return f"gateway events {filters}"


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def explain(account: Account | Incident) -> str:
    return paragraphs(account.detail + (f"\nError: {account.error}" if account.error else ""), account.fix)


def resolution(kind: str) -> str:
    return _RESOLUTIONS[Kind(kind)]


def alert(case: Case, timezone: str) -> Message:
    relapse = f"This is time {case.relapses + 1} within a day." if case.relapses else None
    return Message(case.account.title, paragraphs(explain(case.account), relapse, _foot(case, timezone)))


def reminder(case: Case, lasted: float, timezone: str) -> Message:
    body = paragraphs(f"This has lasted {span(lasted)}.", explain(case.account), _foot(case, timezone))
    return Message(f"Still open: {case.account.title}", body)


def escalation(case: Case, why: str, timezone: str) -> Message:
    body = paragraphs(why, explain(case.account), _foot(case, timezone))
    return Message(f"Escalated: {case.account.title}", body)


def all_clear(case: Case, outcome: str, lasted: float, timezone: str) -> Message:
    body = paragraphs(f"{outcome} It lasted at least {span(lasted)}.", _foot(case, timezone))
    return Message(f"Resolved: {case.account.title}", body)


def digest(messages: Sequence[Message]) -> Message:
    if len(messages) == 1:
        return messages[0]
    parts = (f"{number}. {subject}\n\n{body}" for number, (subject, body) in enumerate(messages, 1))
    return Message(f"{messages[0].subject}, and {len(messages) - 1} more", "\n\n\n".join(parts))


def headline(incident: Incident, timezone: str) -> str:
    state = "resolved" if incident.resolved_at else "escalated" if incident.escalated_at else "open"
    return f"{incident.id:>4}  {state:<9}  {clock(incident.opened_at, timezone)}  {incident.title}"


def story(incident: Incident, timezone: str) -> str:
    journal = (f"{clock(e.at, timezone)}  r{e.revision}  {e.kind:<11}  {e.text}" for e in incident.journal)
    return paragraphs(headline(incident, timezone).lstrip(), explain(incident), "\n".join(journal))


def _foot(case: Case, timezone: str) -> str:
    since = clock(case.began_at, timezone)
    return f"Incident {case.id}, since {since}. Its journal: gateway incidents {case.id}"
