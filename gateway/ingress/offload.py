"""Verifying and routing a request: on the event loop, or for a large one, beside it.

A thread can hash a large body. Parsing holds the interpreter's lock throughout, so that needs a process.
"""

import asyncio
import multiprocessing
import os
import signal
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from time import monotonic
from typing import NoReturn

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


class _NeedsParsing(BaseException):
    """Not an Exception, which the reading of a sender's content would take for that content's fault."""


class _Unparsed(Request):
    @property
    def data(self) -> NoReturn:
        raise _NeedsParsing


class Offload:
    """The process starts when it is first needed, and ends when idle to give its memory back."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._used_at = 0.0

    async def verify(
        self, source: Source, request: Request, compressed: bytes | None, now: float
    ) -> Verified:
        parts = (request.method, request.url, request.headers, request.body, request.query_string)
        with suppress(_NeedsParsing):
            return await asyncio.to_thread(verify, source, _Unparsed(*parts), compressed, now)
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _live_as_long_as_parent)
        self._used_at = monotonic()
        try:
            call = self._pool.submit(_verify_parts, source, parts, compressed, now)
            parcel, reply = await asyncio.wrap_future(call)
        except BrokenExecutor:
            self.end()
            raise Refused(
                503, "overloaded", "There was not enough memory for this body. Send it again."
            ) from None
        return parcel and _with_body(parcel, request.body), reply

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
    parcel, reply = verify(source, Request(*parts), compressed, now)
    return parcel and _with_body(parcel, b""), reply  # The parent has it already.


def _with_body(parcel: Parcel, body: bytes) -> Parcel:
    if parcel.envelope is not None:
        return parcel._replace(envelope=body)
    return parcel._replace(events=[parcel.events[0]._replace(body=body)])


def _live_as_long_as_parent() -> None:
    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent drains.
    threading.Thread(target=follow, daemon=True).start()
