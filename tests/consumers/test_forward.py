import base64
import threading

import pytest
from gateway.consumers.forward import ForwardOptions
from standardwebhooks import Webhook, WebhookVerificationError

from gateway.dev import free_port
from tests.support import Answer

SECRET = "whsec_" + base64.b64encode(b"a secret of twenty-four b").decode()


@pytest.fixture
def forwarding(gateway, gateway_config, http_server):
    def configure(options="", url=f"{http_server.url}/hook/private-path"):
        gateway_config.write_text(f"""
            [sources.shop]
            sender = "shopify"
            secrets = ["secret"]

            [consumers.service]
            handler = "gateway.consumers.forward:forward"
            sources = ["shop"]
            max_attempts = 3

            [consumers.service.options]
            url = "{url}"
            {options}
        """)
        return gateway

    return configure


def test_it_posts_the_original_bytes_under_one_key_per_job(forwarding, http_server):
    gateway = forwarding('headers = { Authorization = "Bearer abc" }')
    http_server.answer(Answer(500, headers={"Set-Cookie": "a=b"}), Answer(201, {"queued": True}))
    body, form = b"name=Ren\xe9\x00", "application/x-www-form-urlencoded; charset=windows-1252"
    job = gateway.deliver("shop", body, content_type=form, id="no. 1", type="orders/paid").run()
    gateway.deliver("shop").run()

    first, retry, other = http_server.requests
    assert job.result == {"status": 201, "body": {"queued": True}}
    assert (retry.body, retry.headers["Content-Type"], retry.headers["Authorization"]) == (
        body,
        form,
        "Bearer abc",
    )
    told = [retry.headers[f"X-Gateway-{name}"] for name in ("Source", "Event-Id", "Event-Type")]
    assert told == ["shop", "no.%201", "orders/paid"]
    assert (
        first.headers["Idempotency-Key"]
        == retry.headers["Idempotency-Key"]
        != other.headers["Idempotency-Key"]
    )
    assert not [name for name in retry.headers if "shopify" in name.lower() or name.lower() == "cookie"]


def test_the_standard_webhooks_library_verifies_it(forwarding, http_server):
    forwarding(f'secret = "{SECRET}"').deliver("shop", {"name": "René"}).run()
    (request,) = http_server.requests
    headers = dict(request.headers)
    assert Webhook(SECRET).verify(request.body, headers) == {"name": "René"}
    assert headers["webhook-id"] == headers["idempotency-key"]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(request.body + b" ", headers)


def test_each_status_has_its_consequence(forwarding, http_server):
    gateway = forwarding()
    expected = dict.fromkeys((200, 202, 204), ("done", 1))
    expected |= dict.fromkeys((404, 408, 500, 502, 503, 599), ("failed", 3))
    expected |= dict.fromkeys((301, 302, 307, 308, 400, 401, 403, 409, 410, 422), ("failed", 1))
    http_server.answer(lambda request: Answer(request.json(), b"", {"Location": "/elsewhere"}))
    for status in expected:
        gateway.deliver("shop", status)
    gateway.run()
    assert {job.data: (job.state, job.attempts) for job in gateway.jobs()} == expected
    assert all(f"answered {job.data}" in job.error for job in gateway.jobs() if job.state == "failed")
    assert "private-path" not in repr(gateway.jobs())
    assert http_server.requests_to("/elsewhere") == []


def test_a_429_waits_as_told_and_spends_no_attempt(forwarding, http_server):
    gateway = forwarding()
    waits = {"7200": 7200, "0": 1, "soon": 30, "Wed, 21 Oct 2015 07:28:00 GMT": 1}
    http_server.answer(*(Answer(429, headers={"Retry-After": value}) for value in waits), 200)
    delivery = gateway.deliver("shop")
    for seconds in waits.values():
        gateway.run_once()
        job = delivery.job()
        assert (job.state, job.attempts, job.retry_in) == ("waiting", 0, seconds)
    assert delivery.run().state == "done"


def test_a_service_that_is_away_is_tried_again(forwarding):
    job = forwarding(url=f"http://127.0.0.1:{free_port()}/private-path").deliver("shop").run()
    assert (job.state, job.attempts) == ("failed", 3)
    assert "Unreachable: No answer from 127.0.0.1" in job.error
    assert "private-path" not in repr(job)


def test_a_silent_service_is_given_up_on(forwarding, http_server):
    over = threading.Event()
    http_server.answer(lambda request: over.wait(60) and 200)
    job = forwarding('timeout = "50ms"').deliver("shop").run()
    over.set()
    assert job.attempts == 3
    assert "took too long" in job.error


@pytest.mark.parametrize(
    "answer",
    [Answer(200, b"\x00\xff" * 2_000_000), Answer(200, b"cut", {"Content-Length": 100})],
    ids=["huge", "cut"],
)
def test_a_2xx_counts_whatever_its_body(forwarding, http_server, answer):
    http_server.answer(answer)
    job = forwarding().deliver("shop").run()
    assert (job.state, len(http_server.requests)) == ("done", 1)
    assert len(job.result["body"]) < 70_000


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"url": ""}, "url: this option is required"),
        ({"url": "n8n:5678/hunter2"}, "url: write a whole URL"),
        ({"header": {}}, "header: unknown option. Choose from: url, headers"),
        ({"headers": {"A": "hunter2\r\nB: c"}}, "one line"),
        ({"headers": {"Idempotency-Key": "hunter2"}}, "sets idempotency-key itself"),
        ({"secret": "whsec_hunter2!"}, "not base64"),
        ({"timeout": 5}, "a number and a unit"),
    ],
)
def test_a_mistake_in_the_options_is_named(options, words):
    with pytest.raises(ValueError, match=words) as caught:
        ForwardOptions.read({"url": "http://127.0.0.1/"} | options)
    assert "hunter2" not in str(caught.value)


def test_secrets_that_the_service_echoes_are_not_stored(forwarding, http_server):
    gateway = forwarding('headers = { X-Api-Key = "the-api-key", Authorization = "Bearer the-token" }')
    http_server.answer(Answer(200, {"x-api-key": "the-api-key", "authorization": "Bearer the-token"}))
    body = gateway.deliver("shop").run().result["body"]
    assert body == {"x-api-key": "[hidden]", "authorization": "Bearer [hidden]"}
