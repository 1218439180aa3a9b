"""Worker processes: prefetch, crashes, shutdown and handlers that misbehave."""

import asyncio
import signal

import pytest

from tests.support import until

WAITS = """
from aids import *

async def c(job):
    note(f"{os.getpid()} {job.event.id}")
    await wait_for("go")
"""
QUICK_SWEEPS = '[sweeper]\ninterval = "100ms"'


async def has_depth(site, depth):
    async def reached():
        return await site.depth("c") == depth

    await until(reached)


async def test_prefetch_bounds_each_worker_and_a_second_takes_its_share(core, site):
    core.configure(c="concurrency = 3", handlers=WAITS)
    serve, first = await asyncio.gather(site.start("serve"), site.start("work"))
    await asyncio.gather(serve.until_on_broker(), first.until_on_broker())
    for n in range(10):
        assert (await site.send("crm", {"id": n})).json() == {
            "received": True,
            "event_id": str(n),
            "duplicate": False,
        }
    await core.until("running", 3)
    await has_depth(site, 7)
    second = await site.start("work")
    await has_depth(site, 4)
    await until(lambda: len(core.notes()) == 6)
    assert sorted(int(line.split()[0]) for line in core.notes()) == sorted([first.pid, second.pid] * 3)
    core.touch("go")
    await core.until("done", 10)
    assert len(core.notes()) == 10
    assert await first.stop() == await second.stop() == 0
    await has_depth(site, 0)


async def test_sigterm_lets_a_job_finish_and_starts_no_other(core, site):
    core.configure(c="concurrency = 1", handlers=WAITS)
    await core.put({"id": 1}, {"id": 2})
    worker = await site.start("work")
    await until(core.notes)
    worker.signal(signal.SIGTERM)
    await until(lambda: "Letting running jobs finish" in worker.output())
    assert not await worker.is_ready()
    core.touch("go")
    assert await worker.wait() == 0
    assert sorted((job["state"], job["claim"]) for job in await core.jobs()) == [("done", 1), ("waiting", 0)]


async def test_jobs_that_outlast_the_drain_spend_no_attempt(core, site):
    handlers = WAITS + "\ndef d(job):\n    import time\n    note('thread')\n    time.sleep(600)\n"
    core.configure(c="", d="", more='[worker]\ndrain = "0s"', handlers=handlers)
    await core.put({"id": 1})
    worker = await site.start("work")
    await until(lambda: len(core.notes()) == 2)
    assert await worker.stop() == 0
    assert [(job["state"], job["attempts"], job["lost_claims"]) for job in await core.jobs()] == [
        ("waiting", 0, 0)
    ] * 2


async def test_a_handler_that_blocks_the_loop_for_several_leases_runs_once(core, site):
    handlers = """
    import time
    from aids import *

    async def c(job):
        note("ran")
        while not os.path.exists("go"):
            sum(range(100_000))
    """
    core.configure(c='lease = "2s"', more=QUICK_SWEEPS, handlers=handlers)
    await asyncio.gather(site.start("sweep"), site.start("work"), site.start("work"))
    await core.put({"id": 1})
    await until(lambda: site.fetchval("SELECT lease_until > started_at + interval '10s' FROM gateway.jobs"))
    core.touch("go")
    await core.until("done")
    assert (core.notes(), await core.endings()) == (["ran"], [])


HANGS = {
    "blocks the loop": "async def c(job):\n    await job.step('hang', block)",
    "ignores cancelling": "async def c(job):\n    await job.step('hang', ignore)",
    "hangs in a thread": "def c(job):\n    job.step('hang', time.sleep, 600)",
}


@pytest.mark.parametrize("handler", HANGS.values(), ids=HANGS)
async def test_a_handler_that_cannot_be_ended_ends_its_worker(core, site, handler):
    aids = """
import asyncio, time

async def block():
    time.sleep(600)

async def ignore():
    while True:
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            pass
"""
    core.configure(c='lease = "1s"\ntimeout = "1s"\nmax_attempts = 1', handlers=aids + handler)
    await core.put({"id": 1})
    worker = await site.start("work", ready=False)
    assert await worker.wait() == 70
    job = await core.job()
    assert (job["state"], job["error_step"], job["error_kind"]) == ("failed", "hang", "Timeout")


async def test_an_event_that_kills_the_process_fails_alone(core, site):
    handlers = """
    from aids import *

    async def c(job):
        if job.event.id == "4":
            await asyncio.sleep(0.05)
            os._exit(1)
        await asyncio.sleep(0.1)
    """
    core.configure(c='lease = "1s"\nconcurrency = 10\nmax_attempts = 2', more=QUICK_SWEEPS, handlers=handlers)
    await core.put(*({"id": n} for n in range(10)))
    await site.start("sweep")
    worker = None

    async def all_ended():
        nonlocal worker
        if worker is None or worker.returncode is not None:
            worker = await site.start("work", ready=False, env={"GATEWAY_AMQP_URL": None})
        return await core.count("done") + await core.count("failed") == 10

    await until(all_ended, 120)
    assert [job["event_id"] for job in await core.jobs() if job["state"] == "failed"] == ["4"]


async def test_a_lost_channel_or_a_deleted_queue_cancels_no_handler(core, site, proxy):
    """RabbitMQ's consumer_timeout does the first to a long job."""
    core.configure(c="", handlers=WAITS)
    link = proxy(site.amqp_url)
    await asyncio.gather(site.start("serve"), site.start("work", env={"GATEWAY_AMQP_URL": link.url}))
    worker = site.processes[-1]
    await site.send("crm", {"id": 1})
    await until(core.notes)
    link.cut()
    link.restore()
    await until(lambda: worker.output().count("RabbitMQ is back") == 1)
    await site.delete_queue("c")
    await until(lambda: worker.output().count("RabbitMQ is back") == 2)
    await site.send("crm", {"id": 2})
    core.touch("go")
    await core.until("done", 2)
    assert (len(core.notes()), await core.endings()) == (2, [])
