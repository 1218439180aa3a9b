"""Incidents and their journals, as people read them and add to them."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal, NamedTuple

from gateway.store.database import Database, Session
from gateway.text import printable

JOURNAL_SHOWN = 200  # the latest entries of each incident

EntryKind = Literal[
    "opened",
    "alerted",  # a channel took a message
    "undelivered",
    "check",  # a monitor's result
    "planned",
    "action",  # written before the hook is called
    "hook",  # what it answered, which proves nothing about the service
    "dropped",
    "escalated",
    "by_hand",
    "resolved",
]


class Entry(NamedTuple):
    at: datetime
    revision: int
    kind: EntryKind
    text: str


class Incident(NamedTuple):
    """`detail` and `fix` have several lines. Any text here may hold a sender's, so pages escape it."""

    id: int
    kind: str
    subject: str
    title: str
    detail: str
    error: str | None
    fix: str
    affected: int
    revision: int
    began_at: datetime
    opened_at: datetime
    escalated_at: datetime | None
    resolved_at: datetime | None
    journal: tuple[Entry, ...] = ()


async def list_incidents(
    db: Database | Session, *, resolved: int = 0, journal: bool = False
) -> list[Incident]:
    """The open incidents, newest first, and after them the latest `resolved` resolved ones."""
    found = [Incident(*row) for row in await db.fetch("list_incidents", resolved, None)]
    return await _with_journals(db, found) if journal else found


async def read_incident(db: Database | Session, incident: int) -> Incident | None:
    found = [Incident(*row) for row in await db.fetch("list_incidents", 0, incident)]
    return next(iter(await _with_journals(db, found)), None)


async def _with_journals(db: Database | Session, found: list[Incident]) -> list[Incident]:
    journals: dict[int, list[Entry]] = {incident.id: [] for incident in found}
    for incident, *entry in await db.fetch("read_journals", list(journals), JOURNAL_SHOWN):
        journals[incident].append(Entry(*entry))
    return [incident._replace(journal=tuple(journals[incident.id])) for incident in found]


async def note_by_hand(
    db: Database | Session, text: str, *, incident: int | None = None, consumers: Collection[str] = ()
) -> list[int]:
    """Record what a person did, on one open incident or on all about `consumers`. Returns their ids."""
    rows = await db.fetch("note_by_hand", incident, list(consumers), printable(text, 1000))
    return [row["incident"] for row in rows]
