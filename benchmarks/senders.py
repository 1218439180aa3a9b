"""Every signing scheme against GitHub's, then batches, then a very large body."""

import asyncio
import json
import statistics
import time
from functools import cache
from urllib.parse import urlencode

from benchmarks import load
from benchmarks.rig import Table, megabytes, milliseconds
from benchmarks.stacks import Gateway, consumer
from gateway.senders import PRESETS
from tests.senders.signers import signer

PADDED = 2800  # bytes
SECONDS = 1
REQUESTS = 16_000  # more than an ingress answers in that time, so that none is a duplicate


def source(name, table):
    return f"[sources.{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())


def samples(kind, size, filling):
    """The sender's own sample, brought to `size` bytes if it has fewer, under a new id each time."""
    sender, url, now = signer(kind), f"http://localhost/hooks/{kind}", time.time()
    for number in range(1_000_000, 1_000_000 + REQUESTS):
        sample = sender.sample(url=url, now=now, event_id=str(number))
        body = b'{"id":%d}' % number if kind == "github" else sample.body  # Its own is longer than some.
        signed = sender.sign(
            _padded(body, size, filling),
            url=url,
            now=now,
            headers=sample.headers,
            content_type=sample.headers["content-type"],
        )
        yield load.on_the_wire(signed, kind)


def _padded(body, size, filling):
    if (room := size - len(body)) <= 0:
        return body
    if body.startswith((b"{", b"[{")):
        return body.replace(b"{", b"{" + filling(room), 1)
    return body + b"&" + urlencode({"Padding": load.text(room - 9)}).encode()


@cache
def text(room):
    """A JSON member of `room` bytes, like a long note or message."""
    return b'"text":"%s",' % load.text(room - 10).encode()


@cache
def objects(room):
    """JSON members of `room` bytes, like the lines of an order. These cost the most to parse."""
    items = b'"items":%s,' % json.dumps(load.line_items(room - 20), separators=(",", ":")).encode()
    return items + text(room - len(items))


async def run(rig):
    kinds = [kind for kind in [*PRESETS, "standard_webhooks_v1a"] if rig.wants(kind) and kind != "github"]
    toml = "".join(source(kind, signer(kind).table) for kind in [*kinds, "github"])
    async with rig.serving(Gateway(toml + consumer(sources=json.dumps([*kinds, "github"])))) as stack:
        await _schemes(stack, kinds, rig.runs)
    batch = signer("hmac_split")
    big = signer("github", type_from="body.email")  # so that it is parsed
    toml = source("batch", batch.table) + source("big", big.table)
    async with rig.serving(Gateway(toml + consumer(sources='["batch", "big"]'))) as stack:
        await _batches(stack, batch)
        await _large_body(stack, big)


async def _schemes(stack, kinds, runs):
    async def rate(requests):
        await stack.site.fetch("TRUNCATE gateway.events, gateway.jobs, gateway.envelopes, gateway.nonces")
        sent = await load.run(stack.port, requests, seconds=SECONDS)
        assert not sent.refused and sent.answered < REQUESTS, sent
        return sent.rate

    async def beside_github(kind, size, filling):
        requests, github = list(samples(kind, size, filling)), list(samples("github", size, filling))
        pairs = [(await rate(requests), await rate(github)) for _ in range(runs)]
        ours, theirs = map(statistics.mean, zip(*pairs, strict=True))
        return f"{ours:,.0f}/s, {ours / theirs:.0%}"

    table = Table(
        "Preset, and its share of `github`", "Bytes", "Its sample", "2.8 kB, text", "2.8 kB, objects"
    )
    for kind in kinds:
        size = len(signer(kind).sample().body)
        cases = [(size, objects), (PADDED, text), (PADDED, objects)]
        table.row(f"`{kind}`", size, *[await beside_github(kind, *case) for case in cases])


async def _post(stack, request):
    _, status = await load.send_one(stack.port, request)
    assert b"200" in status, status


async def _batches(stack, sender):
    table = Table("Items in a batch", "Milliseconds", "Microseconds per item")
    for size in (10, 100, 1000, 10_000):
        bodies = [{"items": load.line_items(115 * size, seed=size + n)} for n in range(6)]
        requests = [load.on_the_wire(sender.sign(body), "batch") for body in bodies]
        took = await milliseconds(lambda requests=requests: _post(stack, requests.pop()))
        table.row(size, took, 1000 * took / size)


async def _large_body(stack, sender):
    small = [load.on_the_wire(sender.sign(load.order(), event_id=load.UNIQUE), "big")]
    large = load.on_the_wire(sender.sign(load.order(25_900_000), event_id=load.UNIQUE), "big")
    alone = await load.run(stack.port, small, seconds=5, connections=1)
    others = asyncio.create_task(load.run(stack.port, small, seconds=8, connections=1))
    took = await milliseconds(lambda: _post(stack, large), times=3)
    memory = megabytes(stack.ingress)
    table = Table("Body", "Its ack, ms", "Slowest other ack, ms", "Slowest without it, ms", "Ingress, MB")
    table.row(f"{len(large) / 1e6:.0f} MB of JSON", took, (await others).slowest, alone.slowest, memory)
