import asyncio
import inspect
import time


async def until(condition, timeout=60):
    """Call `condition`, sync or async, until it gives something truthy, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"{getattr(condition, '__name__', condition)} is still {value!r} after {timeout} s"
            )
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.1)
