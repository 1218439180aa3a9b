import pytest

from gateway.errors import Refused
from gateway.senders import PRESETS, Sender, SourceSettings
from tests.senders.vectors import VECTORS, assert_events, assert_handshake, each_vector, request_of, table_of


@each_vector
def test_vector(vector):
    sender = Sender(SourceSettings.model_validate(table_of(vector)))
    request = request_of(vector)
    if "expect" in vector:
        reply = sender.receive(request, vector["now"])
        assert_handshake(vector, reply.status, reply.body)
    elif vector["valid"]:
        items = sender.receive(request, vector["now"]).items
        assert_events(vector, [item.id for item in items], [item.type for item in items])
    else:
        with pytest.raises(Refused) as refusal:
            sender.receive(request, vector["now"])
        assert refusal.value.status == 401
        assert (refusal.value.reason == "stale_timestamp") == any(
            word in vector["name"] for word in ("stale", "future")
        )
        assert vector["secret"] not in refusal.value.message


def test_every_named_sender_has_vectors():
    assert {vector["sender"] for vector in VECTORS} == PRESETS.keys() - {"hmac", "token", "basic", "none"}
    assert len(VECTORS) == 211
