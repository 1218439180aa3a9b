"""A fault in the surroundings costs no attempt, ends no loop and logs no false alarm."""

import asyncio
import gc
import socket
from types import SimpleNamespace

from gateway import intake, sweeper
from gateway.broker.connecting import parse_url, stay_connected
from gateway.dispatch import Dispatcher
from gateway.runtime import background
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
