"""Who may come in. A session is a cookie signed with the token, so every copy of the console accepts it."""

import base64
import hmac
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from starlette.requests import Request
from starlette.responses import Response

from gateway.errors import ConfigError
from gateway.text import printable

SESSION_SECONDS = 12 * 3600
SHORTEST_PUBLIC_TOKEN = 16
_MAKE_ONE = "such as the output of `openssl rand -hex 24`"


@dataclass(frozen=True)
class Visitor:
    name: str  # as they gave it; the token alone proves nothing about who holds it
    may_act: bool
    csrf: str | None = None  # None with a bearer token, which no browser sends by itself


def _sign(token: str, purpose: str, text: str) -> str:
    return hmac.new(token.encode(errors="replace"), f"{purpose} {text}".encode(), "sha256").hexdigest()


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


class Gate:
    def __init__(self, token: str, read_token: str | None = None) -> None:
        self._tokens = {token: True} | ({read_token: False} if read_token else {})
        # Browsers share cookies between the ports of a host, and two projects' consoles may run on one.
        self._cookie = f"ackfirst_{_sign(token, 'cookie', '')[:4]}"

    @classmethod
    def of(cls, environ: Mapping[str, str], host: str) -> Self:
        names = ("GATEWAY_CONSOLE_TOKEN", "GATEWAY_CONSOLE_READ_TOKEN")
        token, read_token = tokens = [environ.get(name, "").strip() for name in names]
        if not token:
            raise ConfigError(
                f"The console shows payloads, so it needs a token. Set {names[0]}, {_MAKE_ONE}."
            )
        if token == read_token:
            raise ConfigError(f"{names[1]} must differ from {names[0]}.")
        for name, value in zip(names, tokens, strict=True):
            if 0 < len(value) < SHORTEST_PUBLIC_TOKEN and host not in ("127.0.0.1", "::1", "localhost"):
                raise ConfigError(
                    f"{name} could be guessed from the network. "
                    f"Use at least {SHORTEST_PUBLIC_TOKEN} characters, {_MAKE_ONE}."
                )
        return cls(token, read_token)

    def visitor(self, request: Request) -> Visitor | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (token := self._known(given)):
            return Visitor(printable(request.headers.get("x-actor", "").strip(), 60), self._tokens[token])
        session, _, signature = request.cookies.get(self._cookie, "").rpartition(".")
        for token, may_act in self._tokens.items():
            if session.isascii() and same(signature, _sign(token, "session", session)):
                expires, _, name = session.split(".")
                if int(expires) > time.time():
                    return Visitor(base64.b16decode(name).decode(), may_act, _sign(token, "csrf", session))
        return None

    def let_in(self, request: Request, response: Response, given: str, name: str) -> bool:
        if not (token := self._known(given)):
            return False
        encoded_name = base64.b16encode(printable(name.strip(), 60).encode()).decode()
        session = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(8)}.{encoded_name}"
        response.set_cookie(
            self._cookie,
            f"{session}.{_sign(token, 'session', session)}",
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="lax",  # so that a link in an alert opens the page
            secure=request.headers.get("x-forwarded-proto", "").startswith("https"),
        )
        return True

    def let_out(self, response: Response) -> None:
        response.delete_cookie(self._cookie)

    def _known(self, given: str) -> str | None:
        return next((token for token in self._tokens if same(given.strip(), token)), None)
