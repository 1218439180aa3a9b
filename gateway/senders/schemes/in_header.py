"""Signatures that travel in a header, which is how most senders do it."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import unquote

from gateway import payloads
from gateway.senders.keys import BASE64, HEX, Encoding, Key, Parts, PublicKey, text_key
from gateway.senders.messages import Request
from gateway.senders.schemes.base import Credentials, Scheme, malformed, mismatch, missing

MAX_FIELDS = 32  # of one signature header
PLACEHOLDER = re.compile(r"\{(\w+)\}")
_HUBSPOT_ESCAPES = re.compile("%(?:3A|2F|3F|40|21|24|27|28|29|2A|2C|3B)", re.IGNORECASE)
_URL = re.compile(r"(\w+://)([^/?]*?)(:\d+)?([/?].*)?", re.DOTALL)


@dataclass(frozen=True)
class Signature(Scheme):
    """A header of one or more fields, such as `t=1790000000,v1=5f1c…`, of which any signature may match."""

    header: str = ""
    encoding: Encoding = HEX
    prefix: str = ""
    # A template over body, time, id, method, url, unescaped_url and app_key.
    signs: str = "{body}"
    separator: str = ","
    time_prefix: str = ""  # where the time is a field of the same header
    time_header: str = ""
    id_header: str = ""
    per_second: int = 1
    past_only: bool = False  # as the sender's own library has it
    key: Callable[[str], list[Key]] = text_key

    @property
    def settings(self) -> set[str]:
        needs = {"time}": "tolerance", "url}": "public_url", "app_key}": "app_key"}
        return {"secrets", *(setting for part, setting in needs.items() if part in self.signs)}

    def keys(self, secret: str) -> list[Key]:
        return self.key(secret)

    def verify(self, request: Request, credentials: Credentials, now: float) -> Key:
        signatures, time = self._read(request)
        key = credentials.key_behind(self._message(request, credentials, time), signatures)
        if key is None:
            raise mismatch(signs_url="url}" in self.signs)
        if time:
            credentials.check_time(time, now, self.per_second, self.past_only)
        return key

    def sign(self, request: Request, credentials: Credentials, now: float) -> Request:
        time = str(int(now * self.per_second))
        if self.time_header:
            request.headers[self.time_header] = time
        signature = credentials.keys[0].sign(self._message(request, credentials, time))
        before = f"{self.time_prefix}{time}{self.separator}" if self.time_prefix else ""
        request.headers[self.header] = before + self.prefix + self.encoding.encode(signature)
        return request

    def _read(self, request: Request) -> tuple[list[bytes], str]:
        """The signatures on offer, and the time that they cover."""
        value = request.headers.get(self.header)
        if not value:
            raise missing(f"{self.header} header")
        signatures, time = [], ""
        for field in value.split(self.separator, MAX_FIELDS):
            field = field.strip(" \t,")  # HTTP joins repeated headers with a comma.
            if field.startswith(self.prefix):
                try:
                    signatures.append(self.encoding.decode(field[len(self.prefix) :]))
                except ValueError:
                    continue
            elif self.time_prefix and field.startswith(self.time_prefix):
                time = field[len(self.time_prefix) :]
        if not signatures or (self.time_prefix and not time):
            timed = f"{self.time_prefix}<time>{self.separator}" if self.time_prefix else ""
            raise malformed(
                f"The {self.header} header should read {timed}{self.prefix}<{self.encoding.name}>."
            )
        if self.time_header and not (time := request.headers.get(self.time_header, "")):
            raise missing(f"{self.time_header} header")
        # With anything but digits, the start of a signed body could be passed off as the end of the time.
        if time and not time.isdigit():
            raise malformed("The signed time is not a whole number.")
        return signatures, time

    @cached_property
    def _around_body(self) -> list[str]:
        return self.signs.split("{body}")

    @cached_property
    def _signs_more_than_time(self) -> bool:
        return bool(set(PLACEHOLDER.findall(self.signs)) - {"body", "time"})

    def _message(self, request: Request, credentials: Credentials, time: str) -> Parts:
        if self.signs == "{body}":
            return (request.signed,)
        values = {"time": time}
        if self.id_header:
            if not (event_id := request.headers.get(self.id_header)):
                raise missing(f"{self.id_header} header")
            values["id"] = event_id
        elif self._signs_more_than_time:
            url = credentials.url_of(request)
            unescaped = _HUBSPOT_ESCAPES.sub(lambda found: unquote(found[0]), url) if "%" in url else url
            values["url"], values["unescaped_url"] = url, unescaped
            values["method"], values["app_key"] = request.method, credentials.app_key
        before, after = self._around_body
        return _wire(before.format_map(values)), request.signed, _wire(after.format_map(values))


def _wire(text: str) -> bytes:
    """Headers were decoded as Latin-1, so this gives back the bytes that were sent."""
    return text.encode("latin-1", "backslashreplace")


class StandardSignature(Signature):
    """Standard Webhooks marks an HMAC with `v1,` and an Ed25519 signature with `v1a,`."""

    @cached_property
    def _asymmetric(self) -> Signature:
        return replace(self, prefix="v1a,")

    def _read(self, request: Request) -> tuple[list[bytes], str]:
        value = request.headers.get(self.header, "")
        if "v1a," not in value:
            return super()._read(request)
        signatures, time = Signature._read(self._asymmetric, request)
        return signatures + (super()._read(request)[0] if "v1," in value else []), time

    def sign(self, request: Request, credentials: Credentials, now: float) -> Request:
        scheme = self._asymmetric if isinstance(credentials.keys[0], PublicKey) else self
        return Signature.sign(scheme, request, credentials, now)


class LinearSignature(Signature):
    """Linear's signed time is in the body. Its timestamp header is not signed."""

    @property
    def settings(self) -> set[str]:
        return {"secrets", "tolerance"}

    def verify(self, request: Request, credentials: Credentials, now: float) -> Key:
        key = super().verify(request, credentials, now)
        data = request.data
        if isinstance(data, dict) and type(time := data.get("webhookTimestamp")) is int:
            credentials.check_time(time, now, per_second=1000)
        return key


