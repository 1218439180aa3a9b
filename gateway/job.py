"""What a handler is given."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar
from uuid import UUID, uuid5

import orjson

from gateway import payloads
from gateway.errors import Fail
from gateway.model import Claim

_KEYS = UUID("5d3c8c1e-7f0b-4c59-9a41-6a1f4be0d7a2")  # Outside systems hold keys made from it.
Result = TypeVar("Result")
Call = Coroutine[Any, Any, Result]


class Event:
    """One thing that a sender said. An item of a batch is an event of its own."""

    id: str
    source: str
    type: str | None
    body: bytes
    received_at: datetime

    def __init__(self, claim: Claim) -> None:
        assert claim.received_at
        self.id = claim.event_id
        self.source = claim.source
        self.type = claim.type
        self.body = claim.body or b""
        self.received_at = claim.received_at
        self._claim = claim
        self._data: tuple[Any] | None = None

    @property
    def data(self) -> Any:
        """The parsed JSON, a dict for a form, or None when the body is neither."""
        # Python 3.11's cached_property has one lock for all instances, on which threads would queue.
        if self._data is None:
            self._data = (payloads.parse_body(self.body, self.headers.get("content-type")),)
        return self._data[0]

    @cached_property
    def headers(self) -> Mapping[str, str]:
        """By lower-case name, without credentials."""
        return dict(orjson.loads(self._claim.headers or "{}"))

    @cached_property
    def query(self) -> Mapping[str, str]:
        return dict(orjson.loads(self._claim.query or "{}"))

    def __repr__(self) -> str:
        return f"Event(source={self.source!r}, id={self.id!r}, type={self.type!r})"


class Envelope(NamedTuple):
    """The whole request that an item of a batch came in."""

    body: bytes
    data: Any
    holder: Any  # the part of `data` around this item, such as a WhatsApp change with its contacts


class Journal(Protocol):
    """The worker's side of a job, which records what the job does."""

    async def step(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...
    async def transaction(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...
    async def emit(self, type: str, data: object, key: Callable[[str], str]) -> str: ...
    async def envelope(self) -> Envelope | None: ...
    def step_in_thread(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...
    def call_from_thread(self, method: Callable[..., Any], *args: Any) -> Any: ...


class _BaseJob:
    event: Event
    consumer: str
    attempt: int  # counts from 1
    options: Mapping[str, Any]  # the consumer's `options`
    state: Any  # what the worker's lifespan yielded

    def __init__(self, claim: Claim, options: Mapping[str, Any], state: Any, journal: Journal) -> None:
        self.event = Event(claim)
        self.consumer = claim.consumer
        self.attempt = claim.attempts + 1
        self.options = options
        self.state = state
        self._claim = claim
        self._journal = journal
        self._unawaited: dict[object, tuple[str, str]] = {}

    def idempotency_key(self, name: str = "") -> str:
        """A UUID that is the same on every attempt, and differs by job, by name and after a replay."""
        claim = self._claim
        received = self.event.received_at.isoformat(timespec="microseconds")
        return str(uuid5(_KEYS, ascii([claim.event, received, claim.consumer, claim.run, name])))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.consumer!r}, {self.event!r}, attempt={self.attempt})"


class Job(_BaseJob):
    """One consumer's work on one event, as an `async def` handler gets it."""

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Call[Any]:
        """Call `function` unless an earlier attempt did, and return its result as it reads back from JSON.

        A crash between the call and its record repeats the call. A plain function runs in a thread.
        """
        return self._expect("step", name, function, args, kwargs)

    def transaction(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Call[Any]:
        """A step whose writes commit exactly once: `await function(connection, *args)`, on asyncpg."""
        return self._expect("transaction", name, function, args, kwargs)

    def emit(self, type: str, data: object) -> Call[str]:
        """Create an event on the source "internal", once, and return its id without waiting for its jobs."""
        return self._expect("emit", type, data, self.idempotency_key)

    async def envelope(self) -> Envelope | None:
        """None unless the event was an item of a batch."""
        return await self._journal.envelope()

    def _expect(self, method: str, name: str, *args: Any) -> Call[Any]:
        """The journal's `method` as a coroutine, which is listed until it begins."""

        async def begin() -> Any:
            del self._unawaited[ticket]
            return await getattr(self._journal, method)(name, *args)

        ticket, begin.__qualname__ = object(), f"Job.{method}"  # as Python's warnings will call it
        self._unawaited[ticket] = method, name
        return begin()


class MissingAwait(Fail):
    """Otherwise the job would be done, and its work would not."""


async def call_handler(handler: Callable[[Job], Awaitable[Any]], job: Job) -> Any:
    result = await handler(job)
    for method, name in job._unawaited.values():
        raise MissingAwait(f"job.{method}({name!r}, …) never ran. Write `await` before it.")
    return result


class SyncJob(_BaseJob):
    """What a plain `def` handler gets. Its methods are those of `Job`, but block."""

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """`function` runs in the handler's own thread, and so on its database connection."""
        return self._journal.step_in_thread(name, function, args, kwargs)

    def emit(self, type: str, data: object) -> str:
        return str(self._journal.call_from_thread(self._journal.emit, type, data, self.idempotency_key))

    def envelope(self) -> Envelope | None:
        envelope: Envelope | None = self._journal.call_from_thread(self._journal.envelope)
        return envelope
