"""`gateway init` and `gateway dev`, as a new user runs them."""

import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from gateway.dev import free_port
from gateway.dev.processes import end_orphans, is_alive
from tests.support import Process, until
from tests.support.process import loopback_client

ENVIRONMENT = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME", "LANG")}


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.runs = []

    def command(self, *arguments, module="gateway", **environment):
        return subprocess.run(
            [sys.executable, "-m", module, *arguments],
            cwd=self.folder,
            env=ENVIRONMENT | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )

    async def dev(self, *arguments, **environment):
        arguments = ["dev", "--port", str(self.port), "--console-port", str(free_port()), *arguments]
        log = self.folder / f"dev-{len(self.runs)}.log"
        self.runs.append(Process(arguments, directory=self.folder, env=ENVIRONMENT | environment, log=log))
        await self.says("Ready.")
        return self.runs[-1]

    async def says(self, words):
        dev = self.runs[-1]
        await until(lambda: dev.returncode is not None or words in dev.output(), 180)
        assert words in dev.output()

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / "draft").write_text(text.replace(old, new))
        (self.folder / "draft").replace(self.folder / name)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    assert project.command("init").returncode == 0
    yield project
    for dev in project.runs:
        dev.kill()
        print(dev.output())
    end_orphans(tmp_path / ".gateway")


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


async def test_the_demo_on_private_servers_and_what_a_restart_keeps(project):
    shutil.copy(Path(__file__).parents[2] / "gateway.toml", project.folder)  # what `make run` runs
    canary = f'[monitors.route]\ncanary = "orders"\nurl = "http://127.0.0.1:{project.port}"\n'
    project.edit("gateway.toml", "[sources.shop]", f'canary_secret = "made-up"\n{canary}[sources.shop]')
    dev = await project.dev()
    await project.says("Acknowledged twice, deduplicated, and fulfilled once.")
    output = dev.output()
    assert re.findall(r'200 in \d+ ms .*"duplicate":\s*(\w+)', output) == ["false", "true"]
    assert output.index("done by orders") < output.index("fulfilled once") and "event   canary" not in output
    assert output.count("| Subject: Your order #1001") == 1
    assert stat.S_IMODE((project.folder / ".gateway").stat().st_mode) == 0o700

    login = re.search(r"http://\S+/login\?token=\S+", output)[0]
    async with loopback_client(follow_redirects=True) as browser:
        page = await browser.get(login)
    assert (page.status_code, "orders" in page.text) == (200, True)
    assert "Stop that one first" in project.command("dev").stderr

    assert project.command("send", "shop", "--id", "from-a-second-terminal").returncode == 0
    await project.says("from-a-second-terminal done by orders")

    # Killed outright, it leaves its children behind. The next run ends them and finds the data.
    orphans = family(dev)
    dev.signal(signal.SIGKILL)
    await dev.wait()
    dev = await project.dev("--no-demo", "--no-rabbitmq")
    assert "200 in" not in dev.output()
    assert '"duplicate":true' in project.command("send", "shop", "--id", "from-a-second-terminal").stdout

    children = family(dev)
    dev.signal(signal.SIGINT)
    assert await dev.wait() == 0
    assert [process for process in children + orphans if is_alive(process)] == []
    assert "run `gateway dev`" in project.command("status").stderr


async def test_on_a_given_database_there_is_no_demo_and_edits_apply(project, empty_database_url):
    given = {"GATEWAY_DATABASE_URL": empty_database_url}
    dev = await project.dev(**given)
    assert "200 in" not in dev.output()
    assert not (project.folder / ".gateway" / "postgres").exists()

    project.edit("gateway.toml", "[consumers.thanks]", "[consumers.thanks]\nconcurency = 2")
    await project.says('Did you mean "concurrency"?')
    project.edit("gateway.toml", "concurency", "concurrency")
    await project.says("gateway.toml changed. Restarting serve")
    project.edit("handlers.py", "async def thank(", "async def thank((")
    await project.says("work could not start")
    assert "SyntaxError" in dev.output()
    project.edit("handlers.py", "thank((job: Job) -> dict:", 'thank(job):\n    return "Edited amqp://a:b@c"')

    await until(lambda: project.command("send", "shop", **given).returncode == 0)
    await project.says('"Edited amqp://a:[hidden]@c"')
    assert await dev.stop() == 0


def test_a_start_that_cannot_work_says_why_before_starting_a_server(project):
    with socket.create_server(("127.0.0.1", project.port)):
        result = project.command("dev", "--port", str(project.port))
    assert (result.returncode, "choose another with --port" in result.stderr) == (2, True)
    assert not (project.folder / ".gateway" / "postgres").exists()

    # With a real mail server, alerts must not go to a made-up address.
    assert (
        "ALERT_EMAIL is not set" in project.command("dev", SMTP_URL=f"smtp://127.0.0.1:{project.port}").stderr
    )

    shutil.rmtree(project.folder / ".gateway")
    (project.folder / "gateway.toml").unlink()
    assert "Run `gateway init`" in project.command("dev").stderr
    assert not (project.folder / ".gateway").exists()


def test_init_replaces_nothing(project):
    (project.folder / "gateway.toml").unlink()
    (project.folder / "handlers.py").write_text("mine")
    result = project.command("init")
    assert (result.returncode, "Nothing was written" in result.stderr) == (1, True)
    assert (project.folder / "handlers.py").read_text() == "mine"
    assert not (project.folder / "gateway.toml").exists()


def test_the_starters_own_tests_pass(project, postgres_url):
    result = project.command("-q", module="pytest", GATEWAY_TEST_DATABASE_URL=postgres_url)
    assert "2 passed" in result.stdout, result.stdout + result.stderr
