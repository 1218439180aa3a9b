"""Requests to send, and wrk to send them."""

import asyncio
import json
import random
import secrets
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gateway.senders import Sender, SourceSettings

SECRET = "benchmark-secret"
UNIQUE = "@@ID@@"
SHOP = Sender(SourceSettings(sender="shopify", secrets=[SECRET]))
_NAMES = "blue teapot, linen shirt, oak table, desk lamp, gift wrap, steel kettle, wool scarf, set of four"
_WORDS = _NAMES.replace(",", "").split()


class Load(NamedTuple):
    answered: int
    refused: int
    failed: int  # no answer at all
    seconds: float
    p50: float  # milliseconds
    p99: float
    slowest: float
    ended_at: float

    @property
    def acknowledged(self):
        return self.answered - self.refused

    @property
    def rate(self):
        return self.acknowledged / self.seconds


def line_items(size, seed=0):
    """About `size` bytes of JSON that compresses as real orders do."""
    chance = random.Random(seed)
    return [
        {
            "id": chance.randrange(10**13),
            "sku": chance.randbytes(6).hex(),
            "title": " ".join(chance.sample(_WORDS, 3)),
            "quantity": chance.randint(1, 5),
            "price": f"{chance.uniform(1, 500):.2f}",
            "taxable": True,
        }
        for _ in range(max(0, size // 115))
    ]


@cache
def text(size):
    """`size` characters of words."""
    return " ".join(random.Random(size).choices(_WORDS, k=max(0, size)))[:size]


def order(size=2800, seed=0):
    head = {"id": 5_000_000_000 + seed, "email": "customer@example.com", "customer": {"id": seed}}
    return json.dumps(head | {"line_items": line_items(size - 70, seed)}, separators=(",", ":")).encode()


def on_the_wire(signed, source="shop", **more):
    query = signed.query_string and f"?{signed.query_string}"
    headers = {"host": "localhost", "user-agent": "benchmark", **signed.headers, **more}
    lines = [
        f"POST /hooks/{source}{query} HTTP/1.1",
        *(f"{name}: {value}" for name, value in headers.items()),
    ]
    return (
        "\r\n".join([*lines, f"content-length: {len(signed.body)}", "", ""]).encode("latin-1") + signed.body
    )


def shop_request(body=None, source="shop", **headers):
    return on_the_wire(
        SHOP.sign(body or order(), event_id=UNIQUE, event_type="orders/create"), source, **headers
    )


async def run(port, requests=None, *, seconds, connections=64, repeats=1):
    with tempfile.NamedTemporaryFile() as file:
        for request in requests or [shop_request()]:
            file.write(b"%010d" % len(request) + request)
        file.flush()
        wrk = await asyncio.create_subprocess_exec(
            *("wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=20s"),
            *("-s", Path(__file__).with_name("load.lua"), f"http://127.0.0.1:{port}"),
            *("--", file.name, str(repeats), f"-{secrets.token_hex(10)}-"),
            stdout=asyncio.subprocess.PIPE,
        )
        output, _ = await wrk.communicate()
    answered, refused, failed, duration, *latencies = map(int, output.partition(b"RESULT")[2].split())
    return Load(
        answered, refused, failed, duration / 1e6, *(each / 1000 for each in latencies), time.monotonic()
    )


async def send_one(port, request):
    """Returns when the request was written, and the status line of its answer."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    sent_at = time.monotonic()
    writer.write(request.replace(UNIQUE.encode(), secrets.token_hex(18).encode(), 1))
    status = await reader.readline()
    writer.close()
    return sent_at, status
