"""Turns a request into events. No content is refused: what cannot be taken apart is one event."""

from itertools import islice

from gateway import payloads
from gateway.errors import Refused
from gateway.expressions import Expression, ExpressionError, Scope, as_text
from gateway.senders import batches
from gateway.senders.identities import Identity, short
from gateway.senders.messages import Item, Request
from gateway.senders.presets import Preset

# Meta sends up to 1,000. SendGrid fills 768 kB, which is about 4,000 of its smallest events.
MAX_ITEMS = 10_000


class Reader:
    """A preset's way of naming events, under a source's overrides."""

    def __init__(
        self,
        preset: Preset,
        id_from: Expression | None,
        type_from: Expression | None,
        split: Expression | None,
    ) -> None:
        self._identify = preset.identify
        self._split = batches.at(split) if split else preset.split
        # Such a preset names requests, and knows nothing of the items that the source finds in them.
        self._names_requests = preset.split is None
        self._id_from = id_from
        self._type_from = type_from

    def read(self, request: Request) -> tuple[list[Item], bool]:
        """The events, and whether they are the items of a batch."""
        if self._split and (items := self._items(request, self._split)):
            return items, True
        return [self._item(request, self._identify(request), None)], False

    def _items(self, request: Request, split: batches.Split) -> list[Item]:
        pieces = list(islice(split(request), MAX_ITEMS + 1))
        if len(pieces) > MAX_ITEMS:
            raise Refused(413, "too_many_items", f"A batch may hold {MAX_ITEMS:,} items. Send smaller ones.")
        whole = tuple(map(short, self._identify(request))) if self._names_requests else None
        headers, query = request.headers, request.query
        items = []
        for number, (data, place, identity) in enumerate(pieces):
            try:
                scope = Scope(payloads.encode(data), headers, query, data)
            except TypeError:
                return []  # nested too deeply to write out again
            if whole:
                event_id, key, kind = whole
                identity = (event_id and f"{event_id}:{number}", key, kind)
            items.append(self._item(scope, identity or self._identify(scope), place))
        return items

    def _item(self, scope: Scope, identity: Identity, place: str | None) -> Item:
        event_id, key, kind = identity
        if self._id_from:
            event_id, key = _found(self._id_from, scope), None
        if self._type_from:
            kind = _found(self._type_from, scope)
        return Item(event_id, key, kind, scope, place)


def _found(expression: Expression, scope: Scope) -> str | None:
    try:
        return as_text(expression.search(scope))
    except ExpressionError:
        return None
