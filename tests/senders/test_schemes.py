"""What is particular to one scheme, handshake or answer."""

import base64
import copy
import gzip
import hmac
import json

import pytest

from gateway import payloads
from gateway.errors import GatewayError, Refused
from gateway.senders import Delivery, Request
from gateway.senders.privacy import MAX_STORED
from tests.senders.signers import NOW, changed, signer

URL = "https://example.com/hooks/source"
FORM = {"content-type": payloads.FORM}


def refusal(source, request):
    with pytest.raises(Refused) as raised:
        source.receive(request)
    return raised.value


def post(headers, body=b"{}", query=""):
    return Request("POST", URL, headers, body, query)


@pytest.mark.parametrize(
    ("settings", "write"),
    [
        ({}, lambda mac: mac.hex()),
        ({}, lambda mac: mac.hex().upper()),
        ({"algorithm": "sha1", "prefix": "sha1="}, lambda mac: "sha1=" + mac.hex()),
        ({"encoding": "base64", "prefix": "HMAC "}, lambda mac: "HMAC " + base64.b64encode(mac).decode()),
        (
            {"algorithm": "sha512", "encoding": "base64url"},
            lambda mac: base64.urlsafe_b64encode(mac).decode(),
        ),
    ],
)
def test_generic_hmac(settings, write):
    source = signer("hmac", secrets=["clé"], **settings)
    mac = hmac.digest("clé".encode(), b'{"id":1}', settings.get("algorithm", "sha256"))
    assert source.receive(post({"x-signature": write(mac)}, b'{"id":1}')).items[0].id == "1"


def test_a_signature_in_another_format_is_told_from_a_wrong_secret():
    refused = refusal(signer("hmac"), post({"x-signature": "sha256=" + "ab" * 32}))
    assert (refused.reason, refused.message) == (
        "malformed_signature",
        "The x-signature header should read <hex>.",
    )


def test_the_start_of_a_body_cannot_move_into_the_signed_time():
    source = signer("zoom")
    request = source.sign(b"0:rest")
    moved = changed(request, body=b"rest", headers={"x-zm-request-timestamp": f"{NOW}:0"})
    assert refusal(source, moved).reason == "malformed_signature"


def test_a_signature_may_cover_the_compressed_bytes():
    source, wire = signer("hmac"), gzip.compress(b'{"id":1}')
    request = changed(source.sign(wire), body=b'{"id":1}')
    request.signed = wire
    assert source.sender.receive(request, NOW).items[0].id == "1"


@pytest.mark.parametrize("kind", ["twilio", "square", "hubspot", "hmac_timed"])
def test_a_signed_url_is_checked_against_public_url(kind):
    request = signer(kind).sample(url=f"{URL}?a=1")
    request.url = "http://gateway.internal/hooks/source?a=1"
    assert signer(kind, public_url=f"{URL}?old=1#rc=3").receive(request).items
    assert "public_url" in refusal(signer(kind), request).message


@pytest.mark.parametrize("url", [None, "http://127.0.0.1:8000/hooks/a", "http://127.0.0.1:8000/hooks/a?b=2"])
@pytest.mark.parametrize("kind", ["twilio", "square", "hubspot", "token_query"])
def test_signing_for_a_local_address_covers_the_public_url(kind, url):
    source = signer(kind, public_url=f"{URL}?tenant=7")
    assert source.items({"id": 1}, url=url)


def test_twilio_takes_no_body_that_its_signature_does_not_cover():
    source = signer("twilio")
    empty = source.sign(b"")
    for headers in (FORM, {}):
        assert refusal(source, changed(empty, body=b'{"Body": "added"}', headers=headers)).status == 401


def test_every_adyen_item_is_verified():
    source = signer("adyen")
    data = source.sample().data
    data["notificationItems"].append(copy.deepcopy(data["notificationItems"][0]))
    assert len(source.receive(post({}, json.dumps(data).encode())).items) == 2
    signed = ["pspReference", "originalReference", "merchantAccountCode", "merchantReference", "eventCode"]
    for field in [*signed, "success", "amount"]:
        for value in ("other", ["other"]):
            altered = copy.deepcopy(data)
            altered["notificationItems"][1]["NotificationRequestItem"][field] = value
            assert refusal(source, post({}, json.dumps(altered).encode())).reason == "bad_signature"


def test_mailgun_subaccounts_verify_with_the_parents_key():
    source = signer("mailgun")
    data = source.sample().data
    data["signature"] |= {"parent-signature": data["signature"]["signature"], "signature": "00" * 32}
    assert source.receive(post({}, json.dumps(data).encode())).items


def test_a_woocommerce_secret_may_be_copied_with_its_entities():
    request = signer("woocommerce", secrets=["a&b"]).sample()
    assert signer("woocommerce", secrets=["a&amp;b"]).receive(request).items


