"""One source's sender: a preset joined to that source's secrets and settings."""

import time
import uuid
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from gateway import payloads
from gateway.errors import GatewayError, Refused
from gateway.senders import samples
from gateway.senders.keys import Key, PublicKey
from gateway.senders.messages import Delivery, Reply, Request
from gateway.senders.presets import Preset
from gateway.senders.privacy import Privacy
from gateway.senders.reading import Reader
from gateway.senders.schemes import Basic, Credentials
from gateway.senders.settings import SourceSettings

DEFAULT_URL = "http://localhost/hooks/source"


class Sender:
    """Raises ValueError, with a remedy, for a secret or URL that it cannot use. Threads may share one."""

    def __init__(self, settings: SourceSettings) -> None:
        self.settings = settings
        self._preset = preset = settings.preset
        variants = [preset, preset.twin] if preset.twin else [preset]
        overrides = (settings.id_from, settings.type_from, settings.split)
        self._variants = [(variant, Reader(variant, *overrides)) for variant in variants]
        self._credentials = Credentials(
            _keys(preset, settings.secrets),
            settings.tolerance or preset.tolerance,
            _checked_url(settings.public_url),
            settings.app_key or "",
            settings.verify_token,
        )
        self._privacy = Privacy(
            proofs=[
                ("query", preset.scheme.query_param),
                *(("headers", each.scheme.header) for each in variants),
            ],
            wanted=[path for expression in overrides if expression for path in expression.paths],
            secrets=[*settings.secrets, settings.verify_token or ""],
        )

    @property
    def can_sign(self) -> bool:
        """False where the source holds only the sender's public key."""
        keys = self._credentials.keys
        return not keys or not all(isinstance(key, PublicKey) for key in keys)

    @property
    def challenge(self) -> str | None:
        """The WWW-Authenticate header for a 401. Some clients send their password only after seeing it."""
        return 'Basic realm="webhooks", charset="UTF-8"' if isinstance(self._preset.scheme, Basic) else None

    def receive(self, request: Request, now: float) -> Reply | Delivery:
        """Verifies a request and returns its events, or the answer to a handshake. Raises only Refused."""
        preset, reader = self._variant(request)
        credentials = self._credentials
        if preset.greeting and (reply := preset.greeting(request, credentials)):
            return reply
        if request.method not in preset.methods:
            raise Refused(405, "bad_method", "This address takes webhooks, which are sent with POST.")
        key = preset.scheme.verify(request, credentials, now)
        if preset.handshake and key and (reply := preset.handshake(request, key)):
            return reply
        items, batch = reader.read(request)
        answer = preset.answer(request, credentials) if preset.answer else None
        return Delivery(items, batch, preset.scheme.nonce(request, credentials), answer)

    def read(self, request: Request) -> Delivery:
        """The events of a request that needs no verifying, such as one made from the sender's own API."""
        return Delivery(*self._variant(request)[1].read(request))

    def public(self, request: Request) -> tuple[dict[str, str], dict[str, str]]:
        """The headers and query parameters that may be stored."""
        return self._privacy.public(request)

    def sign(
        self,
        body: bytes,
        *,
        url: str | None = None,
        now: float | None = None,
        event_id: str | None = None,
        event_type: str | None = None,
        content_type: str = payloads.JSON,
        headers: dict[str, str] | None = None,
        private_key: Any = None,
    ) -> Request:
        """The request that this sender would post. Its body and URL may differ from those given.

        `event_id` and `event_type` count only where they travel in headers or the query. `private_key`, a
        key of `cryptography`, lets a test stand in for a sender whose public key the source holds.
        """
        preset, settings = self._preset, self.settings
        url = url or self._credentials.public_url or DEFAULT_URL
        given = {name.lower(): value for name, value in (headers or {}).items()}
        if self._credentials.public_url and "?" not in url and "?" in self._credentials.public_url:
            url += "?" + self._credentials.public_url.partition("?")[2]
        request = Request("POST", url, {"content-type": content_type}, body, url.partition("?")[2])
        for value, header, expression in (
            (event_id or str(uuid.uuid4()), preset.id_header, settings.id_from),
            (event_type or samples.usual_type(settings.sender), preset.type_header, settings.type_from),
        ):
            on_the_wire = value.encode("utf-8", "backslashreplace").decode("latin-1")
            if header:
                request.headers[header] = on_the_wire
            match expression and expression.path:
                case ("headers", str(name)):
                    request.headers[name] = on_the_wire
                case ("query", str(name)) if name not in request.query:
                    request = request.with_parameter(name, value)
        request.headers.update(given)
        credentials = replace(self._credentials, keys=self._signing_keys(private_key))
        return preset.scheme.sign(request, credentials, time.time() if now is None else now)

    def sample(
        self,
        *,
        url: str | None = None,
        now: float | None = None,
        event_id: str | None = None,
        event_type: str | None = None,
        private_key: Any = None,
    ) -> Request:
        """A signed request like those that this sender posts. Each is new, unless `event_id` repeats."""
        now = time.time() if now is None else now
        sample = samples.make(self.settings, now, event_id, event_type)
        return self.sign(
            sample.body,
            url=url,
            now=now,
            event_id=event_id,
            event_type=event_type,
            content_type=sample.content_type,
            headers=sample.headers,
            private_key=private_key,
        )

    def _variant(self, request: Request) -> tuple[Preset, Reader]:
        twin = self._preset.twin
        if (
            twin
            and self._preset.scheme.header not in request.headers
            and twin.scheme.header in request.headers
        ):
            return self._variants[1]
        return self._variants[0]

    def _signing_keys(self, private_key: Any) -> list[Key]:
        keys = self._credentials.keys
        if private_key is not None:
            return [key.with_private(private_key) for key in keys if isinstance(key, PublicKey)]
        if not self.can_sign:
            raise GatewayError(
                f"Only {self.settings.sender} itself can sign for this source, whose secret is a public key. "
                "Send a test event from its dashboard."
            )
        return [key for key in keys if not isinstance(key, PublicKey)]


def _keys(preset: Preset, secrets: list[str]) -> list[Key]:
    keys = []
    for number, secret in enumerate(secrets, 1):
        try:
            keys += preset.scheme.keys(secret)
        except ValueError as error:
            raise ValueError(f"{'the secret' if len(secrets) == 1 else f'secret {number}'} {error}") from None
    return keys


def _checked_url(url: str | None) -> str | None:
    if url is None:
        return None
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and url.isascii()
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(
            'public_url must be the whole URL that the sender calls, such as "https://example.com/hooks/shop"'
        )
    return url.partition("#")[0]  # Twilio takes its retry policy from a fragment, and does not sign it.
