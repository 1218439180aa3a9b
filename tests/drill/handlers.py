"""The drill's handlers. No constraint guards their tables, so whatever commits twice shows twice."""

import asyncio

# `latest_claim` is past `claim` only if this worker writes after the job was given to another.
EFFECT = """
    INSERT INTO effects (event_id, consumer, claim, latest_claim, place)
    SELECT $1, consumer, $4, claim, $5 FROM gateway.jobs WHERE event = $2 AND consumer = $3
"""


async def tally(job):
    data = job.event.data
    if seconds := data.get("sleep"):
        await job.step("sleep", asyncio.sleep, seconds)
    await job.transaction("record", _record, job)
    if data.get("emit"):
        await job.emit("child", {})
    return _finish(job)


async def balance(job):
    await job.transaction("add", _add, job)
    return _finish(job)


def witness(job):
    job.step("look", len, job.event.body)
    return _finish(job)


async def _record(connection, job, place=None):
    claim = job._claim
    await connection.execute(EFFECT, job.event.id, claim.event, claim.consumer, claim.number, place)


async def _add(connection, job):
    """Reads, then writes, with no lock: two jobs at once on a key would lose an update."""
    key, amount = job.event.data["key"], job.event.data["amount"]
    total, count = await connection.fetchrow("SELECT total, count FROM balances WHERE key = $1", key)
    await _record(connection, job, place=count)
    await connection.execute(
        "UPDATE balances SET total = $2, count = $3 WHERE key = $1", key, total + amount, count + 1
    )


def _finish(job):
    if job.event.data.get("stumble") and job.attempt == 1:
        raise RuntimeError("The first attempt fails on purpose, after its commit")
    return job._claim.number
