"""Which deliveries are the same event, and how batches come apart."""

from urllib.parse import urlencode

import jmespath
import pytest

from gateway import payloads
from gateway.errors import Refused
from gateway.senders import MAX_ITEMS, Request
from tests.senders.signers import NOW, changed, signer


def keys(source, body, **options):
    return [(item.id, item.dedupe) for item in source.items(body, **options)]


def form_keys(source, **fields):
    return keys(source, urlencode(fields).encode(), content_type=payloads.FORM)


def whatsapp(**value):
    return {
        "object": "whatsapp_business_account",
        "entry": [{"id": "1", "changes": [{"field": "messages", "value": value}]}],
    }


def test_woocommerce_goes_by_store_topic_and_body_and_not_by_its_delivery_id():
    def key(body, topic="order.created", store="a", delivery="same"):
        headers = {"X-WC-Webhook-Source": store, "X-WC-Webhook-Delivery-ID": delivery}
        return keys(signer("woocommerce"), body, event_type=topic, headers=headers)[0]

    assert key({"id": 1}) == key({"id": 1}, delivery="another")
    assert (
        len({key({"id": 1}), key({"id": 2}), key({"id": 1}, "order.updated"), key({"id": 1}, store="b")}) == 4
    )


def test_lemon_squeezy_tells_apart_two_events_with_one_body():
    source = signer("lemon_squeezy")
    assert keys(source, {"data": 1}, event_type="a") != keys(source, {"data": 1}, event_type="b")


def test_hubspot_ignores_the_attempt_but_not_the_object():
    source, item = signer("hubspot"), {"eventId": 1, "objectId": 5, "attemptNumber": 0}
    retry = dict(reversed((item | {"attemptNumber": 3}).items()))
    first, again, other = keys(source, [item, retry, item | {"objectId": 6}])
    assert first == again != other
    assert first[0] == other[0] == "1"


def test_mailgun_ids_count_within_their_day():
    def key(time):
        return keys(signer("mailgun"), {"event-data": {"id": "a", "timestamp": time}})

    assert key(NOW) == key(NOW + 0.5) != key(NOW + 86400)


def test_a_mailgun_token_is_tied_to_its_body_for_as_long_as_it_is_fresh():
    source = signer("mailgun")
    request = source.sample()
    swapped = changed(request, body=request.body.replace(b"delivered", b"failed"))
    first, second = source.receive(request).nonce, source.receive(swapped).nonce
    assert first.token == second.token != source.receive(source.sample()).nonce.token
    assert first.digest != second.digest
    assert first.keep_for == 6 * 86400


def test_twilio_keeps_callbacks_apart_that_share_a_sid():
    source = signer("twilio")
    one = form_keys(source, CallSid="CA1", CallStatus="in-progress", Digits="1")
    assert one == form_keys(source, CallSid="CA1", CallStatus="in-progress", Digits="1")
    assert one != form_keys(source, CallSid="CA1", CallStatus="in-progress", Digits="2")
    steps = (
        keys(source, b"CallSid=CA1", url=f"https://example.com/?step={n}", content_type=payloads.FORM)
        for n in "12"
    )
    assert next(steps) != next(steps)
    added = form_keys(source, MessageSid="IM1", EventType="onMessageAdded")
    assert added != form_keys(source, MessageSid="IM1", EventType="onMessageUpdated")


def test_twilio_may_call_with_get():
    source = signer("twilio")
    request = source.sign(b"", url="https://example.com/hooks/sms?MessageSid=SM1&MessageStatus=sent")
    [item] = source.receive(changed(request, method="GET")).items
    assert item.id == "SM1:sent"
    assert source.sender.public(request)[1] == {"MessageSid": "SM1", "MessageStatus": "sent"}


def test_slack_commands_go_by_their_trigger():
    assert form_keys(signer("slack"), command="/tea", trigger_id="1.2.a") == [("1.2.a", None)]


def test_gitlab_before_idempotency_keys_has_no_id():
    source = signer("gitlab")
    request = changed(source.sample(), headers={"idempotency-key": None, "x-gitlab-event-uuid": "shared"})
    assert source.receive(request).items[0].id is None


def test_the_id_comes_from_the_headers_that_were_signed():
    request = changed(signer("svix").sample(event_id="signed"), headers={"webhook-id": "added"})
    source = signer("standard_webhooks", secrets=signer("svix").table["secrets"])
    assert source.receive(request).items[0].id == "signed"


def test_whatsapp_items_have_their_own_types_and_can_reach_their_context():
    body = whatsapp(
        contacts=[{"wa_id": "5"}], messages=[{"id": "m"}], statuses=[{"id": "m", "status": "read"}]
    )
    body["entry"][0]["changes"].append({"field": "account_update", "value": {"event": "VERIFIED"}})
    message, status, other = signer("meta").items(body)
    assert [(item.id, item.type) for item in (message, status)] == [("m", "messages"), ("m:read", "statuses")]
    assert message.scope.body == b'{"id":"m"}'
    assert jmespath.search(message.place, body)["contacts"] == [{"wa_id": "5"}]
    assert (other.type, jmespath.search(other.place, body)["id"]) == ("account_update", "1")


