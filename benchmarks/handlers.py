"""The handlers that the gateway is timed with. Each parses its event, as the peers' handlers do."""

import asyncio

from gateway.consumers.forward import forward

from benchmarks import tally


async def plain(job):
    assert job.event.data is not None
    tally.add()


def sync(job):
    assert job.event.data is not None
    tally.add()


async def stepped(job):
    await job.step("parse", plain, job)


async def transacted(job):
    await plain(job)
    await job.transaction("write", lambda connection: connection.fetchval("SELECT 1"))


async def forwarded(job):
    await forward(job)
    tally.add()


async def sleeping(job):
    await plain(job)
    await asyncio.sleep(3600)
