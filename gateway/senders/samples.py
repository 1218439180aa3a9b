"""Made-up requests in each sender's format, for trying a source out.

In samples.json, placeholders such as `$id` are filled in. One that is a whole value keeps its JSON type,
whereas `${seconds}` gives text. An entry that is only a name stands for that sender's sample.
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

_FIXED_TIME = 1_790_000_000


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
    # A given id must give the same body every time, as a sender's retry would.
    happened = _FIXED_TIME if event_id else now
    event_id = event_id or template.get("id_prefix", "") + uuid.uuid4().hex
    event_type = event_type or template["type"]
    date = datetime.fromtimestamp(happened, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    values = {
        "id": event_id,
        "number": _number(event_id) or int.from_bytes(hashlib.sha256(ascii(event_id).encode()).digest()[:6]),
        "type": event_type,
        "type_number": _number(event_type) or event_type,
        "seconds": int(happened),
        "milliseconds": int(happened * 1000),
        "now_milliseconds": int(now * 1000),
        "date": f"{date}Z",
        "bare_date": date,
    }
    data = _filled(template.get("other_types", {}).get(event_type, template["body"]), values)
    headers = template.get("headers", {})
    if template.get("form"):
        return Sample(urlencode(data, errors="backslashreplace").encode(), payloads.FORM, headers)
    if settings.preset.split is None:
        # The body takes the shape that the source's own expressions expect.
        data = _put(_put(data, settings.id_from, event_id), settings.type_from, event_type)
        if settings.split and settings.split.path:
            data = _put(data, settings.split, [data])
    return Sample(payloads.encode(data), payloads.JSON, headers)


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 100 else None


def _filled(template: Any, values: dict[str, Any]) -> Any:
    if isinstance(template, dict):
        return {_filled(name, values): _filled(value, values) for name, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, values) for value in template]
    if not isinstance(template, str) or "$" not in template:
        return template
    return values[template[1:]] if template[1:] in values else Template(template).substitute(values)


def _put(data: Any, expression: Expression | None, value: Any) -> Any:
    """`data` with `value` where the expression looks, if that is a plain field of the body."""

    def under(holder: Any, names: tuple[str, ...]) -> Any:
        if not names:
            return value
        holder = holder if isinstance(holder, dict) else {}
        return holder | {names[0]: under(holder.get(names[0]), names[1:])}

    path = expression.path if expression else None
    return under(data, path[1:]) if path and path[0] == "body" else data
