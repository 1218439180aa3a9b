"""Everything that the drill does to the gateway. Each fault mends itself before it returns."""

import asyncio
import json
import signal
from contextlib import asynccontextmanager
from functools import partial

from tests.drill.stage import CONSUMERS, COPIES, LEASE
from tests.support import until


async def _a_while(chance):
    """Sometimes too short for any timeout to fire, and sometimes longer than a lease."""
    await asyncio.sleep(chance.uniform(0.3, LEASE + 2))


async def kill(role, stage, chance):
    process = chance.choice(stage.roles[role])
    if process.returncode is None:  # One that died by itself stays for the audit to find.
        process.kill()
        await stage.replace(process)


async def terminate(role, stage, chance):
    process = chance.choice(stage.roles[role])
    if process.returncode is None and await process.stop(150) == 0:
        await stage.replace(process)


async def freeze(role, stage, chance):
    """Long enough for a worker's jobs to pass to another, and short enough for those to be running still."""
    process = chance.choice(stage.roles[role])
    process.signal(signal.SIGSTOP)
    await asyncio.sleep(LEASE + chance.uniform(1, 2.5))
    process.signal(signal.SIGCONT)


@asynccontextmanager
async def crashed(stage, name):
    servers = stage.servers.nodes if name == "rabbitmq" else [stage.servers.postgres]
    await asyncio.gather(*(asyncio.to_thread(server.kill) for server in servers))
    yield
    await asyncio.gather(*(asyncio.to_thread(server.start) for server in servers))


@asynccontextmanager
async def disconnected(how, stage, name):
    route = getattr(stage.servers, f"to_{name}")
    getattr(route, how)()
    yield
    route.restore()


cut, blackholed = partial(disconnected, "cut"), partial(disconnected, "blackhole")


@asynccontextmanager
async def alarmed(stage):
    node = stage.servers.rabbitmq

    def alarms():
        return node.log.read_text(errors="replace").count("memory resource limit alarm set")

    before = alarms()
    await asyncio.to_thread(node.ctl, "set_vm_memory_high_watermark", "absolute", "1MB")
    await until(lambda: alarms() > before)
    yield
    await asyncio.to_thread(node.ctl, "set_vm_memory_high_watermark", "0.4")


async def outage(away, name, stage, chance):
    async with away(stage, name):
        await _a_while(chance)


async def double_outage(away, stage, chance):
    """Postgres goes first, so that RabbitMQ goes with the only copy of some events."""
    async with away(stage, "postgres"):
        await asyncio.sleep(2)
        await outage(away, "rabbitmq", stage, chance)
        await asyncio.sleep(chance.uniform(0, 1))


async def strand(name, stage, chance):
    getattr(stage.servers, f"to_{name}").strand()
    await _a_while(chance)


async def make_read_only(stage, chance):
    reload = "SELECT pg_reload_conf()"
    await stage.servers.execute("ALTER SYSTEM SET default_transaction_read_only = on", reload)
    await _a_while(chance)
    await stage.servers.execute("ALTER SYSTEM RESET default_transaction_read_only", reload)


async def raise_alarm(stage, chance):
    async with alarmed(stage):
        await asyncio.sleep(3)
        await outage(cut, "postgres", stage, chance)  # The spill is tried, and confirms nothing.


async def lose_messages(how, stage, chance):
    """The workers are held for a moment, so that there are messages to lose."""
    for process in stage.roles["work"]:
        process.signal(signal.SIGSTOP)
    await asyncio.sleep(1)
    for consumer in CONSUMERS:
        await getattr(stage.site, how)(consumer)
    for process in stage.roles["work"]:
        process.signal(signal.SIGCONT)


async def kill_sweepers_mid_drain(stage, chance):
    drained = partial(stage.site.fetchval, "SELECT count(*) FROM gateway.events WHERE origin = 'spill'")
    async with cut(stage, "postgres"):
        await asyncio.sleep(3)
        before = await drained()

    async def is_draining():
        return await drained() > before or not await stage.site.depth(None)

    await until(is_draining)
    sweepers = [process for process in stage.roles["sweep"] if process.returncode is None]
    for process in sweepers:
        process.kill()
    await asyncio.gather(*map(stage.replace, sweepers))


async def kill_queue_leader(stage, chance):
    """While Postgres is away, so that the leader dies in the middle of confirming spilled events."""
    servers = stage.servers
    listing = await asyncio.to_thread(
        servers.rabbitmq.ctl, "list_queues", "name", "leader", "members", "--formatter=json"
    )
    spill = next(queue for queue in json.loads(listing) if queue["name"] == stage.site.queue(None))
    assert len(spill["members"]) == len(servers.nodes), spill
    leader = next(node for node in servers.nodes if node.node == spill["leader"])
    async with cut(stage, "postgres"):
        await asyncio.sleep(2)
        await asyncio.to_thread(leader.kill)
        servers.rabbitmq = chance.choice([node for node in servers.nodes if node is not leader])
        stage.follow_servers()
        await asyncio.sleep(4)
    await _a_while(chance)
    await asyncio.to_thread(leader.start)


async def crash_pgbouncer(stage, chance):
    stage.servers.pgbouncer.kill()
    await _a_while(chance)
    await stage.servers.pgbouncer.start()


async def promote_standby(stage, chance):
    """The primary never comes back. The roles reach its successor while that is still read-only."""
    servers = stage.servers
    await asyncio.to_thread(servers.postgres.kill)
    servers.postgres = servers.standby
    stage.follow_servers()
    await _a_while(chance)
    assert await servers.execute("SELECT pg_promote()")
    await servers.add_standby()


def catalogue(topology):
    """The faults that can happen in a topology, by name."""
    faults = {f"{how.__name__}-{role}": partial(how, role) for how in (kill, freeze) for role in COPIES}
    faults |= {f"terminate-{role}": partial(terminate, role) for role in ("serve", "work")}
    faults["read-only-postgres"] = make_read_only
    names = ["postgres"] if topology == "no-broker" else ["postgres", "rabbitmq"]
    ways = {"crash": crashed, "cut": cut, "blackhole": blackholed}
    for name in names:
        faults |= {f"{verb}-{name}": partial(outage, away, name) for verb, away in ways.items()}
        faults[f"strand-{name}"] = partial(strand, name)
    if "rabbitmq" in names:
        faults |= {f"{verb}-both": partial(double_outage, away) for verb, away in ways.items()}
        faults["memory-alarm"] = raise_alarm
        faults["purge-queues"] = partial(lose_messages, "purge")
        faults["delete-queues"] = partial(lose_messages, "delete_queue")
        faults["kill-sweepers-mid-drain"] = kill_sweepers_mid_drain
    return faults | PARTICULAR.get(topology, {})


PARTICULAR = {
    "cluster": {"kill-queue-leader": kill_queue_leader},
    "pgbouncer": {"crash-pgbouncer": crash_pgbouncer},
    "standby": {"promote-standby": promote_standby},
}


def plan(topology, chance, count=None, only=None):
    """Every kind comes once before any comes again, and a topology's own fault is every fourth."""
    own = [] if only else list(PARTICULAR.get(topology, ()))
    kinds, names = only or [name for name in catalogue(topology) if name not in own], []
    while len(names) < (count or 1):
        for position, name in enumerate(chance.sample(kinds, len(kinds))):
            names += [name, *own] if position % 3 == 0 else [name]
    return names[:count]
