"""Runs the monitors in rounds. One notifier at a time has them, and judges their results together."""

import asyncio
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from gateway.config import Config
from gateway.notifier.findings import Finding, Kind, key_of
from gateway.notifier.ledger import Ledger
from gateway.notifier.probes import HOOK_TIMEOUT, Probe
from gateway.notifier.recovery import Action, Recovery
from gateway.notifier.wording import listed
from gateway.store import Database, ledger, monitors, overview
from gateway.store.ledger import Case, Turn
from gateway.store.monitors import MonitorState

_SHARED = key_of(Kind.MONITORS)


def _key(name: str) -> str:
    return key_of(Kind.MONITOR, name)


class Monitors:
    def __init__(self, config: Config, db: Database) -> None:
        self._config = config
        self._db = db
        self._probes = {name: Probe(config, name) for name in config.monitors}

    async def one_round(self) -> None:
        """Run the checks that are due. Without Postgres none runs, because no limit could be kept."""
        if not self._probes:
            return
        async with ledger.turn(self._db) as turn:
            began_at, paused = turn.now, await overview.pauses(turn.session)
            states = await monitors.read_free(turn, self._probes)
            states = [state for state in states if self._config.monitors[state.name].canary not in paused]
            due = [state for state in states if self._is_due(state, turn)]
            if not due:
                return
            cases = await Ledger(turn, self._config).cases()
            longest = max(settings.timeout for settings in self._config.monitors.values())
            await monitors.take(turn, 2 * longest + HOOK_TIMEOUT + 2 * ledger.TURN_TIMEOUT)
        # A crash from here on leaves the monitors taken until that time is over.
        results = await self.check(state.name for state in due)
        if any(results[s.name] and (s.action_at or s.verify_at or _key(s.name) not in cases) for s in due):
            # Before alerting or acting, find out whether the cause is one that they share.
            results |= await self.check(state.name for state in states if state.name not in results)
        async with ledger.turn(self._db) as turn:
            actions = await self._judge(turn, states, results, began_at)
            if not actions:
                await monitors.give_back(turn)
        if actions:
            await self._act(
                [(state, actions[state.name]) for state in states if state.name in actions], turn.now
            )

    async def check(self, names: Iterable[str]) -> dict[str, str | None]:
        names = list(names)
        return dict(zip(names, await asyncio.gather(*(self._probes[n].check() for n in names)), strict=True))

    def _is_due(self, state: MonitorState, turn: Turn) -> bool:
        every = self._config.monitors[state.name].every  # It may have been shortened since.
        return not state.checked_at or state.next_at <= turn.now or turn.since(state.checked_at) >= every

    async def _judge(
        self, turn: Turn, states: list[MonitorState], results: dict[str, str | None], began_at: datetime
    ) -> dict[str, Action]:
        book = Ledger(turn, self._config)
        before = await book.cases()
        checked = [state for state in states if state.name in results]
        for state in checked:
            had_problem = state.problem
            state.problem, state.checked_at = results[state.name], turn.now
            if had_problem and not state.problem:
                if case := before.get(_key(state.name)):
                    await Recovery(book, self._config.monitors[state.name], state, case).check_passed()
                state.action_at = state.verify_at = None
        known = before.keys() | (await turn.suspicions()).keys() & {key_of(Kind.RABBITMQ)}
        failing = {s.name: s.problem for s in states if s.problem and not self._is_explained(s.name, known)}
        together = len(failing) >= self._config.notifier.failing_together
        muted = {state.name for state in checked if together or state.name not in failing}
        findings = [self.finding(s.name, s.problem, muted=s.name in muted) for s in checked if s.problem]
        if together:
            findings.append(self._shared_finding(failing))
        unchecked = tuple(_key(name) for name in self._probes if name not in results)
        cases = await book.reconcile({Kind.MONITOR, Kind.MONITORS}, findings, unchecked)
        await self._tell_if_spreading(book, before.get(_SHARED), cases.get(_SHARED))

        actions = {}
        for state in checked:
            case, settings = cases.get(_key(state.name)), self._config.monitors[state.name]
            if case and state.problem:
                recovery = Recovery(book, settings, state, case)
                if state.name in muted:
                    await recovery.drop_action("the cause seems to lie elsewhere, as another incident says")
                elif action := await recovery.check_failed(began_at):
                    actions[state.name] = action
            is_unconfirmed = state.name in failing and not (_SHARED in cases if together else case)
            await self._schedule(turn, state, is_unconfirmed=is_unconfirmed)
        return actions

    def _is_explained(self, name: str, known: Collection[str]) -> bool:
        """A canary adds nothing to a known outage on its route, unless its action may mend that outage."""
        settings = self._config.monitors[name]
        if not settings.canary:
            return False
        causes = [key_of(Kind.RABBITMQ)]
        if not settings.action_url:
            causes += [key_of(Kind.WORKERS), key_of(Kind.STALLED, settings.canary)]
        return any(cause in known for cause in causes)

    async def _tell_if_spreading(self, book: Ledger, before: Case | None, after: Case | None) -> None:
        if not (before and after and after.account.affected > before.account.affected):
            return
        if (
            not after.escalated_at
            or book.turn.since(after.escalated_at) >= self._config.notifier.repeat_after
        ):
            await book.escalate(after, "More monitors have begun to fail.")

    async def _schedule(self, turn: Turn, state: MonitorState, *, is_unconfirmed: bool = False) -> None:
        wait = self._config.monitors[state.name].every
        if is_unconfirmed:
            wait = min(wait, self._config.notifier.confirm_after)
        steps = [at for at in (state.action_at, state.verify_at) if at and at > turn.now]
        state.next_at = min([turn.now + timedelta(seconds=wait), *steps])
        await monitors.save(turn, state)

    async def _act(self, actions: list[tuple[MonitorState, Action]], now: datetime) -> None:
        calls = (self._probes[state.name].call_hook(*action, now.timestamp()) for state, action in actions)
        answers = await asyncio.gather(*calls)
        async with ledger.turn(self._db) as turn:
            for (state, action), answer in zip(actions, answers, strict=True):
                await turn.write(action.incident, "hook", answer)
                state.verify_at = turn.now + timedelta(seconds=self._config.monitors[state.name].verify_after)
                await self._schedule(turn, state)
            await monitors.give_back(turn)

    def finding(self, name: str, problem: str, *, muted: bool = False) -> Finding:
        settings = self._config.monitors[name]
        fix = f"Look at the service on {self._probes[name].host}."
        if settings.canary:
            fix = "Events may not be getting through either. See where they stop:\n  gateway status"
        if settings.action_url:
            fix += "\nIf you step in, add --note TEXT to the command below, which drops a planned action."
        confirm_after = self._config.notifier.confirm_after
        return Finding(
            Kind.MONITOR, f"The monitor {name} fails", problem, fix, confirm_after, name, muted=muted
        )

    def _shared_finding(self, failing: dict[str, str]) -> Finding:
        lines = "".join(f"\n{name}: {problem}" for name, problem in list(failing.items())[:10])
        return Finding(
            Kind.MONITORS,
            f"Several monitors fail together: {listed(failing, 3)}",
            f"{len(failing)} monitors fail at once, so no recovery action runs.{lines}",
            "Look for what they share: the network, DNS, a proxy, or the notifier's own host.",
            self._config.notifier.confirm_after,
            affected=len(failing),
        )
