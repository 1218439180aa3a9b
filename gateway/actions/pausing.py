"""Holding a consumer's work, and releasing it."""

from gateway.config import Config
from gateway.config.mistakes import choose_from
from gateway.store import Database, actions, incidents, overview
from gateway.store.looking import look
from gateway.text import printable
from gateway.views.selecting import BadRequest
from gateway.views.words import PAST

_FORGOTTEN_AT_ONCE = 5000


async def set_paused(db: Database, config: Config, consumer: str, paused: bool, actor: str) -> bool:
    """Returns False if it was so already. Running jobs finish, and events go on being stored."""
    verb = "pause" if paused else "resume"
    async with look(db) as session:
        # One that was removed from the configuration while paused can still be resumed.
        if consumer not in config.consumers and consumer not in await overview.pauses(session):
            name = printable(consumer, 100)
            raise BadRequest(
                f'The configuration has no consumer "{name}". {choose_from(name, config.consumers)}'
            )
        if (changed_at := await actions.set_paused(session, consumer, paused)) is None:
            return False
        begun = await actions.begin(session, verb, actor, f"consumer {consumer}")
        await actions.end(session, begun.id)
        await incidents.note_by_hand(session, f"{PAST[verb]} by {actor}", consumers=[consumer])
    # This only hastens things. After a crash here, the sweeper finds that the messages are lost.
    forgotten = 0 if paused else _FORGOTTEN_AT_ONCE
    while forgotten == _FORGOTTEN_AT_ONCE:
        async with look(db) as session:
            forgotten = await actions.forget_messages(session, consumer, changed_at, _FORGOTTEN_AT_ONCE)
    return True
