"""What a check says when it fails."""

from dataclasses import dataclass
from enum import StrEnum

from gateway.store.ledger import Account


class Kind(StrEnum):
    FAILURE = "failure"
    STALLED = "stalled"
    BLOCKED = "blocked"
    WORKERS = "workers"
    SWEEPER = "sweeper"
    POSTGRES = "postgres"
    RABBITMQ = "rabbitmq"
    SPILL = "spill"
    REFUSED = "refused"
    SILENT = "silent"
    DRIFT = "drift"
    CHANNEL = "channel"
    MONITOR = "monitor"
    MONITORS = "monitors"


def key_of(kind: Kind, subject: str = "", *likeness: str) -> str:
    """Each part ends in a tab, so a shorter key is a prefix of just those that belong under it."""
    return "".join(f"{part}\t" for part in (kind, subject, *likeness))


def kind_of(key: str) -> str:
    return key.partition("\t")[0]


@dataclass(frozen=True)
class Finding:
    kind: Kind
    title: str
    detail: str
    fix: str
    confirm_after: float  # how long the check must keep failing before it counts
    subject: str = ""
    likeness: tuple[str, ...] = ()  # tells apart the problems of one kind and subject
    error: str | None = None
    affected: int = 1
    # A muted finding keeps its incident open, but neither opens one nor reminds anyone of it:
    # another incident explains it, its consumer is paused, or it is not serious yet.
    muted: bool = False

    @property
    def key(self) -> str:
        return key_of(self.kind, self.subject, *self.likeness)

    @property
    def account(self) -> Account:
        return Account(self.title, self.detail, self.error, self.fix, self.affected)
