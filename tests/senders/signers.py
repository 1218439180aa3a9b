"""A source of any preset, with whatever it takes to sign for it."""

import base64
import hashlib
import json
from typing import NamedTuple

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from gateway.senders import PRESETS, Request, Sender, SourceSettings

NOW = 1_790_000_000

# Every preset, and the other shapes of those that have several.
VARIANTS = {
    "standard_webhooks_v1a": {"sender": "standard_webhooks"},
    "hmac_timed": {
        "sender": "hmac",
        "header": "X-Proof",
        "algorithm": "sha512",
        "encoding": "base64url",
        "prefix": "v1,",
        "signs": "{method} {url} {time}.{body}",
        "time_header": "X-Time",
    },
    "hmac_split": {"sender": "hmac", "header": "X-Proof", "split": "body.items", "id_from": "body.id"},
    "token_header": {"sender": "token", "header": "X-Word"},
    "token_query": {"sender": "token", "query_param": "t"},
}
KINDS = [*PRESETS, *VARIANTS]
_NEEDS = {
    "hmac": {"header": "X-Signature", "id_from": "body.id", "type_from": "body.type"},
    "tiktok_shop": {"app_key": "an-app"},
    "meta": {"verify_token": "a-verify-token"},
}


class Signer(NamedTuple):
    table: dict
    sender: Sender
    private_key: object

    def sign(self, body, **options):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.sender.sign(body, **{"now": NOW, "private_key": self.private_key} | options)

    def sample(self, **options):
        return self.sender.sample(**{"now": NOW, "private_key": self.private_key} | options)

    def receive(self, request, now=NOW):
        return self.sender.receive(changed(request), now)

    def items(self, body, **options):
        return self.receive(self.sign(body, **options)).items


def signer(kind, seed="first", **settings):
    table = VARIANTS.get(kind) or {"sender": kind, **_NEEDS.get(kind, {})}
    secret, private_key = _secret(kind, hashlib.sha256(f"{kind} {seed}".encode()).digest())
    table = table | ({} if kind == "none" else {"secrets": [secret]}) | settings
    return Signer(table, Sender(SourceSettings.model_validate(table)), private_key)


def _secret(kind, entropy):
    if kind in ("discord", "standard_webhooks_v1a"):
        key = ed25519.Ed25519PrivateKey.from_private_bytes(entropy)
        public = key.public_key().public_bytes_raw()
        return public.hex() if kind == "discord" else "whpk_" + base64.b64encode(public).decode(), key
    if kind == "sendgrid":
        key = ec.derive_private_key(int.from_bytes(entropy[:30]), ec.SECP256R1())
        form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        return base64.b64encode(key.public_key().public_bytes(*form)).decode(), key
    if kind in ("standard_webhooks", "svix", "gitlab_signed", "stripe"):
        return "whsec_" + base64.b64encode(entropy).decode(), None
    return ("user:" if kind == "basic" else "") + entropy.hex(), None


def changed(request, *, body=None, headers=None, query=None, method=None):
    """A fresh copy with these parts replaced. A header set to None is removed."""
    merged = {name: value for name, value in (request.headers | (headers or {})).items() if value is not None}
    query = request.query_string if query is None else query
    url = request.url.partition("?")[0] + (f"?{query}" if query else "")
    return Request(method or request.method, url, merged, request.body if body is None else body, query)
