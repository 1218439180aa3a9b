"""What the peers share: the HTTP side, tuned as the gateway's is, and a pool without a costly reset."""

import base64
import hmac
import os
import sys
from contextlib import asynccontextmanager

import asyncpg
import orjson
import uvicorn
import uvloop
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

DATABASE_URL = os.environ.get("DATABASE_URL", "")
AMQP_URL = os.environ.get("AMQP_URL", "")
QUEUE = os.environ.get("QUEUE", "")
SECRET = b"benchmark-secret"
CONCURRENCY = 256

EVENTS_TABLE = """
CREATE TABLE events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    event_id text NOT NULL UNIQUE,
    body bytea NOT NULL,
    state text NOT NULL DEFAULT 'waiting',
    received_at timestamptz NOT NULL DEFAULT now()
)"""
INSERT_EVENT = "INSERT INTO events (event_id, body) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id"


def pool():
    async def no_reset(connection):
        pass

    return asyncpg.create_pool(DATABASE_URL, min_size=16, max_size=16, reset=no_reset)


async def create_events_table():
    async with pool() as connections:
        await connections.execute(EVENTS_TABLE)


def serve(storing):
    """`storing` is an async generator that yields `store(event_id, body)`."""
    store = None

    @asynccontextmanager
    async def lifespan(app):
        nonlocal store
        async with asynccontextmanager(storing)() as store:
            yield

    async def hook(request):
        body, headers = await request.body(), request.headers
        expected = base64.b64encode(hmac.digest(SECRET, body, "sha256"))
        if not hmac.compare_digest(expected, headers.get("x-shopify-hmac-sha256", "").encode()):
            return Response(status_code=401)
        event_id = headers["x-shopify-webhook-id"]
        await store(event_id, body)
        return Response(orjson.dumps({"received": True, "event_id": event_id}), media_type="application/json")

    sink = Route("/sink", Response(b"ok"))  # for the gateway's forwarding handler
    app = Starlette(routes=[Route("/hooks/shop", hook, methods=["POST"]), sink], lifespan=lifespan)
    options = {"access_log": False, "proxy_headers": False, "server_header": False, "log_level": "warning"}
    uvicorn.run(app, port=int(os.environ["PORT"]), loop="uvloop", http="httptools", backlog=4096, **options)


def main(storing, prepare=None, work=None):
    if sys.argv[1] == "serve":
        serve(storing)
    elif (action := {"prepare": prepare, "work": work}[sys.argv[1]]) and (coroutine := action()):
        uvloop.run(coroutine)
