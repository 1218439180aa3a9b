"""Memory over time: an ingress and a worker under load, and a worker with 1,000 sleeping jobs."""

from benchmarks import load
from benchmarks.rig import Table, megabytes
from benchmarks.stacks import SHOP, Gateway, consumer
from tests.support import until

SLEEPERS = 1000


async def run(rig):
    sleepers = consumer("sleepers", "sleeping", 'timeout = "2h"', '["slow"]', SLEEPERS)
    toml = SHOP + SHOP.replace("shop]", "slow]") + consumer() + sleepers
    async with rig.serving(Gateway(toml)) as stack:
        busy, sleeping = await stack.site.start("work", "c"), await stack.site.start("work", "sleepers")
        for _ in range(SLEEPERS):
            await load.send_one(stack.port, load.shop_request(source="slow"))
        await until(lambda: stack.tally().count == SLEEPERS)
        table = Table("Minute", "Acks/s", "Jobs/s", "Ingress, MB", "Busy worker, MB", "Sleeping worker, MB")
        for minute in range(1, rig.options.minutes + 1):
            earlier = stack.tally().count
            sent = await load.run(stack.port, seconds=60)
            assert not sent.refused and not sent.failed, sent
            handled = (stack.tally().count - earlier) / sent.seconds
            table.row(minute, sent.rate, handled, *map(megabytes, (stack.ingress, busy, sleeping)))
