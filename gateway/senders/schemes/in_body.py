"""Signatures that travel inside the JSON, and cover only a part of it."""

import hashlib
import secrets
from typing import Any

from gateway.errors import GatewayError
from gateway.senders.fields import dig
from gateway.senders.keys import BASE64, HEX, Encoding, Key, Parts, hex_key
from gateway.senders.messages import Nonce, Request
from gateway.senders.schemes.base import Credentials, Scheme, mismatch, missing


class MailgunToken(Scheme):
    """Mailgun signs a time and a random token, but not the event. A nonce ties each token to one body."""

    @property
    def settings(self) -> set[str]:
        return {"secrets", "tolerance"}

    def verify(self, request: Request, credentials: Credentials, now: float) -> Key:
        proof = dig(request.data, "signature")
        if not isinstance(proof, dict):
            raise missing("signature object in its JSON")
        signatures = _decoded(HEX, proof.get("signature"), proof.get("parent-signature"))
        key = credentials.key_behind(self._message(proof), signatures)
        if key is None:
            raise mismatch()
        credentials.check_time(proof.get("timestamp"), now)
        return key

    def nonce(self, request: Request, credentials: Credentials) -> Nonce:
        # The signed text is the nonce, so moving a character from the token to the time makes no new one.
        token = hashlib.sha256(*self._message(request.data["signature"])).digest()
        # A token stays fresh for the tolerance on either side of its time.
        return Nonce(token, hashlib.sha256(request.body).digest(), 2 * (credentials.tolerance or 0))

    def sign(self, request: Request, credentials: Credentials, now: float) -> Request:
        if not isinstance(request.data, dict):
            raise GatewayError("Mailgun's signature goes inside the body, which must be a JSON object.")
        proof = {"timestamp": str(int(now)), "token": secrets.token_hex(25)}
        proof["signature"] = credentials.keys[0].sign(self._message(proof)).hex()
        return request.with_data(request.data | {"signature": proof})

    def _message(self, proof: dict[str, Any]) -> Parts:
        return _joined("", proof.get("timestamp"), proof.get("token"))


class AdyenItems(Scheme):
    """Adyen signs eight fields of each item. Every item must hold, or a forged one could ride along."""

    @property
    def settings(self) -> set[str]:
        return {"secrets"}

    def keys(self, secret: str) -> list[Key]:
        return hex_key(secret)

    def verify(self, request: Request, credentials: Credentials, now: float) -> Key | None:
        items, key = self._items(request), None
        if not items:
            raise missing("notificationItems in its JSON")
        for item in items:
            signatures = _decoded(BASE64, dig(item, "additionalData", "hmacSignature"))
            if not signatures:
                raise missing("additionalData.hmacSignature in one of its items")
            if (key := credentials.key_behind(self._message(item), signatures)) is None:
                raise mismatch()
        return key

    def sign(self, request: Request, credentials: Credentials, now: float) -> Request:
        request = request.with_data(request.data)  # Sign the values as they will be written.
        items = self._items(request)
        if not items or not all(isinstance(item, dict) for item in items):
            raise GatewayError("Adyen signs each notificationItems[].NotificationRequestItem, so add one.")
        for item in items:
            signature = BASE64.encode(credentials.keys[0].sign(self._message(item)))
            others = item.get("additionalData")
            item["additionalData"] = (others if isinstance(others, dict) else {}) | {
                "hmacSignature": signature
            }
        return request.with_data(request.data)

    def _items(self, request: Request) -> list[Any]:
        holders = dig(request.data, "notificationItems")
        if not isinstance(holders, list):
            return []
        return [dig(holder, "NotificationRequestItem") for holder in holders]

    def _message(self, item: dict[str, Any]) -> Parts:
        return _joined(
            ":",
            *map(item.get, ("pspReference", "originalReference", "merchantAccountCode", "merchantReference")),
            dig(item, "amount", "value"),
            dig(item, "amount", "currency"),
            *map(item.get, ("eventCode", "success")),
        )


def _decoded(encoding: Encoding, *texts: object) -> list[bytes]:
    signatures = []
    for text in texts:
        if isinstance(text, str):
            try:
                signatures.append(encoding.decode(text))
            except ValueError:
                continue
    return signatures


def _joined(separator: str, *values: object) -> Parts:
    return (separator.join(map(_spelled, values)).encode("utf-8", "surrogatepass"),)


def _spelled(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        return "\0"  # No sender signs this, whereas "" would let a list stand in for a missing field.
    return "" if value is None else str(value).lower()
