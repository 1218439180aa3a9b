"""Posts a signed request to an ingress, as its sender would."""

import time
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2

from gateway import outbound, payloads
from gateway.errors import ConfigError, GatewayError, Unavailable
from gateway.senders import Request, Sender
from gateway.text import printable

DEFAULT_URL = "http://127.0.0.1:8000"


class Answer(NamedTuple):
    status: int
    body: str
    seconds: float

    def __str__(self) -> str:
        body = printable(self.body, 2000)
        if self.body.lstrip().lower().startswith(("<!doctype html", "<html")):
            body = "A web page answered, so this is the console or a proxy, and not `gateway serve`."
        return f"{self.status} in {self.seconds * 1000:.0f} ms  {body}".rstrip()


def hook_url(address: str, source: str) -> str:
    """`address` is the gateway's, or already the source's."""
    try:
        parts = urlsplit(address.strip() if "://" in address else f"http://{address.strip()}")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError
        path = parts.path.rstrip("/").removesuffix(f"/hooks/{source}")
        return str(httpx2.URL(parts._replace(path=f"{path}/hooks/{source}").geturl()))
    except (ValueError, httpx2.InvalidURL):
        raise ConfigError(f"Write the gateway's address like this: {DEFAULT_URL}") from None


def doubt_about(body: bytes, content_type: str) -> str | None:
    """The ingress takes any authentic body, so its 200 does not tell of a typo in the file."""
    try:
        if "json" in content_type.lower():
            payloads.loads(body)
    except ValueError as error:
        return f"Warning: the file is not JSON, so `job.event.data` will be None. {error}"
    return None


def signed(
    sender: Sender,
    url: str,
    body: bytes | None,
    event_id: str | None = None,
    event_type: str | None = None,
    content_type: str = payloads.JSON,
    **options: Any,
) -> Request:
    """`body`, or else a sample, as the sender would post it. An id or type that cannot be had is an error."""
    for value in (event_id, event_type, content_type):
        if value is not None and not (value and value.isprintable() and value == value.strip()):
            raise GatewayError("An id, a type and a content type are one line each, with no space around it.")
    # A sender that signs its URL is checked against `public_url`, wherever the request really goes.
    options |= {
        "url": None if sender.settings.public_url else url,
        "event_id": event_id,
        "event_type": event_type,
    }
    if body is None:
        return sender.sample(**options)
    request = sender.sign(body, content_type=content_type, **options)
    items = sender.read(request).items if event_id or event_type else []
    for name, wanted, found in [
        ("id", event_id, [i.id for i in items]),
        ("type", event_type, [i.type for i in items]),
    ]:
        if wanted and wanted not in found:
            raise GatewayError(
                f"This source takes an event's {name} from its body, where it is "
                f"{printable(repr(found[0]), 100)}. Change it there."
            )
    return request


async def post(url: str, request: Request, times: int = 1) -> list[Answer]:
    target = urlsplit(url)._replace(query=request.query_string)
    headers = [(name.encode(), value.encode("latin-1")) for name, value in request.headers.items()]
    answers = []
    moments: dict[str, float] = {}

    async def note(stage: str, _: object) -> None:
        moments[stage] = time.perf_counter()

    async with outbound.client(trust_env=target.hostname not in ("127.0.0.1", "localhost", "::1")) as client:
        for _ in range(times):
            try:
                response = await client.post(
                    target.geturl(), content=request.body, headers=headers, extensions={"trace": note}
                )
            except httpx2.RequestError as error:
                problem = outbound.describe_failure(url, error)
                raise Unavailable(f"{problem}. Is `gateway dev` or `gateway serve` running there?") from None
            # From the first byte sent, so that this program's own warming up does not count.
            seconds = time.perf_counter() - moments["http11.send_request_headers.started"]
            answers.append(Answer(response.status_code, response.text, seconds))
    return answers
