"""How the notifier writes incidents, their journals and the outbox."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from datetime import datetime
from typing import NamedTuple

from gateway.store.database import Database, Session
from gateway.store.incidents import EntryKind

TURN_TIMEOUT = 10.0


class Account(NamedTuple):
    """What an incident says. It is brought up to date for as long as the problem lasts."""

    title: str
    detail: str
    error: str | None
    fix: str
    affected: int


class Case(NamedTuple):
    """An open incident, with what the notifier needs to decide on the next message."""

    id: int
    key: str
    kind: str
    subject: str
    account: Account
    revision: int
    began_at: datetime
    opened_at: datetime
    escalated_at: datetime | None
    clear_since: datetime | None
    informed: list[str]  # channels that need no message now
    addressed: list[str]  # channels that have had one
    relapses: int  # earlier incidents of this key, within a day


class Alert(NamedTuple):
    id: int
    subject: str
    body: str
    failures: int


class Turn:
    """A transaction that no other notifier's overlaps. A crash in it leaves nothing changed or queued."""

    def __init__(self, session: Session, now: datetime) -> None:
        self.session = session
        self.now = now

    def since(self, then: datetime) -> float:
        return (self.now - then).total_seconds()

    async def open_cases(self, repeat_after: float) -> dict[str, Case]:
        rows = [tuple(row) for row in await self.session.fetch("read_open_cases", repeat_after)]
        return {row[1]: Case._make((*row[:4], Account(*row[4:9]), *row[9:])) for row in rows}

    async def suspicions(self) -> dict[str, datetime]:
        return {row["key"]: row["since"] for row in await self.session.fetch("read_suspicions")}

    async def change_suspicions(self, raised: Collection[str], cleared: Collection[str]) -> None:
        if raised or cleared:
            await self.session.fetch("change_suspicions", list(raised), list(cleared), self.now)

    async def open(
        self, key: str, kind: str, subject: str, account: Account, began_at: datetime, opened_at: datetime
    ) -> int:
        return int(
            await self.session.value("open_incident", key, kind, subject, *account, began_at, opened_at)
        )

    async def describe(self, incident: int, account: Account, clear_since: datetime | None) -> None:
        await self.session.fetch("describe_incident", incident, *account, clear_since)

    async def resolved_since(self, key: str, then: datetime) -> bool:
        return bool(await self.session.value("resolved_since", key, then))

    async def write(
        self,
        incident: int,
        kind: EntryKind,
        text: str,
        *,
        at: datetime | None = None,
        if_revision: int | None = None,
    ) -> int | None:
        """Add to the journal. Returns the revision afterwards, or None if it was not `if_revision` before."""
        revision: int | None = await self.session.value(
            "write_journal", incident, kind, text, at, if_revision
        )
        return revision

    async def queue(self, channels: Collection[str], incident: int | None, subject: str, body: str) -> None:
        if channels:
            await self.session.fetch("queue_alerts", list(channels), incident, subject, body)


@asynccontextmanager
async def turn(db: Database) -> AsyncIterator[Turn]:
    async with db.transaction(TURN_TIMEOUT) as session:
        yield Turn(session, await session.value("take_notifiers_turn"))


async def prune(db: Database, retention: float) -> None:
    await db.fetch("prune_incidents", retention, timeout=30)


async def take_alerts(db: Database, channel: str, lease: float, singly: int, most: int) -> list[Alert]:
    """A crash after this commit leaves the messages to whoever asks once the lease is over."""
    return sorted(Alert(*row) for row in await db.fetch("take_alerts", channel, lease, singly, most))


async def record_sent(db: Database, alerts: Collection[Alert], remark: str | None) -> None:
    await db.fetch("alerts_were_sent", [alert.id for alert in alerts], remark)


async def record_unsent(db: Database, alerts: Collection[Alert], problem: str, retry_in: float) -> None:
    await db.fetch("alerts_were_not_sent", [alert.id for alert in alerts], problem, retry_in)
