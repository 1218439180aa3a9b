"""What holds for every preset. The random choices are seeded by the preset's name."""

import hmac
from random import Random

import pytest

from gateway import payloads
from gateway.errors import GatewayError, Refused
from gateway.senders import Delivery, Reply
from gateway.senders.keys import MacKey
from tests.senders import damage
from tests.senders.signers import KINDS, NOW, changed, signer

TOKENS = {"gitlab", "telegram", "token", "token_header", "token_query", "basic"}
IN_BODY = {"adyen", "mailgun"}
GUARDED = [kind for kind in KINDS if kind != "none"]
SIGN_THE_BODY = [kind for kind in GUARDED if kind not in TOKENS | IN_BODY]
WITHOUT_IDS = {"token", "token_header", "token_query", "basic", "none", "hmac_timed"}
DAY = 86400
TOLERANCES = dict.fromkeys(["stripe", "slack", "paddle", "linear", "hubspot", "svix", "hmac_timed"], 300)
TOLERANCES |= dict.fromkeys(["standard_webhooks", "standard_webhooks_v1a", "gitlab_signed"], 300)
TOLERANCES |= dict.fromkeys(["tiktok", "zoom", "mailgun"], 3 * DAY)


def refusal(source, request, now=NOW):
    with pytest.raises(Refused) as raised:
        source.receive(request, now)
    assert raised.value.status == 401
    return raised.value.reason


def names(delivery):
    return [(item.id, item.dedupe) for item in delivery.items]


@pytest.mark.parametrize("kind", KINDS)
def test_a_sample_is_one_new_event_unless_its_id_is_repeated(kind):
    source = signer(kind)
    first, second = (source.receive(source.sample()) for _ in range(2))
    assert len(first.items) == 1
    assert isinstance(first.items[0].scope.data, dict)
    if kind not in WITHOUT_IDS:
        assert names(first) != names(second)
        once, again = (source.receive(source.sample(event_id="77", now=now), now) for now in (NOW, NOW + DAY))
        assert once.items[0].id
        assert names(once) == names(again)


@pytest.mark.parametrize("kind", sorted(set(KINDS) - WITHOUT_IDS - {"twilio", "hmac_split"}))
def test_a_sample_has_the_type_asked_for(kind):
    source = signer(kind)
    assert source.receive(source.sample(event_type="statuses")).items[0].type == "statuses"


@pytest.mark.parametrize("kind", SIGN_THE_BODY)
def test_whatever_is_signed_verifies_until_a_byte_changes(kind):
    source, random = signer(kind), Random(kind)
    for _ in range(40):
        request = source.sign(random.randbytes(random.randint(1, 300)))
        assert source.receive(request).items[0].scope.body == request.body
        flipped = bytearray(request.body)
        flipped[random.randrange(len(flipped))] ^= 1 << random.randrange(8)
        for body in (bytes(flipped), request.body + b"\n", request.body[1:]):
            assert refusal(source, changed(request, body=body)) == "bad_signature"


@pytest.mark.parametrize("kind", [kind for kind in GUARDED if kind not in IN_BODY | {"token_query"}])
def test_each_character_of_the_proof_counts(kind):
    source = signer(kind)
    request, scheme = source.sample(), source.sender.settings.preset.scheme
    signed_headers = [getattr(scheme, name, "") for name in ("header", "time_header", "id_header")]
    for name in filter(None, signed_headers):
        value = request.headers[name]
        assert refusal(source, changed(request, headers={name: None})) == "missing_signature"
        for at, character in enumerate(value):
            other = "2" if character == "1" else "1"
            refusal(source, changed(request, headers={name: value[:at] + other + value[at + 1 :]}))


@pytest.mark.parametrize("kind", GUARDED)
def test_any_configured_secret_passes_and_no_other(kind):
    old, new, stranger = signer(kind, "old"), signer(kind, "new"), signer(kind, "stranger")
    secrets = old.table["secrets"] + new.table["secrets"]
    for order in (secrets, secrets[::-1]):
        source = signer(kind, secrets=order)
        assert isinstance(source.receive(old.sample()), Delivery)
        assert isinstance(source.receive(new.sample()), Delivery)
        assert refusal(source, stranger.sample()) == ("bad_token" if kind in TOKENS else "bad_signature")


