"""One POST on behalf of a job, whose answer decides whether the job goes on, waits, retries or fails."""

import asyncio
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import httpx2

from gateway import Fail, Snooze, outbound

MAX_ANSWER = 1_000_000  # bytes; the rest of an answer is not read
# n8n answers 404 while it starts and while a workflow is switched off.
_PASSING = (404, 408, 429)


class Unreachable(Exception):
    """The request got no answer. It may have arrived."""


class TemporaryRefusal(Exception):
    """The answer was an error that may pass."""


class Answer(NamedTuple):
    status: int
    body: bytes


@lru_cache(maxsize=1)
def _client(loop: asyncio.AbstractEventLoop) -> tuple[httpx2.AsyncClient, asyncio.Task[None]]:
    """One client for all jobs, and the task that closes it when the loop ends and cancels what is left."""
    # `concurrency` bounds the connections. An idle one is dropped before Node.js drops it, after 5 s.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=2)
    timeout = httpx2.Timeout(None, connect=10)
    client = outbound.client(timeout, limits=limits, headers={"Accept-Encoding": "identity"})

    async def close_at_exit() -> None:
        try:
            await loop.create_future()
        finally:
            await client.aclose()

    return client, loop.create_task(close_at_exit())


async def post(
    url: str, body: bytes, headers: Mapping[str, str], timeout: float | None, *, snooze: float | None = None
) -> Answer:
    """Returns a 2xx answer. Anything else raises what the job should do about it.

    A 429 that names no time waits for `snooze` seconds, or without that is an error like a 5xx.
    """
    client, _ = _client(asyncio.get_running_loop())
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    response, received = None, bytearray()
    try:
        async with (
            asyncio.timeout(timeout),
            client.stream("POST", url, content=body, headers=encoded) as response,
        ):
            async for chunk in response.aiter_bytes():
                received += chunk
                if len(received) > MAX_ANSWER:
                    break
    except (httpx2.RequestError, TimeoutError) as error:
        # Once the status has come, it counts. Sending again for a broken body would repeat the effect.
        if response is None:
            raise Unreachable(outbound.describe_failure(url, error)) from None
    assert response is not None
    status, answer = response.status_code, bytes(received[:MAX_ANSWER])
    if response.is_success:
        return Answer(status, answer)
    if status == 429:
        if (told := outbound.retry_after(response)) is not None:
            raise Snooze(max(told, 1))
        if snooze:
            raise Snooze(snooze)
    problem = outbound.describe(response, answer)
    if status in _PASSING or status >= 500:
        raise TemporaryRefusal(problem)
    if status < 400:
        raise Fail(f"{problem} (a redirect is never followed: configure the final URL)")
    raise Fail(problem)
