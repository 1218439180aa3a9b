"""What outgoing HTTP requests have in common: forwarding, LLM calls, backfill and alerts."""

import ssl
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from http import HTTPStatus
from http.cookiejar import CookieJar, DefaultCookiePolicy
from importlib.metadata import version
from typing import Any

import httpx2

from gateway.text import printable

_EXCERPT = 300


@cache
def _tls() -> ssl.SSLContext:
    """Reading the trusted certificates costs more than a request, so it is done once."""
    return httpx2.create_ssl_context()


def client(timeout: float | httpx2.Timeout = 30, **options: Any) -> httpx2.AsyncClient:
    """A client that follows no redirect and keeps no cookie. `timeout` bounds each wait, not their sum."""
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    headers = {"User-Agent": f"ackfirst/{version('ackfirst')}", **options.pop("headers", {})}
    return httpx2.AsyncClient(
        timeout=timeout, headers=headers, verify=_tls(), cookies=no_cookies, follow_redirects=False, **options
    )


def retry_after(response: httpx2.Response) -> float | None:
    """The seconds for which `Retry-After` asks to wait, as a number or as a date. None if it does not."""
    value = response.headers.get("Retry-After", "").strip()
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return float(value)
    if then := _date(value):
        # The server's own clock, if it tells it, so that a difference between the clocks does not count.
        now = _date(response.headers.get("Date", "")) or datetime.now(UTC)
        return max(0.0, (then - now).total_seconds())
    return None


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def host_of(url: httpx2.URL | str) -> str:
    """The part of a URL that may be shown. Its path, query and login may be secrets."""
    return httpx2.URL(url).netloc.decode()


def describe(response: httpx2.Response, body: bytes | None = None) -> str:
    """One line for an error message: who answered what. Pass `body` for a response that was streamed."""
    status = response.status_code
    phrase = f" {HTTPStatus(status).phrase}" if status in list(HTTPStatus) else ""
    start = (response.content if body is None else body)[: _EXCERPT * 4].decode("utf-8", "replace")
    excerpt = printable(" ".join(start.split()), _EXCERPT)
    return f"{host_of(response.request.url)} answered {status}{phrase}{': ' if excerpt else ''}{excerpt}"


def describe_failure(url: httpx2.URL | str, error: Exception) -> str:
    """One line for a request that got no answer."""
    timed_out = isinstance(error, httpx2.TimeoutException | TimeoutError)
    reason = "it took too long" if timed_out else str(error) or type(error).__name__
    return f"No answer from {host_of(url)}: {reason}"
