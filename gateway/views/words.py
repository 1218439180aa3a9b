"""The phrases that every view shares. Times are in UTC."""

from datetime import UTC, datetime

from gateway.store.actions import Action
from gateway.text import span

PAST = {
    "retry": "Retried",
    "replay": "Replayed",
    "cancel": "Cancelled",
    "erase": "Erased",
    "pause": "Paused",
    "resume": "Resumed",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def ago(at: datetime | None, now: datetime) -> str:
    if at is None:
        return "never"
    seconds = (now - at).total_seconds()
    if abs(seconds) < 1:
        return "just now"
    return f"{span(round(seconds))} ago" if seconds > 0 else f"in {span(round(-seconds))}"


def outcome(action: Action) -> str:
    if action.verb in ("pause", "resume"):
        return PAST[action.verb]
    jobs = "" if action.verb == "erase" else f"{counted(action.jobs, 'job')} of "
    ending = {"running": " so far", "stopped": ", then stopped"}.get(action.state, "")
    return f"{PAST[action.verb]} {jobs}{counted(action.events, 'event')}{ending}"
