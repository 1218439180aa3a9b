"""The vectors, and what has gone wrong for other receivers, through the application and into Postgres."""

import asyncio
import gzip
import json
from random import Random

import pytest

from gateway import payloads
from gateway.errors import GatewayError
from gateway.senders import MAX_ITEMS
from tests.senders import damage
from tests.senders.ingress import HOST, running
from tests.senders.signers import KINDS, changed, signer
from tests.senders.vectors import (
    VECTORS,
    assert_events,
    assert_handshake,
    request_of,
    table_of,
    vector_named,
)

GZIP = {"content-encoding": "gzip"}


async def test_every_vector_twice(tmp_path, database_url):
    vectors = {f"v{number}": vector for number, vector in enumerate(VECTORS)}
    tables = {name: table_of(vector) for name, vector in vectors.items()}
    async with running(tmp_path, database_url, tables, clock=lambda: vector["now"]) as ingress:
        answers = {}
        for name, vector in vectors.items():
            answers[name] = [await ingress.post(name, request_of(vector)) for _ in range(2)]
        rows = await ingress.site.fetch("SELECT * FROM gateway.events ORDER BY id")
        assert await ingress.count("jobs") == len(rows)

    for name, vector in vectors.items():
        print(vector["sender"], vector["name"])  # The last line of a failure's output names the vector.
        events = [row for row in rows if row["source"] == name]
        if "expect" in vector:
            assert not events
            for answer in answers[name]:
                assert_handshake(vector, answer.status_code, answer.content)
        elif vector["valid"]:
            assert {answer.status_code for answer in answers[name]} == {
                204 if vector["sender"] == "discord" else 200
            }
            if events[0]["event_id"].startswith("generated-"):
                assert (vector["event_ids"], len(events)) == (None, 2)
                events.pop()
            assert_events(vector, [row["event_id"] for row in events], [row["type"] for row in events])
            body = events[0]["body"]
            assert events[0]["envelope"] or request_of(vector).body in (body, b"[%b]" % body)
        else:
            assert not events
            assert {answer.status_code for answer in answers[name]} == {401}


async def test_a_mailgun_token_serves_one_body(tmp_path, database_url):
    first, swapped = vector_named("mailgun", "valid"), vector_named("mailgun", "valid signature, swapped")
    async with running(tmp_path, database_url, {"mail": table_of(first)}, lambda: first["now"]) as ingress:
        answers = [await ingress.post("mail", request_of(vector)) for vector in (first, swapped, first)]
        assert [answer.status_code for answer in answers] == [200, 401, 200]
        assert (answers[1].json()["error"], answers[2].json()["duplicate"]) == ("reused_token", True)
        assert [row["event_id"] for row in await ingress.events("mail")] == first["event_ids"]
        # Stored tokens outlive an upgrade, so their formula never changes.
        token = await ingress.site.fetchval("SELECT token FROM gateway.nonces")
        assert token.hex() == "3f7560d6434978fe4f9b53a92e5f5398"


async def test_of_two_bodies_that_race_with_one_mailgun_token_one_is_stored(serve):
    mail = signer("mailgun")
    ingress, request = await serve(mail=mail), mail.sample(event_id="first")
    both = [request, changed(request, body=request.body.replace(b"first", b"second"))]
    answers = await asyncio.gather(*(ingress.post("mail", each) for each in both * 3))
    assert sorted(answer.status_code for answer in answers) == [200] * 3 + [401] * 3
    assert await ingress.count("events") == 1


async def test_one_id_is_one_event_for_each_source_and_the_first_body_is_kept(serve):
    crm = signer("hmac")
    ingress, first = await serve(a=crm, b=crm), crm.sign({"id": 1})
    answers = await asyncio.gather(*(ingress.post("a", first) for _ in range(20)))
    assert sorted(answer.json()["duplicate"] for answer in answers) == [False] + [True] * 19
    assert (await ingress.post("b", first)).json()["duplicate"] is False
    assert (await ingress.post("a", crm.sign({"id": 1, "changed": True}))).json()["duplicate"] is True
    assert [row["body"] for row in await ingress.events("a")] == [first.body]
    assert await ingress.count("jobs") == 2
    assert await ingress.site.fetchval("SELECT conflicts FROM gateway.duplicates") == 1


async def test_absent_ids_share_no_key_unless_the_digest_is_asked_for(serve):
    crm = signer("hmac")
    ingress = await serve(plain=crm, digest=signer("hmac", id_from="digest"))
    for body in [{}, {}, {"id": ""}, {"id": ""}]:
        for source in ("plain", "digest"):
            await ingress.post(source, crm.sign(body))
    assert len({row["event_id"] for row in await ingress.events("plain")}) == 4
    assert len(await ingress.events("digest")) == 2


async def test_ids_that_nearly_match_are_different_events(serve):
    crm = signer("hmac")
    ingress, numbers = await serve(crm=crm), [2**53, 2**53 + 1, 2**64, 2**64 + 1, 10**40]
    long = Random(1).randbytes(5000).hex()
    texts = ["a\0", "a\\u0000", "a", "\ud83d", "\ud83e", "<b>x</b>", long + "1", long + "2"]
    requests = [crm.sign({"id": each, "type": each}) for each in numbers + texts]
    for duplicate in (False, True):
        answers = [
            each.json() for each in await asyncio.gather(*(ingress.post("crm", each) for each in requests))
        ]
        assert [answer["duplicate"] for answer in answers] == [duplicate] * len(requests)
    assert [answer["event_id"] for answer in answers[: len(numbers)]] == list(map(str, numbers))
    assert answers[-1]["event_id"] == texts[-1]
    assert {row["body"] for row in await ingress.events("crm")} == {request.body for request in requests}


