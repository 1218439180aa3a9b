"""Each side verifies what the other signs."""

import json
import time
from datetime import UTC, datetime

import pytest
import standardwebhooks
import stripe

from gateway.senders import Request
from tests.senders.signers import changed, signer

BODY = json.dumps(
    {"id": "evt_1", "object": "event", "type": "invoice.paid", "note": "thé 🫖"}, ensure_ascii=False
)
URL = "https://example.com/hooks/source"


def test_stripe_reads_our_sample():
    source = signer("stripe")
    request = source.sample(now=time.time(), event_id="evt_1")
    event = stripe.Webhook.construct_event(
        request.body, request.headers["stripe-signature"], *source.table["secrets"]
    )
    assert (event.id, event.type, event.data.object.amount_total) == (
        "evt_1",
        "checkout.session.completed",
        5450,
    )


def test_we_verify_what_stripe_signs():
    source = signer("stripe")
    header = stripe.WebhookSignature.generate_signature_header(BODY, *source.table["secrets"])
    [item] = source.receive(
        Request("POST", URL, {"stripe-signature": header}, BODY.encode()), time.time()
    ).items
    assert (item.id, item.type) == ("evt_1", "invoice.paid")


def test_like_stripe_we_allow_a_time_in_the_future():
    source = signer("stripe")
    request = source.sign(BODY.encode(), now=time.time() + 3600)
    assert stripe.Webhook.construct_event(
        request.body, request.headers["stripe-signature"], *source.table["secrets"]
    )
    assert source.receive(request, time.time()).items


@pytest.mark.parametrize(
    "secret", ["whsec_c2VjcmV0LXNlY3JldA==", "whsec_c2VjcmV0LXNlY3JldA", "c2VjcmV0LXNlY3JldA=="]
)
def test_standard_webhooks_both_ways(secret):
    source, library = signer("standard_webhooks", secrets=[secret]), standardwebhooks.Webhook(secret)
    ours = source.sign(BODY.encode(), now=time.time())
    assert library.verify(ours.body, ours.headers) == json.loads(BODY)

    now = datetime.now(UTC)
    headers = {"webhook-id": "msg_1", "webhook-timestamp": str(int(now.timestamp()))}
    headers["webhook-signature"] = library.sign("msg_1", now, BODY)
    [item] = source.receive(Request("POST", URL, headers, BODY.encode()), now.timestamp()).items
    assert (item.id, item.type) == ("msg_1", "invoice.paid")


def test_standard_webhooks_accepts_our_answer_to_its_challenge():
    source = signer("standard_webhooks")
    library, challenge = standardwebhooks.Webhook(*source.table["secrets"]), {"webhook-challenge": "abc"}
    alone = source.receive(Request("POST", URL, challenge, b""))
    with_an_event = source.receive(changed(source.sample(), headers=challenge))
    assert len(with_an_event.items) == 1
    for reply in (alone, with_an_event.reply):
        assert reply.status == 200
        library.verify_endpoint_verification_response("abc", reply.headers["webhook-challenge-response"])
