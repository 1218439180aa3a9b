"""Passes each event on to an HTTP service, such as n8n, that keeps the slow work.

[consumers.n8n]
handler = "gateway.consumers.forward:forward"
sources = ["shop"]
options = { url = "http://n8n:5678/webhook/orders" }
"""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from pydantic import Field, field_validator

from gateway import Job, payloads
from gateway.redaction import Redactor
from gateway.senders import Sender, SourceSettings
from gateway.text import printable
from gateway.units import Duration

from .calls import post
from .options import HttpUrl, Options

SNOOZE_UNLESS_TOLD = 30.0
KEPT_OF_ANSWER = 10_000  # bytes
_NOT_TO_BE_SET = {"content-length", "transfer-encoding", "idempotency-key"}


class ForwardOptions(Options):
    url: HttpUrl
    headers: dict[str, str] = Field(default_factory=dict)
    secret: str | None = None
    timeout: Duration | None = None  # The consumer's own timeout applies in any case.

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        headers = {name.strip().lower(): value.strip() for name, value in headers.items()}
        for name, value in headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not value.isprintable():
                raise ValueError('write a plain name and one line of text, such as { X-Api-Key = "${KEY}" }')
            if name in _NOT_TO_BE_SET:
                raise ValueError(f"the gateway sets {name} itself")
        return headers

    @field_validator("secret")
    @classmethod
    def _check_secret(cls, secret: str) -> str:
        if not secret.strip() or not _signer(secret).can_sign:
            raise ValueError("write a shared secret, such as whsec_ followed by base64")
        return secret


@lru_cache
def _signer(secret: str) -> Sender:
    return Sender(SourceSettings.model_validate({"sender": "standard_webhooks", "secrets": [secret]}))


def _as_header(text: str) -> str:
    return quote(text[:200], safe="/:@=+,", errors="backslashreplace")


async def forward(job: Job) -> dict[str, Any]:
    options = ForwardOptions.read(job.options)
    event, key = job.event, job.idempotency_key("forward")
    headers = {"x-gateway-source": event.source, "x-gateway-event-id": _as_header(event.id)}
    if event.type:
        headers["x-gateway-event-type"] = _as_header(event.type)
    if (content_type := event.headers.get("content-type", "").strip()) and content_type.isprintable():
        headers["content-type"] = content_type
    headers |= options.headers | {"idempotency-key": key}
    if options.secret:
        # Signed anew for each attempt, or a retry would fall outside the receiver's tolerance.
        signed = _signer(options.secret).sign(event.body, event_id=key)
        headers |= {name: value for name, value in signed.headers.items() if name.startswith("webhook-")}
    # A crash between the answer and its record posts again, with the same Idempotency-Key.
    answer = await post(options.url, event.body, headers, options.timeout, snooze=SNOOZE_UNLESS_TOLD)
    # A service may echo the request's headers, as an n8n workflow does that passes its input through.
    text = answer.body[: 2 * KEPT_OF_ANSWER].decode(errors="surrogateescape")
    kept = Redactor.of(job.options)(text).encode(errors="surrogateescape")[:KEPT_OF_ANSWER]
    body = payloads.parse_body(kept, payloads.JSON)
    if body is None:
        body = printable(kept.decode("utf-8", "replace"), KEPT_OF_ANSWER, multiline=True)
    return {"status": answer.status, "body": body}


forward.check_options = ForwardOptions.read  # type: ignore[attr-defined]
