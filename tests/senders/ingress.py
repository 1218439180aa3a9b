"""The ingress application in this process, on a real database, with one source for each signer."""

import json
from contextlib import asynccontextmanager

import httpx2

from gateway.ingress import application
from tests.senders.signers import NOW
from tests.support import Site

HOST = "http://localhost"


def configuration(tables):
    """Sources by name, and one consumer of them all, so that every event has a job."""
    lines = ["[consumers.all]", 'handler = "handlers:handle"', f"sources = {json.dumps(list(tables))}"]
    for name, table in tables.items():
        lines += [f"[sources.{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    return "\n".join(lines)


class Ingress:
    def __init__(self, site, client):
        self.site = site
        self._client = client

    async def post(self, source, request):
        url = f"{HOST}/hooks/{source}" + (f"?{request.query_string}" if request.query_string else "")
        headers = [(name.encode(), value.encode("latin-1")) for name, value in request.headers.items()]
        return await self._client.request(request.method, url, headers=headers, content=request.body)

    async def events(self, source):
        return await self.site.fetch("SELECT * FROM gateway.events WHERE source = $1 ORDER BY id", source)

    async def count(self, table):
        return await self.site.fetchval(f"SELECT count(*) FROM gateway.{table}")


@asynccontextmanager
async def running(directory, database_url, tables, clock=lambda: NOW):
    async with Site(directory, database_url) as site:
        site.configure(configuration(tables))
        async with (
            application(site.config(), clock=clock) as app,
            httpx2.AsyncClient(transport=httpx2.ASGITransport(app), trust_env=False) as client,
        ):
            yield Ingress(site, client)
