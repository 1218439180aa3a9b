"""Where each monitor stands, kept in Postgres so that neither a restart nor a second notifier resets it."""

from collections.abc import Collection
from dataclasses import astuple, dataclass
from datetime import datetime
from typing import NamedTuple

from gateway.store.ledger import Case, Turn


@dataclass
class MonitorState:
    name: str
    next_at: datetime
    checked_at: datetime | None
    problem: str | None
    action_at: datetime | None
    action_revision: int | None
    verify_at: datetime | None
    given_up_on: int | None


class Actions(NamedTuple):
    in_incident: int
    in_a_day: int
    last_at: datetime | None


async def read_free(turn: Turn, names: Collection[str]) -> list[MonitorState]:
    """Nothing while another notifier has taken them."""
    rows = await turn.session.fetch("read_monitors", list(names))
    if any(row["taken_until"] and row["taken_until"] > turn.now for row in rows):
        return []
    return [MonitorState(*row[:-1]) for row in rows]


async def take(turn: Turn, seconds: float) -> None:
    await turn.session.fetch("take_monitors", seconds)


async def give_back(turn: Turn) -> None:
    await turn.session.fetch("take_monitors", None)


async def save(turn: Turn, state: MonitorState) -> None:
    await turn.session.fetch("save_monitor", *astuple(state))


async def count_actions(turn: Turn, case: Case) -> Actions:
    (row,) = await turn.session.fetch("count_actions", case.key, case.id)
    return Actions(*row)
