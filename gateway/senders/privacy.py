"""Which of a request's headers and query parameters may be stored."""

import re
from collections.abc import Collection, Mapping

from gateway.expressions import CREDENTIAL_HEADERS
from gateway.senders.messages import Request

MAX_STORED = 16_384  # characters of headers, and again of the query
_MAX_REMEMBERED = 1000

# Senders, proxies and users add credentials of their own, under names that no preset can list.
_SECRET_NAME = re.compile(
    r"secret|passw|signature|hmac|credential|jwt|assertion|oidc|(?<!idempotency.)token(?!s)"
    r"|(api|access|private|subscription|functions|auth|webhook|license).?key|authoriz|authentic"
    r"|(^|[^a-z])(auth|sig|pwd)($|[^a-z])|^key$",
    re.IGNORECASE,
)
# Proxies repeat the URL in these, with any token that its query holds.
_URL_HEADER = re.compile(r"^referer$|(original|forwarded|rewrite|request|unencoded)-(ur[il]|path|query)")
# These describe one hop. The stored body is whole and inflated, so they would mislead.
_TRANSPORT_HEADERS = frozenset(
    {"accept", "accept-encoding", "connection", "content-encoding", "content-length", "expect"}
    | {"keep-alive", "te", "transfer-encoding", "upgrade"}
)


class Names(dict[str, bool]):
    """Whether each name may be stored. Verdicts are remembered, since a sender repeats its names."""

    def __init__(self, dropped: Collection[str], kept: Collection[str]) -> None:
        super().__init__(dict.fromkeys(kept, True) | dict.fromkeys(dropped, False))

    def __missing__(self, name: str) -> bool:
        verdict = not (_SECRET_NAME.search(name) or _URL_HEADER.search(name))
        if len(self) < _MAX_REMEMBERED and len(name) < 100:
            self[name] = verdict
        return verdict


class Privacy:
    """`proofs` and `wanted` hold paths such as ("headers", "x-id"): the scheme's, and the source's own."""

    def __init__(
        self,
        proofs: Collection[tuple[str, ...]],
        wanted: Collection[tuple[str, ...]],
        secrets: Collection[str],
    ) -> None:
        def under(root: str, paths: Collection[tuple[str, ...]]) -> set[str]:
            return {path[1] for path in paths if len(path) == 2 and path[0] == root}

        never = CREDENTIAL_HEADERS | _TRANSPORT_HEADERS
        self._headers = Names(under("headers", proofs) | never, under("headers", wanted))
        self._query = Names(under("query", proofs), under("query", wanted))
        # A shorter secret would be found in ordinary values.
        self._secrets = [secret for secret in secrets if len(secret) >= 8]

    def public(self, request: Request) -> tuple[dict[str, str], dict[str, str]]:
        query = self._kept(request.query, self._query) if request.query_string else {}
        return self._kept(request.headers, self._headers), query

    def _kept(self, fields: Mapping[str, str], names: Names) -> dict[str, str]:
        kept = {name: value for name, value in fields.items() if names[name]}
        text = "".join(kept.values()) + "".join(kept)
        for secret in self._secrets:
            if secret in text:
                kept = {name: value for name, value in kept.items() if secret not in name + value}
        return kept if len(text) <= MAX_STORED else _smallest(kept)


def _smallest(fields: dict[str, str]) -> dict[str, str]:
    """Drops the largest fields until the rest fit. The content type stays, for the body is parsed by it."""
    if "content-type" in fields:
        fields["content-type"] = fields["content-type"][:200]
    kept, room = {}, MAX_STORED
    for name in sorted(fields, key=lambda name: (name != "content-type", len(name) + len(fields[name]))):
        room -= len(name) + len(fields[name])
        if room < 0:
            break
        kept[name] = fields[name]
    return kept
