"""Restarts two ingresses and two workers in turn, behind nginx and under load, while slow handlers run.

    python -m tests.deploy.rolling_restart [--strict]

It needs nginx and takes about five minutes, so it is not part of the suite. All traffic stays on loopback.
The sender never resends. With --strict, nginx too gives up on a request that it has begun to pass on.
"""

import asyncio
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gateway.dev import Postgres, RabbitMQ, free_port
from gateway.dev.ports import is_listening
from gateway.senders import Sender
from tests.support import Site, until
from tests.support.databases import fresh_database
from tests.support.process import loopback_client

CONNECTIONS, RATE = 10, 100  # requests a second in all
SLOW_EVERY = 400  # One request in so many starts a 90-second job.
INGRESS_ROUNDS = 15
LONGEST_LOAD = 420  # seconds

CONFIG = """
    [sources.crm]
    sender = "hmac"
    secrets = ["a-secret-for-the-drill"]
    header = "X-Signature"
    id_from = "body.id"
    type_from = "body.type"

    [consumers.quick]
    handler = "handlers:quick"
    sources = ["crm"]

    [consumers.slow]
    handler = "handlers:slow"
    sources = ["crm"]
    types = ["slow"]
    concurrency = 32
"""
HANDLERS = """
    import asyncio

    async def effect(name, seconds=0):
        with open("effects", "a") as file:
            file.write(name + "\\n")
        await asyncio.sleep(seconds)

    async def quick(job):
        await job.step("only", effect, f"quick {job.event.id}")

    async def slow(job):
        for step, seconds in [("first", 0), ("long", 90), ("last", 0)]:
            await job.step(step, effect, f"{step} {job.event.id}", seconds)
"""


@contextmanager
def nginx(directory, port, upstream_ports):
    """Runs deploy/nginx.conf with only its ports changed."""
    site = (Path(__file__).parents[2] / "deploy/nginx.conf").read_text()
    for written, free in zip((8080, 8000, 8002), (port, *upstream_ports), strict=True):
        site = site.replace(f"127.0.0.1:{written}", f"127.0.0.1:{free}")
    if "--strict" in sys.argv:
        site = site.replace(" non_idempotent;", ";")
    spools = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    directory.mkdir()
    (directory / "nginx.conf").write_text(
        f"daemon off; pid nginx.pid; events {{}} http {{ access_log off; {spools}\n{site}}}"
    )
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin") or sys.exit("Install nginx.")
    with subprocess.Popen([program, "-p", directory, "-c", "nginx.conf", "-e", "error.log"]) as server:
        try:
            yield
        finally:
            server.terminate()


async def load(url, sender, stop):
    """How many requests got each status or error."""
    answers, numbers, deadline = Counter(), itertools.count(), time.monotonic() + LONGEST_LOAD

    async def connection():
        async with loopback_client() as client:
            while not stop.is_set() and (began := time.monotonic()) < deadline:
                number = next(numbers)
                event = {"id": number, "type": "quick" if number % SLOW_EVERY else "slow"}
                signed = sender.sign(json.dumps(event).encode())
                try:
                    answer = await client.post(url, content=signed.body, headers=signed.headers)
                    answers[answer.status_code] += 1
                except Exception as error:
                    answers[repr(error)] += 1
                await asyncio.sleep(began + CONNECTIONS / RATE - time.monotonic())

    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return answers


async def restart_ingresses(site, ingresses):
    for old in ingresses * INGRESS_ROUNDS:
        running = [process for process in site.processes if process.port == old.port][-1]
        assert await running.stop() == 0
        await site.start("serve", port=old.port)
        await asyncio.sleep(1)
    print(f"Restarted each ingress {INGRESS_ROUNDS} times.")


async def replace_workers(site, workers):
    """As Kubernetes does: the new one first, and the old one drains meanwhile."""
    for old in workers:
        await site.start("work")
        busy = (await old.metrics())("gateway_slots_used", consumer="slow")
        assert busy, "The worker has no slow job to finish."
        began = time.monotonic()
        assert await old.stop(timeout=150) == 0
        print(f"A worker finished its {busy:.0f} slow jobs and left after {time.monotonic() - began:.0f} s.")


async def drill(site):
    site.configure(CONFIG, HANDLERS)
    ingresses = [await site.start("serve") for _ in range(2)]
    workers = [await site.start("work") for _ in range(2)]
    await site.start("sweep")

    async def all_are_busy():
        return all([(await worker.metrics())("gateway_slots_used", consumer="slow") for worker in workers])

    async def all_are_done():
        return not await site.fetchval("SELECT count(*) FROM gateway.jobs WHERE finished_at IS NULL")

    port, stop = free_port(), asyncio.Event()
    with nginx(site.directory / "nginx", port, [ingress.port for ingress in ingresses]):
        await until(lambda: is_listening(port))
        sender = Sender(site.config().sources["crm"])
        sending = asyncio.create_task(load(f"http://127.0.0.1:{port}/hooks/crm", sender, stop))
        try:
            await until(all_are_busy)
            await asyncio.gather(restart_ingresses(site, ingresses), replace_workers(site, workers))
        finally:
            stop.set()
            answers = await sending
    await until(all_are_done, 200)

    sent = answers.total()
    slow = range(0, sent, SLOW_EVERY)
    expected = Counter(f"quick {number}" for number in range(sent))
    expected.update(f"{step} {number}" for number in slow for step in ("first", "long", "last"))
    effects = Counter((site.directory / "effects").read_text().splitlines())
    repeated, missing = (effects - expected).total(), (expected - effects).total()
    errors = (site.directory / "nginx/error.log").read_text().splitlines()
    cut_off = [line for line in errors if "while connecting" not in line]
    print(*cut_off, f"Requests cut off by an ingress: {len(cut_off)}.", sep="\n")
    states = dict(await site.fetch("SELECT state, count(*) FROM gateway.jobs GROUP BY state"))
    print(f"Answers: {dict(answers)}. Jobs: {states}, {len(slow)} of them slow.")
    print(f"Steps: {effects.total()} run, {repeated} repeated, {missing} missing.")
    return set(answers) == {200} and set(states) == {"done"} and effects == expected


async def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gateway-drill-")))
        postgres = os.environ.get("TEST_DATABASE_URL") or stack.enter_context(Postgres(folder / "pg")).url
        rabbitmq = os.environ.get("TEST_AMQP_URL") or stack.enter_context(RabbitMQ(folder / "mq")).url
        async with fresh_database(postgres) as url, Site(folder / "site", url, rabbitmq) as site:
            if not await drill(site):
                sys.exit(f"{site.logs()}\nFailed.")


if __name__ == "__main__":
    asyncio.run(main())
