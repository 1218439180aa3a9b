"""The endpoints that only look."""

from starlette.responses import RedirectResponse, Response

from gateway.actions import read_action, read_actions
from gateway.console import charts
from gateway.console.visit import Visit, json, url
from gateway.store.incidents import list_incidents, read_incident
from gateway.store.looking import look
from gateway.store.selection import NEWEST, STATUSES
from gateway.views.listing import list_events, read_selection
from gateway.views.selecting import NotFound, whole_number
from gateway.views.status import read_status
from gateway.views.story import read_body, read_story
from gateway.views.traffic import WINDOWS, read_sources, read_traffic

# Seconds in which a list must be filled: at first, in a payload search, and when asked to keep looking.
QUICK, SEARCHING, PATIENT = 0.08, 2.0, 10.0
RESOLVED_SHOWN = 50


async def overview(visit: Visit) -> Response:
    traffic = await read_traffic(visit.db, visit.take("window", "1h"))
    view = await read_status(visit.db, visit.config)
    return visit.answer(
        view, "overview", charts=charts.of_traffic(traffic), window=traffic.window, windows=WINDOWS
    )


async def status(visit: Visit) -> Response:
    return json(await read_status(visit.db, visit.config))


async def traffic(visit: Visit) -> Response:
    return json(await read_traffic(visit.db, visit.take("window", "1h")))


async def events(visit: Visit) -> Response:
    before, patient = visit.take("before"), visit.flag("patient")
    selection = await read_selection(visit.db, visit.fields)
    patience = PATIENT if patient else SEARCHING if selection.search else QUICK
    start = whole_number("before", before) if before else NEWEST
    view = await list_events(visit.db, selection, patience=patience, before=start)
    return visit.answer(view, "events", selection=selection, statuses=STATUSES, is_first_page=not before)


async def find(visit: Visit) -> Response:
    """The box on every page: an event's id if one has it, and otherwise text in a payload."""
    if not (text := visit.take("q")):
        return RedirectResponse("/events", 303)
    found = (
        await list_events(visit.db, await read_selection(visit.db, [("id", text)]), patience=SEARCHING)
    ).events
    if len(found) == 1:
        return RedirectResponse(f"/events/{found[0].number}", 303)
    return RedirectResponse(url("/events", [("id" if found else "search", text)]), 303)


async def event(visit: Visit) -> Response:
    return visit.answer(await read_story(visit.db, visit.config, visit.number("number")), "event")


async def body(visit: Visit) -> Response:
    """As a download, so that a browser never renders what a sender wrote."""
    number = visit.number("number")
    headers = {"Content-Disposition": f'attachment; filename="event-{number}.body"'}
    return Response(await read_body(visit.db, number), headers=headers, media_type="application/octet-stream")


async def sources(visit: Visit) -> Response:
    return visit.answer(await read_sources(visit.db, visit.config), "sources", hourly=charts.hourly)


async def incidents(visit: Visit) -> Response:
    async with look(visit.db) as session:
        found = await list_incidents(session, resolved=RESOLVED_SHOWN)
    return visit.answer({"now": session.now, "incidents": found}, "incidents")


async def incident(visit: Visit) -> Response:
    async with look(visit.db) as session:
        found = await read_incident(session, visit.number("id"))
    if found is None:
        raise NotFound(f"There is no incident #{visit.number('id')}.")
    return visit.answer(found, "incident", now=session.now)


async def actions(visit: Visit) -> Response:
    return visit.answer({"actions": await read_actions(visit.db)}, "actions")


async def action(visit: Visit) -> Response:
    return visit.answer(await read_action(visit.db, visit.number("id")), "action")
