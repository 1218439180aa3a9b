"""The console's routes, and what every request passes through: the gate, the CSRF check, and errors."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway import payloads
from gateway.config import Config
from gateway.console import acting, pages
from gateway.console.gate import Gate, same
from gateway.console.visit import Fields, Visit, compile_templates, html, is_api, json, url
from gateway.errors import GatewayError
from gateway.runtime import log
from gateway.store import Database
from gateway.text import printable
from gateway.views.selecting import BadRequest, NotFound

Endpoint = Callable[[Visit], Awaitable[Response]]

MAX_BODY = 1_000_000
FINISH_WITHIN = 10.0  # seconds that running actions get when the console stops
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        b"form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
]
# Each of these is a page, and under /api the same thing as JSON.
_SHARED: list[tuple[str, str, Endpoint]] = [
    ("GET", "/events", pages.events),
    ("GET", "/events/{number}", pages.event),
    ("GET", "/events/{number}/body", pages.body),
    ("GET", "/sources", pages.sources),
    ("GET", "/incidents", pages.incidents),
    ("GET", "/incidents/{id}", pages.incident),
    ("POST", "/incidents/{id}/notes", acting.note),
    ("GET", "/actions", pages.actions),
    ("GET", "/actions/{id}", pages.action),
    ("POST", "/consumers/{name}/pause", acting.pause),
    ("POST", "/consumers/{name}/resume", acting.resume),
]
_OTHERS: list[tuple[str, str, Endpoint]] = [
    ("GET", "/", pages.overview),
    ("GET", "/find", pages.find),
    ("GET", "/act/{verb}", acting.preview),
    ("POST", "/act/{verb}", acting.start),
    ("GET", "/api/status", pages.status),
    ("GET", "/api/traffic", pages.traffic),
    ("POST", "/api/act/{verb}", acting.act),
]


class _Console:
    def __init__(self, db: Database, config: Config, gate: Gate) -> None:
        self._db, self._config, self._gate = db, config, gate
        self.background: set[asyncio.Task[object]] = set()
        shared = [
            (method, prefix + path, endpoint) for method, path, endpoint in _SHARED for prefix in ("", "/api")
        ]
        routes = [
            *(self._guarded(*route) for route in (*shared, *_OTHERS, ("POST", "/logout", self._logout))),
            Route("/login", self._login, methods=["GET", "POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
        handled = (HTTPException, GatewayError, ClientDisconnect)
        self._app = Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, self._explain))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caching = (b"cache-control", b"no-cache" if scope["path"].startswith("/static/") else b"no-store")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS, caching]
            await send(message)

        await self._app(scope, receive, send_with_headers)

    def _guarded(self, method: str, path: str, endpoint: Endpoint) -> Route:
        async def guard(request: Request) -> Response:
            if (visitor := self._gate.visitor(request)) is None:
                if is_api(request):
                    raise HTTPException(
                        401, "Send `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"}
                    )
                wanted = url(request.scope["path"], request.query_params.multi_items())
                return RedirectResponse(
                    url("/login", next=wanted if method == "GET" and wanted != "/" else None), 303
                )
            visit = Visit(request, self._db, self._config, visitor, await _fields(request), self.background)
            if method == "POST":
                if visitor.csrf and not same(visit.take("csrf"), visitor.csrf):
                    raise HTTPException(
                        403, "This form is not from this session. Go back, reload and try again."
                    )
                if not visitor.may_act and path != "/logout":
                    raise HTTPException(403, "This token may only look.")
            try:
                return await endpoint(visit)
            except (HTTPException, GatewayError):
                raise
            except Exception as error:
                log.error("A console request failed", route=path, exc_info=error)
                raise HTTPException(500, "Something went wrong. The console's log has the cause.") from None

        return Route(path, guard, methods=[method])

    async def _login(self, request: Request) -> Response:
        fields = dict(await _fields(request))
        # Only a path of this site, or the link could send someone elsewhere.
        wanted = (
            fields["next"]
            if re.fullmatch(r"/(?!/)[\w/?=&%+.~*-]*", fields.get("next", ""), re.ASCII)
            else "/"
        )
        if "token" not in fields:
            return html("login", next=wanted, wrong=False)
        response = RedirectResponse(wanted, 303)
        if self._gate.let_in(request, response, fields["token"], fields.get("name", "")):
            return response
        return html("login", 401, next=wanted, wrong=True)

    async def _logout(self, _: Visit) -> Response:
        response = RedirectResponse("/login", 303)
        self._gate.let_out(response)
        return response

    async def _explain(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            code, message = error.status_code, error.detail
        else:
            code = (
                404
                if isinstance(error, NotFound)
                else 400
                if isinstance(error, BadRequest | ClientDisconnect)
                else 503
            )
            message = printable(self._config.redact(str(error)), 1000)
        if is_api(request):
            response = json({"error": message}, code)
        else:
            visitor = self._gate.visitor(request)
            response = html("problem", code, title=HTTPStatus(code).phrase, message=message, visitor=visitor)
        response.headers.update(getattr(error, "headers", None) or {})
        return response


async def _fields(request: Request) -> Fields:
    """A browser sends a form's empty boxes too, which mean nothing. From a program, they are a mistake."""
    if request.method != "POST":
        fields = request.query_params.multi_items()
    elif request.scope["query_string"]:
        raise BadRequest("A POST takes its fields in the body, not in the URL.")
    else:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY:
                raise HTTPException(413, f"The request is over the limit of {MAX_BODY:,} bytes.")
        try:
            fields = _json_fields(bytes(body)) if is_api(request) else payloads.form_pairs(body.decode())
        except ValueError as error:
            raise BadRequest(f"The request's body cannot be read: {error}") from None
    return fields if is_api(request) else [(name, value) for name, value in fields if value.strip()]


def _json_fields(body: bytes) -> Fields:
    document = payloads.loads(body or b"{}")
    if not isinstance(document, dict):
        raise ValueError("it must be a JSON object")
    fields = []
    for name, given in document.items():
        for value in given if given and isinstance(given, list) else [given]:
            if not isinstance(value, str | int):
                raise ValueError(f"{name} must be a string, a whole number, or a list of at least one")
            fields.append((name, value if isinstance(value, str) else str(value).lower()))
    return fields


@asynccontextmanager
async def build(db: Database, config: Config, gate: Gate) -> AsyncIterator[ASGIApp]:
    compile_templates()
    console = _Console(db, config, gate)
    try:
        yield console
    finally:
        if running := set(console.background):
            await asyncio.wait(running, timeout=FINISH_WITHIN)
            for task in running:
                task.cancel()  # Its record then says that it stopped.
            await asyncio.wait(running)
