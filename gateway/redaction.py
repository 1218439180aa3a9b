"""Keeps secrets out of logs, stored errors and alerts, where an exception's text may have carried them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Self
from urllib.parse import unquote

_SECRET_NAME = re.compile(
    r"secret|token$|password|passwd|api[_-]?key|_key$|authorization|(slack|webhook|heartbeat|apprise|action)_urls?$",
    re.IGNORECASE,
)
_NOT_SECRET = {"order_key", "app_key"}
# The pattern that error messages offer is no secret.
_URL_PASSWORD = re.compile(r"(://(?!user:password@host:)[^\s:/@]*:)([^\s/]+)@")
_SHORTEST = 6  # Shorter values would blank out ordinary words and numbers.
HIDDEN = "[hidden]"


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = sorted(
            {secret for secret in secrets if len(secret) >= _SHORTEST}, key=len, reverse=True
        )

    @classmethod
    def of(cls, *tables: Mapping[str, object]) -> Self:
        """Knows the values in `tables` whose names mark them as secret, and the passwords in URLs."""
        return cls(secret for table in tables for secret in _secrets_in("", table))

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return _URL_PASSWORD.sub(rf"\1{HIDDEN}@", text)


def _secrets_in(name: str, value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _secrets_in(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in(name, item)
    elif isinstance(value, str):
        if _SECRET_NAME.search(name) and name not in _NOT_SECRET:
            yield value.removeprefix("Bearer ")
        # A password such as "postgres" is hidden within URLs only, or no message could use the word.
        if (found := _URL_PASSWORD.search(value)) and not found[2].isalpha():
            yield unquote(found[2])
