"""The gateway beside its peers. Stacks take turns, so that a drift in the machine's speed hits all alike."""

import statistics
import sys
from collections import defaultdict

from benchmarks import chart, load
from benchmarks.rig import Table, megabytes
from benchmarks.stacks import BATCHED, CEILING, GATEWAY, PEERS, STACKS, TEXTBOOK, Gateway

ACKS, P99, DRAIN, END_TO_END = "Acks/s", "Ack p99, ms", "Drain/s", "End to end/s"
LONE, START = "Lone ack, ms", "Idle start, ms"
QUEUED, MEMORY = "Jobs in RabbitMQ when the acks ended, %", "Ingress memory, MB"
COLUMNS = (ACKS, P99, DRAIN, END_TO_END, LONE, START)
# The stack, the figure, what it is set against, and the ratio to reach (or for a time, to stay under).
TARGETS = [
    (GATEWAY, ACKS, PEERS, 3),
    (GATEWAY, P99, PEERS, 0.5),
    (GATEWAY, END_TO_END, PEERS, 2.5),
    (BATCHED, DRAIN, PEERS, 2),
    (BATCHED, END_TO_END, PEERS, 4),
    (GATEWAY, LONE, [TEXTBOOK], 1),
    (GATEWAY, START, [TEXTBOOK], 1),
]


async def run(rig):
    names = list(filter(rig.wants, STACKS))
    results = {name: defaultdict(list) for name in names}
    for _ in range(rig.runs):
        # The first stack to load servers that have been quiet has a longer tail, whichever stack it is.
        # So a run that is discarded goes first, and the ceiling, which leaves them idle, goes last.
        async with rig.serving(Gateway()) as stack:
            await rig.acks(stack)
        for name in sorted(names, key=lambda name: name == CEILING):
            figures = await _measure(rig, name)
            print(name, {key: round(value, 2) for key, value in figures.items()}, file=sys.stderr)
            for key, value in figures.items():
                results[name][key].append(value)
    medians = {name: {key: statistics.median(each) for key, each in results[name].items()} for name in names}
    table = Table("Stack", *COLUMNS)
    for name, figures in medians.items():
        table.row(name, *map(figures.get, COLUMNS))
    if len(medians) == len(STACKS):
        _judge(medians)
        if rig.options.chart:
            bars = {
                key: {name: medians[name][key] for name in (GATEWAY, *PEERS)} for key in (ACKS, END_TO_END)
            }
            rig.options.chart.write_text(chart.draw(bars, highlight=GATEWAY))


async def _measure(rig, name):
    async with rig.serving(STACKS[name]()) as stack:
        acks = await rig.acks(stack)
        assert not acks.refused and not acks.failed, acks
        figures = {ACKS: acks.rate, P99: acks.p99}
        if name == CEILING:
            return figures | {LONE: (await load.run(stack.port, seconds=2, connections=1)).p50}
        if isinstance(stack, Gateway):
            queued = (await stack.ingress.metrics())["gateway_published_jobs_total"]
            figures |= {MEMORY: megabytes(stack.ingress), QUEUED: 100 * queued / await stack.count_stored()}
        assert await stack.count_stored() >= acks.acknowledged, "an acknowledged event was not stored"
        figures[DRAIN] = await rig.drain(stack)
        figures[START] = await rig.idle_start(stack)
    async with rig.serving(STACKS[name]()) as stack:
        figures[END_TO_END] = await rig.end_to_end(stack)
    async with rig.serving(STACKS[name]()) as stack:
        figures[LONE] = (await load.run(stack.port, seconds=2, connections=1)).p50
    return figures


def _judge(medians):
    table = Table("Figure", "Against", "Ratio", "Target", "Met")
    for name, key, rivals, target in TARGETS:
        is_time = key.endswith("ms")
        best = (min if is_time else max)(rivals, key=lambda rival, key=key: medians[rival][key])
        ratio = medians[name][key] / medians[best][key]
        met = ratio <= target if is_time else ratio >= target
        table.row(f"{name}: {key}", best, f"{ratio:.2f}", f"{target}", "yes" if met else "no")
    table = Table("Stack", MEMORY, QUEUED)
    for name in (GATEWAY, BATCHED):
        table.row(name, medians[name][MEMORY], medians[name][QUEUED])
