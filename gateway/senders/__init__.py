"""What each webhook sender does: how it signs, what names an event, and which answers it needs.

`presets` is the table of senders, written over `schemes` (signing and verifying), `identities` (ids and
types), `batches` and `handshakes`. A `Sender` joins a preset to one source's settings. Nothing here does I/O.
"""

from gateway.senders.messages import Delivery, Item, Nonce, Reply, Request
from gateway.senders.presets import PRESETS
from gateway.senders.reading import MAX_ITEMS
from gateway.senders.sender import Sender
from gateway.senders.settings import SourceSettings

__all__ = [
    "MAX_ITEMS",
    "PRESETS",
    "Delivery",
    "Item",
    "Nonce",
    "Reply",
    "Request",
    "Sender",
    "SourceSettings",
]
