"""Traffic and conditions unlike those of the comparison, beside the textbook stack where it can take part."""

import json
from collections.abc import Callable
from contextlib import asynccontextmanager, nullcontext
from typing import NamedTuple

from benchmarks import load
from benchmarks.rig import Table, megabytes
from benchmarks.stacks import PEERS, SHOP, TEXTBOOK, Gateway, consumer
from gateway.dev import free_port
from tests.support.databases import connect


class Case(NamedTuple):
    requests: Callable = lambda: None
    options: dict | None = None  # for wrk
    gateway: Callable = Gateway
    during: Callable = lambda rig, stack: nullcontext()
    with_textbook: bool = True
    drains: bool = False


def sized(size):
    return Case(lambda: [load.shop_request(load.order(size))], {"connections": 64 if size < 10**5 else 16})


@asynccontextmanager
async def slow_disk(rig, stack):
    """Postgres waits a millisecond before each flush of its log."""
    reload = "SELECT pg_reload_conf()"
    await rig.execute("ALTER SYSTEM SET commit_delay = 1000", "ALTER SYSTEM SET commit_siblings = 0", reload)
    try:
        yield
    finally:
        await rig.execute("ALTER SYSTEM RESET ALL", reload)


@asynccontextmanager
async def old_snapshot(rig, stack):
    """Held while 100,000 or so jobs run, whose dead rows and index entries must then all stay."""
    async with (
        connect(stack.site.database_url) as connection,
        connection.transaction(isolation="repeatable_read"),
    ):
        await connection.fetchval("SELECT txid_current()")
        await load.run(stack.port, seconds=12)
        await rig.drain(stack)
        stack.worker.kill()
        yield


def samples(path):
    deliveries = [json.loads(line) for line in path.read_text().splitlines()]
    return [
        load.on_the_wire(
            load.SHOP.sign(
                json.dumps(each["body"]).encode(),
                headers=each["headers"] | {"x-shopify-webhook-id": load.UNIQUE},
            )
        )
        for each in deliveries
    ]


def many_sources():
    names = [f"s{n}" for n in range(200)]
    return Gateway(
        "".join(SHOP.replace("shop]", f"{name}]") for name in names) + consumer(sources=json.dumps(names))
    )


CASES = {
    "2.8 kB, 64 connections": Case(drains=True),
    "200 B": sized(200),
    "30 kB": sized(30_000)._replace(drains=True),
    "1 MB, 16 connections": sized(1_000_000),
    "1 connection": Case(options={"connections": 1}),
    "1,000 connections": Case(options={"connections": 1000}),
    "A new connection per request": Case(lambda: [load.shop_request(connection="close")]),
    "90% duplicates": Case(options={"repeats": 10}),
    "Bad signatures (401s)": Case(lambda: [load.shop_request(**{"x-shopify-hmac-sha256": "A" * 43 + "="})]),
    "A disk that syncs in 1 ms": Case(during=slow_disk, drains=True),
    "Ten consumers on one source": Case(
        gateway=lambda: Gateway(SHOP + "".join(consumer(f"c{n}") for n in range(10))),
        with_textbook=False,
        drains=True,
    ),
    "200 sources": Case(
        lambda: [load.shop_request(source=f"s{n}") for n in range(200)],
        None,
        many_sources,
        with_textbook=False,
    ),
    "No broker": Case(
        gateway=lambda: Gateway(env={"GATEWAY_AMQP_URL": ""}), with_textbook=False, drains=True
    ),
    "Postgres down, spilling": Case(
        gateway=lambda: Gateway(env={"GATEWAY_DATABASE_URL": f"postgresql://127.0.0.1:{free_port()}/none"}),
        with_textbook=False,
    ),
    "An old snapshot held open": Case(during=old_snapshot, with_textbook=False, drains=True),
}


async def run(rig):
    cases = dict(CASES)
    if path := rig.options.samples:
        cases["Shopify's sample deliveries"] = Case(lambda: samples(path), drains=True)
    table = Table("Case", "Answers/s", "p99, ms", "Times the textbook stack", "Drain, jobs/s", "Ingress, MB")
    for name, case in cases.items():
        if not rig.wants(name):
            continue
        requests, options, ratio = case.requests(), case.options or {}, None
        async with rig.serving(case.gateway()) as stack, case.during(rig, stack):
            ours = await rig.acks(stack, requests, **options)
            assert not ours.failed and ours.refused == (ours.answered if "401" in name else 0), ours
            memory = megabytes(stack.ingress)
            drain = await rig.drain(stack) if case.drains else None
        if case.with_textbook:
            async with rig.serving(PEERS[TEXTBOOK]()) as stack, case.during(rig, stack):
                theirs = await rig.acks(stack, requests, **options)
            ratio = (ours.answered / ours.seconds) / (theirs.answered / theirs.seconds)
        table.row(name, ours.answered / ours.seconds, ours.p99, ratio, drain, memory)
