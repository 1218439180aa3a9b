"""Made-up requests in each sender's format, for trying a source out.

In samples.json, `$id`, `$type`, `$number`, `$seconds`, `$milliseconds` and `$date` are filled in. A value that
is nothing but one of them keeps its JSON type.
"""

import hashlib
import uuid
from datetime import UTC, datetime
from functools import cache
from importlib import resources
from string import Template
from typing import Any, NamedTuple
from urllib.parse import urlencode

from gateway import payloads
from gateway.expressions import Expression
from gateway.senders.settings import SourceSettings


class Sample(NamedTuple):
    body: bytes
    content_type: str
    headers: dict[str, str]


@cache
def _templates() -> dict[str, Any]:
    return dict(payloads.loads(resources.files(__package__).joinpath("samples.json").read_bytes()))


def _template(sender: str) -> dict[str, Any]:
    template = _templates().get(sender, "generic")
    return dict(_templates()[template] if isinstance(template, str) else template)


def usual_type(sender: str) -> str:
    return str(_template(sender)["type"])


def make(settings: SourceSettings, now: float, event_id: str | None, event_type: str | None) -> Sample:
    template = _template(settings.sender)
    event_id = event_id or template.get("id_prefix", "") + uuid.uuid4().hex
    is_number = event_id.isascii() and event_id.isdigit() and len(event_id) < 100
    values = {
        "id": event_id,
        "type": event_type or template["type"],
        "number": int(event_id)
        if is_number
        else int.from_bytes(hashlib.sha256(ascii(event_id).encode()).digest()[:5]),
        "seconds": int(now),
        "milliseconds": int(now * 1000),
        "date": datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    data, headers = _filled(template["body"], values), template.get("headers", {})
    if template.get("form"):
        return Sample(urlencode(data).encode(), payloads.FORM, headers)
    # The body takes the shape that the source's own expressions expect.
    if isinstance(data, dict):
        data = _put(data, settings.id_from, event_id)
        data = _put(data, settings.type_from, values["type"])
        if settings.split and settings.split.path:
            data = _put({}, settings.split, [data])
    return Sample(payloads.encode(data), payloads.JSON, headers)


def _filled(template: Any, values: dict[str, Any]) -> Any:
    if isinstance(template, dict):
        return {_filled(name, values): _filled(value, values) for name, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, values) for value in template]
    if not isinstance(template, str) or "$" not in template:
        return template
    return values[template[1:]] if template[1:] in values else Template(template).substitute(values)


def _put(data: Any, expression: Expression | None, value: Any) -> Any:
    def under(holder: Any, names: tuple[str, ...]) -> Any:
        if not names:
            return value
        holder = holder if isinstance(holder, dict) else {}
        return holder | {names[0]: under(holder.get(names[0]), names[1:])}

    path = expression and expression.path
    return under(data, path[1:]) if path and path[0] == "body" else data
