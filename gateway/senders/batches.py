"""How requests that hold several events come apart. One that yields no piece is a single event."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gateway.expressions import Expression, ExpressionError, Scope, as_text
from gateway.senders.fields import dig, listed
from gateway.senders.identities import Identity, hashed, short


class Piece(NamedTuple):
    data: Any
    place: str | None = None
    identity: Identity | None = None  # where it depends on more than the item


Split = Callable[[Scope], Iterator[Piece]]


def at(expression: Expression) -> Split:
    """The items of the list that an expression finds."""
    holder = expression.holder

    def split(request: Scope) -> Iterator[Piece]:
        try:
            found = expression.search(request)
        except ExpressionError:
            return
        if isinstance(found, list):
            for item in found:
                yield Piece(item, holder)

    return split


def adyen(request: Scope) -> Iterator[Piece]:
    for holder in listed(request.data, "notificationItems"):
        yield Piece(dig(holder, "NotificationRequestItem") or holder)


# What a Messenger or Instagram item holds, and the webhook field that subscribes to it.
_MESSAGING_TYPES = {
    "message": "messages",
    "postback": "messaging_postbacks",
    "delivery": "message_deliveries",
    "read": "message_reads",
    "reaction": "message_reactions",
    "message_edit": "message_edits",
    "referral": "messaging_referrals",
    "optin": "messaging_optins",
}


def meta(request: Scope) -> Iterator[Piece]:
    """Meta may regroup a batch when it retries, so an item's name never depends on its neighbours."""
    product = _name(dig(request.data, "object"))
    for number, entry in enumerate(listed(request.data, "entry")):
        place, account, time = f"entry[{number}]", _name(dig(entry, "id")), _name(dig(entry, "time"))
        changes = listed(entry, "changes")
        messaging, standby = listed(entry, "messaging"), listed(entry, "standby")
        for position, change in enumerate(changes):
            yield from _meta_change(change, (account, time), place, position)
        for item in messaging:
            yield Piece(item, place, _messaging_identity(item, account))
        for item in standby:
            yield Piece(item, place, (_content_id("standby", account, item), None, "standby"))
        if not (changes or messaging or standby):
            kind = as_text(dig(entry, "field")) or product
            yield Piece(entry, None, (_content_id(kind, entry), None, kind))


def _meta_change(change: Any, origin: tuple[str | None, ...], place: str, position: int) -> Iterator[Piece]:
    field, value = as_text(dig(change, "field")), dig(change, "value")
    messages, statuses = listed(value, "messages"), listed(value, "statuses")
    if field not in ("messages", None) or not (messages or statuses):
        yield Piece(change, place, (_content_id(*origin, change), None, field))
        return
    place = f"{place}.changes[{position}].value"
    for message in messages:
        yield Piece(message, place, (as_text(dig(message, "id")), None, "messages"))
    for item in statuses:
        message_id, status = as_text(dig(item, "id")), as_text(dig(item, "status"))
        event_id = message_id and status and f"{message_id}:{status}"
        # In a group, each member has statuses of their own. The field that names the member varies.
        member = event_id and as_text([[name, item[name]] for name in sorted(item) if "recipient" in name])
        yield Piece(item, place, (event_id, member, "statuses"))


def _messaging_identity(item: Any, account: str | None) -> Identity:
    mid = as_text(dig(item, "message", "mid"))
    if mid is None:
        held = (kind for name, kind in _MESSAGING_TYPES.items() if dig(item, name) is not None)
        return _content_id(account, item), None, next(held, "messaging")
    message = item["message"]
    # An echo and a deletion repeat the mid. A bot that took an echo for a message would answer itself.
    if message.get("is_deleted"):
        return f"{mid}:deleted", None, "messages"
    if message.get("is_echo"):
        return f"{mid}:echo", None, "message_echoes"
    return mid, None, "messages"


def _name(value: Any) -> str | None:
    return short(as_text(value))


def _content_id(*parts: Any) -> str:
    return hashed(*map(as_text, parts))
