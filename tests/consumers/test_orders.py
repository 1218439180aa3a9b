from decimal import Decimal

import pytest
from gateway.consumers.order_formats import read_order
from gateway.consumers.orders import OrderOptions

from gateway import Fail
from tests.support import Answer

SHOPIFY = {
    "id": 2**64 + 1,
    "name": "#1001",
    "email": "buyer@example.com",
    "currency": "EUR",
    "total_price": "32.50",
    "customer": {"first_name": "Zoë"},
    "line_items": [{"name": "Blue teapot", "quantity": 2}],
}
WOOCOMMERCE = {
    "id": 727,
    "number": "727",
    "status": "processing",
    "currency": "USD",
    "total": "5.00",
    "billing": {"first_name": "Sam", "email": "sam@example.com"},
    "line_items": [{"name": "Salt &amp; pepper", "quantity": 1.5}],
}


def says(text):
    return Answer(200, {"choices": [{"message": {"content": text}}]})


@pytest.fixture
def shop(gateway, gateway_config, monkeypatch):
    monkeypatch.delenv("TEST_LLM_URL", raising=False)
    gateway_config.write_text("""
        [sources.shopify]
        sender = "shopify"
        secrets = ["secret"]

        [sources.woo]
        sender = "woocommerce"
        secrets = ["secret"]

        [consumers.orders]
        handler = "gateway.consumers.orders:fulfil"
        sources = ["shopify", "woo"]

        [consumers.orders.options]
        smtp_url = "${SMTP_URL}"
        email_from = "Shop <orders@shop.example.com>"
        llm_url = "${TEST_LLM_URL:-}"
        llm_model = "${TEST_LLM_MODEL:-}"
        llm_api_key = "sk-test-key"
    """)
    return gateway


@pytest.fixture
def llm(shop, http_server, monkeypatch):
    monkeypatch.setenv("TEST_LLM_URL", f"{http_server.url}/v1/?api-version=1")
    monkeypatch.setenv("TEST_LLM_MODEL", "small")
    return http_server


def test_without_an_llm_the_summary_is_plain_and_says_so(shop):
    shop.deliver("shopify", SHOPIFY)
    shop.deliver("woo", WOOCOMMERCE)
    shop.run()
    assert all("no LLM is configured" in job.result["summarised_by"] for job in shop.jobs())
    assert shop.sql("SELECT order_id, number, email, total, summary FROM gateway.orders ORDER BY source") == [
        (
            str(2**64 + 1),
            "#1001",
            "buyer@example.com",
            Decimal("32.50"),
            "2 × Blue teapot. Total: 32.50 EUR.",
        ),
        ("727", "#727", "sam@example.com", Decimal("5.00"), "1.5 × Salt & pepper. Total: 5.00 USD."),
    ]
    assert sorted(email.get_content().splitlines()[0] for email in shop.emails) == [
        "Hello Sam,",
        "Hello Zoë,",
    ]


def test_the_llm_is_outlasted_and_told_nothing_about_the_customer(shop, llm):
    llm.answer(
        Answer(429, headers={"Retry-After": "5"}),
        429,
        500,
        says(None),
        Answer(200, "<html>"),
        says(" Two teapots.\x00 "),
    )
    job = shop.deliver("shopify", SHOPIFY).run()
    assert [(attempt.ending, attempt.step) for attempt in job.history] == [
        ("snoozed", None),
        *[("error", "summarise")] * 4,
    ]
    assert (job.result["summary"], job.result["summarised_by"]) == ("Two teapots.\\u0000", "small")
    request = llm.requests[-1]
    assert (request.path, request.query) == ("/v1/chat/completions", {"api-version": "1"})
    assert (request.headers["Authorization"], request.json()["model"]) == ("Bearer sk-test-key", "small")
    assert b"teapot" in request.body
    assert b"buyer" not in request.body and b"Zo" not in request.body


