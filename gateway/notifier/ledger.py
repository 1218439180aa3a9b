"""Turns findings into incidents, and incidents into few messages."""

from collections.abc import Collection, Iterable
from datetime import datetime

from gateway.config import Config
from gateway.notifier import wording
from gateway.notifier.findings import Finding, Kind, kind_of
from gateway.runtime import log
from gateway.store.ledger import Case, Turn

_FREE_RELAPSES = 2


def settling_time(relapses: int, repeat_after: float) -> float:
    """How long a problem must stay away to be resolved. One that flaps would otherwise fill a mailbox."""
    if relapses < _FREE_RELAPSES:
        return 0
    return min(repeat_after, 60.0 * 4 ** min(relapses - _FREE_RELAPSES, 10))


class Ledger:
    """The incidents, for the length of one turn. A change and the messages about it commit together."""

    def __init__(self, turn: Turn, config: Config) -> None:
        self.turn = turn
        self._config = config
        self._settings = config.notifier

    async def cases(self) -> dict[str, Case]:
        return await self.turn.open_cases(self._settings.repeat_after)

    async def reconcile(
        self, kinds: Collection[Kind], findings: Iterable[Finding], undecided: tuple[str, ...] = ()
    ) -> dict[str, Case]:
        """Make the incidents of `kinds` agree with `findings`, and return all that are open afterwards.

        `undecided` holds the keys, or starts of keys, that no check could judge this time.
        """
        found = {finding.key: finding for finding in findings}
        cases = await self.cases()
        for key, case in cases.items():
            if finding := found.get(key):
                if case.clear_since or case.account != finding.account:
                    await self.turn.describe(case.id, finding.account, None)
            elif case.kind in kinds and not key.startswith(undecided):
                await self._clear(case)
        new = [finding for key, finding in found.items() if key not in cases and not finding.muted]
        await self._confirm(kinds, new, undecided)
        cases = await self.cases()
        for key, case in cases.items():
            if key in found and not found[key].muted:
                await self._tell(case)
        return cases

    async def open(self, finding: Finding, began_at: datetime, opened_at: datetime) -> int:
        incident = await self.turn.open(
            finding.key, finding.kind, finding.subject, finding.account, began_at, opened_at
        )
        if began_at < opened_at:
            await self.turn.write(incident, "check", "Failed for the first time", at=began_at)
        await self.turn.write(incident, "opened", finding.detail.partition("\n")[0], at=opened_at)
        log.warning(finding.title, incident=incident)
        return incident

    async def escalate(self, case: Case, why: str) -> int | None:
        """Tell people again at once, because things got worse. Returns the new revision."""
        message = wording.escalation(case, why, self._settings.timezone)
        await self.turn.queue(self._channels(case), case.id, *message)
        log.warning(message.subject, incident=case.id)
        return await self.turn.write(case.id, "escalated", why)

    async def _resolve(self, case: Case, outcome: str) -> None:
        lasted = ((case.clear_since or self.turn.now) - case.began_at).total_seconds()
        message = wording.all_clear(case, outcome, lasted, self._settings.timezone)
        await self.turn.write(case.id, "resolved", outcome)
        await self.turn.queue(self._channels(case), case.id, *message)
        log.info(message.subject, incident=case.id)

    async def _confirm(
        self, kinds: Collection[Kind], findings: list[Finding], undecided: tuple[str, ...]
    ) -> None:
        suspicions = await self.turn.suspicions()
        unconfirmed = set()
        for finding in findings:
            since = suspicions.get(finding.key, self.turn.now)
            if self.turn.since(since) >= finding.confirm_after:
                await self.open(finding, since, self.turn.now)
            else:
                unconfirmed.add(finding.key)
        confirmed = {finding.key for finding in findings} - unconfirmed
        cleared = [
            key
            for key in suspicions.keys() - unconfirmed
            if key in confirmed or (kind_of(key) in kinds and not key.startswith(undecided))
        ]
        await self.turn.change_suspicions(unconfirmed - suspicions.keys(), cleared)

    async def _clear(self, case: Case) -> None:
        clear_for = self.turn.since(case.clear_since or self.turn.now)
        if clear_for >= settling_time(case.relapses, self._settings.repeat_after):
            removed = "It is no longer in the configuration." if self._was_removed(case) else None
            await self._resolve(case, removed or wording.resolution(case.kind))
        elif not case.clear_since:
            await self.turn.describe(case.id, case.account, self.turn.now)

    async def _tell(self, case: Case) -> None:
        """Each channel keeps its own time, counted from when it took the previous message."""
        timezone = self._settings.timezone
        due = [channel for channel in self._channels(case) if channel not in case.informed]
        if first := [channel for channel in due if channel not in case.addressed]:
            await self.turn.queue(first, case.id, *wording.alert(case, timezone))
        if again := [channel for channel in due if channel in case.addressed]:
            lasted = self.turn.since(case.began_at)
            await self.turn.queue(again, case.id, *wording.reminder(case, lasted, timezone))

    def _was_removed(self, case: Case) -> bool:
        configured: dict[str, Collection[str]] = {
            Kind.REFUSED: self._config.sources,
            Kind.SILENT: self._config.sources,
            Kind.MONITOR: self._config.monitors,
            Kind.CHANNEL: self._settings.channels,
        }
        return case.kind in configured and case.subject not in configured[case.kind]

    def _channels(self, case: Case) -> list[str]:
        broken = case.subject if case.kind == Kind.CHANNEL else None
        return [channel for channel in self._settings.channels if channel != broken]
