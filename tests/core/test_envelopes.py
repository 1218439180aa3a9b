"""A handler reaches the exact request that its item came in, however that was stored."""

import json

import pytest

from gateway import intake, spill
from gateway.store import events


async def test_a_handler_reaches_the_envelope_of_its_item(core):
    core.configure(source='split = "body.items"', c="")
    await core.put({"shop": "s1", "items": [{"id": 1}, {"id": 2}]})

    async def c(job):
        return [job.event.data["id"], (await job.envelope()).data["shop"]]

    await core.run(c=c)
    assert [job["result"] for job in await core.jobs()] == ['[1,"s1"]', '[2,"s1"]']


@pytest.mark.parametrize("spilled", [False, True])
async def test_an_array_of_one_item_is_stored_once_and_reads_back_whole(core, spilled):
    core.configure(source='split = "body"', c="")
    once = ['[{"id":1,"name":"Zoë \\u0000"}]'.encode(), b"[[2]]", b"[null]"]
    twice = [b'[{"id": 3}]', b'[{"id":4}]\n', b'[{"id":5,"price":1.10}]', b'[{"id":6},{"id":6}]']
    parcels, seen = core.parcels(*once, *twice, b'{"id":7}', b"[]"), []
    if spilled:
        parcels = [spill.unpack(spill.pack(parcel)) for parcel in parcels]
    await intake.take_in(core.db, parcels)

    async def c(job):
        seen.append(await job.envelope())

    await core.run(c=c)
    assert seen.count(None) == 2
    assert {each.body: (each.data, each.holder) for each in seen if each} == {
        body: (json.loads(body), json.loads(body)) for body in once + twice
    }
    assert {row["body"] for row in await core.site.fetch("SELECT body FROM gateway.envelopes")} == set(twice)


async def test_items_found_inside_an_arrays_only_item_share_its_envelope(core):
    core.configure(source='split = "[body, body[].children[]][]"', c="")
    body = b'[{"id":"parent","children":[{"id":"child"}]}]'
    ready = (await core.put(body)).ready
    assert [await events.read_envelope(core.db, event) for _, event in ready] == [(body, None)] * 2


async def test_an_item_that_came_alone_is_a_duplicate_in_company(core):
    core.configure(source='split = "body"', c="")
    await core.put(b'[{"id":1}]')
    [[repeat, new]] = (await core.put(b'[{"id": 1}, {"id": 2}]')).answers
    assert (repeat.conflict, new) == (False, None)


async def test_erasing_an_array_of_one_item_leaves_no_envelope(core, site):
    core.configure(source='split = "body"', c="")
    [(_, event)] = (await core.put(b'[{"id":"a"}]')).ready
    assert (await site.run("erase", "--id", "a", "--yes")).returncode == 0
    assert await events.read_envelope(core.db, event) is None
