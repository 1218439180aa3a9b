"""The main job, with real processes and servers. Only the LLM is a stand-in."""

import asyncio
import threading

import pytest

from tests.support import Answer, until
from tests.support.databases import connect

ORDER = {
    "id": 820982911946154508,
    "name": "#1001",
    "email": "buyer@example.com",
    "currency": "EUR",
    "total_price": "32.50",
    "line_items": [{"name": "Blue teapot", "quantity": 1}],
}
SUMMARY = Answer(200, {"choices": [{"message": {"role": "assistant", "content": "One fine teapot."}}]})


@pytest.fixture
def shop(site, http_server, smtp):
    site.configure(f"""
        [sources.shop]
        sender = "shopify"
        secrets = ["a shared secret"]

        [consumers.orders]
        handler = "gateway.consumers.orders:fulfil"
        sources = ["shop"]
        lease = "2s"

        [consumers.orders.options]
        smtp_url = "{smtp.url}"
        email_from = "orders@example.com"
        llm_url = "{http_server.url}/v1"
        llm_model = "small"
    """)
    return site


async def fulfilled_once(shop, llm, smtp):
    await until(lambda: shop.fetchval("SELECT bool_and(state = 'done') FROM gateway.jobs"))
    rows = await shop.fetch("SELECT order_id, summary FROM gateway.orders")
    assert [tuple(row) for row in rows] == [("820982911946154508", "One fine teapot.")]
    assert len(llm.requests) == 1
    assert smtp.recipients == [["buyer@example.com"]]
    assert "One fine teapot." in smtp.messages[0].get_content()


async def test_three_deliveries_are_answered_before_the_llm_and_fulfilled_once(shop, http_server, smtp):
    may_answer = threading.Event()
    http_server.answer(lambda request: may_answer.wait(120) and SUMMARY)
    await asyncio.gather(shop.start("serve"), shop.start("work"))

    def deliver():
        return shop.send("shop", ORDER, event_id="delivery-1")

    answers = await asyncio.gather(deliver(), deliver())
    await until(lambda: http_server.requests)
    answers.append(await deliver())
    # All three have their answer while the LLM has not given one.
    assert [answer.status_code for answer in answers] == [200, 200, 200]
    assert sorted(answer.json()["duplicate"] for answer in answers) == [False, True, True]
    assert answers[2].json()["status"] == "running"
    assert smtp.messages == []

    may_answer.set()
    await fulfilled_once(shop, http_server, smtp)


async def test_a_worker_killed_after_the_llm_step_costs_no_second_call(shop, http_server, smtp):
    http_server.answer(SUMMARY)
    _, doomed, _ = await asyncio.gather(shop.start("serve"), shop.start("work"), shop.start("sweep"))
    async with connect(shop.database_url) as connection:
        # The next step needs this lock, so the worker is certain to die between the two.
        await connection.execute("SELECT pg_advisory_lock(hashtext('gateway.orders'))")
        await shop.send("shop", ORDER)
        await until(lambda: shop.fetchval("SELECT true FROM gateway.steps WHERE name = 'summarise'"))
        doomed.kill()
    assert smtp.messages == []

    await shop.start("work")
    await fulfilled_once(shop, http_server, smtp)
    assert await shop.fetchval("SELECT ending FROM gateway.attempts ORDER BY claim") == "lost"
