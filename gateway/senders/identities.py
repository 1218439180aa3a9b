"""How events are named. Each function gives an event's id, dedupe key and type, and never raises.

Where it is not certain that a sender's id tells all its events apart, the key takes in more: running a
repeat is a smaller harm than dropping an event.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from gateway import payloads
from gateway.expressions import Expression, Scope, as_text
from gateway.senders.fields import dig

Identity = tuple[str | None, str | None, str | None]
Identify = Callable[[Scope], Identity]


def by(id_from: str | None, type_from: str | None) -> Identify:
    """The id and type at two plain paths."""
    find_id, find_type = (Expression(path).search if path else _nothing for path in (id_from, type_from))
    return lambda scope: (as_text(find_id(scope)), None, as_text(find_type(scope)))


def _nothing(scope: Scope) -> None:
    return None


def hashed(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def short(text: str | None) -> str | None:
    """For text that every item of a batch repeats. At any length, a batch could cost its size squared."""
    return hashed(text) if text and len(text) > 200 else text


def woocommerce(scope: Scope) -> Identity:
    # Its delivery id is shared by everything that one webhook sends within a second.
    topic = scope.headers.get("x-wc-webhook-topic")
    return hashed(scope.headers.get("x-wc-webhook-source"), topic, scope.digest), None, as_text(topic)


def gitlab(scope: Scope) -> Identity:
    header = scope.headers.get
    return as_text(header("webhook-id") or header("idempotency-key")), None, as_text(header("x-gitlab-event"))


def telegram(scope: Scope) -> Identity:
    update = scope.data
    if not isinstance(update, dict):
        return None, None, None
    return (
        as_text(update.get("update_id")),
        None,
        next((name for name in update if name != "update_id"), None),
    )


def slack(scope: Scope) -> Identity:
    data = scope.data
    if isinstance(interaction := dig(data, "payload"), str):
        with suppress(ValueError):
            data = payloads.loads(interaction)
    kind = as_text(dig(data, "event", "type") or dig(data, "type"))
    # Commands and interactions have no id, but each has a trigger of its own.
    return as_text(dig(data, "event_id") or dig(data, "trigger_id")), None, kind


def twilio(scope: Scope) -> Identity:
    fields = scope.data if scope.body else dict(scope.query)
    sid = as_text(dig(fields, "MessageSid") or dig(fields, "CallSid"))
    if sid is None:
        return None, None, None
    if status := as_text(fields.get("MessageStatus")):
        return f"{sid}:{status}", None, None
    # One call's recordings and key presses share its sid and status, as do one chat message's edits.
    status = as_text(fields.get("CallStatus"))
    event_id = f"{sid}:{status}" if status else sid
    return event_id, hashed(scope.digest, *scope.query.items()), None


def hubspot(scope: Scope) -> Identity:
    item = scope.data
    if not isinstance(item, dict):
        return None, None, None
    # Its eventId is not unique, and attemptNumber is all that a retry changes.
    try:
        content = payloads.encode(sorted({**item, "attemptNumber": 0}.items()))
    except TypeError:
        content = scope.body  # nested too deeply to write out again
    return (
        as_text(item.get("eventId")),
        hashlib.sha256(content).hexdigest(),
        as_text(item.get("subscriptionType")),
    )


def mailgun(scope: Scope) -> Identity:
    event = dig(scope.data, "event-data")
    event_id, time = as_text(dig(event, "id")), dig(event, "timestamp")
    # An id is unique only within its day.
    day = str(int(time // 86400)) if type(time) in (int, float) and 0 < time < 1e12 else as_text(time)
    return event_id, day, as_text(dig(event, "event"))


def adyen(scope: Scope) -> Identity:
    item = scope.data
    code, reference = as_text(dig(item, "eventCode")), as_text(dig(item, "pspReference"))
    if not (code and reference):
        return None, None, code
    return f"{code}:{reference}:{as_text(item.get('success'))}", None, code


def lemon_squeezy(scope: Scope) -> Identity:
    kind = dig(scope.data, "meta", "event_name")
    if kind is not None:
        return scope.digest, None, as_text(kind)
    # Only the header then tells an order's creation from an update with the same body.
    kind = scope.headers.get("x-event-name")
    return hashed(kind, scope.digest), None, as_text(kind)
