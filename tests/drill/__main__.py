"""Send signed events through a gateway while breaking things, then check that every promise was kept."""

import argparse
import asyncio
import random
import shutil
import signal
import tempfile
from pathlib import Path
from time import monotonic

import uvloop

from tests.drill import faults, timings
from tests.drill.audit import audit, settle
from tests.drill.load import Load
from tests.drill.servers import TOPOLOGIES
from tests.drill.stage import staged
from tests.support import until

SABOTAGES = ("early-answer", "no-fence", "no-checkpoint", "no-order")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.drill", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="chooses the events, the faults and their lengths")
    add("--events", type=int, default=50_000, help="at least this many; more are sent until the faults end")
    add("--rate", type=float, default=300, help="events a second")
    add("--faults", type=int, help="how many; by default, each kind once")
    add("--only", nargs="+", metavar="FAULT", help="the kinds of fault; by default, all")
    add("--topology", choices=TOPOLOGIES, default="single")
    add("--sabotage", choices=SABOTAGES, help="break the gateway on purpose, so that the drill must fail")
    add("--timings", action="store_true", help="instead, time the recovery under default settings")
    options = parser.parse_args()
    kinds = faults.catalogue(options.topology)
    if unknown := set(options.only or ()) - kinds.keys():
        parser.error(f"this topology has no fault {min(unknown)}. It has: {' '.join(kinds)}")
    return options


async def drill(directory, options):
    chance, began = random.Random(options.seed), monotonic()
    plan = faults.plan(options.topology, chance, options.faults, options.only)
    kinds = faults.catalogue(options.topology)
    async with staged(directory, options.topology, sabotage=options.sabotage) as stage:
        load = Load(options.seed, [process.port for process in stage.roles["serve"]], options.rate)

        async def reach(events):
            """Every fault meets a gateway that is taking events."""
            events = max(events, len(load.ledger) + options.rate / 2)
            await until(lambda: len(load.ledger) >= events, 120 + 10 * events / options.rate)

        async with asyncio.TaskGroup() as group:
            sending = group.create_task(load.run())
            for number, name in enumerate(plan, 1):
                await reach(options.events * number / (len(plan) + 1))
                print(f"{monotonic() - began:5.0f} s {len(load.ledger):7} events  {name}", flush=True)
                await kinds[name](stage, chance)
            await reach(options.events)
            load.stopping = True
            await asyncio.wait_for(sending, 120)
        await settle(stage, load.ledger)
        breaches = await audit(stage, load)
        ((jobs, reclaimed),) = await stage.site.fetch(
            "SELECT (SELECT count(*) FROM gateway.jobs),"
            "       (SELECT count(*) FROM gateway.attempts WHERE ending IN ('lost', 'crashed'))"
        )
        errors = await stage.site.fetch(
            "SELECT error_kind, count(*) FROM gateway.attempts WHERE error_kind <> 'RuntimeError' GROUP BY 1"
        )
    print(
        f"\nSeed {options.seed}, {options.topology}: {len(load.ledger)} events acknowledged, {jobs} jobs, "
        f"{len(plan)} faults, {reclaimed} claims reclaimed, {monotonic() - began:.0f} s"
    )
    print("Requests:", ", ".join(f"{count} {outcome}" for outcome, count in load.answers.most_common()))
    print("Attempts that faults cost:", ", ".join(f"{count} {kind}" for kind, count in errors) or "none")
    for promise, cases in breaches.items():
        print(f"{len(cases):7} {promise}" + (f", such as {cases[:3]}" if cases else ""))
    return not any(breaches.values())


async def run(directory, options):
    # Like Ctrl-C, this unwinds through the code that ends the servers and the roles.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    return await (timings.measure(directory) if options.timings else drill(directory, options))


def main():
    options = parse_arguments()
    directory, passed = Path(tempfile.mkdtemp(prefix="gateway-drill-")), False
    try:
        passed = uvloop.run(run(directory, options))
    finally:
        print("PASSED" if passed else f"FAILED. The logs and the data are in {directory}")
    if not passed:
        raise SystemExit(1)
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