async def test_any_authentic_body_is_stored_byte_for_byte(serve):
    crm = signer("hmac")
    ingress = await serve(crm=crm)
    for body in damage.BODIES:
        assert (await ingress.post("crm", crm.sign(body))).status_code == 200
    events = await ingress.events("crm")
    assert [row["body"] for row in events] == damage.BODIES
    assert "bom" in [row["event_id"] for row in events]


async def test_a_form_in_another_charset(serve):
    ipn, body = signer("token", id_from="body.txn_id"), b"txn_id=1&charset=windows-1252&name=Ren%E9"
    ingress = await serve(ipn=ipn)
    await ingress.post("ipn", ipn.sign(body, content_type=payloads.FORM))
    assert [(row["event_id"], row["body"]) for row in await ingress.events("ipn")] == [("1", body)]


async def test_gzip_may_be_signed_before_or_after_and_counts_inflated(serve):
    crm, bodies = signer("hmac", max_body=1000), [b'{"id":1}', b'{"id":2}']
    ingress = await serve(crm=crm)
    before = changed(crm.sign(bodies[0]), body=gzip.compress(bodies[0]), headers=GZIP)
    after = crm.sign(gzip.compress(bodies[1]), headers=GZIP)
    too_large = crm.sign(gzip.compress(b" " * 1001), headers=GZIP)
    forged = changed(before, body=gzip.compress(b'{"id":3}'))
    statuses = [(await ingress.post("crm", each)).status_code for each in (before, after, too_large, forged)]
    assert statuses == [200, 200, 413, 401]
    assert [row["body"] for row in await ingress.events("crm")] == bodies


async def test_a_trailing_slash_changes_nothing(serve):
    shop = signer("shopify")
    ingress, request = await serve(shop=shop), shop.sample()
    assert [(await ingress.post(path, request)).json()["duplicate"] for path in ("shop/", "shop")] == [
        False,
        True,
    ]


async def test_basic_authentication_is_asked_for(serve):
    crm = signer("basic")
    ingress = await serve(crm=crm)
    answer = await ingress.post("crm", changed(crm.sample(), headers={"authorization": None}))
    assert (answer.status_code, answer.headers["www-authenticate"]) == (401, crm.sender.challenge)


BATCHES = {
    "meta": lambda ids: {"entry": [{"changes": [{"value": {"messages": [{"id": each} for each in ids]}}]}]},
    "hubspot": lambda ids: [{"eventId": each, "attemptNumber": at} for at, each in enumerate(ids)],
    "sendgrid": lambda ids: [{"sg_event_id": each} for each in ids],
    "hmac_split": lambda ids: {"items": [{"id": each} for each in ids]},
}


@pytest.mark.parametrize("kind", BATCHES)
async def test_batches_that_overlap_make_each_item_once(serve, kind):
    source = signer(kind)
    ingress = await serve(many=source)
    requests = [source.sign(BATCHES[kind](ids), url=f"{HOST}/hooks/many") for ids in ("AB", "BCC")]
    answers = [(await ingress.post("many", request)).json() for request in requests]
    assert [answer["event_ids"] for answer in answers] == [list("AB"), list("BCC")]
    assert [row["event_id"] for row in await ingress.events("many")] == list("ABC")
    assert await ingress.count("jobs") == 3
    envelopes = await ingress.site.fetch("SELECT body FROM gateway.envelopes")
    assert {row["body"] for row in envelopes} == {request.body for request in requests}


async def test_nothing_is_stored_of_a_batch_past_the_limit(serve):
    source = signer("hmac_split")
    ingress = await serve(many=source)
    answer = await ingress.post("many", source.sign(BATCHES["hmac_split"](range(MAX_ITEMS + 1))))
    assert (answer.status_code, answer.json()["error"]) == (413, "too_many_items")
    assert await ingress.count("events") == 0


async def test_telegram_may_reuse_an_id_after_the_window(serve):
    bot = signer("telegram")
    ingress, request = await serve(bot=bot), bot.sample(event_id="1")
    for days, duplicate in [(0, False), (1, True), (6, False)]:
        await ingress.site.fetch(
            "UPDATE gateway.events SET dedupe_until = dedupe_until - $1 * interval '1 day'", days
        )
        assert (await ingress.post("bot", request)).json()["duplicate"] is duplicate


async def test_no_request_makes_the_ingress_fail_or_harms_its_neighbours(serve):
    signers = {kind: signer(kind) for kind in KINDS}
    neighbour, random = signer("stripe"), Random(4)
    ingress = await serve(neighbour=neighbour, **signers)
    for kind, source in signers.items():
        url = f"{HOST}/hooks/{kind}"
        sample = source.sample(url=url, event_id="1")
        requests = [damage.damaged_request(random, sample) for _ in range(20)]
        for _ in range(20):
            try:
                requests.append(source.sign(damage.damaged_body(random, sample), url=url))
            except GatewayError:
                continue  # This sender's signature needs a JSON object to go into.
        posts = [ingress.post(kind, request) for request in requests]
        posts.insert(30, ingress.post("neighbour", neighbour.sample(event_id=kind)))
        answers = await asyncio.gather(*posts)
        assert {answer.status_code for answer in answers} <= {200, 204, 401, 405}, kind
        assert all(json.loads(answer.content)["message"] for answer in answers if answer.is_error)
    assert [row["event_id"] for row in await ingress.events("neighbour")] == KINDS
