"""The endpoints that change something, and the preview that comes before."""

import asyncio
import secrets

from starlette.responses import RedirectResponse, Response

from gateway import actions
from gateway.actions.verbs import Verb
from gateway.console.visit import Visit, json
from gateway.errors import GatewayError
from gateway.runtime import log
from gateway.store import incidents
from gateway.text import printable
from gateway.views.listing import read_selection
from gateway.views.selecting import BadRequest, NotFound

COUNT_FOR = 3.0  # seconds; after that a preview says "at least"
_AT_A_GLANCE = 0.1  # An action that ends within this shows no progress bar.


async def _verb(visit: Visit) -> Verb:
    if (name := visit.request.path_params["verb"]) not in actions.VERBS:
        raise NotFound(f"The actions are {', '.join(actions.VERBS)}.")
    missing, everything = visit.flag("missing"), visit.flag("all")
    selection = await read_selection(visit.db, visit.fields)
    return actions.choose_verb(name, visit.config, selection, missing=missing, everything=everything)


async def preview(visit: Visit) -> Response:
    given = [(name, value) for name, value in visit.fields if name != "up_to"]
    plan = await actions.plan(visit.db, await _verb(visit), patience=COUNT_FOR)
    return visit.answer(plan.preview, "preview", given=given, ticket=secrets.token_hex(16))


async def start(visit: Visit) -> Response:
    """The action goes on if the browser leaves, and its record is its progress bar."""
    ticket = printable(visit.take("ticket"), 64) or None
    verb = await _verb(visit)
    action, is_new = await actions.begin(visit.db, verb, visit.actor, ticket)
    to_record = RedirectResponse(f"/actions/{action}", 303)
    if not is_new:  # A double click on "replay" must not send every email twice.
        return to_record

    async def perform() -> None:
        try:
            await actions.perform(visit.db, verb, action)
        except Exception as error:
            trace = None if isinstance(error, GatewayError) else error
            log.error("An action stopped", action=action, error=error, exc_info=trace)

    task: asyncio.Task[object] = asyncio.create_task(perform())
    visit.background.add(task)
    task.add_done_callback(visit.background.discard)
    await asyncio.wait([task], timeout=_AT_A_GLANCE)
    return to_record


async def act(visit: Visit) -> Response:
    """For programs, which get their answer when it is done."""
    dry_run = visit.flag("dry_run")
    verb = await _verb(visit)
    plan, done = await actions.plan(visit.db, verb), None
    if plan.events and not dry_run:
        action, _ = await actions.begin(visit.db, verb, visit.actor)
        done = await actions.perform(visit.db, verb, action, plan)
    return json({"preview": plan.preview, "action": done})


async def pause(visit: Visit) -> Response:
    return await _set_paused(visit, True)


async def resume(visit: Visit) -> Response:
    return await _set_paused(visit, False)


async def _set_paused(visit: Visit, paused: bool) -> Response:
    consumer = visit.request.path_params["name"]
    changed = await actions.set_paused(visit.db, visit.config, consumer, paused, visit.actor)
    return json({"paused": paused, "changed": changed}) if visit.is_api else RedirectResponse("/", 303)


async def note(visit: Visit) -> Response:
    incident = visit.number("id")
    if not (text := visit.take("text").strip()):
        raise BadRequest("A note needs a text.")
    if not await incidents.note_by_hand(visit.db, f"{visit.actor}: {text}", incident=incident):
        raise NotFound(f"There is no open incident #{incident}.")
    return json({"noted": True}) if visit.is_api else RedirectResponse(f"/incidents/{incident}", 303)
