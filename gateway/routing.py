"""Which consumers want an event, and under which order key and version."""

import fnmatch
import hashlib
import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import orjson

from gateway.config import Config, ConsumerSettings
from gateway.expressions import ExpressionError, Scope, as_text
from gateway.model import CANARY, NewJob
from gateway.text import printable

_NUMBER = re.compile(r"-?[0-9]{1,60}(\.[0-9]{1,60})?([eE][-+]?[0-9]{1,3})?")


class Router:
    def __init__(self, config: Config) -> None:
        self._consumers = set(config.consumers)
        self._routes: dict[str, list[_Route]] = {}
        for name, settings in config.consumers.items():
            for source in set(settings.sources):
                self._routes.setdefault(source, []).append(_Route(name, settings))

    def route(self, source: str, type: str | None, scope: Scope) -> tuple[NewJob, ...]:
        if source == CANARY:
            return (NewJob(type),) if type in self._consumers else ()
        return tuple([job for route in self._routes.get(source, ()) if (job := route.job(type, scope))])


def stored_scope(body: bytes | None, headers: str | None, query: str | None) -> Scope:
    """What expressions see of a stored event, for routing it again."""
    return Scope(body or b"", orjson.loads(headers or "{}"), orjson.loads(query or "{}"))


class _Route:
    def __init__(self, consumer: str, settings: ConsumerSettings) -> None:
        self._plain = NewJob(consumer)
        self._types = re.compile("|".join(map(fnmatch.translate, settings.types))) if settings.types else None
        self._when = settings.when
        self._order_key = settings.order_key
        self._version_from = settings.version_from
        self._group = f"group {settings.order_group}" if settings.order_group else f"consumer {consumer}"

    def job(self, type: str | None, scope: Scope) -> NewJob | None:
        if self._types and not self._types.match(type or ""):
            return None
        try:
            if self._when and not self._when.matches(scope):
                return None
            if not self._order_key or (key := as_text(self._order_key.search(scope))) is None:
                return self._plain
            version = _version(self._version_from.search(scope)) if self._version_from else None
        except ExpressionError as error:
            return self._plain._replace(error=printable(str(error), 1000))
        digest = hashlib.blake2b(f"{self._group}\0{key}".encode("utf-8", "surrogatepass"), digest_size=16)
        return NewJob(self._plain.consumer, digest.hexdigest(), version)


def _version(value: object) -> str | None:
    """A number as it is, and a time as seconds since 1970, so that time zones compare correctly."""
    if value is None or value == "":
        return None
    if type(value) in (int, float, str) and _NUMBER.fullmatch(text := str(value).strip()):
        return text
    with suppress(ValueError, TypeError, OverflowError):
        moment = datetime.fromisoformat(value)  # type: ignore[arg-type]
        whole = moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC).timestamp()
        return str(int(whole) + Decimal(moment.microsecond) / 1_000_000)
    raise ExpressionError("version_from found something that is neither a number nor an ISO 8601 time")
