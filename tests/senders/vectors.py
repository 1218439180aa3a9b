"""The requests of vectors.json, each with what should come of it. Every secret in them is made up."""

import base64
import json
from pathlib import Path

import pytest

from gateway.senders import Request

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_bytes())

each_vector = pytest.mark.parametrize("vector", VECTORS, ids=lambda each: f"{each['sender']}: {each['name']}")


def vector_named(sender, start):
    return next(each for each in VECTORS if each["sender"] == sender and each["name"].startswith(start))


def table_of(vector):
    """The `[sources.NAME]` table that should receive it."""
    table = {"sender": vector["sender"], "secrets": [vector["secret"]], "public_url": vector["url"]}
    return table | vector.get("params", {})


def request_of(vector):
    """As it reaches the gateway behind a proxy, which has changed all of the URL but the query."""
    query = vector["url"].partition("?")[2]
    url = "http://gateway.internal:8000/hooks/source" + (f"?{query}" if query else "")
    headers = {name.lower(): value for name, value in vector["headers"].items()}
    return Request(vector["method"], url, headers, base64.b64decode(vector["body_base64"]), query)


def assert_handshake(vector, status, body):
    expected = vector["expect"]
    assert status == expected["status"]
    if "text" in expected:
        assert body.decode() == expected["text"]
    if "json" in expected:
        assert json.loads(body) == expected["json"]


def assert_events(vector, ids, types):
    if vector["event_ids"] is None:
        assert len(ids) == 1
    else:
        assert ids == vector["event_ids"]
    if vector["event_type"] is not None or len(types) == 1:
        assert set(types) == {vector["event_type"]}
