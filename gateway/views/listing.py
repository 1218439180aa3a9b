"""A page of the events that a selection means."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime

from gateway.store import Database, history
from gateway.store.history import EventRow
from gateway.store.looking import look
from gateway.store.selection import NEWEST, Match, Selection, scan, time_of_event
from gateway.views.selecting import BadRequest, Filters, select

PAGE = 50
LARGEST_PAGE = 10_000
OVERRUN = 2.0  # seconds that a stretch may take past the deadline before it is abandoned


@dataclass(frozen=True)
class Listing:
    now: datetime
    events: list[EventRow]  # newest first
    next: int | None  # give it as `before` for more; None at the end
    cut_short: bool  # time ran out before the page was full
    searched_back_to: datetime | None


class Search:
    """The matches of a selection, up to a count and a time. `next` says where they stopped."""

    def __init__(
        self,
        db: Database,
        selection: Selection,
        limit: int | None,
        patience: float | None,
        before: int = NEWEST,
    ) -> None:
        self._stretches = scan(db, selection, before)
        self._room = limit or NEWEST
        self._deadline = time.monotonic() + (patience or 1e9)
        self.next: int | None = before
        self.cut_short = False

    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    async def __aiter__(self) -> AsyncIterator[list[Match]]:
        async with aclosing(self._stretches):
            while self.next is not None and self._room and not self.cut_short:
                try:
                    async with asyncio.timeout(max(0, self._deadline - time.monotonic()) + OVERRUN):
                        matches, self.next = await anext(self._stretches)
                except TimeoutError:
                    matches = []
                if len(matches) > self._room:
                    matches = matches[: self._room]
                    self.next = matches[-1].number
                self._room -= len(matches)
                yield matches
                self.cut_short = bool(self.next and self._room and self.is_late())


async def read_selection(db: Database, filters: Filters) -> Selection:
    """Ages such as "2h" count back from Postgres's clock."""
    async with look(db) as session:
        return select(filters, session.now)


async def list_events(
    db: Database, selection: Selection, *, patience: float, before: int = NEWEST
) -> Listing:
    if (selection.limit or 0) > LARGEST_PAGE:
        raise BadRequest(f"A list has up to {LARGEST_PAGE:,} events. Go on from its end with `before`.")
    search = Search(db, selection, selection.limit or PAGE, patience, before)
    numbers = [match.number async for matches in search for match in matches]
    async with look(db) as session:
        events = await history.event_rows(session, numbers)
        reached = await time_of_event(session, search.next) if search.cut_short and search.next else None
    return Listing(
        session.now, events, search.next and min(search.next, NEWEST - 1), search.cut_short, reached
    )
