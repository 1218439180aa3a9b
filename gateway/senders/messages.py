"""What goes into a `Sender` and what comes out."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple
from urllib.parse import urlencode

from gateway import payloads
from gateway.errors import GatewayError
from gateway.expressions import UNSET, Scope

NOTHING: Mapping[str, str] = MappingProxyType({})


class Request(Scope):
    """Header names are in lower case and their values decoded as Latin-1. `url` includes the query.

    `signed` holds the bytes that the signature is checked against. They differ from `body` only where a
    sender signed after compressing.
    """

    __slots__ = ("method", "query_string", "signed", "url")
    headers: dict[str, str]

    def __init__(
        self, method: str, url: str, headers: dict[str, str], body: bytes, query_string: str = ""
    ) -> None:
        self.method = method
        self.url = url
        self.headers = headers
        self.body = self.signed = body
        self.query_string = query_string
        self._query = UNSET if query_string else NOTHING
        self._data = UNSET
        self._digest = ""

    @property
    def query(self) -> Mapping[str, str]:
        if self._query is UNSET:
            try:
                self._query = dict(payloads.form_pairs(self.query_string))
            except ValueError:
                self._query = NOTHING
        return self._query

    def with_parameter(self, name: str, value: str) -> "Request":
        query = "&".join(filter(None, [self.query_string, urlencode({name: value})]))
        return Request(self.method, f"{self.url.partition('?')[0]}?{query}", self.headers, self.body, query)

    def with_data(self, data: object) -> "Request":
        try:
            return Request(self.method, self.url, self.headers, payloads.encode(data), self.query_string)
        except TypeError as error:
            raise GatewayError(f"The signature cannot be put into this body: {error}") from None


class Reply(NamedTuple):
    """An answer that a sender needs, word for word."""

    status: int
    body: bytes = b""
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = NOTHING


class Item(NamedTuple):
    """One event of a request."""

    id: str | None  # None where there is none: the ingress makes one up, and counts that
    dedupe: str | None  # what a repeat must share as well, where the id alone is not unique
    type: str | None
    scope: Scope  # its body is what gets stored: the request's, or in a batch the item as JSON
    place: str | None = None  # JMESPath to what holds the item, where that is not the whole envelope


class Nonce(NamedTuple):
    """A signed token, which must never come with content of another digest."""

    token: bytes
    digest: bytes
    keep_for: float


class Delivery(NamedTuple):
    """An authentic request, taken apart. It has at least one item."""

    items: list[Item]
    batch: bool = False
    nonce: Nonce | None = None
    reply: Reply | None = None  # to give in place of the standard answer, once the items are stored
