"""One request by someone who was let in, and the ways to answer it."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from gateway import payloads
from gateway.config import Config
from gateway.console.gate import Visitor
from gateway.store import Database
from gateway.text import printable, span
from gateway.views import words
from gateway.views.documents import to_json
from gateway.views.selecting import BadRequest, whole_number

Fields = list[tuple[str, str]]


def url(path: str, fields: Fields | None = None, **more: object) -> str:
    """`more` replaces fields of the same names, and None or "" removes them."""
    kept = [(name, value) for name, value in fields or () if name not in more]
    query = urlencode(kept + [(name, str(value)) for name, value in more.items() if value not in (None, "")])
    return f"{path}?{query}" if query else path


def _coded(text: str | None) -> Markup:
    """Sets what a message has in backticks as code."""
    parts = (text or "").split("`")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts)
    )


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["url"] = url
_TEMPLATES.filters |= {
    each.__name__: each for each in (words.ago, words.counted, words.moment, words.outcome, span)
}
_TEMPLATES.filters |= {"cut": printable, "coded": _coded, "grouped": "{:,}".format}


def compile_templates() -> None:
    """At start, so that the first visit to each page is as quick as the rest."""
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def html(template: str, code: int = 200, /, **context: object) -> Response:
    return HTMLResponse(
        _TEMPLATES.get_template(f"{template}.html").render({"visitor": None, **context}), code
    )


def json(view: object, code: int = 200) -> Response:
    return Response(to_json(view), code, media_type=payloads.JSON)


@dataclass
class Visit:
    request: Request
    db: Database
    config: Config
    visitor: Visitor
    fields: Fields  # of the query or, in a POST, of the body
    background: set[asyncio.Task[object]]  # work that outlives its request

    @property
    def is_api(self) -> bool:
        return is_api(self.request)

    @property
    def actor(self) -> str:
        """For the record of actions."""
        name = self.visitor.name or (self.request.client.host if self.request.client else "someone")
        return f"{name} ({'API' if self.is_api else 'console'})"

    def take(self, name: str, default: str = "") -> str:
        """A field that is no filter. What is left after all are taken is the selection."""
        values = [value for key, value in self.fields if key == name]
        self.fields = [(key, value) for key, value in self.fields if key != name]
        return values[-1] if values else default

    def flag(self, name: str) -> bool:
        if (value := self.take(name, "false")) not in ("true", "false"):
            raise BadRequest(f"{name} must be true or false.")
        return value == "true"

    def number(self, name: str) -> int:
        return whole_number(name, self.request.path_params[name])

    def answer(self, view: object, template: str, **context: object) -> Response:
        if self.is_api:
            return json(view)
        return html(
            template, view=view, visitor=self.visitor, config=self.config, fields=self.fields, **context
        )


def is_api(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/api/"))
