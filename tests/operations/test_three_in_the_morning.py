"""A bad deploy has failed 4,000 jobs, and a customer asks about one order. Real workers, CLI and browser."""

import shlex
from collections import Counter

import pytest

from tests.operations.desk import TOKEN, consumer
from tests.support import until

ORDERS = 4000
HANDLERS = """
import os

async def summarise(order, key):
    with open("summaries.log", "a") as log:
        log.write(f"{order['id']} {key}\\n")
    return f"Summary of {order['id']}"

async def email(order):
    if os.environ.get("BAD_DEPLOY"):
        raise KeyError("template")

async def handle(job):
    summary = await job.step("summarise", summarise, job.event.data, job.idempotency_key("email"))
    await job.step("email", email, job.event.data)
    return [summary, job.idempotency_key("email")]
"""


async def all_are(desk, state):
    return await desk.site.fetchval("SELECT count(*) = $1 FROM gateway.jobs WHERE state = $2", ORDERS, state)


@pytest.fixture
async def night(desk):
    """The jobs have failed in their second step, and a worker with the fix is running."""
    desk.configure(consumer("fulfil", "max_attempts = 1", "concurrency = 200"), HANDLERS)
    await desk.receive(*({"id": f"order-{n}", "email": f"customer{n}@example.org"} for n in range(ORDERS)))
    bad = await desk.site.start("work", env={"BAD_DEPLOY": "1", "GATEWAY_LOG_LEVEL": "critical"})
    await until(lambda: all_are(desk, "failed"), 180)
    await bad.stop()
    await desk.site.start("work", ready=False)
    return desk


async def assert_repaired(desk):
    await until(lambda: all_are(desk, "done"), 180)
    summarised = (desk.site.directory / "summaries.log").read_text().splitlines()
    results = await desk.site.fetch("SELECT result::json ->> 0, result::json ->> 1 FROM gateway.jobs")
    # Each summary was made once, and the retry had both it and the same idempotency key.
    assert Counter(f"Summary of {line}" for line in summarised) == {" ".join(result): 1 for result in results}
    assert len(summarised) == ORDERS


async def test_through_the_cli(night):
    run = night.site.run
    status = (await run("status")).stdout
    assert "4,000 failed  fulfil, step email: KeyError" in status

    (_, row) = (await run("events", "--search", "customer1042@")).stdout.splitlines()
    shown = (await run("show", *row.split()[2:4])).stdout
    for words in (
        "shop order-1042  failed",
        "Step summarise took",
        "Failed in email",
        'raise KeyError("template")',
    ):
        assert words in shown

    (suggested,) = [line for line in status.splitlines() if "gateway retry" in line]
    retried = await run(*shlex.split(suggested)[1:], input="y\n")
    assert "Retry 4,000 jobs of 4,000 events?" in retried.stderr
    assert "Retried 4,000 jobs of 4,000 events." in retried.stdout
    await assert_repaired(night)


async def test_in_a_browser(night, page):
    console = await night.site.start("console", env={"GATEWAY_CONSOLE_TOKEN": TOKEN})
    await page.goto(f"{console.url}/login?token={TOKEN}")
    assert page.url == f"{console.url}/"
    assert "KeyError in step email of fulfil" in await page.locator(".group").inner_text()

    await page.get_by_role("link", name="4,000 failed", exact=True).click()
    await page.get_by_label("Payload contains").fill("customer1042@")
    await page.get_by_role("button", name="Filter").click()
    await page.get_by_role("link", name="order-1042").click()
    timeline = await page.locator(".timeline").inner_text()
    assert "Step summarise took" in timeline and "KeyError: 'template'" in timeline

    await page.get_by_role("link", name="Overview").click()
    await page.get_by_role("link", name="Retry all").click()
    assert await page.locator("h1").inner_text() == "Retry 4,000 jobs of 4,000 events?"
    await page.get_by_role("button", name="Yes, retry").click()
    await page.get_by_role("heading", name="Retried 4,000 jobs of 4,000 events", exact=True).wait_for()
    await assert_repaired(night)

    await page.get_by_role("navigation").get_by_role("link", name="Events").click()
    await page.get_by_label("Tick event 4000").check()
    await page.get_by_role("button", name="Replay").click()
    await page.get_by_role("heading", name="Replay 1 job of 1 event?").wait_for()
    assert TOKEN not in console.output()
