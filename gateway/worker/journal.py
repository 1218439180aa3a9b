"""A running job's steps, transactions and children, each recorded under the claim's fence."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any, TypeVar

import jmespath

from gateway import intake, payloads
from gateway.errors import Fail, SchemaError, Unavailable
from gateway.job import Envelope
from gateway.model import Claim, Step
from gateway.store import Session, events, jobs, transactions
from gateway.text import printable
from gateway.worker.code import is_async
from gateway.worker.services import Services, persistently

MAX_RESULT = 10_000_000  # characters of JSON
Result = TypeVar("Result")
StepId = tuple[str, int]  # the name, and which call with that name


class Interrupted(BaseException):
    """Raised in a handler that may not go on: its claim is gone, or it was told to stop."""


class UnstorableResult(Fail):
    """Trying again would only repeat the work."""


def encode(result: object) -> str:
    try:
        text = payloads.dumps(result)
    except TypeError as error:
        raise UnstorableResult(f"The result was not recorded: {error}") from None
    if len(text) > MAX_RESULT:
        raise UnstorableResult(f"The result is over the limit of {MAX_RESULT} characters of JSON")
    return text


class Journal:
    def __init__(self, services: Services, claim: Claim, lease: float) -> None:
        self.closed = False  # No step starts once this is set.
        self.active: list[str] = []  # the steps in progress
        self.threads: set[asyncio.Future[Any]] = set()
        self.pending: set[asyncio.Future[Any]] = set()  # work that outlasts a cancelled handler
        self.calls_from_threads: set[Future[Any]] = set()  # on which a handler's thread waits for us
        self.answered_at = 0.0  # when the latest of them returned
        self._services = services
        self._claim = claim
        self._lease = lease
        self._calls: dict[str, int] = {}
        self._recorded: dict[StepId, str] | None = {} if claim.number == 1 else None
        self._raised: list[tuple[BaseException, str]] = []

    def step_that_raised(self, error: BaseException) -> str:
        causes = [error, error.__cause__, error.__context__]
        return next((name for raised, name in self._raised if any(raised is c for c in causes)), "handler")

    async def in_thread(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A thread cannot be cancelled, so the job is not over until it has ended."""
        future = self._services.in_thread(function, *args, **kwargs)
        self.threads.add(future)
        future.add_done_callback(self.threads.discard)
        return await self._outlasting(future)

    async def step(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        async def perform(step: StepId, began: float) -> str:
            if not callable(function):
                raise Fail("Pass job.step the function and its arguments, not the result of calling it")
            if is_async(function):
                value = function(*args, **kwargs)
            else:
                text, value = await self._outlasting(perform_in_thread(step, began))
                if text is not None:
                    return text
            return await self._outlasting(self._record(step, began, encode(await value)))

        async def perform_in_thread(step: StepId, began: float) -> tuple[str | None, Any]:
            """What a thread finishes is recorded even if the handler has timed out meanwhile."""
            value = await self.in_thread(function, *args, **kwargs)
            if inspect.isawaitable(value):  # from a lambda around an async call
                return None, value
            return await self._record(step, began, encode(value)), None

        return await self._once(name, perform)

    def step_in_thread(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        step, text = self.call_from_thread(self._begin, name)
        if text is None:
            with self._performing(step[0]):
                began, value = monotonic(), function(*args, **kwargs)
                if inspect.isawaitable(value):
                    waiting = asyncio.wait_for(value, None)
                    value = asyncio.run_coroutine_threadsafe(waiting, self._services.loop).result()
                text = self.call_from_thread(self._record, step, began, encode(value))
        return payloads.loads(text)

    def call_from_thread(self, method: Callable[..., Any], *args: Any) -> Any:
        call = asyncio.run_coroutine_threadsafe(method(*args), self._services.loop)
        self.calls_from_threads.add(call)
        try:
            result, self.answered_at = call.result(), monotonic()
            return result
        finally:
            self.calls_from_threads.discard(call)

    async def transaction(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        async def write(session: Session) -> object:
            writing = function(session.connection, *args, **kwargs)
            if not inspect.isawaitable(writing):
                raise Fail("job.transaction needs an `async def` function, since the connection is asyncpg's")
            return await writing

        return await self._once(name, partial(self._commit_once, write))

    async def emit(self, type: str, data: object, key: Callable[[str], str]) -> str:
        services, receipts = self._services, []

        async def perform(step: StepId, began: float) -> str:
            event_id = key(f"\0emit {step}")
            encode(data)
            parcel = intake.child(services.router, self._claim.event, event_id, str(type), data)

            async def write(session: Session) -> str:
                receipts.append(await intake.take_in(session, [parcel]))
                return event_id

            text = await self._commit_once(write, step, began)
            # A crash here leaves the child's jobs in Postgres, where workers and the sweeper find them.
            for receipt in receipts:
                services.offer(receipt.ready)
                if receipt.keys:
                    with suppress(Unavailable, SchemaError):
                        services.offer(await jobs.admit(services.db, receipt.keys, will_publish=False))
            return text

        return str(await self._once(f"emit {type}", perform))

    async def envelope(self) -> Envelope | None:
        found = await persistently(partial(events.read_envelope, self._services.db, self._claim.event))
        if found is None:
            return None
        body, place = found
        data = payloads.parse_body(body, None)
        return Envelope(body, data, jmespath.search(place, data) if place else data)

    async def _once(self, name: str, perform: Callable[[StepId, float], Awaitable[str]]) -> Any:
        step, text = await self._begin(name)
        if text is None:
            with self._performing(step[0]):
                text = await perform(step, monotonic())
        return payloads.loads(text)

    async def _begin(self, name: str) -> tuple[StepId, str | None]:
        """The step that this call is, and its result if an earlier attempt recorded one."""
        if self.closed:
            raise Interrupted
        if not isinstance(name, str):
            raise Fail('A step needs its name first, as in job.step("email", send, order)')
        name = printable(name, 300)
        occurrence = self._calls[name] = self._calls.get(name, 0) + 1
        if self._recorded is None:
            self._recorded = await persistently(partial(jobs.read_steps, self._services.db, self._claim))
        return (name, occurrence), self._recorded.get((name, occurrence))

    @contextmanager
    def _performing(self, name: str) -> Iterator[None]:
        self.active.append(name)
        try:
            yield
        except Exception as error:
            self._raised.append((error, name))
            raise
        finally:
            self.active.remove(name)

    async def _outlasting(self, work: Awaitable[Result]) -> Result:
        future = asyncio.ensure_future(work)
        self.pending.add(future)
        future.add_done_callback(self.pending.discard)
        # Once the handler is cancelled nobody awaits this, and asyncio would log its error as a bug.
        future.add_done_callback(lambda _: future.cancelled() or future.exception())
        return await asyncio.shield(future)

    async def _record(self, step: StepId, began: float, text: str) -> str:
        # A crash before this commit repeats the step.
        row = Step(*self._claim[:3], *step, monotonic() - began, text)
        if await self._services.steps.submit(row, len(text)) is None:
            raise Interrupted
        return text

    async def _commit_once(
        self, write: Callable[[Session], Awaitable[object]], step: StepId, began: float
    ) -> str:
        async def checkpointed(session: Session) -> Step:
            text = encode(await write(session))
            return Step(*self._claim[:3], *step, monotonic() - began, text)

        services = self._services
        text = await transactions.commit_once(services.user_db, self._claim, step, checkpointed, self._lease)
        if text is None:
            raise Interrupted
        return text