def test_a_refused_key_fails_at_once_and_is_not_repeated(shop, llm):
    llm.answer(Answer(401, {"error": "Incorrect API key: sk-test-key"}))
    job = shop.deliver("shopify", SHOPIFY).run()
    assert (job.state, job.attempts, job.history[0].step) == ("failed", 1, "summarise")
    assert "sk-test-key" not in repr(job)


def test_a_mail_outage_repeats_only_the_email(shop, llm):
    llm.answer(says("Two teapots."))
    delivery = shop.deliver("shopify", SHOPIFY)
    shop.smtp.refusal = "451 Try later"
    shop.run_once()
    assert "451 Try later" in delivery.job().error
    shop.smtp.refusal = None
    assert delivery.run().state == "done"
    assert (len(llm.requests), len(shop.emails), shop.sql("SELECT count(*) FROM gateway.orders")) == (
        1,
        1,
        [(1,)],
    )


def test_an_email_that_is_sent_again_keeps_its_message_id(shop):
    shop.sql("ALTER TABLE gateway.steps ADD CONSTRAINT lost_once CHECK (name <> 'email' OR claim > 1)")
    assert shop.deliver("shopify", SHOPIFY).run().state == "done"
    shop.deliver("woo", WOOCOMMERCE).run()
    first, again, other, _ = (email["Message-ID"] for email in shop.emails)
    assert first == again != other
    assert first.endswith("@shop.example.com>")


def test_many_events_about_one_order_make_one_row_and_one_email(shop):
    for status in ("checkout-draft", "pending", "processing", "completed"):
        shop.deliver("woo", WOOCOMMERCE | {"status": status})
    shop.run()
    assert sorted("skipped" in job.result for job in shop.jobs()) == [False, True, True, True]
    assert (len(shop.emails), shop.sql("SELECT count(*) FROM gateway.orders")) == (1, [(1,)])


def test_an_order_with_no_address_is_recorded(shop):
    job = shop.deliver("shopify", SHOPIFY | {"email": "", "customer": None}).run()
    assert job.result["email"] == "not sent: the order has no address"
    assert (shop.emails, shop.sql("SELECT email FROM gateway.orders")) == ([], [(None,)])


def test_an_invalid_order_fails_at_once_and_names_the_field(shop):
    job = shop.deliver("shopify", SHOPIFY | {"total_price": "lots"}).run()
    assert (job.state, job.attempts, job.history[0].step) == ("failed", 1, "validate")
    assert "total_price" in job.error


def test_an_orders_text_cannot_add_a_header_or_a_recipient(shop):
    hidden_break = "=?utf-8?q?x=0D=0ABcc:_thief?="
    for number, address in enumerate(
        ["a@example.com\r\nBcc: b@example.com", "a@x.com, b@x.com", "=?utf-8?q?x?=@x.com"]
    ):
        job = shop.deliver("shopify", SHOPIFY | {"id": number, "email": address}).run()
        assert (job.state, job.attempts, job.history[0].step) == ("failed", 1, "email")
    shop.deliver("shopify", SHOPIFY | {"name": f"1\r\nBcc: thief \x00\u2028{hidden_break}"}).run()
    (email,) = shop.emails
    assert "Bcc" not in email
    assert shop.smtp.recipients == [["buyer@example.com"]]


@pytest.mark.parametrize(
    "data",
    [None, [], {}, {"id": 1}]
    + [
        SHOPIFY | change
        for change in ({"total_price": "NaN"}, {"total_price": "-1"}, {"total_price": "1e999999"})
    ]
    + [
        SHOPIFY | change
        for change in ({"line_items": []}, {"line_items": [7]}, {"currency": None}, {"id": None})
    ],
)
def test_what_is_no_order(data):
    with pytest.raises(Fail, match="Shopify or WooCommerce order"):
        read_order(data)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"smtp_url": "mail.example.com"}, "smtp_url: an SMTP URL looks like"),
        ({"email_from": "Shop"}, "email_from: write an address"),
        ({"llm_url": "http://127.0.0.1/v1"}, "go together"),
    ],
)
def test_a_mistake_in_the_options_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        OrderOptions.read({"smtp_url": "smtp://127.0.0.1", "email_from": "a@example.com"} | options)
