"""Requests that test an endpoint and carry no event, and the answers that some senders need."""

import re
from collections.abc import Callable

from gateway import payloads
from gateway.errors import Refused
from gateway.senders.fields import dig
from gateway.senders.keys import BASE64, Key, MacKey, secret_bytes
from gateway.senders.messages import Reply, Request
from gateway.senders.schemes import Credentials
from gateway.senders.schemes.base import wrong_token
from gateway.senders.schemes.tokens import TokenKey

Greeting = Callable[[Request, Credentials], Reply | None]  # runs before the signature is checked
Handshake = Callable[[Request, Key], Reply | None]  # runs after, with the key that matched
Answer = Callable[[Request, Credentials], Reply | None]  # goes out once the events are stored

EMPTY = Reply(200)
NO_CONTENT = Reply(204, content_type=payloads.JSON)
EMPTY_TWIML = Reply(200, b'<?xml version="1.0" encoding="UTF-8"?><Response/>', "text/xml")
ADYEN_ACCEPTED = Reply(200, b"[accepted]")

_WOOCOMMERCE_PING = re.compile(rb"webhook_id=\d{1,20}")
_SLACK_SSL_CHECK = re.compile(rb"(?:^|&)ssl_check=1(?:&|$)")


def always(reply: Reply) -> Answer:
    return lambda request, credentials: reply


def _echo(text: str) -> Reply:
    return Reply(200, text.encode("utf-8", "replace"), headers={"x-content-type-options": "nosniff"})


def woocommerce_ping(request: Request, credentials: Credentials) -> Reply | None:
    unsigned = "x-wc-webhook-signature" not in request.headers
    return EMPTY if unsigned and _WOOCOMMERCE_PING.fullmatch(request.body) else None


def meta_challenge(request: Request, credentials: Credentials) -> Reply | None:
    if request.method != "GET" or request.query.get("hub.mode") != "subscribe":
        return None
    if not credentials.verify_token:
        raise Refused(401, "bad_token", "This source has no `verify_token`. Set the one that you gave Meta.")
    given = request.query.get("hub.verify_token", "").encode("utf-8", "replace")
    if not TokenKey(secret_bytes(credentials.verify_token)).verifies((), [given]):
        raise wrong_token("hub.verify_token", "verify_token")
    return _echo(request.query.get("hub.challenge", ""))


def slack_ssl_check(request: Request, credentials: Credentials) -> Reply | None:
    # The check is a token and a flag, so a longer body is not searched.
    found = len(request.body) < 256 and _is_form(request) and _SLACK_SSL_CHECK.search(request.body)
    return EMPTY if found else None


def slack_challenge(request: Request, key: Key) -> Reply | None:
    if dig(request.data, "type") != "url_verification":
        return None
    challenge = request.data.get("challenge")
    return _echo(challenge) if isinstance(challenge, str) else None


def slack_answer(request: Request, credentials: Credentials) -> Reply | None:
    """Slack shows the answer to a command or an interaction to the person who made it."""
    return EMPTY if _is_form(request) else None


def _is_form(request: Request) -> bool:
    return payloads.is_form(request.body, request.headers.get("content-type"))


def standard_challenge(request: Request, credentials: Credentials) -> Reply | None:
    """A signed request with a challenge may hold an event as well, so it is stored before it is answered."""
    signed = "webhook-signature" in request.headers or "svix-signature" in request.headers
    return None if signed else standard_answer(request, credentials)


def standard_answer(request: Request, credentials: Credentials) -> Reply | None:
    challenge = request.headers.get("webhook-challenge")
    if not challenge:
        return None
    # The answer is made with a derived key, so it signs no event for whoever chose the challenge.
    derived = [MacKey(key.sign([b"wev-v1"])) for key in credentials.keys if isinstance(key, MacKey)]
    if not derived:
        return None
    proof = BASE64.encode(derived[0].sign([challenge.encode("latin-1", "replace")]))
    return Reply(200, headers={"webhook-challenge-response": f"v1,{proof}"})


def zoom_challenge(request: Request, key: Key) -> Reply | None:
    """The answer is a signature of the caller's text, so only a verified request may get it."""
    if dig(request.data, "event") != "endpoint.url_validation":
        return None
    token = dig(request.data, "payload", "plainToken")
    if not isinstance(token, str):
        return None
    answer = {"plainToken": token, "encryptedToken": key.sign([token.encode("utf-8", "replace")]).hex()}
    return Reply(200, payloads.encode(answer), payloads.JSON)


def discord_ping(request: Request, key: Key) -> Reply | None:
    kind = dig(request.data, "type")
    return NO_CONTENT if type(kind) is int and kind == 0 else None
