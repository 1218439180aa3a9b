"""Only the current claim records anything, and a transaction commits exactly once."""

import asyncio

import pytest

from gateway import outcomes
from gateway.store import sweep
from tests.support import until


@pytest.fixture
async def ledger(core):
    core.configure(c='backoff = "0s"')
    await core.site.fetch("CREATE TABLE ledger (note text)")
    await core.put({"id": 1})

    async def notes():
        return [row[0] for row in await core.site.fetch("SELECT note FROM ledger")]

    return notes


async def write(connection, note):
    await connection.execute("INSERT INTO ledger VALUES ($1)", note)
    return note


async def reclaim(core):
    await core.site.fetch(
        "UPDATE gateway.jobs SET lease_until = now() - interval '1s' WHERE state = 'running'"
    )
    return await sweep.reclaim(core.db, lambda claim: outcomes.lost(claim, 12), consumers=["c"], limit=10)


async def test_a_transaction_commits_once_and_a_failed_one_not_at_all(core, ledger):
    async def half_done(connection, attempt):
        async with connection.transaction():  # a savepoint
            await write(connection, f"second {attempt}")
        if attempt == 1:
            raise OSError("the user's own")

    async def c(job):
        assert await job.transaction("first", write, "first") == "first"
        await job.transaction("second", half_done, job.attempt)

    await core.run(c=c)
    assert await ledger() == ["first", "second 2"]
    assert await core.endings() == ["error"]


@pytest.mark.parametrize("late", ["transaction", "step", "emit", "return", "raise"])
async def test_a_reclaimed_job_s_old_worker_records_nothing(core, ledger, late):
    wake, successor_may_end = asyncio.Event(), asyncio.Event()

    async def zombie(job):
        await wake.wait()
        match late:
            case "transaction":
                await job.transaction("write", write, "zombie")
            case "step":
                await job.step("write", asyncio.sleep, 0, "zombie")
            case "emit":
                await job.emit("child", {})
            case "raise":
                raise ValueError
        return "zombie"

    async def successor(job):
        await successor_may_end.wait()
        return await job.transaction("write", write, "successor")

    old = asyncio.create_task(core.run(c=zombie))
    await core.until("running")
    assert len(await reclaim(core)) == 1
    new = asyncio.create_task(core.run(c=successor))
    await core.until("running")
    wake.set()
    await old
    successor_may_end.set()
    await new
    job = await core.job()
    assert (job["state"], job["result"], job["attempts"]) == ("done", '"successor"', 1)
    assert await ledger() == ["successor"]


async def test_a_job_that_finishes_after_its_lease_ran_out_stays_done(core, ledger):
    async def c(job):
        await core.site.fetch("UPDATE gateway.jobs SET lease_until = now() - interval '1h'")
        assert await sweep.consumers_with_expired_claims(core.db) == ["c"]

    await core.run(c=c)
    assert await reclaim(core) == []
    assert (await core.job())["state"] == "done"


async def test_a_transaction_whose_connection_is_lost_runs_again_without_spending_an_attempt(core, ledger):
    tries = []

    async def unlucky(connection):
        tries.append(await write(connection, f"try {len(tries)}"))
        if len(tries) == 1:
            await core.site.fetch("SELECT pg_terminate_backend($1)", connection.get_server_pid())
            await connection.execute("SELECT pg_sleep(60)")

    async def c(job):
        await job.transaction("write", unlucky)

    await core.run(c=c)
    assert await ledger() == ["try 1"]
    assert await core.endings() == []


async def test_a_transaction_may_not_commit_by_itself(core, ledger):
    async def c(job):
        await job.transaction("write", lambda connection: connection.execute("COMMIT"))

    await core.run(c=c)
    assert "must not commit" in (await core.job())["error"]


async def test_results_wait_for_postgres_to_return(core, ledger, proxy):
    link = proxy(core.site.database_url)
    core.site.env["GATEWAY_DATABASE_URL"] = link.url
    core.config = core.site.config()
    calls = []

    async def cut():
        calls.append("cut")
        link.cut()

    async def c(job):
        await job.step("cut", cut)
        await job.transaction("write", write, "after")

    (await core.worker(c=c)).start()
    await until(lambda: calls)
    link.restore()
    await core.until("done")
    assert (calls, await ledger(), await core.endings()) == (["cut"], ["after"], [])
