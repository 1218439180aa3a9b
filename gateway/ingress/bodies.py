"""Reading request bodies, within each source's limit and a bound on all that are in memory."""

import asyncio
import gzip
import zlib
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

from starlette.types import Receive

from gateway import metrics
from gateway.config.settings import IngressSettings
from gateway.errors import Refused

# Bodies that arrive slowly get only part of the budget, so that they cannot shut out the ordinary ones.
_SLOW_SHARE = 0.75
_inflater = ThreadPoolExecutor(1, "inflate")


class Disconnected(Exception):
    """The sender left before its body was complete."""


class Budget:
    def __init__(self, settings: IngressSettings, body_limits: Collection[int]) -> None:
        self.max_bytes = max([settings.max_buffered, *(2 * limit for limit in body_limits)])
        self.max_requests = settings.max_requests
        self.bytes = self.requests = 0
        metrics.BUFFERED.set_function(lambda: self.bytes)


class Hold:
    """What one request has taken from the budget."""

    __slots__ = ("_budget", "_bytes")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._bytes = 0

    def take(self, size: int, share: float = 1) -> None:
        budget = self._budget
        requests = budget.requests + (not self._bytes)
        if budget.bytes + size > budget.max_bytes * share or requests > budget.max_requests * share + 0.5:
            raise Refused(503, "overloaded", "Too many requests are in progress. Send this one again later.")
        if size:
            self._bytes += size
            budget.bytes += size
            budget.requests = requests

    def release(self) -> None:
        if self._bytes:
            self._budget.bytes -= self._bytes
            self._budget.requests -= 1


def _too_large(limit: int) -> Refused:
    return Refused(413, "too_large", f"The body is over this source's limit of {limit} bytes (max_body).")


async def read_body(receive: Receive, headers: Mapping[str, str], limit: int, hold: Hold) -> bytes:
    declared = headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > limit:
        raise _too_large(limit)
    chunks, size, more = [], 0, True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Disconnected
        chunk, more = message.get("body", b""), message.get("more_body", False)
        size += len(chunk)
        if size > limit:
            raise _too_large(limit)
        hold.take(len(chunk), _SLOW_SHARE if more else 1)
        chunks.append(chunk)
    return b"".join(chunks)


async def inflate(wire: bytes, limit: int, hold: Hold) -> bytes:
    """Gives back `wire` itself if it is not gzip after all, since it may still be authentic."""
    try:
        body = await asyncio.wrap_future(
            _inflater.submit(gzip.GzipFile(fileobj=BytesIO(wire)).read, limit + 1)
        )
    except (OSError, EOFError, zlib.error):
        return wire
    if len(body) > limit:
        raise _too_large(limit)
    hold.take(len(body), _SLOW_SHARE)
    return body
