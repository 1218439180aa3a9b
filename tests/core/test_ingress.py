"""The ingress as a process: its answers, its limits and its shutdown."""

import asyncio
import json
import signal

from tests.support import until


async def connect(serve):
    return await asyncio.open_connection("127.0.0.1", serve.port)


def head(core, body, **more):
    signed = core.config.sender("crm").sign(body)
    lines = {"host": "gateway", "content-length": len(body), **signed.headers, **more}
    return (
        "POST /hooks/crm HTTP/1.1\r\n" + "".join(f"{k}: {v}\r\n" for k, v in lines.items()) + "\r\n"
    ).encode()


async def rest_of(reader):
    try:
        return await asyncio.wait_for(reader.read(), 60)
    except ConnectionError:
        return b""


async def test_twenty_deliveries_at_once_make_one_event_and_later_ones_get_its_result(core, site):
    core.configure(source="return_result = true", c="")
    servers = await asyncio.gather(site.start("serve"), site.start("serve"))
    answers = await asyncio.gather(*(site.send("crm", {"id": "a"}, to=servers[n % 2]) for n in range(20)))
    assert sorted(answer.json()["duplicate"] for answer in answers) == [False] + [True] * 19
    assert await core.run(c=lambda job: {"n": 2**70}) == 1
    assert (await site.send("crm", {"id": "a", "differs": True})).json() == {
        "received": True,
        "event_id": "a",
        "duplicate": True,
        "status": "done",
        "result": {"n": 2**70},
    }
    assert tuple((await site.fetch("SELECT count, conflicts FROM gateway.duplicates"))[0]) == (20, 1)


async def test_refusals_name_their_cause_and_take_bounded_room(core, site):
    core.configure(source='max_body = "1kB"', c="")
    serve = await site.start("serve")
    for n in range(30):
        assert (await site.http.post(f"{serve.url}/hooks/{n}/a-token")).json()["error"] == "unknown_source"
        answer = await site.http.post(f"{serve.url}/hooks/crm", headers={"x-signature": "00"})
        assert (answer.status_code, answer.json()["error"]) == (401, "bad_signature")
    assert (await site.send("crm", b"x" * 1001)).status_code == 413
    assert (await site.http.get(f"{serve.url}/metrics")).status_code == 404
    await until(lambda: site.fetchval("SELECT count(DISTINCT reason) = 3 FROM gateway.refusals"))
    kept = await site.fetch("SELECT * FROM gateway.refusals")
    assert len(kept) <= 11 and "a-token" not in str([tuple(row) for row in kept])
    assert serve.output().count("Refused") == 3
    metrics = await serve.metrics()
    assert metrics("gateway_refusals_total", source="(unknown)") == 31


async def test_slow_and_endless_requests_are_cut_off(core, site):
    core.configure(c="", more='[ingress]\nread_timeout = "1s"')
    serve = await site.start("serve")
    starts = [b"", b"\r\n", b"POST /hooks/crm HTTP/1.1\r\nhost: a", head(core, b"12345") + b"1"]
    readers = []
    for start in starts:
        readers.append(await connect(serve))
        readers[-1][1].write(start)
    assert [await rest_of(reader) for reader, _ in readers] == [b""] * 4
    for oversized in (
        head(core, b"{}", big="x" * 70_000) + b"{}",
        b"POST /hooks/crm HTTP/1.1\r\na: " + b"x" * 70_000,
    ):
        reader, writer = await connect(serve)
        writer.write(oversized)
        assert b"over the limit" in await rest_of(reader)
    assert await core.jobs() == []


async def test_bodies_in_memory_are_bounded_and_slow_ones_leave_room_for_others(core, site):
    core.configure(source='max_body = "100kB"', c="", more='[ingress]\nmax_buffered = "200kB"')
    serve = await site.start("serve")

    async def buffered(size):
        return (await serve.metrics())["gateway_buffered_bytes"] == size

    unfinished = head(core, b"x" * 100_000) + b"x" * 90_000
    _, first = await connect(serve)
    first.write(unfinished)
    await until(lambda: buffered(90_000))
    reader, second = await connect(serve)
    second.write(unfinished)
    assert b"503" in await reader.readline()
    assert (await site.send("crm", {"id": 1})).status_code == 200
    first.close()
    await until(lambda: buffered(0))


async def test_a_large_body_is_stored_byte_for_byte(core, site):
    batches = '[sources.batches]\nsender = "none"\nsplit = "body.items"\nmax_body = "30MB"'
    core.configure(source='max_body = "30MB"', c='when = "body.wanted"', more=batches)
    serve = await site.start("serve")
    body = json.dumps({"id": "big", "wanted": True, "lines": ["line"] * 500_000}, indent=1).encode()
    assert (await site.send("crm", body)).json()["event_id"] == "big"
    assert await site.fetchval("SELECT body FROM gateway.events") == body
    assert await core.count("waiting") == 1
    batch = b'{"items": [%s, 2]}' % body
    assert len((await site.send("batches", batch)).json()["event_ids"]) == 2
    assert await site.fetchval("SELECT body FROM gateway.envelopes") == batch
    assert (await site.http.post(f"{serve.url}/hooks/crm", content=body)).status_code == 401
    assert await serve.stop() == 0


async def test_sigterm_answers_the_request_in_progress(core, site):
    core.configure(c="", more='[ingress]\nlinger = "0s"')
    serve = await site.start("serve")
    reader, writer = await connect(serve)
    writer.write(head(core, b'{"id":1}', expect="100-continue"))
    assert b"100 Continue" in await reader.readline()
    serve.signal(signal.SIGTERM)

    async def is_closed():
        try:
            (await connect(serve))[1].close()
        except ConnectionError:
            return True

    await until(is_closed)
    writer.write(b'{"id":1}')
    assert b'"event_id":"1"' in await rest_of(reader)
    assert await serve.wait() == 0
    assert await core.count("waiting") == 1
