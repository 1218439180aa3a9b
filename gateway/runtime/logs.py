"""One log on standard error for the gateway, its libraries and the handlers: JSON unless on a terminal."""

import json
import logging
import os
import sys
import time
import warnings
from contextvars import ContextVar
from typing import Any

import structlog
from structlog.typing import EventDict

from gateway import metrics
from gateway.errors import ConfigError
from gateway.model import Claim
from gateway.redaction import Redactor
from gateway.text import printable

log: structlog.typing.FilteringBoundLogger = structlog.get_logger("gateway")
current_claim: ContextVar[Claim | None] = ContextVar("current_claim", default=None)

# These log URLs with their secrets, or repeat on each try what `Outage` says once.
_SILENCED = ("aiormq", "aio_pika", "httpx", "httpx2", "httpcore", "httpcore2", "apprise", "urllib3")


def _one_line(message: object, category: type, filename: str, lineno: int, line: str | None = None) -> str:
    return f"{filename}:{lineno}: {category.__name__}: {message}"


def configure(role: str, redact: Redactor) -> None:
    name = os.environ.get("GATEWAY_LOG_LEVEL", "").strip().upper() or "INFO"
    if (level := logging.getLevelNamesMapping().get(name)) is None:
        raise ConfigError("GATEWAY_LOG_LEVEL must be debug, info, warning or error.")
    on_terminal = sys.stderr.isatty()

    def finish(_: object, __: str, entry: EventDict) -> EventDict:
        entry["role"] = role
        if claim := current_claim.get():
            entry = {"source": claim.source, "event_id": claim.event_id, "consumer": claim.consumer, **entry}
        for key, value in entry.items():
            if not isinstance(value, int | float | None):
                entry[key] = printable(redact(str(value)), 20_000, multiline=key == "exception")
        return entry

    render: Any = structlog.processors.JSONRenderer(json.dumps)
    if on_terminal:
        render = structlog.dev.ConsoleRenderer(
            exception_formatter=structlog.dev.plain_traceback, sort_keys=False
        )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.stdlib.add_log_level,
                structlog.processors.TimeStamper("%H:%M:%S" if on_terminal else "iso", utc=not on_terminal),
                structlog.processors.format_exc_info,
                finish,
                render,
            ]
        )
    )
    logging.basicConfig(handlers=[handler], level=level, force=True)
    logging.captureWarnings(True)
    warnings.formatwarning = _one_line
    for library in _SILENCED:
        logging.getLogger(library).setLevel(logging.CRITICAL)
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )


class Outage:
    """Whether a dependency answers. Logs when that changes, and once a minute while it does not."""

    def __init__(self, dependency: str) -> None:
        self.problem: str | None = f"{dependency} has not answered yet"
        self._dependency = dependency
        self._gauge = metrics.DEPENDENCY_UP.labels(dependency.lower())
        self._logged_at: float | None = None

    def began(self, problem: object) -> None:
        self.problem = str(problem)
        self._gauge.set(0)
        if self._logged_at is None or time.monotonic() - self._logged_at > 60:
            self._logged_at = time.monotonic()
            log.warning(self.problem)

    def ended(self) -> None:
        if self.problem is not None:
            self.problem = None
            self._gauge.set(1)
        if self._logged_at is not None:
            self._logged_at = None
            log.info(f"{self._dependency} is back")
