"""The console's gate, its pages and its API."""

import asyncio
import html
import re

import pytest

from gateway import console
from gateway.console import gate
from gateway.dev import free_port
from gateway.errors import ConfigError
from gateway.model import Refusal
from gateway.store import Database, activity
from tests.operations.desk import READ_TOKEN, TOKEN
from tests.support import until

BEARER = {"Authorization": f"Bearer {TOKEN}"}
SHARED = ["/events", "/events/1", "/sources", "/incidents", "/incidents/1", "/actions", "/actions/1"]
CHANGES = [
    "/act/retry",
    "/act/erase",
    "/consumers/fulfil/pause",
    "/consumers/fulfil/resume",
    "/incidents/1/notes",
]
MARKUP = "<b>x</b>"


async def log_in(client, token=TOKEN, **fields):
    """Returns the session's CSRF token."""
    page = await client.get("/login", params={"token": token, **fields}, follow_redirects=True)
    return re.search(r'name="csrf" value="(\w+)"', page.text)[1]


async def test_nothing_shows_or_changes_without_the_token(desk):
    await desk.receive("a")
    await desk.fail()
    async with desk.console() as client:
        assert (await client.post("/login", data={"token": TOKEN[:-1]})).status_code == 401
        for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": f"Bearer {TOKEN}x"}):
            for method, paths in (("GET", [*SHARED, "/events/1/body"]), ("POST", CHANGES)):
                for path in paths:
                    page = await client.request(method, path, headers=headers)
                    assert page.headers["location"].startswith("/login")
                    assert (await client.request(method, f"/api{path}", headers=headers)).status_code == 401
    assert await desk.states() == {"a": "failed"}


async def test_a_session_is_signed_ends_and_leads_back_to_the_wanted_page(desk, monkeypatch):
    async with desk.console() as client:
        form = await client.get("/events?status=failed", follow_redirects=True)
        assert 'name="next" value="/events?status=failed"' in form.text
        for wanted, given in [
            ("/events?status=failed",) * 2,
            ("//example.com", "/"),
            ("/\\example.com", "/"),
        ]:
            answer = await client.post("/login", data={"token": f" {TOKEN}\n", "next": wanted})
            assert answer.headers["location"] == given
        cookie = answer.headers["set-cookie"]
        assert "HttpOnly" in cookie and TOKEN not in cookie
        ((name, value),) = client.cookies.items()
        client.cookies.clear()
        for sent, status in [(value, 200), ("9" + value, 303), ("..", 303)]:
            assert (await client.get("/", headers={"Cookie": f"{name}={sent}"})).status_code == status

        await client.post("/logout", data={"csrf": await log_in(client)})
        assert (await client.get("/")).status_code == 303
        monkeypatch.setattr(gate, "SESSION_SECONDS", -1)
        expired = (await client.post("/login", data={"token": TOKEN})).headers["set-cookie"].partition(";")[0]
        assert (await client.get("/", headers={"Cookie": expired})).status_code == 303


async def test_a_change_needs_this_sessions_csrf_token_and_the_right_to_act(desk):
    await desk.receive("a")
    await desk.fail()
    async with desk.console() as client:
        readers = await log_in(client, READ_TOKEN)
        assert "Retry all" not in (await client.get("/")).text
        for path in CHANGES:
            assert (await client.post(path, data={"csrf": readers})).status_code == 403
            assert (
                await client.post(f"/api{path}", headers={"Authorization": f"Bearer {READ_TOKEN}"})
            ).status_code == 403
        csrf = await log_in(client, name="Ada")
        for path in CHANGES:
            for answer in (
                client.post(path),
                client.post(path, data={"csrf": readers}),
                client.post(f"/api{path}"),
            ):
                assert (await answer).status_code == 403
        assert (await client.get("/act/retry")).status_code == 200
        assert await desk.states() == {"a": "failed"}

        record = (await client.post("/act/retry", data={"csrf": csrf})).headers["location"]

        async def is_done():
            return "done" in (await client.get(record)).text

        await until(is_done)
        assert "Ada (console)" in (await client.get(record)).text
    assert await desk.states() == {"a": "waiting"}


async def test_a_confirmed_form_acts_once_and_only_on_what_it_previewed(desk):
    await desk.receive("a")
    await desk.succeed()
    async with desk.console() as client:
        await log_in(client)
        preview = await client.get("/act/replay?source=shop")
        form = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', preview.text))
        await desk.receive("later")
        answers = await asyncio.gather(*(client.post("/act/replay", data=form) for _ in range(3)))
        assert len({answer.headers["location"] for answer in answers}) == 1
        await until(lambda: desk.site.fetchval("SELECT finished_at FROM gateway.actions"))
    assert {claim.event_id: claim.run for claim in await desk.claim()} == {"a": 2, "later": 1}


