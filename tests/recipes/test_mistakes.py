"""A newcomer's slips end in a message that names them, and never in a job that is wrongly done."""

import pytest

from gateway import Snooze
from gateway.errors import ConfigError
from gateway.redaction import Redactor


@pytest.mark.parametrize(
    ("method", "argument"),
    [("step", "dict"), ("transaction", "lambda db: db.execute('SELECT 1')"), ("emit", "{}")],
)
def test_a_forgotten_await_fails_the_job(project, method, argument):
    gateway = project(f"async def main(job): job.{method}('work', {argument})")
    with pytest.warns(RuntimeWarning, match=f"'Job.{method}' was never awaited"):
        job = gateway.deliver("shop").run()
    assert (job.state, job.attempts) == ("failed", 1)
    assert job.error == f"MissingAwait: job.{method}('work', …) never ran. Write `await` before it."


def test_steps_may_be_awaited_later_and_together(project):
    handlers = """
        import asyncio

        async def main(job):
            later = job.step("later", int, "1")
            task = asyncio.create_task(job.step("task", int, "2"))
            return await asyncio.gather(later, task, job.step("gathered", int, "3"))
    """
    assert project(handlers).deliver("shop").run().result == [1, 2, 3]


@pytest.mark.parametrize("seconds", ["5s", None, -1, float("nan")])
def test_snooze_says_what_it_takes(seconds):
    with pytest.raises(ValueError, match="Snooze needs a number of seconds"):
        Snooze(seconds)


def test_a_file_that_another_module_hides_is_named(gateway, gateway_config):
    gateway_config.write_text(
        '[sources.shop]\nsender = "none"\n[consumers.main]\nhandler = "email:main"\nsources = ["shop"]'
    )
    gateway_config.with_name("email.py").write_text("async def main(job): ...")
    with pytest.raises(ConfigError, match=r"another module is called email\. Rename email\.py"):
        gateway.deliver("shop").run()


def test_the_pattern_of_a_url_is_not_taken_for_a_secret():
    advice = "Set it to postgresql://user:password@host:5432/database"
    assert Redactor()(advice) == advice
    assert Redactor()("postgresql://user:password@db:5432") == "postgresql://user:[hidden]@db:5432"
