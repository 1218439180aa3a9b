"""JSON and forms, read and written without losing a digit.

orjson does the work. The standard `json` takes over only where orjson would round an integer or refuse.
"""

import dataclasses
import json
import re
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import orjson

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MAX_FORM_FIELDS = 10_000

# orjson turns an integer beyond 64 bits, which takes 20 characters or more, into a float. To find one in two
# passes at C speed, each byte is reduced to "0" (part of an integer), ":" (may come before a value) or "x".
_BYTE_KINDS = bytes(
    ord("0" if byte in b"-0123456789" else ":" if byte in b":,[ \t\r\n" else "x") for byte in range(256)
)
_LONG_INTEGER = b"0" * 20
_LONG_VALUE = b":" + _LONG_INTEGER
_WRITING_OPTIONS = (None, orjson.OPT_NON_STR_KEYS)  # The second takes over half as long again.
_STRAY_PERCENT = re.compile("%(?![0-9A-Fa-f][0-9A-Fa-f])")
_STRING_OR_NOT_FINITE = re.compile(r'("(?:[^"\\]++|\\.)*+")|NaN|-?Infinity')


def loads(text: bytes | str) -> Any:
    """Raises ValueError for anything that is not JSON or is nested too deeply."""
    raw = text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text
    kinds = raw.translate(_BYTE_KINDS)
    if _LONG_VALUE not in kinds and not kinds.startswith(_LONG_INTEGER):
        try:
            return orjson.loads(raw)
        except orjson.JSONDecodeError:
            pass  # It may only be a byte order mark, NaN or a lone surrogate.
    try:
        return json.loads(raw)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def dumps(value: Any) -> str:
    """Compact JSON that a Postgres text column accepts. NaN and infinity become null, a Decimal a string."""
    return encode(value).decode()


def encode(value: Any) -> bytes:
    """What `dumps` gives, as UTF-8."""
    for option in _WRITING_OPTIONS:
        try:
            return orjson.dumps(value, _plain, option)
        except TypeError:
            pass  # It may only be a key that is no text, a long integer, a lone surrogate or deep nesting.
    try:
        text = json.dumps(value, default=_plain, separators=(",", ":"))
    except RecursionError:
        raise TypeError("the value is nested too deeply to store as JSON") from None
    except ValueError as error:
        raise TypeError(f"the value cannot be stored as JSON: {error}") from None
    return _STRING_OR_NOT_FINITE.sub(lambda found: found[1] or "null", text).encode()


def _plain(value: object) -> object:
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Enum):
        return value.value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: getattr(value, name) for name in names if not name.startswith("_")}
    raise TypeError(
        f"a value of type {type(value).__name__} cannot be stored as JSON. "
        "Turn it into a dict, list, string, number, boolean or None."
    )


def form_pairs(text: str) -> list[tuple[str, str]]:
    """The fields of a form or query, in order. Raises ValueError past MAX_FORM_FIELDS.

    A byte that is not UTF-8 is spelled out, as in `Ren\\xe9`, so that different values stay different.
    """
    fields = text.replace("+", " ").split("&", MAX_FORM_FIELDS)
    if len(fields) > MAX_FORM_FIELDS:
        raise ValueError(f"a form may have {MAX_FORM_FIELDS:,} fields")
    pairs = []
    for field in filter(None, fields):
        name, _, value = field.partition("=")
        pairs.append((_unquote(name) if "%" in name else name, _unquote(value) if "%" in value else value))
    return pairs


def _unquote(text: str) -> str:
    # urllib decodes escapes one by one in Python, which would double the cost of acknowledging a form.
    # Here each %41 becomes \x41, for a codec to decode in one go.
    try:
        latin = text.replace("\\", "%5C").encode().replace(b"%", b"\\x").decode("unicode_escape")
    except UnicodeDecodeError:
        return _unquote(_STRAY_PERCENT.sub("%25", text))
    return latin.encode("latin-1").decode("utf-8", "backslashreplace")


def is_form(body: bytes, content_type: str | None) -> bool:
    # `curl -d` and many scripts label JSON as a form.
    labelled = content_type is not None and content_type[: len(FORM)].lower() == FORM
    return labelled and not body[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))


def parse_body(body: bytes, content_type: str | None) -> Any:
    """The parsed JSON, a dict for a form (with a list where a name repeats), or None. Never raises."""
    try:
        if not is_form(body, content_type):
            return loads(body)
        pairs = form_pairs(body.decode("utf-8", "backslashreplace"))
    except ValueError:
        return None
    form = dict(pairs)
    if len(form) == len(pairs):
        return form
    repeated: dict[str, list[str]] = {}
    for name, value in pairs:
        repeated.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in repeated.items()}
