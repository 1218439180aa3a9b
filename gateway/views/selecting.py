"""Turns the filters that someone typed, as options, in a URL or in JSON, into a selection."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from gateway.config.mistakes import choose_from
from gateway.errors import GatewayError
from gateway.intake import id_hash
from gateway.store.selection import NEWEST, STATUSES, Selection
from gateway.text import printable
from gateway.units import parse_duration
from gateway.views.words import moment

Filters = Iterable[tuple[str, str]]

MAX_LENGTH = 100_000
_TEXTS = ("source", "type", "consumer", "status", "step", "kind", "error", "search")
FILTERS = (*_TEXTS, "id", "number", "since", "until", "limit", "up_to")


class BadRequest(GatewayError):
    exit_code = 2


class NotFound(GatewayError):
    pass


def select(filters: Filters, now: datetime) -> Selection:
    """A filter that is unknown or empty is an error, because ignoring it would select more than was meant."""
    fields: dict[str, Any] = {}
    ids: list[str] = []
    numbers: list[int] = []
    for name, typed in filters:
        if name not in FILTERS:
            raise BadRequest(f'There is no filter "{printable(name, 40)}". {choose_from(name[:40], FILTERS)}')
        if not typed.strip() or len(typed) > MAX_LENGTH:
            raise BadRequest(f"The filter {name} is {'too long' if typed.strip() else 'empty'}.")
        if name in fields:
            raise BadRequest(f"The filter {name} is given twice. Only id and number may repeat.")
        value = printable(typed, MAX_LENGTH)
        if name == "id":
            ids += dict.fromkeys(
                [value, printable(typed.strip(), MAX_LENGTH)]
            )  # A paste often brings a space.
        elif name == "number":
            numbers.append(whole_number(name, value))
        elif name in ("limit", "up_to"):
            fields[name] = whole_number(name, value)
        elif name in ("since", "until"):
            fields[name] = _time(name, value.strip(), now)
        else:
            fields[name] = printable(typed.strip(), MAX_LENGTH)
    selection = Selection(
        ids=tuple(ids), id_hashes=tuple(map(id_hash, ids)), numbers=tuple(numbers), **fields
    )
    if selection.status and selection.status not in STATUSES:
        raise BadRequest(
            f'There is no status "{selection.status[:40]}". {choose_from(selection.status[:40], STATUSES)}'
        )
    if selection.status == "unrouted" and (selection.step or selection.kind or selection.error):
        raise BadRequest("An unrouted event has no job, and so no step, kind or error.")
    if selection.since and selection.until and selection.since >= selection.until:
        raise BadRequest(
            f"since ({moment(selection.since)}) must be earlier than until ({moment(selection.until)})."
        )
    return selection


def whole_number(name: str, text: str) -> int:
    digits = text.strip().removeprefix("#")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 20 and 0 < int(digits) < NEWEST):
        raise BadRequest(f"{name} must be a whole number from 1.")
    return int(digits)


def _time(name: str, text: str, now: datetime) -> datetime:
    with suppress(ValueError, OverflowError):
        return now - timedelta(seconds=parse_duration(text.removesuffix(" ago")))
    with suppress(ValueError, OverflowError):
        at = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
        return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
    raise BadRequest(
        f'{name} must be an age such as "2h", or a time such as "2026-03-01 14:30" (UTC, or add "+02:00").'
    )


def describe(selection: Selection, *, for_record: bool = False) -> str:
    """The filters in words. The record outlasts an erasure, so it does not keep the text searched for."""
    parts = []
    for name in (*_TEXTS, "ids", "numbers", "since", "until", "limit"):
        value = getattr(selection, name)
        if isinstance(value, datetime):
            value = f"{moment(value)} UTC"
        elif isinstance(value, tuple):
            name = name.removesuffix("s")
            value = " ".join(map(str, value[:5])) + (f" and {len(value) - 5:,} more" if value[5:] else "")
        if value:
            hidden = for_record and name in ("search", "error")
            parts.append(f"{name} {'(text not kept)' if hidden else printable(str(value), 200)}")
    return ", ".join(parts) or "everything"