@dataclass(frozen=True)
class TwilioSignature(Signature):
    """Covers the URL and the sorted form. Any other body is covered by its hash in the URL."""

    header: str = "x-twilio-signature"
    encoding: Encoding = BASE64

    @property
    def settings(self) -> set[str]:
        return {"secrets", "public_url"}

    def keys(self, secret: str) -> list[Key]:
        # The auth token signs with SHA-1, a shared key with SHA-256.
        return text_key(secret, "sha1") + text_key(secret, "sha256")

    def verify(self, request: Request, credentials: Credentials, now: float) -> Key:
        signatures, _ = self._read(request)
        fields, url = self._fields(request), credentials.url_of(request)
        key = credentials.key_behind((_wire(url), fields), signatures)
        key = key or credentials.key_behind((_wire(_toggle_port(url)), fields), signatures)
        if key is None:
            raise mismatch(signs_url=True)
        return key

    def sign(self, request: Request, credentials: Credentials, now: float) -> Request:
        if request.body and not _has_form(request):
            request = request.with_parameter("bodySHA256", request.digest)
        signature = credentials.keys[0].sign((_wire(credentials.url_of(request)), self._fields(request)))
        request.headers[self.header] = self.encoding.encode(signature)
        return request

    def _fields(self, request: Request) -> bytes:
        if "bodySHA256" in request.query:
            if request.query["bodySHA256"] != hashlib.sha256(request.signed).hexdigest():
                raise mismatch()
            return b""
        if not request.body:
            return b""
        if not _has_form(request):
            raise missing("form, and no bodySHA256 in its URL")
        form = request.data
        return "".join(
            [
                name + value if type(value := form[name]) is str else name + name.join(sorted(set(value)))
                for name in sorted(form)
            ]
        ).encode()


def _has_form(request: Request) -> bool:
    return payloads.is_form(request.body, request.headers.get("content-type")) and request.data is not None


def _toggle_port(url: str) -> str:
    """Twilio signs some URLs with their port and some without."""
    found = _URL.fullmatch(url)
    if not found:
        return url
    scheme, host, port, rest = found.groups("")
    return scheme + host + ("" if port else ":443" if scheme == "https://" else ":80") + rest
