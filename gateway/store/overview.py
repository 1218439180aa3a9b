"""Reads what the whole gateway is doing. Nothing here grows with the number of finished events."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from gateway.model import CANARY
from gateway.store.activity import Backlog
from gateway.store.database import Session

ALIVE_FOR = 15.0  # seconds after a process's latest sign of life


@dataclass(frozen=True)
class FailureGroup:
    """Jobs whose latest error has one consumer, step and kind. The last four fields are of the newest."""

    consumer: str
    step: str | None
    kind: str
    failed: int
    retrying: int
    first_at: datetime | None
    last_at: datetime | None
    number: int
    source: str
    event_id: str
    error: str | None


@dataclass(frozen=True)
class LiveProcess:
    role: str
    host: str
    pid: int
    version: str
    config_digest: str
    started_at: datetime
    seen_at: datetime
    details: dict[str, Any]

    def doing(self) -> str:
        """A worker's slots in use, by consumer."""
        slots = [
            f"{name} {use['running']}/{use['slots']}"
            for name, use in self.details.get("consumers", {}).items()
        ]
        return ", ".join(slots + ["draining"] * bool(self.details.get("draining")))


@dataclass(frozen=True)
class Pass:
    finished_at: datetime
    details: dict[str, Any]


@dataclass(frozen=True)
class RefusedRequest:
    at: datetime
    source: str
    reason: str
    status: int
    message: str
    method: str
    path: str
    client: str
    user_agent: str
    header_names: str


class LimitUse(NamedTuple):
    tokens: float
    idle: float  # seconds since the tokens were counted
    running: int


class Tally(NamedTuple):
    periods_ago: int
    name: str
    subject: str
    total: int
    seconds: float


async def backlogs(session: Session) -> dict[str, Backlog]:
    return {row["consumer"]: Backlog(*row) for row in await session.fetch("read_backlog")}


async def failure_groups(session: Session, limit: int) -> list[FailureGroup]:
    return [FailureGroup(**row) for row in await session.fetch("view_failure_groups", limit)]


async def live_processes(session: Session) -> list[LiveProcess]:
    rows = await session.fetch("view_processes", ALIVE_FOR)
    return [LiveProcess(**{**row, "details": orjson.loads(row["details"])}) for row in rows]


async def passes(session: Session) -> dict[str, Pass]:
    return {name: Pass(at, orjson.loads(details)) for name, at, details in await session.fetch("view_passes")}


async def pauses(session: Session) -> dict[str, datetime]:
    return {row["consumer"]: row["paused_at"] for row in await session.fetch("view_pauses")}


async def limits(session: Session) -> dict[str, LimitUse]:
    return {name: LimitUse(*use) for name, *use in await session.fetch("view_limits")}


async def tallies(
    session: Session, names: Sequence[str], *, periods: int, period: float, by_subject: bool
) -> list[Tally]:
    """`names` may end in %. Canaries are no traffic, so their source is left out."""
    return [
        Tally(*row) for row in await session.fetch("view_tallies", periods, period, names, by_subject, CANARY)
    ]


async def last_seen(session: Session, name: str) -> dict[str, datetime]:
    """When the tally `name` last grew, by source or consumer."""
    return {row["subject"]: row["last_at"] for row in await session.fetch("view_sightings", name)}


async def refusals(session: Session) -> list[RefusedRequest]:
    return [RefusedRequest(**row) for row in await session.fetch("view_refusals")]
