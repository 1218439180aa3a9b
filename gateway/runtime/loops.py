"""A loop is one pass, repeated. The waiting and the errors are dealt with here."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from gateway.errors import SchemaError, Unavailable
from gateway.runtime.logs import log


async def pause(seconds: float, unless: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await unless.wait()


async def repeat(
    one_pass: Callable[[], Awaitable[object]], interval: float, stop: asyncio.Event | None = None
) -> None:
    """Run a pass every `interval`, or at once after one that returns True because it left work undone."""
    stop = stop or asyncio.Event()
    while not stop.is_set():
        try:
            if await one_pass() is True:
                await asyncio.sleep(0)
                continue
        except (Unavailable, SchemaError) as error:
            log.debug("A pass met an outage", error=error)  # An `Outage` has logged it for people.
        except Exception as error:
            log.error("A pass failed, and will be tried again", exc_info=error)
            await pause(1, stop)
        await pause(interval, stop)


@asynccontextmanager
async def background(*coroutines: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Run endless loops for as long as the block lasts."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    for task in tasks:
        task.add_done_callback(_report_death)
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _report_death(task: asyncio.Task[object]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("A loop ended with an error. Start this process again.", exc_info=error)
