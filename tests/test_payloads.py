import dataclasses
import json
import math
from datetime import UTC, datetime
from decimal import Decimal
from random import Random
from urllib.parse import parse_qsl
from uuid import UUID

import pytest

from gateway import payloads
from gateway.payloads import FORM, JSON


@pytest.mark.parametrize("layout", ["%d", "[%d]", '{"a":%d}', '{"a" :\n\t%d}', "[0,%d]", "\ufeff%d", " %d "])
def test_integers_keep_every_digit(layout):
    for edge in (2**53, 2**63, 2**64, 10**19, 10**20, 10**60):
        for number in (edge - 1, edge, edge + 1, -edge + 1, -edge, -edge - 1):
            text = (layout % number).encode()
            assert repr(payloads.loads(text)) == repr(json.loads(text))
            assert payloads.dumps([number]) == f"[{number}]"


def test_what_only_the_standard_parser_accepts():
    assert payloads.loads(b'\xef\xbb\xbf{"a": "\\ud83d\\u0000"}') == {"a": "\ud83d\0"}
    assert math.isnan(payloads.loads(b"[NaN]")[0])


@pytest.mark.parametrize(
    "text", [b"", b"{", b"\xff", b"[" * 100_000, b"[" * 5000 + b"]" * 5000, b"9" * 100_000]
)
def test_what_cannot_be_parsed(text):
    with pytest.raises(ValueError):
        payloads.loads(text)
    assert payloads.parse_body(text, JSON) is None


@dataclasses.dataclass
class Point:
    x: int


@pytest.mark.parametrize("neighbour", [1, 2**70, "\ud83d"], ids=["orjson", "long integer", "surrogate"])
def test_both_writers_give_the_same_values(neighbour):
    given = [
        float("nan"),
        -math.inf,
        "NaN \0 é",
        Decimal("1.10"),
        UUID(int=1),
        datetime(2026, 1, 2, tzinfo=UTC),
    ]
    text = payloads.dumps([neighbour, *given, Point(1), {1: (2,)}])
    assert b"\0" not in text.encode()
    assert payloads.loads(text) == [
        neighbour,
        *[None, None, "NaN \0 é", "1.10", str(UUID(int=1)), "2026-01-02T00:00:00+00:00"],
        {"x": 1},
        {"1": [2]},
    ]


def test_what_cannot_be_written_says_why():
    loop = []
    loop.append(loop)
    with pytest.raises(TypeError, match="type set cannot be stored"):
        payloads.dumps({"a": {1}})
    with pytest.raises(TypeError, match="cannot be stored"):
        payloads.dumps(loop)


@pytest.mark.parametrize(
    ("body", "content_type", "data"),
    [
        (b"a=1&b=x+y%21&c=", FORM, {"a": "1", "b": "x y!", "c": ""}),
        (b"a=1&b=2&a=3", FORM.upper() + "; charset=utf-8", {"a": ["1", "3"], "b": "2"}),
        (b"txn_id=1&name=Ren%E9", FORM, {"txn_id": "1", "name": "Ren\\xe9"}),
        (b"name=Ren\xe9", FORM, {"name": "Ren\\xe9"}),
        (b' {"a": 1}', FORM, {"a": 1}),
        (b'{"a": 1}', None, {"a": 1}),
        (b'{"a": 1}', "text/plain", {"a": 1}),
        (b"a=1", JSON, None),
        (b"<a/>", "text/xml", None),
    ],
)
def test_bodies(body, content_type, data):
    assert payloads.parse_body(body, content_type) == data


def test_a_form_past_the_limit_stays_unparsed():
    fields = [b"a=1"] * payloads.MAX_FORM_FIELDS
    assert len(payloads.parse_body(b"&".join(fields), FORM)["a"]) == payloads.MAX_FORM_FIELDS
    assert payloads.parse_body(b"&".join([*fields, b"a=1"]), FORM) is None


def test_forms_read_as_the_standard_library_reads_them():
    random = Random(1)
    pieces = [
        *"&&==%+ \\\n\0aé😀x4",
        "%41",
        "%c3%A9",
        "%E9",
        "%5C",
        "%25",
        "%26",
        "%00",
        "%2B",
        "\\x41",
        "\\N{",
        "\\u",
    ]
    for _ in range(5000):
        text = "".join(random.choices(pieces, k=random.randrange(12)))
        assert payloads.form_pairs(text) == parse_qsl(text, keep_blank_values=True, errors="backslashreplace")
