"""Jobs of every kind beside plain ones."""

from bisect import bisect_left

from benchmarks import load
from benchmarks.rig import Table
from benchmarks.stacks import CEILING, SHOP, STACKS, Gateway, consumer

KEYED = 'order_key = "body.customer.id"'
CASES = {
    "Plain": consumer(),
    "Keyed, 1,000 keys": consumer(more=KEYED),
    "Under a limit that is never reached": consumer(more='limit = "l"')
    + '[limits.l]\nrate = "1000000/s"\nconcurrency = 10000\n',
    "One step": consumer(handler="stepped"),
    "One transaction": consumer(handler="transacted"),
    "Sync handler": consumer(handler="sync"),
    "Forwarded over HTTP": consumer(handler="forwarded", more='options = { url = "TARGET" }'),
    "Plain, at the default concurrency of 8": consumer(concurrency=8),
}


async def run(rig):
    requests = [load.shop_request(load.order(seed=customer)) for customer in range(1000)]
    table, plain = Table("Jobs", "Drain/s", "Of plain"), None
    async with rig.serving(STACKS[CEILING]()) as target:
        url = f"http://127.0.0.1:{target.port}/sink"
        for name, toml in CASES.items():
            if plain and not rig.wants(name):
                continue
            async with rig.serving(Gateway(SHOP + toml.replace("TARGET", url))) as stack:
                await load.run(stack.port, requests, seconds=1 if "Forward" in name else rig.seconds)
                rate = await rig.drain(stack)
            plain = plain or rate
            table.row(name, rate, f"{rate / plain:.0%}")
    await _one_key(rig)
    await _rate_limit(rig)


async def _one_key(rig):
    async with rig.serving(Gateway(SHOP + consumer(more=KEYED))) as stack:
        while await stack.count_stored() < 10_000:
            await load.run(stack.port, seconds=1, connections=16)
        await rig.drain(stack)
        ends = await _times(stack, "finished_at")
    third = len(ends) // 3
    rates = [(third - 1) / (ends[start + third - 1] - ends[start]) for start in (0, third, 2 * third)]
    Table("Jobs on one key", "First third, jobs/s", "Second", "Last").row(len(ends), *rates)


async def _rate_limit(rig):
    limited = "".join(consumer(name, more='limit = "l"', concurrency=8) for name in "ab")
    async with rig.serving(Gateway(SHOP + limited + '[limits.l]\nrate = "20/s"')) as stack:
        for _ in range(200):
            await load.send_one(stack.port, load.shop_request())
        for _ in range(3):
            await stack.work()
        await stack.finish(400)
        starts = await _times(stack, "claimed_at")
    busiest = max(bisect_left(starts, start + 1) - position for position, start in enumerate(starts))
    mean = (len(starts) - 1) / (starts[-1] - starts[0])
    table = Table("Limit", "Starts/s", "Most in one second")
    table.row("20/s with a burst of 5, three workers, two consumers", f"{mean:.1f}", busiest)


async def _times(stack, column):
    return sorted(row[0].timestamp() for row in await stack.site.fetch(f"SELECT {column} FROM gateway.jobs"))
