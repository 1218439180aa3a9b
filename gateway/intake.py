"""Taking events in. Requests, the spill, backfill and `job.emit` all come this way."""

import secrets
import zlib
from collections.abc import Sequence
from hashlib import blake2b
from itertools import count
from typing import Any, NamedTuple
from uuid import uuid4

import orjson

from gateway import metrics, payloads
from gateway.errors import Refused
from gateway.expressions import Scope
from gateway.model import BRACKETED, INTERNAL, Duplicate, NewEvent, NewNonce, Parcel
from gateway.routing import Router, stored_scope
from gateway.senders import Delivery, Request, Sender, SourceSettings
from gateway.store import Database, Session, events, jobs
from gateway.text import printable

__all__ = ["Receipt", "Router", "Source", "child", "id_hash", "stored_scope", "take_in", "take_in_and_admit"]

MAX_ID = 20_000  # characters that are kept; the dedupe sees all
MAX_TYPE = 500


def id_hash(event_id: str) -> int:
    digest = blake2b(event_id.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _dedupe_key(source: str, *parts: str) -> bytes:
    # Stored keys depend on this formula for as long as `dedupe_for`, so it never changes.
    text = f"{source} {len(parts[0])} {' '.join(parts)}"
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).digest()


class Source:
    """Turns what one sender delivered into rows."""

    def __init__(self, name: str, settings: SourceSettings, router: Router) -> None:
        self.name = name
        self.sender = Sender(settings)
        self.body_limit = settings.body_limit
        self._settings = settings
        self._router = router
        self._dedupe_for = settings.dedupe_window
        self._wants_result = settings.return_result
        # Unique by their random start. Neighbours share an index page, which random ids would not.
        self._envelope_ids = count(secrets.randbits(127))

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.name, self._settings, self._router)

    def parcel(self, request: Request, delivery: Delivery, origin: str = "request") -> Parcel:
        """Ids are fixed here, so a parcel that is offered twice, as after a timeout, is stored once."""
        name = self.name
        public_headers, public_query = self.sender.public(request)
        headers = orjson.dumps(public_headers).decode()
        query = payloads.dumps(public_query) if public_query else None
        # Many a batch is an array of one item. That needs no second copy, for its brackets can be put back.
        alone = delivery.batch and len(delivery.items) == 1
        bracketed = alone and request.body == b"[%b]" % delivery.items[0].scope.body
        envelope = f"{next(self._envelope_ids):032x}" if delivery.batch and not bracketed else None
        rows, generated = [], 0
        size = len(request.body) if envelope else 0
        for sent_id, dedupe, sent_type, scope, place in delivery.items:
            if sent_id is None:
                sent_id = f"generated-{uuid4()}"
                generated += 1
            event_id = printable(sent_id, MAX_ID)
            type = sent_type and printable(sent_type, MAX_TYPE)
            size += len(scope.body) + len(headers)
            rows.append(
                NewEvent(
                    id_hash(event_id),
                    _dedupe_key(name, sent_id, dedupe or ""),
                    name,
                    event_id,
                    type,
                    headers,
                    query,
                    scope.body,
                    zlib.crc32(scope.body),
                    self._dedupe_for,
                    origin,
                    envelope,
                    BRACKETED if bracketed else place,
                    None,
                    None,
                    self._router.route(name, type, scope),
                )
            )
        nonce = delivery.nonce and NewNonce(
            _dedupe_key(name, delivery.nonce.token.hex()), *delivery.nonce[1:]
        )
        whole = request.body if delivery.batch else None
        return Parcel(rows, size, whole, nonce, self._wants_result, generated)


def child(router: Router, parent: int, event_id: str, type: str, data: object) -> Parcel:
    """The event that a job emits. A checkpoint keeps it from being made twice, so it needs no window."""
    body, headers = payloads.dumps(data).encode(), {"content-type": payloads.JSON}
    type = printable(type, MAX_TYPE)
    event = NewEvent(
        id_hash=id_hash(event_id),
        dedupe_key=_dedupe_key(INTERNAL, event_id, ""),
        source=INTERNAL,
        event_id=event_id,
        type=type,
        headers=payloads.dumps(headers),
        query=None,
        body=body,
        checksum=zlib.crc32(body),
        dedupe_for=0,
        origin="emit",
        envelope=None,
        place=None,
        parent=parent,
        received_at=None,
        jobs=router.route(INTERNAL, type, Scope(body, headers, {})),
    )
    return Parcel([event], len(body))


class Receipt(NamedTuple):
    """What came of storing some parcels."""

    # For each parcel: per event, None if it is new or else what it repeats. Or why it was refused.
    answers: list[list[Duplicate | None] | Refused]
    ready: list[tuple[str, int]]  # the consumer and event of each new job that may run now
    keys: set[str]  # order keys that new jobs queue for, which the caller admits after the commit


async def take_in(
    db: Database | Session,
    parcels: Sequence[Parcel],
    *,
    will_publish: bool = False,
    count_duplicates: bool = True,
) -> Receipt:
    """A crash after this commit leaves jobs that workers or the sweeper find in Postgres."""
    results = await events.store(db, parcels, will_publish=will_publish, count_duplicates=count_duplicates)
    receipt, accepted, end = Receipt([], [], set()), [], 0
    for parcel in parcels:
        start, end = end, end + len(parcel.events)
        if parcel.nonce and results[start] == events.REUSED_NONCE:
            message = "This signature's token has already been used for other content."
            receipt.answers.append(Refused(401, "reused_token", message))
            continue
        answer: list[Duplicate | None] = []
        for event, result in zip(parcel.events, results[start:end], strict=True):
            if isinstance(result, int):
                answer.append(None)
                accepted.append(event.source)
                for job in event.jobs:
                    if job.order_key:
                        receipt.keys.add(job.order_key)
                    elif not job.error:
                        receipt.ready.append((job.consumer, result))
            else:
                answer.append(result)
                metrics.event_counter(event.source, "duplicate").inc()
                if result.conflict:
                    metrics.ODDITIES.labels(event.source, "conflict").inc()
        if parcel.generated_ids:
            metrics.ODDITIES.labels(parcel.events[0].source, "generated_id").inc(parcel.generated_ids)
        receipt.answers.append(answer)
    for source in set(accepted):
        metrics.event_counter(source, "accepted").inc(accepted.count(source))
    return receipt


async def take_in_and_admit(
    db: Database, parcels: Sequence[Parcel], *, count_duplicates: bool = True
) -> Receipt:
    """For callers that do not publish. A crash between the two commits leaves free keys for the sweeper."""
    receipt = await take_in(db, parcels, count_duplicates=count_duplicates)
    if receipt.keys:
        receipt.ready.extend(await jobs.admit(db, receipt.keys, will_publish=False))
    return receipt
