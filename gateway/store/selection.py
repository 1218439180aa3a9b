"""Finds the events that a selection means, newest first, in stretches that each take a moment."""

import json
import time
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from gateway.model import CANARY
from gateway.store.database import Database, Session
from gateway.store.looking import look

NEWEST = 2**63 - 1
_CANDIDATES = (128, 2048, 32768)  # fetched at first, next, and from then on
_CONSUMER_STRETCH = 100_000
_BACKLOG_DILUTION = 20  # jobs that are read for each waiting one, before the whole backlog is sorted instead
_SMALL_SOURCE = 10_000  # events; reading them all is quicker than reading a range of time
_STRETCH_SECONDS = 0.02

# The jobs that each status means. "retrying" is waiting or running with an error behind it.
STATUSES = {
    "failed": ["failed"],
    "retrying": ["retrying"],
    "unfinished": ["waiting", "running"],
    "waiting": ["waiting"],
    "running": ["running"],
    "done": ["done"],
    "cancelled": ["cancelled"],
    "unrouted": [],
}


@dataclass(frozen=True)
class Selection:
    """Events that pass every filter given. One and the same job must pass all the filters on jobs."""

    source: str | None = None
    type: str | None = None  # a glob
    ids: tuple[str, ...] = ()  # the sender's
    id_hashes: tuple[int, ...] = ()  # of those
    numbers: tuple[int, ...] = ()  # the gateway's
    since: datetime | None = None
    until: datetime | None = None
    search: str | None = None
    up_to: int | None = None  # the newest event when the selection was previewed
    consumer: str | None = None
    status: str | None = None
    step: str | None = None
    kind: str | None = None
    error: str | None = None
    limit: int | None = None
    default_states: tuple[str, ...] = ()  # meant when no filter implies any

    @property
    def states(self) -> list[str]:
        if self.status:
            return STATUSES[self.status]
        return ["failed", "retrying"] if self.step or self.kind or self.error else list(self.default_states)


class Match(NamedTuple):
    number: int
    received_at: datetime
    erased: bool
    jobs: dict[str, str]  # the state, or "backed_off", of each consumer's job that passes the filters


class Stretch(NamedTuple):
    matches: list[Match]
    reached: int | None  # the `before` from which to go on, or None at the end


async def newest_event(session: Session) -> int:
    return int(await session.value("newest_event"))


async def time_of_event(session: Session, number: int) -> datetime | None:
    at: datetime | None = await session.value("time_of_event", number)
    return at


async def match(session: Session, selection: Selection, numbers: Sequence[int]) -> list[Match]:
    s = selection
    # Canaries would drown the real events, but one that is stuck is part of a backlog.
    shows_canaries = s.source or s.ids or s.numbers or s.states not in ([], ["done"])
    of_events = (s.source, None if shows_canaries else CANARY, s.type and _like(s.type), s.ids, s.numbers)
    of_events += (s.up_to, s.since, s.until, _spellings(s.search))  # type: ignore[assignment]
    of_jobs = (s.consumer, s.states, s.step, s.kind, s.error)
    unrouted = s.status == "unrouted"
    rows = await session.fetch(
        "match_events", numbers, *of_events, *of_jobs, any(of_jobs) and not unrouted, unrouted
    )
    return [
        Match(number, at, erased, dict(zip(consumers or (), states or (), strict=True)))
        for number, at, erased, consumers, states in rows
    ]


async def scan(db: Database, selection: Selection, before: int = NEWEST) -> AsyncGenerator[Stretch, None]:
    """Holds no connection between stretches. A stretch grows while it is quick, as with small bodies."""
    size, turn = 16 if selection.search else _CANDIDATES[0], 0
    async with look(db) as session:
        index = await _best_index(session, selection)
    floor: int | None = before
    while floor is not None:
        async with look(db) as session:
            candidates, floor = await _candidates(session, selection, index, floor, _CANDIDATES[min(turn, 2)])
        turn += 1
        if not candidates:
            yield Stretch([], floor)
        while candidates:
            some, candidates = candidates[:size], candidates[size:]
            began = time.monotonic()
            async with look(db) as session:
                matches = await match(session, selection, some)
            quick = time.monotonic() - began < _STRETCH_SECONDS
            size = min(size * 2, 4096) if quick else max(size * 3 // 4, 16 if selection.search else 512)
            yield Stretch(matches, some[-1] if candidates else floor)


async def _best_index(session: Session, s: Selection) -> str:
    if s.ids or s.numbers:
        return "named"
    if s.states not in ([], ["done"]):
        return "state"
    if s.since or s.until:
        if (
            s.source
            and len(await session.value("candidates_by_source", NEWEST, _SMALL_SOURCE, s.source))
            < _SMALL_SOURCE
        ):
            return "source"
        return "time"
    return "source" if s.source else "consumer" if s.consumer and s.status != "unrouted" else "time"


async def _candidates(
    session: Session, s: Selection, index: str, before: int, count: int
) -> tuple[list[int], int | None]:
    """Up to `count` events that may match, and where the next ones begin."""
    floor = None
    match index:
        case "named":
            found = await session.value("candidates_named", before, count, s.id_hashes, s.numbers)
        case "state":
            wanted, found = (before, count, s.states, s.consumer), None
            if "waiting" in s.states and not (s.step or s.kind):
                found = await session.value("candidates_in_backlog", *wanted, count * _BACKLOG_DILUTION)
            found = found or await session.value("candidates_by_state", *wanted, s.step, s.kind)
        case "source":
            found = await session.value("candidates_by_source", before, count, s.source)
        case "consumer":
            ((found, floor),) = await session.fetch(
                "candidates_by_consumer", before, count, s.consumer, _CONSUMER_STRETCH
            )
        case _:
            at = s.until if before == NEWEST else await time_of_event(session, before)
            if at is None and before != NEWEST:
                return [], None
            found = await session.value("candidates_by_time", before, count, at, s.since)
    return found, found[-1] if len(found) == count else floor


def _like(glob: str) -> str:
    return glob.translate({ord("*"): "%", ord("?"): "_", ord("%"): r"\%", ord("_"): r"\_", ord("\\"): r"\\"})


def _spellings(text: str | None) -> list[bytes]:
    """The text as typed, and as JSON and forms may have escaped it."""
    if text is None:
        return []
    in_json = [json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (False, True)]
    spellings = {
        text,
        *in_json,
        *(each.replace("/", r"\/") for each in in_json),
        quote(text, safe=""),
        quote_plus(text),
    }
    return [spelling.encode() for spelling in spellings]
