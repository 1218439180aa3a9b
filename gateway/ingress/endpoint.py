"""One request's way from its first byte to its answer."""

import time
from collections.abc import Callable, Mapping
from time import monotonic

import orjson
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway import metrics
from gateway.config import Config
from gateway.errors import Refused
from gateway.ingress.bodies import Budget, Disconnected, Hold, inflate, read_body
from gateway.ingress.keeping import Keeper
from gateway.ingress.offload import LARGE, Offload, verify
from gateway.ingress.refusals import UNKNOWN, Refusals
from gateway.intake import Router, Source
from gateway.model import Duplicate, Parcel
from gateway.payloads import JSON
from gateway.senders import Reply, Request

_JSON_HEADER = (b"content-type", JSON.encode())


class Endpoint:
    """A bare ASGI application, which spares each ack Starlette's router, request and response."""

    def __init__(
        self,
        config: Config,
        keeper: Keeper,
        refusals: Refusals,
        offload: Offload,
        probes: Mapping[str, ASGIApp],
        clock: Callable[[], float] = time.time,
    ) -> None:
        router = Router(config)
        self._sources = {}
        for name, settings in config.all_sources.items():
            config.sender(name)  # for its error, which names the key
            # Also with a trailing slash, since senders do not follow redirects.
            self._sources[f"/hooks/{name}"] = self._sources[f"/hooks/{name}/"] = Source(
                name, settings, router
            )
        self._budget = Budget(config.ingress, [source.body_limit for source in self._sources.values()])
        self._keeper = keeper
        self._refusals = refusals
        self._offload = offload
        self._probes = probes
        self._clock = clock

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        arrived = monotonic()
        source = self._sources.get(scope["path"])
        if source is None and scope["path"] in self._probes:
            return await self._probes[scope["path"]](scope, receive, send)
        headers = [_JSON_HEADER]
        hold = Hold(self._budget)
        try:
            if source is None:
                raise Refused(
                    404, "unknown_source", "No source has this path. Senders post to /hooks/SOURCE."
                )
            answer = await self._take(source, scope, receive, hold)
        except Disconnected:
            return
        except Exception as error:
            refusal = self._refusals.note(source.name if source else UNKNOWN, error, scope)
            status = refusal.status
            body = orjson.dumps({"received": False, "error": refusal.reason, "message": refusal.message})
            if status == 503:
                headers.append((b"retry-after", b"5"))
            elif status == 401 and source and source.sender.challenge:
                headers.append((b"www-authenticate", source.sender.challenge.encode()))
        else:
            if isinstance(answer, bytes):
                status, body = 200, answer
            else:
                status, body, headers = answer.status, answer.body, _reply_headers(answer)
            metrics.ACK_TIME.observe(monotonic() - arrived)
        finally:
            hold.release()
        if status != 204:
            headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _take(self, source: Source, scope: Scope, receive: Receive, hold: Hold) -> Reply | bytes:
        headers = _header_table(scope["headers"])
        body = wire = await read_body(receive, headers, source.body_limit, hold)
        if headers.get("content-encoding", "").lower() in ("gzip", "x-gzip"):
            body = await inflate(wire, source.body_limit, hold)
            if body is not wire:
                del headers["content-encoding"]
        query = scope["query_string"].decode("latin-1")
        url = (
            f"{scope['scheme']}://{headers.get('host', '')}{scope['raw_path'].decode()}{query and '?'}{query}"
        )
        request = Request(scope["method"], url, headers, body, query)
        compressed = None if body is wire else wire
        if len(body) < LARGE:
            parcel, reply = verify(source, request, compressed, self._clock())
        else:
            parcel, reply = await self._offload.verify(source, request, compressed, self._clock())
        if parcel is None:
            assert reply
            return reply
        del request  # Its parsed body, many times the size of the bytes, need not wait for the commit.
        # A crash after this and before the answer makes the sender resend, and the dedupe absorbs that.
        stored = await self._keeper.keep(parcel)
        return reply or _acknowledgement(parcel, stored)


def _header_table(pairs: list[tuple[bytes, bytes]]) -> dict[str, str]:
    table = {name.decode("latin-1"): value.decode("latin-1") for name, value in pairs}
    if len(table) == len(pairs):
        return table
    repeated: dict[str, dict[str, None]] = {}
    for name, value in pairs:
        repeated.setdefault(name.decode("latin-1"), {})[value.decode("latin-1")] = None
    return {name: ", ".join(values) for name, values in repeated.items()}


def _reply_headers(reply: Reply) -> list[tuple[bytes, bytes]]:
    headers = [(b"content-type", reply.content_type.encode())] if reply.content_type else []
    for name, value in reply.headers.items():
        if value:
            headers.append((name.encode(), value.encode("latin-1")))
    return headers


def _acknowledgement(parcel: Parcel, stored: list[Duplicate | None] | None) -> bytes:
    """`stored` is None for a spilled parcel, of which nobody knows yet whether it is a duplicate."""
    if parcel.envelope is not None:
        event_ids = [event.event_id for event in parcel.events]
        duplicate = None if stored is None else None not in stored
        return orjson.dumps({"received": True, "event_ids": event_ids, "duplicate": duplicate})
    answer = {
        "received": True,
        "event_id": parcel.events[0].event_id,
        "duplicate": stored and bool(stored[0]),
    }
    if stored and (earlier := stored[0]):
        answer["status"] = earlier.status
        if parcel.wants_result:
            results = {name: orjson.Fragment(result or "null") for name, result in earlier.results.items()}
            answer["result"] = results if len(results) > 1 else next(iter(results.values()), None)
    return orjson.dumps(answer)
