"""A fault in the surroundings costs no attempt, ends no loop and logs no false alarm."""

import asyncio
import gc
import socket
from time import monotonic
from types import SimpleNamespace

import asyncpg

from gateway import intake, sweeper
from gateway.broker.connecting import parse_url, stay_connected
from gateway.dispatch import Dispatcher
from gateway.runtime import Role, background, repeat
from gateway.store import Database
from gateway.store.connecting import Connector
from gateway.worker.guard import Guard
from gateway.worker.run import Stop
from tests.support import until
from tests.support.databases import connect


async def test_a_transaction_waits_out_a_read_only_server_on_its_only_attempt(core, site, postgres_url):
    core.configure(c="max_attempts = 1")
    await site.fetch("CREATE TABLE ledger (note text)")
    await core.put({"id": 1})
    name = await site.fetchval("SELECT current_database()")
    calls = []

    async def set_read_only(value):
        async with connect(postgres_url) as server:
            await server.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")

    async def write(connection):
        calls.append(1)
        await connection.execute("INSERT INTO ledger VALUES ('once')")

    async def c(job):
        await set_read_only("on")  # for connections opened from now on, as the transaction's is
        writing = asyncio.ensure_future(job.transaction("write", write))
        await until(lambda: calls)
        await asyncio.wait([writing], timeout=3)  # room for more tries than a lost connection gets
        await set_read_only("off")
        await writing

    await core.run(c=c)
    assert (await core.job())["state"] == "done"
    assert await site.fetchval("SELECT count(*) FROM ledger") == 1


async def test_the_kernel_is_told_to_notice_a_server_that_vanished(core):
    async with core.db.borrow() as connection:
        link = connection._transport.get_extra_info("socket")
        assert link.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert link.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) < 10


async def test_a_step_whose_claim_is_lost_while_it_is_recorded_leaves_no_stray_error(core, site):
    core.configure(c="")
    await core.put({"id": 1})
    strays, loop = [], asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, context: strays.append(context))

    async def lose_claim():
        await site.fetch("UPDATE gateway.jobs SET claim = claim + 1")
        loop.call_soon(worker.runs()[0].interrupt, Stop.CLAIM_LOST)

    async def c(job):
        await job.step("step", lose_claim)

    worker = await core.worker(c=c)
    await worker.run_due()
    gc.collect()
    assert strays == []


async def test_keys_are_still_admitted_after_an_admission_was_rejected(core, site):
    core.configure(c='order_key = "body.key"')
    await site.fetch("ALTER TABLE gateway.jobs ADD CONSTRAINT in_the_way CHECK (NOT admitted)")
    receipt = await intake.take_in(core.db, core.parcels({"id": 1, "key": "a"}))
    dispatcher = Dispatcher(core.config, core.db)
    async with background(dispatcher.run()):
        dispatcher.admit(receipt.keys)
        await dispatcher.flush(timeout=20)
        await site.fetch("ALTER TABLE gateway.jobs DROP CONSTRAINT in_the_way")
        dispatcher.admit(receipt.keys)
        await until(lambda: site.fetchval("SELECT admitted FROM gateway.jobs"), 20)


async def test_the_broker_is_connected_again_after_an_error_of_any_kind(amqp_url):
    uses = []

    async def use(connection):
        uses.append(connection)
        raise KeyError("from inside the client")

    async with background(stay_connected(parse_url(amqp_url), use, None)):
        await until(lambda: len(uses) > 1, 20)


async def test_a_loop_that_dies_says_so(monkeypatch):
    errors = []
    monkeypatch.setattr("gateway.runtime.loops.log", SimpleNamespace(error=lambda _, **kw: errors.append(kw)))

    async def loop():
        raise KeyError("a bug")

    async with background(loop()):
        await until(lambda: errors, 5)
    assert isinstance(errors[0]["exc_info"], KeyError)


async def test_a_job_that_passed_the_queue_by_does_not_make_the_backlog_look_lost(core, site):
    """A worker starts its own children and the next on a key at once, though the sweeper published them."""
    core.configure(c="concurrency = 1")
    sweeping = await core.stack.enter_async_context(sweeper.connected(core.config))
    await until(lambda: sweeping.dispatcher.will_publish and sweeping.inspector.ready)
    await core.put(*({"id": n} for n in range(20)))
    await sweeping.publish()
    await site.fetch("UPDATE gateway.jobs SET published_at = published_at - interval '1h'")
    ((_, child),) = (await core.put({"id": "child"})).ready
    await sweeping.publish()
    may_end = asyncio.Event()

    async def c(job):
        await may_end.wait()

    lane = (await core.worker(c=c)).lanes["c"]
    lane.offer(child)
    lane.subscription.live, lane.subscription.active_at = True, float("inf")  # busy with the backlog
    while not lane.running:
        await lane.fill()
    await sweeping.publish()
    may_end.set()
    assert await site.depth("c") == 21


async def test_a_thread_that_only_waits_for_postgres_is_not_stuck(core, site, proxy):
    """Or an outage longer than the timeout would end every worker that has a plain `def` handler."""
    link = proxy(site.database_url)
    site.env["GATEWAY_DATABASE_URL"] = link.url
    core.configure(c="")
    await core.put({"id": 1})

    def c(job):
        job.step("cut", link.cut)

    worker = await core.worker(c=c)
    running = asyncio.create_task(worker.run_due())
    (run,) = await until(worker.runs)
    await until(lambda: run.journal.active and run.journal.calls_from_threads)
    is_stuck = run.is_stuck(monotonic() + 3600)
    link.restore()
    await running
    assert not is_stuck
    assert await site.fetchval("SELECT name FROM gateway.steps") == "cut"


async def test_leases_are_renewed_though_connecting_takes_longer_than_a_renewal_may(core, monkeypatch):
    core.configure(c='lease = "1s"')
    await core.put({"id": 1})
    may_end = asyncio.Event()

    async def c(job):
        await may_end.wait()

    worker = await core.worker(c=c)
    await worker.lanes["c"].fill()
    first_lease, connect = (await core.job())["lease_until"], Connector.connect

    async def connect_slowly(*args, **kwargs):
        await asyncio.sleep(1.1)
        return await connect(*args, **kwargs)

    async def is_renewed():
        return (await core.job())["lease_until"] > first_lease

    monkeypatch.setattr(Connector, "connect", connect_slowly)
    guard = Guard(worker, Role("work", core.config))
    renewing = repeat(lambda: guard._renew(worker.runs(), monotonic()), 0.1)
    async with Database(core.config.database_url, size=1) as guard._db, background(renewing):
        await until(is_renewed)
    may_end.set()


async def test_behind_a_pooler_types_are_looked_up_only_within_a_transaction(core, monkeypatch):
    """Elsewhere the lookup is compiled by JIT, and a few reconnecting workers take all the server's CPU."""
    core.configure(c='order_key = "body.id"')
    look_up, in_transaction = asyncpg.Connection._introspect_types, []

    def noting(connection, *args):
        in_transaction.append(connection.is_in_transaction())
        return look_up(connection, *args)

    with monkeypatch.context() as patch:
        patch.setattr(asyncpg.Connection, "get_server_pid", lambda _: 0)  # as a pooler makes one up
        patch.setattr(asyncpg.Connection, "_introspect_types", noting)
        async with Database(core.site.database_url) as db:
            await intake.take_in_and_admit(db, core.parcels({"id": 1}, {"id": 1}))
        assert await core.run(c=lambda job: job.step("step", int)) == 1
    assert in_transaction and all(in_transaction)
