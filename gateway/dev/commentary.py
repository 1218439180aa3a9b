"""Tells what arrives and what gets done. The roles themselves log only what goes wrong."""

from collections.abc import Iterator

from gateway.dev import screen
from gateway.model import CANARY
from gateway.redaction import Redactor
from gateway.store import Database
from gateway.store.dev import Glimpse, glance
from gateway.text import printable, span

_LATEST = 200


class Commentary:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._told: set[tuple[object, ...]] | None = None
        self.latest: list[Glimpse] = []

    async def update(self, redact: Redactor) -> None:
        """The first call only notes what is there from earlier runs."""
        self.latest = await glance(self._db, _LATEST)
        facts = {key: line for row in self.latest if row.source != CANARY for key, line in _facts(row)}
        for key, (label, text, colour) in facts.items():
            if self._told is not None and key not in self._told:
                screen.say(label, redact(text), colour)
        self._told = set(facts)


def _facts(row: Glimpse) -> Iterator[tuple[tuple[object, ...], tuple[str, str, str | None]]]:
    name = f"{row.source} {printable(row.event_id, 80)}"
    arrival = f"{name} stored" + (f": {printable(row.type, 80)}" if row.type else "")
    if row.consumer is None:
        yield (row.id,), ("event", f"{arrival}. No consumer wants it.", "yellow")
    else:
        yield (row.id,), ("event", arrival, None)
    if row.duplicates:
        again = f"{name} came again (delivery {row.duplicates + 1}): a duplicate, so nothing runs"
        yield (row.id, row.duplicates), ("event", again, None)
    if row.trace:  # Shown once, however often the same exception is raised.
        yield (
            (row.id, row.consumer, row.trace),
            ("job", f"{name} raised in {row.consumer}\n{row.trace.strip()}", None),
        )
    if row.state == "done":
        result = f"\n{row.result}" if row.result not in (None, "null") else ""
        done = f"{name} done by {row.consumer} in {span(row.seconds or 0)}{result}"
        yield (row.id, row.consumer, row.claim), ("job", done, "green")
    elif row.state == "cancelled":
        yield (row.id, row.consumer, row.claim), ("job", f"{name} cancelled for {row.consumer}", "yellow")
