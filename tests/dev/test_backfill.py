"""Backfill, against a stand-in for Stripe's Events API that Stripe's own SDK reads correctly."""

import json
import time
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

import pytest
import stripe

from gateway import backfill
from gateway.errors import ConfigError, GatewayError, Unavailable
from tests.support import Answer, until

KEY = "rk_test_0123456789"
NOW = int(time.time())
# Oldest first, three to a second, as Stripe's times have no finer unit.
EVENTS = [
    {
        "id": f"evt_{number * 7919 % 1000:03}",
        "object": "event",
        "type": "invoice.paid" if number % 5 else "customer.updated",
        "created": NOW - 3600 + number // 3,
        "data": {"object": {"object": "invoice", "customer": "cus_1", "amount": 2**64 + number}},
    }
    for number in range(250)
]
IDS = [event["id"] for event in EVENTS]
YESTERDAY = datetime.now(UTC) - timedelta(days=1)


def list_events(request):
    if request.headers["Authorization"] != f"Bearer {KEY}":
        return Answer(401, {"error": {"message": "Invalid API Key provided: rk_test_******wrong"}})
    query, found = request.query, EVENTS[::-1]
    if cursor := query.get("starting_after"):
        found = found[IDS[::-1].index(cursor) + 1 :]
    first, last = int(query.get("created[gte]", 0)), int(query.get("created[lte]", NOW))
    found = [
        e for e in found if first <= e["created"] <= last and fnmatchcase(e["type"], query.get("type", "*"))
    ]
    limit = int(query.get("limit", 10))
    assert 1 <= limit <= 100
    return Answer(
        200, {"object": "list", "url": "/v1/events", "data": found[:limit], "has_more": bool(found[limit:])}
    )


@pytest.fixture
def shop(site, http_server, monkeypatch):
    monkeypatch.setattr(backfill, "FIRST_PAUSE", 0.001)
    http_server.answer(404)
    http_server.answer(list_events, path="/v1/events")
    site.env["STRIPE_API_KEY"] = KEY
    site.configure(
        f"""
        [sources.stripe]
        sender = "stripe"
        secrets = ["${{STRIPE_SECRET}}"]
        api_key = "${{STRIPE_API_KEY}}"
        api_url = "{http_server.url}"
        dedupe_for = "7d"

        [consumers.billing]
        handler = "handlers:bill"
        sources = ["stripe"]
        order_key = "body.data.object.customer"
        """,
        """
        async def bill(job):
            return job.event.data["data"]["object"]["amount"]
        """,
    )
    return site


async def run(site, since=YESTERDAY, **options):
    return await backfill.Backfill(site.config(), "stripe").run(since, **options)


async def stored(site):
    return [row[0] for row in await site.fetch("SELECT event_id FROM gateway.events ORDER BY id")]


async def test_it_takes_in_what_the_sdk_lists_oldest_first(shop, http_server):
    since = NOW - 3590
    client = stripe.StripeClient(KEY, base_addresses={"api": http_server.url})
    listed = [event.id for event in client.v1.events.list({"created": {"gte": since}}).auto_paging_iter()]
    assert listed[::-1] == IDS[30:]
    await run(shop, datetime.fromtimestamp(since, UTC))
    assert await stored(shop) == listed[::-1]


async def test_the_command_recovers_only_what_never_arrived(shop):
    shop.env["STRIPE_SECRET"] = "whsec_test"
    await shop.start("serve")
    await shop.send("stripe", EVENTS[0])
    result = await shop.run("backfill", "stripe", "--since", "2h", env={"STRIPE_SECRET": None})
    assert (result.stdout, result.stderr) == ("Fetched 250: 249 new, 1 already here.\n", "")
    again = await shop.run("backfill", "stripe", "--since", "2h", "--json")
    assert json.loads(again.stdout) == {"fetched": 250, "new": 0, "known": 250, "dry_run": False}
    assert await shop.fetchval("SELECT count(*) FROM gateway.duplicates") == 0
    assert (await shop.send("stripe", EVENTS[-1])).json()["duplicate"] is True

    await shop.start("work")
    await until(lambda: shop.fetchval("SELECT bool_and(state = 'done') FROM gateway.jobs"))
    results = await shop.fetch("SELECT result FROM gateway.jobs ORDER BY finished_at")
    assert [int(row[0]) for row in results] == [2**64 + number for number in range(250)]


@pytest.mark.parametrize("types", [["customer.*"], ["customer.updated", "charge.*"]])
async def test_types_until_and_account(shop, http_server, types):
    await run(shop, until=datetime.fromtimestamp(NOW - 3591, UTC), types=types, account="acct_1")
    assert await stored(shop) == IDS[:30:5]
    assert http_server.requests[0].headers["Stripe-Account"] == "acct_1"


async def test_a_dry_run_counts_and_stores_nothing(shop):
    await run(shop, types=["customer.*"])
    counts = await run(shop, dry_run=True)
    assert (counts.new, counts.known, len(await stored(shop))) == (200, 50, 50)


async def test_it_waits_as_long_as_a_429_says(shop, http_server):
    asked = []

    def noting(answer):
        return lambda request: asked.append(time.monotonic()) or answer

    refusals = [noting(Answer(429, headers={"Retry-After": "1"})), noting(503)]
    http_server.answer(list_events, *refusals, list_events, path="/v1/events")
    await run(shop)
    assert asked[1] - asked[0] >= 1
    assert await stored(shop) == IDS


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        (429, Unavailable, "429 Too Many Requests"),
        (Answer(429, headers={"Retry-After": "86400"}), Unavailable, "again later"),
        (Answer(400, {"error": {"message": "No such event"}}), GatewayError, "No such event"),
        (Answer(200, "<html>"), GatewayError, "not a list of Stripe events"),
        (Answer(200, {"data": EVENTS[:1], "has_more": True}), GatewayError, "circle"),
    ],
)
async def test_a_failed_download_stores_nothing_out_of_order(shop, http_server, answer, error, words):
    http_server.answer(list_events, answer, path="/v1/events")
    with pytest.raises(error, match=words):
        await run(shop)
    assert await stored(shop) == []


async def test_a_wrong_key_is_named_and_not_shown(shop):
    shop.env["STRIPE_API_KEY"] = "rk_test_very_wrong"
    with pytest.raises(ConfigError, match="api_key: Stripe answered 401") as caught:
        await run(shop)
    assert "wrong" not in str(caught.value).removeprefix(str(shop.path))


async def test_it_refuses_a_period_that_the_dedupe_has_forgotten(shop, http_server):
    with pytest.raises(ConfigError, match="would run a second time"):
        await run(shop, datetime.now(UTC) - timedelta(days=8))
    assert http_server.requests == []
