"""Other tests prove nothing if the faults they stage do not happen."""

import asyncio

import asyncpg
import pytest

from tests.support import Answer
from tests.support.databases import connect
from tests.support.process import loopback_client


async def test_the_proxy_holds_up_cuts_and_restores(proxy, empty_database_url):
    link = proxy(empty_database_url)
    connection = await asyncpg.connect(link.url)

    link.blackhole()
    query = asyncio.ensure_future(connection.fetchval("SELECT 1"))
    await asyncio.wait([query], timeout=0.2)
    assert not query.done()
    link.restore()
    assert await query == 1

    link.cut()
    with pytest.raises((asyncpg.PostgresConnectionError, asyncpg.InterfaceError, OSError)):
        await connection.fetchval("SELECT 1")
    with pytest.raises(ConnectionRefusedError):
        await asyncpg.connect(link.url)

    link.restore()
    async with connect(link.url) as connection:
        assert await connection.fetchval("SELECT 2") == 2


async def test_the_http_server_records_and_answers_in_turn(http_server):
    http_server.answer(503, lambda request: Answer(201, request.json()), path="/echo")
    async with loopback_client(base_url=http_server.url) as client:
        answers = [await client.post("/echo?a=b", json={"n": n}) for n in range(3)]
        assert (await client.get("/other")).status_code == 200
    assert [answer.status_code for answer in answers] == [503, 201, 201]
    assert answers[2].json() == {"n": 2}
    assert [request.query for request in http_server.requests_to("/echo")] == [{"a": "b"}] * 3
