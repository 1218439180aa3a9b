"""Filters, paging and the bounded search."""

from datetime import UTC, datetime

import pytest

from gateway.cli import operating
from gateway.store import selection as store
from gateway.views.listing import list_events, read_selection
from gateway.views.selecting import BadRequest, select
from tests.operations.desk import as_filters, consumer

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


async def test_each_filter_selects_what_it_says(desk):
    desk.configure(consumer("fulfil", 'types = ["orders/*"]') + consumer("audit", 'types = ["orders/paid"]'))
    await desk.receive({"id": "done", "type": "orders/paid"})
    await desk.succeed()
    await desk.fail("audit", "write", "DiskFull", "No space left")
    await desk.receive({"id": "failed", "type": "orders/create"})
    await desk.fail(message="550 Mailbox FULL")
    await desk.receive({"id": "retrying", "type": "orders/create"})
    await desk.fail(kind="TimeoutError", for_good=False)
    await desk.receive({"id": "running", "type": "orders/create"})
    await desk.claim()
    await desk.receive({"id": "waiting", "type": "orders/create"}, {"id": "unrouted", "type": "a_b"})
    await desk.receive({"items": [{"id": "item"}]}, source="batches")
    await desk.site.fetch(
        "UPDATE gateway.events SET received_at = now() - interval '3h' WHERE event_id = 'done'"
    )

    for filters, expected in [
        ({}, "item unrouted waiting running retrying failed done"),
        ({"limit": 2}, "item unrouted"),
        ({"source": "batches"}, "item"),
        ({"source": "nowhere"}, ""),
        ({"consumer": "audit"}, "done"),
        ({"type": "orders/p*"}, "done"),
        ({"type": "a?b"}, "unrouted"),
        ({"type": "___"}, ""),
        ({"status": "failed"}, "failed done"),
        ({"status": "failed", "consumer": "fulfil"}, "failed"),
        ({"status": "done", "consumer": "audit"}, ""),
        ({"status": "done"}, "done"),
        ({"status": "retrying"}, "retrying"),
        ({"status": "waiting"}, "waiting retrying"),
        ({"status": "running"}, "running"),
        ({"status": "unfinished"}, "waiting running retrying"),
        ({"status": "unrouted"}, "item unrouted"),
        ({"error": "full"}, "failed done"),
        ({"error": "TimeoutError"}, "retrying"),
        ({"step": "email"}, "retrying failed"),
        ({"step": "email", "kind": "DiskFull"}, ""),
        ({"id": ["done", " item ", "absent"]}, "item done"),
        ({"id": "done", "source": "batches"}, ""),
        ({"number": [2, 3], "id": "failed"}, "failed"),
        ({"until": "2h"}, "done"),
        ({"since": "2h", "source": "shop", "status": "failed"}, "failed"),
        ({"since": "4h", "until": "2h", "source": "shop"}, "done"),
        ({"up_to": 2}, "failed done"),
        ({"search": "orders/paid"}, "done"),
    ]:
        assert await desk.ids(**filters) == expected.split(), filters


async def test_a_search_finds_text_however_the_sender_escaped_it(desk):
    await desk.receive(
        '{"id": "plain", "to": "zoë/o@x.org"}'.encode(),
        rb'{"id": "ascii", "to": "zo\u00eb/o@x.org"}',
        rb'{"id": "php", "to": "zo\u00eb\/o@x.org"}',
        b'{"id": "other", "to": "zoe/o@x.org\x00\xff"}',
    )
    await desk.receive(
        b"id=form&to=zo%C3%AB%2Fo%40x.org", headers={"content-type": "application/x-www-form-urlencoded"}
    )
    assert await desk.ids(search="zoë/o@x.org") == ["form", "php", "ascii", "plain"]
    assert await desk.ids(search="%") == ["form"]


async def test_a_backlog_is_listed_whole_however_finished_jobs_dilute_it(desk, monkeypatch):
    monkeypatch.setattr(store, "_CANDIDATES", (3, 3, 3))
    monkeypatch.setattr(store, "_BACKLOG_DILUTION", 2)
    desk.configure(consumer("fulfil") + consumer("audit"))
    await desk.receive(*({"id": str(n)} for n in range(1, 41)))
    finished = "consumer = 'audit' AND event % 2 = 0 OR event BETWEEN 10 AND 30"
    await desk.site.fetch(f"UPDATE gateway.jobs SET state = 'done', finished_at = now() WHERE {finished}")

    waiting = [n for n in range(40, 0, -1) if not 10 <= n <= 30]
    assert await desk.ids(status="waiting") == [str(n) for n in waiting]
    assert await desk.ids(status="waiting", consumer="audit") == [str(n) for n in waiting if n % 2]


@pytest.mark.parametrize("patience", [600, 1e-9], ids=["full pages", "always cut short"])
async def test_pages_join_up_on_every_index(desk, monkeypatch, patience):
    monkeypatch.setattr(store, "_CANDIDATES", (3, 5, 8))
    monkeypatch.setattr(store, "_CONSUMER_STRETCH", 4)
    desk.configure(consumer("fulfil", 'types = ["a"]'))
    await desk.receive(*({"id": str(n), "type": "a" if n % 10 < 3 else "b"} for n in range(40)))
    expected = [str(n) for n in reversed(range(40)) if n % 10 < 3]
    for index in ({}, {"source": "shop"}, {"consumer": "fulfil"}, {"status": "waiting"}, {"id": expected}):
        selection = await read_selection(desk.db, as_filters({"search": '"a"', "limit": 5, **index}))
        found, before, cut_short = [], store.NEWEST, False
        while before:
            page = await list_events(desk.db, selection, patience=patience, before=before)
            found += [row.event_id for row in page.events]
            before, cut_short = page.next, cut_short or page.cut_short
            assert page.cut_short == (page.searched_back_to is not None)
        assert found == expected, index
        assert cut_short == (patience < 1)


@pytest.mark.parametrize(
    ("typed", "hour"),
    [
        ("2h", 10),
        ("120m ago", 10),
        ("2026-03-01", 0),
        ("2026-03-01 09:00 UTC", 9),
        ("2026-03-01t09:00+02:00", 7),
    ],
)
def test_times_as_people_type_them(typed, hour):
    assert select([("since", typed)], NOON).since == NOON.replace(hour=hour)


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"id": " "}, "id is empty"),
        ({"sorce": "shop"}, 'Did you mean "source"'),
        ({"source": ["a", "b"]}, "given twice"),
        ({"status": "faild"}, 'Did you mean "failed"'),
        ({"since": "01/02/2026"}, "since must be an age"),
        ({"since": "9" * 30 + "d"}, "since must be an age"),
        ({"since": "1h", "until": "2h"}, "must be earlier"),
        ({"limit": 0}, "whole number"),
        ({"number": 2**64}, "whole number"),
        ({"status": "unrouted", "error": "x"}, "has no job"),
    ],
)
def test_a_wrong_filter_is_refused_and_never_ignored(filters, cause):
    with pytest.raises(BadRequest, match=cause):
        select(as_filters(filters), NOON)


def test_the_cli_offers_every_status():
    assert tuple(store.STATUSES) == operating.STATUSES
