"""The format of a request that waits in RabbitMQ for Postgres. Every release reads all earlier versions.

Version 1 is one line of JSON, then the envelope and the events' bodies, byte for byte and end to end.
It holds the jobs that routing chose, so the sweeper needs no secret and verifies nothing again.
"""

import time
import zlib
from io import BytesIO

import orjson

from gateway.model import NewEvent, NewJob, NewNonce, Parcel

VERSION = 1
MAX_SIZE = 16 * 2**20  # what RabbitMQ 4 takes by default


def pack(parcel: Parcel) -> bytes:
    nonce = parcel.nonce
    head = {
        "version": VERSION,
        "received_at": time.time(),
        "envelope_size": None if parcel.envelope is None else len(parcel.envelope),
        "nonce": nonce and [nonce.token.hex(), nonce.digest.hex(), nonce.keep_for],
        "generated_ids": parcel.generated_ids,
        "events": [
            {
                "id_hash": event.id_hash,
                "dedupe_key": event.dedupe_key.hex(),
                "dedupe_for": event.dedupe_for,
                "source": event.source,
                "event_id": event.event_id,
                "type": event.type,
                "headers": event.headers,
                "query": event.query,
                "envelope": event.envelope,
                "place": event.place,
                "size": len(event.body),
                "jobs": [job._asdict() for job in event.jobs],
            }
            for event in parcel.events
        ],
    }
    return b"".join([orjson.dumps(head), b"\n", parcel.envelope or b"", *(e.body for e in parcel.events)])


def unpack(message: bytes) -> Parcel:
    """Raises ValueError for a message that this release cannot read."""
    stream = BytesIO(message)
    try:
        head = orjson.loads(stream.readline())
        if head["version"] != VERSION:
            raise ValueError(f"it has format version {head['version']}, so it needs a later release")
        envelope = None if head["envelope_size"] is None else stream.read(head["envelope_size"])
        events = []
        for fields in head["events"]:
            body = stream.read(fields.pop("size"))
            fields["dedupe_key"] = bytes.fromhex(fields["dedupe_key"])
            fields["jobs"] = tuple(NewJob(**job) for job in fields["jobs"])
            fields |= {"origin": "spill", "parent": None, "received_at": head["received_at"]}
            events.append(NewEvent(**fields, body=body, checksum=zlib.crc32(body)))
        nonce = None
        if head["nonce"]:
            token, digest, keep_for = head["nonce"]
            nonce = NewNonce(bytes.fromhex(token), bytes.fromhex(digest), keep_for)
        return Parcel(events, len(message), envelope, nonce, False, head["generated_ids"])
    except (KeyError, TypeError, AttributeError, orjson.JSONDecodeError):
        raise ValueError("it is not a spilled request") from None
