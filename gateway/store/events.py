"""Storing events, and recognising the ones that are stored already."""

from collections.abc import Sequence
from itertools import accumulate

from gateway.model import Duplicate, NewEvent, Parcel
from gateway.store.database import Database, Session

REUSED_NONCE = 0  # in place of an id

_NO_NONCE = (None, None, None)
_EVENT_COLUMNS = len(NewEvent._fields) - 1  # all but `jobs`
_BODY = NewEvent._fields.index("body")


def columns(rows: Sequence[Sequence[object]], width: int) -> list[Sequence[object]]:
    """Rows as the parallel arrays that a query unnests. An array of nulls is left for unnest to pad."""
    arrays = list(zip(*rows, strict=True))[:width] if rows else [()] * width
    return [
        () if array and array[0] is None and array.count(None) == len(array) else array for array in arrays
    ]


async def store(
    db: Database | Session, parcels: Sequence[Parcel], *, will_publish: bool, count_duplicates: bool
) -> list[int | Duplicate]:
    """For each event of the parcels in turn: its new row's id, the event that it repeats, or REUSED_NONCE."""
    events = [event for parcel in parcels for event in parcel.events]
    envelopes = [(p.events[0].envelope, p.envelope) for p in parcels if p.events[0].envelope]
    nonces: Sequence[Sequence[object]] = ()
    if any(parcel.nonce for parcel in parcels):
        nonces = [parcel.nonce or _NO_NONCE for parcel in parcels for _ in parcel.events]
    results = await _insert(db, events, envelopes, nonces, will_publish)
    while None in results:
        wants_result = [parcel.wants_result for parcel in parcels for _ in parcel.events]
        repeats = [
            (position, event.id_hash, event.dedupe_key, event.checksum, wants_result[position])
            for position, event in enumerate(events)
            if results[position] is None
        ]
        for position, conflict, status, consumers, values in await db.fetch(
            "count_duplicates", *columns(repeats, 5), count_duplicates
        ):
            results[position] = Duplicate(
                status, conflict, dict(zip(consumers or (), values or (), strict=True))
            )
        # What is left met a key that had expired, so it is new after all.
        if left := [position for position, *_ in repeats if results[position] is None]:
            ids = await _insert(db, [events[position] for position in left], envelopes, (), will_publish)
            for position, new_id in zip(left, ids, strict=True):
                results[position] = new_id
    return results  # type: ignore[return-value]


async def _insert(
    db: Database | Session,
    events: list[NewEvent],
    envelopes: Sequence[Sequence[object]],
    nonces: Sequence[Sequence[object]],
    will_publish: bool,
) -> list[int | Duplicate | None]:
    jobs = [(position, *job) for position, event in enumerate(events, 1) for job in event.jobs]
    fields = columns(events, _EVENT_COLUMNS)
    bodies = [event.body for event in events]
    sizes = fields[_BODY] = list(map(len, bodies))
    ids: list[int | Duplicate | None] = await db.value(
        "insert_events",
        *fields,
        *columns(jobs, 5),
        *columns(envelopes, 2),
        will_publish,
        b"".join(bodies),
        list(accumulate(sizes)),
        *columns(nonces, 3),
    )
    return ids


async def read_envelope(db: Database, event: int) -> tuple[bytes, str | None] | None:
    rows = await db.fetch("read_envelope", event)
    return (rows[0]["body"], rows[0]["place"]) if rows else None
