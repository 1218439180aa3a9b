"""The fixture `gateway`, beyond what the recipes use of it."""

import subprocess
import sys

import pytest

from gateway.errors import ConfigError
from gateway.senders import PRESETS
from tests.recipes.conftest import SHOP


def test_backoffs_are_shown_and_skipped(project):
    gateway = project("def main(job): 1 / 0", 'backoff = "10m"\nmax_attempts = 4')
    delivery = gateway.deliver("shop")
    assert (delivery.job().state, delivery.job().attempts) == ("waiting", 0)
    for attempt, minutes in [(1, 10), (2, 20)]:
        gateway.run_once()
        assert delivery.job().attempts == attempt
        assert delivery.job().retry_in == pytest.approx(minutes * 60, rel=0.21)
    job = delivery.run()
    assert (job.state, job.attempts, job.error) == ("failed", 4, "ZeroDivisionError: division by zero")
    assert "handlers.py" in job.history[0].trace


def test_skipped_time_counts_towards_the_deadline(project):
    job = project("async def main(job): raise Snooze(86400)", 'deadline = "60h"').deliver("shop").run()
    assert (job.state, job.attempts, len(job.history)) == ("failed", 0, 3)
    assert job.error.startswith("DeadlineExceeded")


def test_an_endless_snooze_fails_the_test_and_does_not_hang_it(project, monkeypatch):
    monkeypatch.setattr("gateway.testing.kit.MAX_ROUNDS", 5)
    with pytest.raises(AssertionError, match="still waits after 5 tries"):
        project("async def main(job): raise Snooze(1)").deliver("shop").run()


async def test_children_run_and_limits_are_ignored_in_an_async_test_too(project):
    handlers = """
        async def main(job):
            for number in range(2):
                await job.step("count", int, number)
            if job.event.source == "shop":
                await job.emit("child", {"n": 1})
    """
    gateway = project(handlers, 'limit = "slow"\n[limits.slow]\nrate = "1/h"')
    gateway.deliver("shop").run()
    _, child = gateway.jobs()
    assert (child.source, child.type, child.data, child.state) == ("internal", "child", {"n": 1}, "done")
    assert child.steps == {"count": 0, "count#2": 1}


def test_only_the_named_consumer_runs_and_needs_its_variables(project):
    other = """
        [consumers.other]
        handler = "handlers:main"
        sources = ["shop"]
        types = ["orders/*"]
        options = { key = "${A_KEY_THAT_IS_NOT_SET}" }
    """
    gateway = project("def main(job): pass", other)
    delivery = gateway.deliver("shop")
    assert (delivery.run("main").state, delivery.job("other").state) == ("done", "waiting")
    with pytest.raises(ConfigError, match="A_KEY_THAT_IS_NOT_SET"):
        gateway.run()
    with pytest.raises(AssertionError, match=r"2 jobs \(main, other\)"):
        delivery.job()
    with pytest.raises(AssertionError, match="other does not want this event"):
        gateway.deliver("shop", type="carts/create").job("other")
    with pytest.raises(ConfigError, match='Did you mean "main"'):
        gateway.jobs("mian")


def test_it_plays_every_sender_without_its_secret(project):
    extras = {"hmac": 'header = "X-Signature"', "tiktok_shop": 'app_key = "${NOT_SET}"'}
    sources = "".join(
        f'[sources.{name}]\nsender = "{name}"\n{extras.get(name, "")}\n'
        + ("" if name == "none" else 'secrets = ["${NOT_SET}"]\n')
        for name in PRESETS
    )
    gateway = project("def main(job): pass", sources=SHOP + sources)
    assert [name for name in PRESETS if gateway.deliver(name).duplicate] == []
    assert gateway.sql("SELECT count(DISTINCT source) FROM gateway.events") == [(len(PRESETS),)]


def test_loading_the_plugin_imports_none_of_the_machinery():
    program = "import sys, gateway.testing; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"asyncpg", "pydantic", "httpx2", "structlog", "psutil", "uvloop"} & set(loaded.split())
