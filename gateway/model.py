"""The records that pass between the gateway's parts. Field order matches the queries that take them."""

from datetime import datetime
from typing import NamedTuple

# Source names that no configuration may define.
INTERNAL = "internal"  # events made by `job.emit`
CANARY = "canary"  # probes that take a slot without running the handler

# The `place` of an item whose envelope is its own body in square brackets, and so is not stored.
# In JMESPath it means the whole envelope. The query `read_envelope` holds the same text.
BRACKETED = "@"

# A job whose lease ran out this many times in a row may be what kills its worker.
# The queries and the index `jobs_suspect` hold the same number.
SUSPECT_AFTER = 2


class NewJob(NamedTuple):
    consumer: str
    order_key: str | None = None
    version: str | None = None
    error: str | None = None  # an expression raised, so the job starts out failed


class NewEvent(NamedTuple):
    id_hash: int
    dedupe_key: bytes
    source: str
    event_id: str
    type: str | None
    headers: str
    query: str | None
    body: bytes
    checksum: int
    dedupe_for: float
    origin: str
    envelope: str | None
    place: str | None
    parent: int | None
    received_at: float | None  # only for a spilled event; the others get Postgres's time
    jobs: tuple[NewJob, ...]


class NewNonce(NamedTuple):
    token: bytes
    digest: bytes
    keep_for: float


class Parcel(NamedTuple):
    """The events of one request, which are stored together or not at all."""

    events: list[NewEvent]
    size: int
    envelope: bytes | None = None
    nonce: NewNonce | None = None
    wants_result: bool = False
    generated_ids: int = 0  # how many of the events came without an id


class Duplicate(NamedTuple):
    """What is known of the stored event that a delivery turned out to repeat."""

    status: str
    conflict: bool
    results: dict[str, str | None]  # JSON by consumer, if the parcel asked


class Claim(NamedTuple):
    """The right to run one job, and to record what came of it, until someone else claims it."""

    event: int
    consumer: str
    number: int
    run: int
    attempts: int
    lost_claims: int
    age: float  # seconds since the job first started
    waited: float = 0.0
    stale: bool = False
    event_id: str = ""
    source: str = ""
    type: str | None = None
    headers: str | None = None
    query: str | None = None
    body: bytes | None = None
    received_at: datetime | None = None


class Outcome(NamedTuple):
    """How a claim ended, and what becomes of its job."""

    event: int
    consumer: str
    claim: int
    ending: str
    state: str
    spends_attempt: bool
    delay: float = 0.0
    lost_claims: int = 0
    result: str | None = None
    error_step: str | None = None
    error_kind: str | None = None
    error: str | None = None
    trace: str | None = None


class Step(NamedTuple):
    event: int
    consumer: str
    claim: int
    name: str
    occurrence: int
    seconds: float
    result: str


class Refusal(NamedTuple):
    source: str
    reason: str
    status: int
    message: str
    method: str
    path: str
    client: str
    user_agent: str
    header_names: str
    age: float = 0.0  # seconds since it was refused
