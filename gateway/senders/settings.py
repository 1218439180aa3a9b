"""The `[sources.NAME]` table.

Only its shape is checked here. In a role that verifies nothing, a secret or URL may still read `${NAME}`;
`Sender` checks the values.
"""

import difflib
import re
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from gateway.expressions import Expression
from gateway.senders.keys import ENCODINGS, text_key
from gateway.senders.presets import PRESETS, Preset
from gateway.senders.schemes import Signature, Token
from gateway.units import Duration, Settings, Size

# Keys that every sender reads. `public_url` is also where `gateway send` and people look for the address.
_COMMON = {"sender", "dedupe_for", "max_body", "return_result", "expect_every", "public_url"}
_EXPRESSIONS = ("id_from", "type_from", "split")
_LARGEST_BODY = 256 * 2**20


def _known_sender(name: str) -> str:
    if name in PRESETS:
        return name
    close = difflib.get_close_matches(name.lower(), PRESETS, n=1, cutoff=0.7)
    close = close or [_BETTER_KNOWN_AS[name.lower()]] if name.lower() in _BETTER_KNOWN_AS else close
    advice = f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(PRESETS)}."
    raise ValueError(f"there is no such sender. {advice}")


_BETTER_KNOWN_AS = {
    **dict.fromkeys(["whatsapp", "messenger", "instagram", "facebook"], "meta"),
    **dict.fromkeys(["openai", "anthropic", "supabase"], "standard_webhooks"),
    **dict.fromkeys(["clerk", "resend"], "svix"),
    "bearer": "token",
}


def _filled(text: str) -> str:
    # A secret read from a file or pasted often brings a line break along.
    if not text.strip():
        raise ValueError('this is empty. Give it a value, or read one from the environment: "${NAME}"')
    return text.strip()


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name.strip(), re.ASCII):
        raise ValueError('write the name of the header alone, such as "X-Signature"')
    return name.strip().lower()


def _template(text: str) -> str:
    if text.count("{body}") != 1 or re.search("[{}]", re.sub(r"\{(body|time|method|url)\}", "", text)):
        raise ValueError('write {body} once, with any of {time}, {method} and {url}, such as "{time}.{body}"')
    return text


Filled = Annotated[str, AfterValidator(_filled)]
HeaderName = Annotated[str, AfterValidator(_header_name)]


class SourceSettings(Settings):
    sender: Annotated[str, AfterValidator(_known_sender)]
    secrets: list[Filled] = Field(default_factory=list, repr=False)
    dedupe_for: Duration | None = None
    max_body: Size | None = Field(None, le=_LARGEST_BODY)
    tolerance: Duration | None = None
    public_url: Filled | None = Field(None, repr=False)
    verify_token: Filled | None = Field(None, repr=False)
    app_key: Filled | None = None
    return_result: StrictBool = False
    expect_every: Duration | None = None
    id_from: Expression | None = None
    type_from: Expression | None = None
    split: Expression | None = None
    # For the generic senders.
    header: HeaderName | None = None
    prefix: str | None = None
    algorithm: Literal["sha1", "sha256", "sha384", "sha512"] = "sha256"
    encoding: Literal["hex", "base64", "base64url"] = "hex"
    signs: Annotated[str, AfterValidator(_template)] = "{body}"
    time_header: HeaderName | None = None
    query_param: Filled | None = None
    # For `gateway backfill`.
    api_key: Filled | None = Field(None, repr=False)
    api_url: Filled | None = None

    @property
    def body_limit(self) -> int:
        """In bytes."""
        return self.max_body or PRESETS[self.sender].max_body

    @property
    def dedupe_window(self) -> float:
        """In seconds."""
        return self.dedupe_for or PRESETS[self.sender].dedupe_for

    @property
    def preset(self) -> Preset:
        """The sender's preset, completed from this table if it is a generic one."""
        preset, prefix = PRESETS[self.sender], self.prefix or ""
        if self.sender == "hmac":
            signature = Signature(
                self.header or "",
                ENCODINGS[self.encoding],
                prefix.lstrip(),
                self.signs,
                separator=" " if "," in prefix else ",",
                time_header=self.time_header or "",
                key=partial(text_key, algorithm=self.algorithm),
            )
            return replace(preset, scheme=signature)
        if self.query_param:
            return replace(preset, scheme=Token(query_param=self.query_param))
        if self.sender == "token" and (self.header not in (None, "authorization") or self.prefix is not None):
            return replace(preset, scheme=Token(self.header or "authorization", prefix))
        return preset

    @model_validator(mode="after")
    def _check(self) -> Self:
        preset = PRESETS[self.sender]
        read = {*_COMMON, *_EXPRESSIONS, *preset.settings, *preset.scheme.settings}
        given = {name for name in self.model_fields_set if getattr(self, name) not in (None, [])}
        if ignored := sorted(given - read):
            raise ValueError(f'sender = "{self.sender}" does not use {" or ".join(ignored)}. Remove it.')
        if "secrets" in read and not self.secrets:
            raise ValueError(
                'add the secret that proves who is sending: secrets = ["${NAME}"]. '
                'To take requests from anyone, write sender = "none".'
            )
        if "app_key" in read and not self.app_key:
            raise ValueError('this sender also signs the key of your app. Add app_key = "…".')
        self._check_generic()
        self._check_expressions()
        return self

    def _check_generic(self) -> None:
        if self.sender == "hmac":
            if not self.header:
                raise ValueError('name the header that holds the signature: header = "X-Signature"')
            if ("{time}" in self.signs) != bool(self.time_header) or (
                self.tolerance and not self.time_header
            ):
                raise ValueError(
                    'a time counts only if it is signed. Set both time_header = "X-Timestamp" and '
                    'signs = "{time}.{body}", as the sender has them, or neither and no tolerance.'
                )
        if self.query_param and (self.header or self.prefix):
            raise ValueError("the token is either in query_param, or in header after prefix. Keep one.")

    def _check_expressions(self) -> None:
        scheme = self.preset.scheme
        proofs = {("headers", scheme.header), ("query", scheme.query_param)}
        for name in _EXPRESSIONS:
            expression: Expression | None = getattr(self, name)
            if expression and expression.paths & proofs:
                raise ValueError(
                    f"{name} reads the secret or signature, which is never kept. Use another field."
                )
        if self.split and "body" not in self.split.roots:
            raise ValueError('split must find a list in the body, such as split = "body.items"')
        if self.id_from and not self.id_from.roots:
            raise ValueError('id_from is the same for every event, so only one would be kept. Try "body.id".')
        if self.id_from and (self.split or self.preset.split) and not self.id_from.roots & {"body", "digest"}:
            raise ValueError(
                "id_from is the same for all items of a batch, so only one would be kept. "
                'Read it from the item, such as "body.id".'
            )
