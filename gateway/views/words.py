"""The phrases that every view shares. Times are in UTC."""

from datetime import UTC, datetime

from gateway.text import span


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
