"""One monitor's recovery: check, check again, act, pause, the same check, close or escalate."""

from datetime import datetime, timedelta
from typing import NamedTuple

from gateway.config.notifier import MonitorSettings
from gateway.notifier.ledger import Ledger
from gateway.notifier.probes import HOOK_TIMEOUT
from gateway.store import monitors
from gateway.store.ledger import Case
from gateway.store.monitors import Actions, MonitorState
from gateway.text import span
from gateway.views.words import counted


class Action(NamedTuple):
    incident: int
    revision: int
    number: int


class Recovery:
    """Takes the step that follows from the check just made. It changes `state`, which the caller saves."""

    def __init__(self, ledger: Ledger, settings: MonitorSettings, state: MonitorState, case: Case) -> None:
        self._ledger = ledger
        self._turn = ledger.turn
        self._settings = settings
        self._state = state
        self._case = case

    async def check_passed(self) -> None:
        after_action = " after the action" * bool(self._state.verify_at)
        await self._turn.write(self._case.id, "check", f"Passed{after_action}")
        await self.drop_action("the check passes without it")
        self._state.verify_at = None

    async def check_failed(self, began_at: datetime) -> Action | None:
        """Returns the action to take now, which is already in the journal and counts against the limits."""
        state, case, settings = self._state, self._case, self._settings
        if not settings.action_url or state.given_up_on == case.id:
            return None
        if state.verify_at and began_at < state.verify_at:
            return None
        action_was_in_vain, state.verify_at = bool(state.verify_at), None
        if action_was_in_vain:
            await self._turn.write(case.id, "check", f"Failed after the action: {state.problem}")
        delay = settings.action_delay
        if state.action_at and state.action_revision != case.revision:
            await self.drop_action(f"the incident has moved on to revision {case.revision}")
            delay = max(delay, settings.action_pause)  # Someone is at work on it.
        taken = await monitors.count_actions(self._turn, case)
        due_at = state.action_at or self._turn.now + timedelta(seconds=delay)
        if taken.last_at:
            due_at = max(due_at, taken.last_at + timedelta(seconds=settings.action_pause))
        in_vain = "The check still fails after the recovery action. " * action_was_in_vain
        if limit := self._limit_reached(taken, max(due_at, self._turn.now)):
            await self.drop_action(limit)
            await self._ledger.escalate(
                case, f"{in_vain}No more actions will run: {limit}. This needs a person."
            )
            state.given_up_on = case.id
            return None
        if not state.action_at:
            when = f"in {span(-self._turn.since(due_at))}" if due_at > self._turn.now else "now"
            plan = f"Action {taken.in_incident + 1} of {settings.max_actions} is due {when}"
            state.action_at, state.action_revision = due_at, case.revision
            if action_was_in_vain and not case.escalated_at:
                state.action_revision = await self._ledger.escalate(case, f"{in_vain}{plan}.")
            await self._turn.write(case.id, "planned", plan)
        return await self._begin_action(taken.in_incident + 1) if due_at <= self._turn.now else None

    async def drop_action(self, reason: str) -> None:
        if self._state.action_at:
            text = f"The action planned at revision {self._state.action_revision} was dropped: {reason}"
            await self._turn.write(self._case.id, "dropped", text)
            self._state.action_at = self._state.action_revision = None

    def _limit_reached(self, taken: Actions, due_at: datetime) -> str | None:
        settings = self._settings
        if taken.in_incident >= settings.max_actions:
            return f"the limit of {counted(settings.max_actions, 'action')} per incident is reached"
        if taken.in_a_day >= settings.max_actions_per_day:
            return f"the limit of {counted(settings.max_actions_per_day, 'action')} a day is reached"
        if (due_at - self._case.opened_at).total_seconds() > settings.action_deadline:
            return f"the next would fall after the deadline of {span(settings.action_deadline)}"
        return None

    async def _begin_action(self, number: int) -> Action | None:
        """A crash after this turn commits may lose the call, but never repeats it."""
        state, text = self._state, f"Calling the hook: action {number} of {self._settings.max_actions}"
        revision = await self._turn.write(self._case.id, "action", text, if_revision=state.action_revision)
        if revision is None:
            return None  # Someone wrote in the journal just now. The next check drops the action.
        state.action_at = state.action_revision = None
        state.verify_at = self._turn.now + timedelta(seconds=HOOK_TIMEOUT + self._settings.verify_after)
        return Action(self._case.id, revision, number)
