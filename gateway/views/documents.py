"""Views as JSON, and stored JSON and bodies as text for people. No digit changes on either way."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import orjson

from gateway import payloads
from gateway.text import printable

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|\{\s*+\}|\[\s*+\]|[\[\]{},:]|[^\s"\[\]{},:]++')
_DEEPEST_INDENT = 20


@dataclass(frozen=True)
class Json:
    """JSON as it was stored. Parsing and writing it again could respell its numbers."""

    text: str

    def pretty(self, limit: int) -> str:
        """Indented, with escaped letters written out."""
        parts, depth, size = [], 0, 0
        for found in _TOKEN.finditer(self.text):
            token = found[0]
            if "\\u" in token and len(token) < limit:
                token = json.dumps(json.loads(token), ensure_ascii=False)
            depth += (token in ("{", "[")) - (token in ("}", "]"))
            line = "\n" + "  " * min(depth, _DEEPEST_INDENT)
            if token in ("{", "[", ","):
                token += line
            elif token in ("}", "]"):
                token = line + token
            parts.append(": " if token == ":" else token)
            if (size := size + len(parts[-1])) > limit:
                break
        return printable("".join(parts), limit, multiline=True)


def body_data(body: bytes, content_type: str | None) -> Json | None:
    """What a handler gets as `job.event.data`."""
    with suppress(orjson.JSONDecodeError):
        orjson.loads(body)
        return Json(body.decode())
    with suppress(TypeError):
        if (data := payloads.parse_body(body, content_type)) is not None:
            return Json(payloads.dumps(data))
    return None


def to_json(view: object) -> bytes:
    options = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_INDENT_2 | orjson.OPT_UTC_Z
    return orjson.dumps(view, default=_plain, option=options)


def _plain(value: Any) -> object:
    if isinstance(value, Json):
        return orjson.Fragment(value.text)
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value._asdict()
