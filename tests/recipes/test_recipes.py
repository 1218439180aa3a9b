"""Runs the projects of docs/recipes.md, exactly as they are printed."""

import asyncio
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import Answer, until

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text("utf-8")
RECIPES = {
    section.partition("\n")[0]: {
        name: text for text, name in re.findall(r"```\w+\n((?:#|--) (\S+)\n.*?)```", section, re.DOTALL)
    }
    for section in PAGE.split("\n## ")[1:]
}


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    def write(title, **environment):
        for name, text in RECIPES[title].items():
            (tmp_path / name).write_text(text, "utf-8")
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return RECIPES[title]

    return write


def test_every_recipe_is_run_here():
    assert [
        title for title in RECIPES if f'("{title}"' not in re.sub(r"\(\s+", "(", Path(__file__).read_text())
    ] == []


def test_n8n(recipe, gateway, http_server):
    recipe("In front of n8n", N8N_URL=f"{http_server.url}/webhook/orders", N8N_API_KEY="key")
    http_server.answer(404, 200)
    job = gateway.deliver("shop", b'{"id":  1}').run()
    assert (job.state, job.attempts) == ("done", 2)
    request = http_server.requests[-1]
    assert (request.path, request.body, request.headers["X-Api-Key"]) == (
        "/webhook/orders",
        b'{"id":  1}',
        "key",
    )


def test_stripe(recipe, gateway):
    gateway.sql(recipe("Stripe events out of order")["schema.sql"])
    for change, created, status in [("updated", 200, "active"), ("created", 100, "incomplete")]:
        event = {"id": f"evt_{change}", "type": f"customer.subscription.{change}", "created": created}
        gateway.deliver("stripe", event | {"data": {"object": {"id": "sub_1", "status": status}}})
    gateway.run()
    assert [job.state for job in gateway.jobs()] == ["done", "cancelled"]
    assert gateway.sql("SELECT * FROM subscriptions") == [("sub_1", "active")]


def test_chat_bot(recipe, gateway, http_server):
    llm = {"LLM_URL": http_server.url, "LLM_MODEL": "small", "LLM_API_KEY": "llm-key"}
    recipe("A chat bot", **llm, TELEGRAM_URL=http_server.url, TELEGRAM_BOT_TOKEN="123:bot-token")

    def echo(request):
        return Answer(
            200, {"choices": [{"message": {"content": request.json()["messages"][0]["content"].upper()}}]}
        )

    http_server.answer(429, echo, path="/chat/completions")
    http_server.answer(502, 200, path="/bot123:bot-token/sendMessage")
    for number, content in enumerate([{"text": "one"}, {"sticker": {}}, {"text": "two"}]):
        gateway.deliver("telegram", {"update_id": number, "message": {"chat": {"id": 7}, **content}})
    gateway.run()

    sent = [request.json()["text"] for request in http_server.requests_to("/bot123:bot-token/sendMessage")]
    assert sent == ["ONE", "ONE", "TWO"]
    assert len(http_server.requests_to("/chat/completions")) == 3
    first, second = gateway.jobs()
    assert (first.state, second.state) == ("done", "done")
    assert [attempt.ending for attempt in first.history] == ["snoozed", "error"]
    assert "bot-token" not in first.history[1].error


def test_own_database(recipe, gateway):
    files = recipe("A write to your own database", APP_DATABASE_URL=gateway.database_url)
    gateway.sql(files["schema.sql"])
    # What a crash between the write and the step's record leaves: the write, and a job that runs again.
    gateway.sql("ALTER TABLE gateway.steps ADD CONSTRAINT not_at_first CHECK (claim > 1)")
    for number, cents in enumerate([100, 20, 15]):
        gateway.deliver("payments", {"id": number, "customer": "c1", "cents": cents})
    gateway.run()
    assert [(job.state, len(job.history)) for job in gateway.jobs()] == [("done", 1)] * 3
    assert gateway.sql("SELECT * FROM wallets") == [("c1", 135)]


DJANGO_PROJECT = {
    "mysite/settings.py": """
INSTALLED_APPS = ["billing"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
""",
    "billing/__init__.py": "",
    "billing/models.py": """
from django.db import models

class Payment(models.Model):
    session = models.TextField(unique=True)
    cents = models.IntegerField()
""",
}


async def test_django(site):
    for name, text in DJANGO_PROJECT.items():
        (site.directory / name).parent.mkdir(exist_ok=True)
        (site.directory / name).write_text(text)
    files = RECIPES.get("Django")
    site.configure(files["gateway.toml"], files["handlers.py"])
    site.env["STRIPE_WEBHOOK_SECRET"] = "whsec_test"
    with closing(sqlite3.connect(site.directory / "site.db")) as database:
        database.execute(
            "CREATE TABLE billing_payment (id integer PRIMARY KEY, session text UNIQUE, cents integer)"
        )
        serve, _ = await asyncio.gather(site.start("serve"), site.start("work"))
        assert (await site.run("send", "stripe", "--url", serve.url)).returncode == 0
        assert await until(lambda: site.fetchval("SELECT result FROM gateway.jobs")) == '{"payment":1}'
        assert database.execute("SELECT cents FROM billing_payment").fetchall() == [(5450,)]


def test_orders(recipe, gateway):
    recipe("Fulfilling orders", LLM_URL="", LLM_MODEL="")
    assert gateway.deliver("shop").run().result["email"] == "sent"
    (email,) = gateway.emails
    assert (email["From"], email["Subject"]) == ("Teashop <orders@example.com>", "Your order #1001")


def test_the_test_kit_as_a_user_runs_it(recipe, tmp_path):
    """With no setting at all, and so on a private Postgres."""
    recipe("Testing your handlers")
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("GATEWAY", "PYTEST"))
    }
    environment["GATEWAY_DATABASE_URL"] = "never to be touched"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert "2 passed" in result.stdout, result.stdout + result.stderr
