"""A signed token is bound to one content, in the same commit as that content's events."""

import asyncio
from random import Random

import asyncpg
import pytest

from gateway import intake
from gateway.errors import Refused
from gateway.model import NewNonce


def parcel(core, ids, token=None):
    """A batch with an event for each character of `ids`."""
    (made,) = core.parcels([{"id": each} for each in ids])
    return made._replace(nonce=token and NewNonce(token, ids.encode(), 60))


async def outcomes(core, *parcels):
    answers = (await intake.take_in(core.db, parcels)).answers
    return [each.reason if isinstance(each, Refused) else each.count(None) for each in answers]


async def test_a_reused_token_stores_nothing_and_spares_its_neighbours(core, site):
    core.configure(source='split = "body"', c="")
    offered = [("ab", None), ("cd", b"t"), ("ef", b"t"), ("f", None), ("cd", b"t"), ("ag", b"u")]
    parcels = [parcel(core, *each) for each in offered]
    assert await outcomes(core, *parcels) == [2, 2, "reused_token", 1, 0, 1]
    assert await outcomes(core, parcel(core, "a", b"t"), parcel(core, "h", b"u")) == ["reused_token"] * 2
    assert [job["event_id"] for job in await core.jobs()] == list("abcdfg")
    assert await site.fetchval("SELECT count(*) FROM gateway.envelopes") == 4
    assert await site.fetchval("SELECT sum(count) FROM gateway.duplicates") == 3
    assert await site.fetchval("SELECT count(*) FROM gateway.nonces") == 2


async def test_a_token_stays_free_if_its_events_are_not_stored(core, site):
    core.configure(source='split = "body"', c="")
    await site.fetch("ALTER TABLE gateway.events ADD CHECK (event_id <> 'a')")
    with pytest.raises(asyncpg.CheckViolationError):
        await outcomes(core, parcel(core, "a", b"t"))
    assert await site.fetchval("SELECT count(*) FROM gateway.nonces") == 0


async def test_commits_that_race_give_each_token_to_one_content(core, site):
    core.configure(source='split = "body"', c="")
    random, tokens = Random(1), range(200)
    commits = [
        [parcel(core, chr(1000 * rival + n), b"%d" % n) for n in random.sample(tokens, len(tokens))]
        for rival in range(1, 5)
    ]
    results = await asyncio.gather(*(outcomes(core, *parcels) for parcels in commits))
    assert sum(each.count("reused_token") for each in results) == 600
    assert sorted(ord(job["event_id"]) % 1000 for job in await core.jobs()) == list(tokens)
