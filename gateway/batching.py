"""Group commit: whatever is submitted during one flush shares the next. A lone item never waits."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from gateway.errors import GatewayError

SMALLEST_HALF = 16  # items

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """`flush` gives a result for each item, in order.

    A `GatewayError` from it, such as an outage, fails the whole batch. Any other error is taken for
    one item's fault, and the batch is halved until that item fails alone.
    """

    def __init__(
        self, flush: Callable[[list[Item]], Awaitable[Sequence[Result]]], *, max_bytes: int = 2_000_000
    ) -> None:
        self._flush = flush
        self._max_bytes = max_bytes
        self._queue: deque[tuple[Item, int, asyncio.Future[Result]]] = deque()
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None

    def submit(self, item: Item, size: int = 0) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = self._loop.create_future()
        # Even an empty item costs something, which bounds a batch's length too.
        self._queue.append((item, size + 1000, future))
        if self._task is None:
            self._task = self._loop.create_task(self._run())
        return future

    async def _run(self) -> None:
        # Callers that are answered together come back together, and would take turns with Postgres at
        # being idle. Split in two, one half is worked on here while the other commits.
        most = max(len(self._queue) // 2, SMALLEST_HALF)
        try:
            while self._queue:
                items: list[Item] = []
                futures, room = [], self._max_bytes
                while self._queue and room > 0 and len(items) < most:
                    item, size, future = self._queue.popleft()
                    items.append(item)
                    futures.append(future)
                    room -= size
                await self._settle(items, futures)
                most = len(self._queue)
        finally:
            self._task = None

    async def _settle(self, items: list[Item], futures: list[asyncio.Future[Result]]) -> None:
        try:
            results = await self._flush(items)
        except Exception as error:
            if len(items) > 1 and not isinstance(error, GatewayError):
                half = len(items) // 2
                await self._settle(items[:half], futures[:half])
                await self._settle(items[half:], futures[half:])
                return
            for future in futures:
                if not future.done():
                    future.set_exception(error)
        else:
            for future, result in zip(futures, results, strict=True):
                if not future.done():
                    future.set_result(result)
