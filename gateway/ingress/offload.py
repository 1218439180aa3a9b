"""Verifying and routing a request: on the event loop, or for a large one, in a process of its own.

A thread would not do, because parsing JSON holds the interpreter's lock from start to end.
"""

import asyncio
import multiprocessing
import os
import signal
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from time import monotonic

from gateway.errors import Refused
from gateway.intake import Source
from gateway.model import Parcel
from gateway.senders import Reply, Request

LARGE = 250_000  # bytes. Below this, even the most awkward body takes under 50 ms.
_IDLE_SECONDS = 120

Verified = tuple[Parcel | None, Reply | None]  # what to store, and the answer if the sender needs its own


def verify(source: Source, request: Request, compressed: bytes | None, now: float) -> Verified:
    try:
        received = source.sender.receive(request, now)
    except Refused as refusal:
        if compressed is None or refusal.reason != "bad_signature":
            raise
        request.signed = compressed  # Some senders sign before they compress, and some after.
        received = source.sender.receive(request, now)
    if isinstance(received, Reply):
        return None, received
    return source.parcel(request, received), received.reply


class Offload:
    """The process starts when it is first needed, and ends when idle to give its memory back."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._used_at = 0.0

    async def verify(
        self, source: Source, request: Request, compressed: bytes | None, now: float
    ) -> Verified:
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _live_as_long_as_parent)
        self._used_at = monotonic()
        parts = (request.method, request.url, request.headers, request.body, request.query_string)
        try:
            return await asyncio.wrap_future(self._pool.submit(_verify_parts, source, parts, compressed, now))
        except BrokenExecutor:
            self.end()
            raise Refused(
                503, "overloaded", "There was not enough memory for this body. Send it again."
            ) from None

    async def end_if_idle(self) -> None:
        if monotonic() - self._used_at > _IDLE_SECONDS:
            self.end()

    def end(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False)
            self._pool = None


def _verify_parts(
    source: Source, parts: tuple[str, str, dict[str, str], bytes, str], compressed: bytes | None, now: float
) -> Verified:
    return verify(source, Request(*parts), compressed, now)


def _live_as_long_as_parent() -> None:
    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent drains.
    threading.Thread(target=follow, daemon=True).start()
