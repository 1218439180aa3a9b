"""Senders that sign nothing, and repeat the secret itself in every request."""

import hashlib
import hmac
from dataclasses import dataclass

from gateway.senders.keys import BASE64, Key, Parts, secret_bytes
from gateway.senders.messages import Request
from gateway.senders.schemes.base import Credentials, Scheme, missing, wrong_token


class TokenKey:
    """Compares hashes, so that the time taken tells nothing of the secret's length either."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._hash = hashlib.sha256(secret).digest()

    def sign(self, message: Parts) -> bytes:
        return self._secret

    def verifies(self, message: Parts, signatures: list[bytes]) -> bool:
        return hmac.compare_digest(self._hash, hashlib.sha256(signatures[0]).digest())


@dataclass(frozen=True)
class Token(Scheme):
    """The secret, in a header or a query parameter. The prefix may come in either case, as HTTP has it."""

    header: str = ""
    prefix: str = ""
    query_param: str = ""

    @property
    def settings(self) -> set[str]:
        return {"secrets"}

    def keys(self, secret: str) -> list[Key]:
        return [TokenKey(secret_bytes(secret))]

    def verify(self, request: Request, credentials: Credentials, now: float) -> Key:
        if self.query_param:
            where = f"{self.query_param} query parameter"
            # A + that was pasted into the URL unescaped reads as a space.
            given = request.query.get(self.query_param, "").encode("utf-8", "replace")
            spellings = [given, given.replace(b" ", b"+")]
        else:
            where = f"{self.header} header"
            value = request.headers.get(self.header, "")
            if value[: len(self.prefix)].lower() != self.prefix.lower():
                raise missing(f"{where} that starts with {self.prefix.strip()}")
            spellings = [value[len(self.prefix) :].strip(" \t").encode("latin-1", "replace")]
        if not spellings[0]:
            raise missing(where)
        for spelling in spellings:
            if key := credentials.key_behind((), [spelling]):
                return key
        raise wrong_token(where)

    def sign(self, request: Request, credentials: Credentials, now: float) -> Request:
        secret = credentials.keys[0].sign(())
        if self.query_param:
            return request.with_parameter(self.query_param, secret.decode("utf-8", "replace"))
        request.headers[self.header] = self.prefix + secret.decode("latin-1")
        return request


@dataclass(frozen=True)
class Basic(Token):
    """HTTP basic authentication, where a secret reads `user:password`."""

    header: str = "authorization"
    prefix: str = "Basic "

    def keys(self, secret: str) -> list[Key]:
        if ":" not in secret:
            raise ValueError('has no colon. Write it as "user:password".')
        return super().keys(BASE64.encode(secret_bytes(secret)))