async def test_senders_text_is_text_on_every_page(desk):
    body = b'{"id": "<b>x</b>", "type": "<b>x</b>", "<b>x</b>": ["\\u0000", 18446744073709551617]}'
    await desk.receive(body, headers={"x-note": MARKUP})
    await desk.fail(step=MARKUP, kind=MARKUP, message=MARKUP, after=f'"{MARKUP}"')
    await desk.act("retry", id=MARKUP)
    await desk.fail(step=MARKUP, kind=MARKUP, message=MARKUP)
    await activity.record_refusals(desk.db, [Refusal("shop", "bad_signature", 401, *[f"`{MARKUP}`"] * 6)])
    await desk.site.fetch(
        "INSERT INTO gateway.incidents (key, kind, subject, title, detail, error, fix, count, began_at)"
        "VALUES ('k', 'failure', 'fulfil', $1, $1, $1, $1, 1, now())",
        MARKUP,
    )
    async with desk.console() as client:
        await client.post(
            "/incidents/1/notes", data={"csrf": await log_in(client, name=MARKUP), "text": MARKUP}
        )
        others = [
            f"/events?search={MARKUP}&source={MARKUP}",
            f"/events?status={MARKUP}",
            f"/act/replay?type={MARKUP}",
        ]
        for path in ["/", *SHARED, *others, f"/find?q={MARKUP}"]:
            page = await client.get(path, follow_redirects=True)
            assert MARKUP not in page.text and html.escape(MARKUP) in page.text, path
            assert "default-src 'none'" in page.headers["content-security-policy"]
        assert page.url.path == "/events/1" and "18446744073709551617" in page.text
        for path in [*SHARED, "/status"]:
            answer = await client.get(f"/api{path}", headers=BEARER)
            assert MARKUP in answer.text and answer.json()
        download = await client.get("/events/1/body")
        assert download.content == body and download.headers["content-disposition"].startswith("attachment")


async def test_the_api_previews_acts_and_refuses_what_it_does_not_understand(desk):
    await desk.receive("a", "b", "c")
    await desk.fail()
    async with desk.console() as client:
        client.headers.update(BEARER)
        for body in (
            b"[]",
            b"{",
            b'{"id": []}',
            b'{"id": ""}',
            b'{"id": null}',
            b'{"dryrun": true}',
            b'{"dry_run": 1}',
        ):
            refused = await client.post("/api/act/retry", content=body)
            assert refused.status_code == 400 and refused.json()["error"], body
        assert (await client.post("/api/act/retry?id=a")).status_code == 400
        assert (await client.post("/api/act/retry", content=b" " * 1_000_001)).status_code == 413
        for path in ("/api/events/9", "/api/actions/9", "/api/incidents/9", "/api/nothing", "/act/destroy"):
            assert (await client.get(path)).status_code == 404
        dry = (await client.post("/api/act/retry", json={"dry_run": True})).json()
        assert (dry["preview"]["jobs"], dry["action"]) == (3, None)

        done = (
            await client.post("/api/act/retry", json={"id": ["a", "b"]}, headers={"X-Actor": "cron"})
        ).json()
        assert (done["action"]["jobs"], done["action"]["actor"]) == (2, "cron (API)")
        assert [
            row["event_id"] for row in (await client.get("/api/events?status=failed")).json()["events"]
        ] == ["c"]
        assert (await client.post("/api/consumers/fulfil/pause")).json() == {"paused": True, "changed": True}
        assert (await client.get("/api/status")).json()["consumers"][0]["holdup"]["reason"] == "paused"
        assert len((await client.get("/api/traffic?window=6h")).json()["periods"]) == 72


async def test_empty_pages_say_what_comes_next_and_an_outage_is_explained(desk):
    async with desk.console() as client:
        await log_in(client)
        for path, words in [
            ("/events", "gateway send shop"),
            ("/sources", "no event yet"),
            ("/incidents", "no incident"),
            ("/actions", "Nothing has been"),
        ]:
            assert words in (await client.get(path)).text
    async with Database(f"postgresql://u:p@127.0.0.1:{free_port()}/d") as desk.db, desk.console() as client:
        await log_in(client)
        page = await client.get("/events")
        assert page.status_code == 503 and "Postgres is unavailable" in page.text


def test_a_short_token_is_refused_beyond_loopback():
    assert console.Gate.of({"GATEWAY_CONSOLE_TOKEN": "short"}, "127.0.0.1")
    with pytest.raises(ConfigError, match="could be guessed"):
        console.Gate.of({"GATEWAY_CONSOLE_TOKEN": "short"}, "192.0.2.1")