def test_each_member_of_a_whatsapp_group_has_their_own_status():
    statuses = [{"id": "m", "status": "read", "recipient_participant_id": member} for member in "ab"]
    assert len(set(keys(signer("meta"), whatsapp(statuses=statuses)))) == 2


def test_meta_items_without_an_id_keep_their_name_when_regrouped():
    source = signer("meta")
    a, b, c = ({"sender": {"id": "5"}, "timestamp": time, "read": {"watermark": time}} for time in (1, 2, 3))
    first = keys(source, {"entry": [{"id": "1", "time": 10, "messaging": [a, b]}]})
    second = keys(source, {"entry": [{"id": "1", "time": 20, "messaging": [b, c]}]})
    assert first[1] == second[0]
    assert len({*first, *second}) == 3


def test_the_same_meta_change_at_another_time_or_account_is_news():
    change = {"field": "feed", "value": {"verb": "add"}}
    entries = [{"id": account, "time": time, "changes": [change]} for account, time in ("a1", "a2", "b1")]
    assert len(set(keys(signer("meta"), {"entry": entries}))) == 3


def test_messenger_echoes_and_deletions_are_not_repeats_of_their_message():
    items = [{"message": {"mid": "m", **flag}} for flag in ({}, {"is_echo": True}, {"is_deleted": True})]
    found = signer("meta").items({"entry": [{"messaging": [*items, {"postback": {"mid": "m"}}]}]})
    assert [item.type for item in found] == ["messages", "message_echoes", "messages", "messaging_postbacks"]
    assert len({item.id for item in found}) == 4


def test_a_meta_entry_of_unknown_shape_is_kept_beside_known_ones():
    body = whatsapp(messages=[{"id": "m"}])
    body["entry"].append({"id": "2", "novelty": [1]})
    assert [item.scope.data for item in signer("meta").items(body)] == [{"id": "m"}, body["entry"][1]]


@pytest.mark.parametrize("number", [2**53, 2**53 + 1, 2**63, 2**64, 2**64 + 1, -(2**63) - 1, 10**40 + 1])
def test_long_ids_keep_every_digit(number):
    [alone] = signer("hmac").items({"id": number})
    [in_a_batch] = signer("hmac_split").items({"items": [{"id": number}]})
    assert alone.id == in_a_batch.id == str(number)
    assert in_a_batch.scope.body == b'{"id":%d}' % number


@pytest.mark.parametrize("body", [{}, {"id": None}, {"id": ""}, {"id": " "}, {"id": []}, [], b"no json"])
def test_an_absent_or_empty_id_is_none(body):
    assert keys(signer("hmac"), body) == [(None, None)]


def test_digest_opts_in_to_dedupe_by_body():
    source = signer("hmac", id_from="digest")
    assert keys(source, b"one") == keys(source, b"one") != keys(source, b"two")


def test_an_expression_that_raises_costs_only_the_id():
    [item] = signer("hmac", id_from="length(body.id)").items({"id": 5, "type": "kept"})
    assert (item.id, item.type) == (None, "kept")


def test_id_from_replaces_a_presets_id_and_key():
    [item] = signer("hubspot", id_from="body.objectId").items(
        [{"eventId": 1, "objectId": 5, "subscriptionType": "t"}]
    )
    assert item[:3] == ("5", None, "t")


def test_split_items_are_numbered_under_the_requests_id():
    body = {"order": {"line items": [{"sku": "a"}, {"sku": "a"}], "id": 9}}
    items = signer("shopify", split='body.order."line items"').items(body, event_id="d", event_type="t")
    assert [(item.id, item.type) for item in items] == [("d:0", "t"), ("d:1", "t")]
    assert jmespath.search(items[0].place, body)["id"] == 9


def test_items_do_not_each_repeat_a_long_id():
    items = signer("stripe", split="body.items").items({"id": "x" * 100_000, "items": [1, 2]})
    assert [len(item.id) for item in items] == [66, 66]


@pytest.mark.parametrize("body", [{"items": []}, {"items": {"id": 1}}, {"other": [1]}, b"[" * 5000])
def test_a_body_that_does_not_split_is_one_event(body):
    source = signer("hmac_split")
    request = source.sign(body)
    delivery = source.receive(request)
    assert not delivery.batch
    assert [item.scope.body for item in delivery.items] == [request.body]


def test_a_batch_past_the_limit_is_refused_whole():
    source, items = signer("hmac_split"), [{"id": number} for number in range(MAX_ITEMS + 1)]
    assert len(source.items({"items": items[:-1]})) == MAX_ITEMS
    with pytest.raises(Refused, match="10,000 items") as refusal:
        source.items({"items": items})
    assert (refusal.value.status, refusal.value.reason) == (413, "too_many_items")


def test_read_names_an_event_as_receive_does_without_a_signature():
    source = signer("stripe")
    request = source.sample()
    [fetched] = source.sender.read(Request("POST", "", {}, request.body)).items
    assert fetched[:3] == source.receive(request).items[0][:3]