@pytest.mark.parametrize(
    ("kind", "separator"),
    [
        ("stripe", ","),
        ("paddle", ";"),
        ("svix", " "),
        ("svix", ", "),
        ("standard_webhooks_v1a", " "),
        ("github", ", "),
        ("hmac", ","),
    ],
)
def test_either_of_two_signatures_in_one_header_passes(kind, separator):
    source, other = signer(kind), signer(kind, "other")
    header = source.sender.settings.preset.scheme.header
    request = source.sign({"id": 1}, event_id="a")
    both = [request.headers[header], other.sign({"id": 1}, event_id="a").headers[header]]
    for order in (both, both[::-1]):
        assert source.receive(changed(request, headers={header: separator.join(order)})).items


@pytest.mark.parametrize("kind", GUARDED)
def test_a_signed_time_holds_for_the_tolerance_and_no_longer(kind):
    source = signer(kind)
    request, tolerance = source.sample(), TOLERANCES.get(kind)
    assert source.receive(request, NOW + (tolerance or 1000 * DAY)).items
    if tolerance:
        assert refusal(source, request, NOW + tolerance + 1) == "stale_timestamp"
    if tolerance or kind in ("discord", "sendgrid"):
        strict = signer(kind, tolerance="10s")
        assert strict.receive(request, NOW + 10).items
        assert refusal(strict, request, NOW + 11) == "stale_timestamp"


@pytest.mark.parametrize("kind", KINDS)
def test_an_authentic_request_is_never_refused_for_its_content(kind):
    source, random = signer(kind), Random(kind)
    sample, accepted = source.sample(event_id="1"), 0
    for body in [*damage.BODIES, *(damage.damaged_body(random, sample) for _ in range(200))]:
        try:
            request = source.sign(body, content_type=random.choice([payloads.JSON, payloads.FORM]))
        except GatewayError:
            assert kind in IN_BODY  # There is nowhere to put the signature.
            continue
        if (
            kind == "linear"
            and isinstance(request.data, dict)
            and request.data.get("webhookTimestamp") != NOW * 1000
        ):
            continue  # The damage hit the signed time.
        delivery = source.receive(request)
        if isinstance(delivery, Reply):
            assert (kind, request.data["type"]) == ("discord", 0)
            continue
        accepted += 1
        assert delivery.items
        assert delivery.batch or [item.scope.body for item in delivery.items] == [request.body]
        for item in delivery.items:
            assert all(type(text) is str and text for text in item[:3] if text is not None)
    assert accepted > 50


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_raises_but_a_refusal_that_repeats_none_of_the_request(kind):
    source, random = signer(kind), Random(kind)
    sample, messages = source.sample(event_id="1"), set()
    for _ in range(400):
        request = damage.damaged_request(random, sample)
        payloads.dumps(source.sender.public(request))
        try:
            source.receive(request)
        except Refused as refused:
            messages.add(refused.message)
    assert 1 <= len(messages) <= 10


@pytest.mark.parametrize("kind", GUARDED)
def test_what_is_stored_cannot_be_replayed(kind):
    source = signer(kind)
    request = source.sample()
    headers, query = source.sender.public(request)
    assert headers["content-type"] == request.headers["content-type"]
    assert source.table["secrets"][0] not in repr([headers, query, source.sender.settings])
    if kind not in IN_BODY:
        hidden = dict.fromkeys(request.headers.keys() - headers.keys())
        assert not query
        assert refusal(source, changed(request, headers=hidden, query="")) == "missing_signature"


@pytest.mark.parametrize("algorithm", ["sha1", "sha256", "sha384", "sha512"])
def test_the_mac_is_the_standard_librarys_for_keys_of_any_length(algorithm):
    random = Random(algorithm)
    for length in range(1, 260):
        key, parts = random.randbytes(length), [random.randbytes(random.randrange(200)) for _ in range(3)]
        assert MacKey(key, algorithm).sign(parts) == hmac.digest(key, b"".join(parts), algorithm)