def test_a_standard_secret_without_its_prefix_may_be_plain_text():
    mac = hmac.digest(b"abcd", f"m.{NOW}.{{}}".encode(), "sha256")
    headers = {
        "webhook-id": "m",
        "webhook-timestamp": str(NOW),
        "webhook-signature": f"v1,{base64.b64encode(mac).decode()}",
    }
    assert signer("standard_webhooks", secrets=["abcd"]).receive(post(headers)).items


def test_tokens_as_clients_send_them():
    secrets = ["a+b/é"]
    bearer = "bearer  a+b/é".encode().decode("latin-1")
    assert signer("token", secrets=secrets).receive(post({"authorization": bearer})).items
    for query in ("t=a%2Bb%2F%C3%A9", "t=a+b/%C3%A9"):
        assert signer("token_query", secrets=secrets).receive(post({}, query=query)).items
    basic = signer("basic", secrets=["Aladdin:open sesame"])
    assert basic.receive(post({"authorization": "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="})).items
    assert basic.sender.challenge.startswith("Basic realm=")


@pytest.mark.parametrize("method", ["GET", "HEAD", "OPTIONS", "DELETE"])
def test_a_visit_is_not_an_event(method):
    assert refusal(signer("none"), changed(post({}), method=method)).status == 405


def test_zoom_answers_with_the_secret_that_signed():
    old, new = signer("zoom", "old"), signer("zoom", "new")
    source = signer("zoom", secrets=old.table["secrets"] + new.table["secrets"])
    reply = source.receive(new.sign({"event": "endpoint.url_validation", "payload": {"plainToken": "p"}}))
    expected = hmac.digest(new.table["secrets"][0].encode(), b"p", "sha256").hex()
    assert json.loads(reply.body) == {"plainToken": "p", "encryptedToken": expected}


def test_slack_handshakes():
    source, challenge = signer("slack"), {"type": "url_verification", "challenge": "c"}
    assert source.receive(post(FORM, b"token=x&ssl_check=1"))[:2] == (200, b"")
    assert refusal(source, post({}, json.dumps(challenge).encode())).status == 401
    assert isinstance(source.receive(source.sign({"type": "url_verification"})), Delivery)


def test_meta_without_a_verify_token_answers_no_challenge():
    request = Request("GET", URL, {}, b"", "hub.mode=subscribe&hub.challenge=1&hub.verify_token=")
    assert "`verify_token`" in refusal(signer("meta", verify_token=None), request).message


def test_an_unsigned_woocommerce_order_is_no_ping():
    assert refusal(signer("woocommerce"), post(FORM, b"webhook_id=1&order=2")).status == 401


def test_answers_that_senders_need():
    def answer(kind):
        source = signer(kind)
        reply = source.receive(source.sample()).reply
        return reply and (reply.status, reply.body)

    assert answer("discord") == (204, b"")
    assert answer("adyen") == (200, b"[accepted]")
    assert answer("twilio")[1].endswith(b"<Response/>")
    assert answer("slack") is answer("stripe") is answer("svix") is None
    slack = signer("slack")
    assert slack.receive(slack.sign(b"command=%2Ftea", content_type=payloads.FORM)).reply[:2] == (200, b"")


@pytest.mark.parametrize("kind", ["discord", "sendgrid", "standard_webhooks_v1a"])
def test_a_public_key_cannot_sign(kind):
    sender = signer(kind).sender
    assert not sender.can_sign
    with pytest.raises(GatewayError, match="public key"):
        sender.sample()


def test_sign_puts_the_id_where_the_source_looks():
    source = signer("token", id_from='headers."x-id"', type_from="query.kind")
    assert source.items({}, event_id="7", event_type="a b")[0][:3] == ("7", None, "a b")


def test_credentials_under_any_usual_name_are_not_stored():
    source = signer("github")
    hidden = [
        "authorization",
        "cookie",
        "x-api-key",
        "x-auth-token",
        "x-hub-signature",
        "cf-access-client-secret",
    ]
    hidden += ["x-original-uri", "referer", "x-amzn-oidc-data", "content-encoding"]
    kept = {
        "x-github-event": "push",
        "idempotency-key": "1",
        "i-twilio-idempotency-token": "2",
        "x-author": "3",
    }
    headers = dict.fromkeys(hidden, "value") | kept | {"x-note": f"see {source.table['secrets'][0]}"}
    request = post(headers, query="access_token=a&apiKey=b&key=c&sig=d&tenant=7")
    assert source.sender.public(request) == (kept, {"tenant": "7"})


def test_a_header_that_the_source_reads_is_stored_whatever_its_name():
    source = signer("token", id_from='headers."x-event-token"')
    assert source.sender.public(post({"x-event-token": "1"}))[0] == {"x-event-token": "1"}


def test_what_is_stored_is_bounded_and_keeps_the_small_fields():
    headers = {f"x-{number}": "v" * 4000 for number in range(20)} | FORM | {"x-topic": "t"}
    stored, query = signer("none").sender.public(post(headers, query="a=1&b=" + "v" * 50_000))
    assert sum(len(name + value) for name, value in stored.items()) <= MAX_STORED
    assert (stored["content-type"], stored["x-topic"], query) == (payloads.FORM, "t", {"a": "1"})
