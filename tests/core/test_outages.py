"""Either server may be away."""

import asyncio

import pytest

from tests.support import until

HANDLERS = "async def c(job): pass"


@pytest.mark.parametrize("fault", ["cut", "blackhole", "read-only"])
async def test_without_postgres_events_are_spilled_and_later_drained(core, site, proxy, fault):
    core.configure(c="", handlers=HANDLERS)
    link = proxy(site.database_url)
    site.env["GATEWAY_DATABASE_URL"] = link.url
    serve, *_ = await asyncio.gather(site.start("serve"), site.start("work"), site.start("sweep"))
    await serve.until_on_broker()
    await site.send("crm", {"id": 1})

    async def set_read_only(value):
        name = await site.fetchval("SELECT current_database()")
        async with core.db.borrow() as connection:
            await connection.execute("SET default_transaction_read_only = off")
            await connection.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")
        link.cut()
        link.restore()

    await (set_read_only("on") if fault == "read-only" else asyncio.to_thread(getattr(link, fault)))
    for event_id in ("1", "2", "2"):
        answer = await site.send("crm", {"id": event_id})
        assert answer.json() == {"received": True, "event_id": event_id, "duplicate": None}
    assert await serve.is_ready()
    await (set_read_only("off") if fault == "read-only" else asyncio.to_thread(link.restore))
    await core.until("done", 2)

    async def recovered():
        return (await site.send("crm", {"id": 2})).json()["duplicate"] and not await site.depth(None)

    await until(recovered)
    assert len(await core.jobs()) == 2


async def test_roles_start_with_both_away_refuse_with_503_and_recover(core, site, proxy):
    core.configure(c="", handlers=HANDLERS)
    postgres, broker = proxy(site.database_url), proxy(site.amqp_url)
    postgres.cut()
    broker.cut()
    site.env |= {"GATEWAY_DATABASE_URL": postgres.url, "GATEWAY_AMQP_URL": broker.url}
    serve, worker = await site.start("serve", ready=False), await site.start("work", ready=False)
    await until(lambda: "Listening" in serve.output())
    answer = await site.send("crm", {"id": 1})
    assert (answer.status_code, answer.headers["retry-after"], answer.json()["error"]) == (
        503,
        "5",
        "unavailable",
    )
    assert not await serve.is_ready() and not await worker.is_ready()
    assert (await site.http.get(f"{serve.url}/healthz")).status_code == 200

    postgres.restore()
    await until(serve.is_ready)
    assert (await site.send("crm", {"id": 1})).status_code == 200
    await core.until("done")

    broker.restore()
    await serve.until_on_broker()
    await worker.until_on_broker()
    await site.send("crm", {"id": 2})
    await core.until("done", 2)
    assert [job["claim"] for job in await core.jobs()] == [1, 1]

    async def published():
        return (await serve.metrics())["gateway_published_messages_total"] == 1

    await until(published)


async def test_jobs_run_while_the_broker_confirms_nothing(core, site, proxy):
    """To a publisher, a memory alarm looks like this. The drill raises a real one."""
    core.configure(c="", handlers=HANDLERS)
    broker = proxy(site.amqp_url)
    site.env["GATEWAY_AMQP_URL"] = broker.url
    serve, _ = await asyncio.gather(site.start("serve"), site.start("work"))
    await serve.until_on_broker()
    broker.blackhole()
    for n in range(5):
        assert (await site.send("crm", {"id": n})).json()["duplicate"] is False
    await core.until("done", 5)
    await serve.until_on_broker(False)
    assert await serve.stop() == 0


async def test_an_ingress_killed_between_commit_and_publish_loses_nothing(core, site, proxy):
    core.configure(c="", more='[sweeper]\ngrace = "1s"', handlers=HANDLERS)
    broker = proxy(site.amqp_url)
    serve = await site.start("serve", env={"GATEWAY_AMQP_URL": broker.url})
    await serve.until_on_broker()
    broker.blackhole()
    await site.send("crm", {"id": 1})
    serve.kill()
    broker.cut()
    assert await site.depth("c") == 0
    await site.start("sweep")
    await until(lambda: site.depth("c"))
    await site.start("work")
    await core.until("done")


async def test_commits_are_durable_even_where_the_database_says_otherwise(core, site):
    core.configure(c="")
    name = await site.fetchval("SELECT current_database()")
    await site.fetch(f"ALTER DATABASE {name} SET synchronous_commit = off")
    assert await site.fetchval("SHOW synchronous_commit") == "off"
    async with core.db.borrow() as connection:
        assert await connection.fetchval("SHOW synchronous_commit") == "on"


@pytest.mark.parametrize("role", ["serve", "work", "sweep"])
async def test_a_missing_schema_says_to_migrate(core, site, empty_database_url, role):
    core.configure(c="", handlers=HANDLERS)
    result = await site.run(role, env={"GATEWAY_DATABASE_URL": empty_database_url})
    assert result.returncode == 4
    assert "gateway migrate" in result.stderr and "Traceback" not in result.stderr


async def test_concurrent_migrations_apply_each_file_once(empty_database_url):
    from gateway.store import migrate
    from gateway.store.statements import MIGRATIONS

    applied = await asyncio.gather(*(migrate(empty_database_url) for _ in range(4)))
    assert sorted(applied) == [[], [], [], list(MIGRATIONS)]
