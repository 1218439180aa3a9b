"""Counts refused requests and keeps the latest, at a cost that no flood of them can raise."""

from functools import cache
from time import monotonic

from starlette.types import Scope

from gateway import metrics
from gateway.config import Config
from gateway.errors import Refused
from gateway.model import Refusal
from gateway.runtime import log
from gateway.store import Database, activity
from gateway.text import printable

UNKNOWN = "(unknown)"
_LOG_EVERY = 60.0  # seconds, for each source and reason
_counter = cache(metrics.REFUSALS.labels)


class Refusals:
    def __init__(self, config: Config, db: Database) -> None:
        self._redact = config.redact
        self._db = db
        self._latest: dict[tuple[str, str], tuple[str, int, str, Scope, float]] = {}
        self._logged_at: dict[tuple[str, str], float] = {}

    def note(self, source: str, error: Exception, scope: Scope) -> Refused:
        """Returns what to tell the sender. An error of our own gets a 503, so that it sends again."""
        refusal = error
        if not isinstance(refusal, Refused):
            refusal = Refused(503, "internal_error", "The gateway failed on this request. Its log says why.")
        key = (source, refusal.reason)
        _counter(*key).inc()
        self._latest[key] = (refusal.reason, refusal.status, refusal.message, scope, monotonic())
        if monotonic() - self._logged_at.get(key, -_LOG_EVERY) >= _LOG_EVERY:
            self._logged_at[key] = monotonic()
            cause = None if refusal is error else error
            log.warning(f"Refused: {refusal.message}", source=source, reason=refusal.reason, exc_info=cause)
        return refusal.with_traceback(None)  # which would hold the body until a garbage collection

    async def record(self) -> None:
        """Store the last of each source and reason since the pass before."""
        if latest := self._latest.copy():
            await activity.record_refusals(
                self._db, [self._row(source, *noted) for (source, _), noted in latest.items()]
            )
            self._latest = {key: noted for key, noted in self._latest.items() if latest.get(key) is not noted}

    def _row(self, source: str, reason: str, status: int, message: str, scope: Scope, at: float) -> Refusal:
        headers = dict(scope["headers"])
        # What follows the source's name is left out, because people put tokens there.
        parts = scope["path"].split("/", 3)
        path = "/".join(parts[:3]) + ("/…" if any(parts[3:]) else "")
        user_agent, names = headers.get(b"user-agent", b""), b", ".join(headers)
        return Refusal(
            source,
            reason,
            status,
            message,
            method=scope["method"],
            path=self._clean(path),
            client=(scope.get("client") or [""])[0],
            user_agent=self._clean(user_agent.decode("latin-1")),
            header_names=self._clean(names.decode("latin-1")),
            age=monotonic() - at,
        )

    def _clean(self, text: str) -> str:
        return printable(self._redact(text[:2000]), 500)
