"""Holds the senders' ledger against what the database and the processes show afterwards."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise
from time import monotonic

from tests.support import until

STALLED_AFTER = 60  # seconds without progress


async def settle(stage, ledger):
    """Wait until no work is left, or until it stops shrinking."""
    site, least, deadline = stage.site, None, 0
    while True:
        spilled = await site.depth(None) if site.amqp_url else 0
        ((stored, unfinished),) = await site.fetch(
            "SELECT (SELECT count(*) FROM gateway.events WHERE source = 'drill'),"
            "       (SELECT count(*) FROM gateway.jobs WHERE finished_at IS NULL)"
        )
        # A message that a sweeper holds is in no queue's depth, so the ledger says what is still to come.
        left = (max(0, len(ledger) - stored) if site.amqp_url else 0, spilled, unfinished)
        if least is None or left < least:
            least, deadline = left, monotonic() + STALLED_AFTER
        if not any(left) or monotonic() > deadline:
            return
        await asyncio.sleep(1)


async def audit(stage, load):
    """For each promise, the cases that break it."""
    return {
        **await _events_and_jobs(stage.site, load.ledger),
        **await _order(stage.site, load.ledger),
        "wrong answers": load.wrong_answers,
        **await _processes(stage),
    }


async def _events_and_jobs(site, ledger):
    events = await site.fetch(
        "SELECT event.event_id, parent.event_id AS parent FROM gateway.events AS event"
        " LEFT JOIN gateway.events AS parent ON parent.id = event.parent"
    )
    stored = Counter(event["event_id"] for event in events)
    children = Counter(event["parent"] for event in events if event["parent"])
    parents = Counter(id for id, entry in ledger.items() if entry.data.get("emit") and id in stored)
    wanted = {(event["event_id"], "tally") for event in events if event["parent"]}
    for id, entry in ledger.items():
        if id in stored:
            wanted.add((id, "balance" if "key" in entry.data else "tally"))
            wanted.update([(id, "witness")] * ("witness" in entry.data))
    jobs = await site.fetch(
        "SELECT event_id, consumer, state, claim, result FROM gateway.jobs JOIN gateway.events ON id = event"
    )
    done = {job[:2]: job for job in jobs if job["state"] == "done"}
    effects = await site.fetch("SELECT event_id, consumer, claim, latest_claim FROM effects")
    commits = Counter(effect[:2] for effect in effects)
    return {
        "events lost": [id for id in ledger if id not in stored],
        "events stored twice": [id for id, times in stored.items() if times > 1],
        "events called new twice": [id for id, entry in ledger.items() if entry.called_new > 1],
        "children missing or doubled": [*(parents - children), *(children - parents)],
        "jobs not done": sorted((wanted | {job[:2] for job in jobs}) - done.keys()),
        "transactions missing": [job for job in done if job[1] != "witness" and job not in commits],
        "transactions applied twice": [job for job, times in commits.items() if times > 1],
        "records by a superseded claim": [
            *(effect[:2] for effect in effects if effect["claim"] != effect["latest_claim"]),
            *(name for name, job in done.items() if job["result"] != str(job["claim"])),
        ],
    }


async def _order(site, ledger):
    places = dict(await site.fetch("SELECT event_id, place FROM effects WHERE consumer = 'balance'"))
    totals, promised = Counter(), defaultdict(list)
    for id, entry in ledger.items():
        if "key" in entry.data:
            totals[entry.data["key"]] += entry.data["amount"]
            if entry.in_order and id in places:
                promised[entry.data["key"]].append(id)
    balances = await site.fetch("SELECT key, total FROM balances")
    return {
        "events out of order": [
            (first, second)
            for ids in promised.values()
            for first, second in pairwise(ids)
            if places[first] >= places[second]
        ],
        "wrong totals": [(key, total, totals[key]) for key, total in balances if total != totals[key]],
    }


async def _processes(stage):
    site, unwell = stage.site, []

    async def have_recovered():
        """Every process is ready, and those that use the broker have gone back to it."""
        without_broker = await site.fetch(
            "SELECT pid FROM gateway.processes WHERE details::jsonb ->> 'broker' = 'down'"
        )
        unwell[:] = [
            process.log.name
            for process in stage.processes()
            if process.returncode is None
            and ((process.pid,) in without_broker or not await process.is_ready())
        ]
        return not unwell

    with suppress(TimeoutError):
        await until(have_recovered, STALLED_AFTER)
    return {
        "processes that died": [each.log.name for each in stage.processes() if each.returncode is not None],
        "processes that did not recover": unwell,
        "logs with a traceback": [each.log.name for each in site.processes if "Traceback" in each.output()],
    }
