"""Judges one survey of the gateway. Where one outage explains others, only that one speaks."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from gateway.config import Config
from gateway.notifier import job_checks
from gateway.notifier.findings import Finding, Kind, key_of
from gateway.notifier.wording import at_least, listed
from gateway.store.overview import LiveProcess, Pass
from gateway.store.watch import Survey
from gateway.text import printable, span
from gateway.views.words import counted

KINDS = frozenset(Kind) - {Kind.MONITOR, Kind.MONITORS}
_REFUSALS_THAT_COUNT = 3  # Fewer may be a scanner, or someone trying curl.
_CONNECTING = 20.0  # seconds for which a role that has just started may say that the broker is down


class BrokerState(NamedTuple):
    """With no broker configured, the defaults."""

    problem: str | None = None
    spill: int = 0
    is_draining: bool = False


def judge(config: Config, survey: Survey, broker: BrokerState) -> tuple[list[Finding], tuple[str, ...]]:
    """The findings, and the keys that could not be judged."""
    sweeper = stopped_sweeper(config, survey.sweep, survey.processes, survey.now)
    rabbitmq = _unreachable_broker(config, survey, broker)
    findings = [
        *filter(None, [rabbitmq, sweeper]),
        *_spill(config, broker, is_explained=bool(sweeper or rabbitmq)),
        *job_checks.stalls(config, survey, dispatch_is_down=bool(sweeper or rabbitmq)),
        *job_checks.failures(config, survey),
        *_sources(config, survey),
        *_drift(config, survey),
        *_channels(config, survey),
    ]
    return findings, job_checks.failures_not_seen(survey) + (key_of(Kind.SPILL),) * bool(broker.problem)


def _unreachable_broker(config: Config, survey: Survey, broker: BrokerState) -> Finding | None:
    cut_off = sorted({f"{p.role} on {p.host}" for p in survey.processes if p.details.get("broker") == "down"})
    if not (broker.problem or cut_off):
        return None
    return Finding(
        Kind.RABBITMQ,
        "RabbitMQ is unreachable",
        f"{broker.problem or f'RabbitMQ does not answer {listed(cut_off)}.'}\n"
        "Nothing is lost: events are stored, and workers find their jobs in Postgres. "
        "But should Postgres fail too, senders would get 503.",
        "Bring RabbitMQ back, and every role reconnects by itself. To test it:\n  gateway check",
        max(config.notifier.confirm_after, 0 if broker.problem else _CONNECTING),
    )


def _spill(config: Config, broker: BrokerState, *, is_explained: bool) -> Iterator[Finding]:
    settings = config.notifier
    if broker.spill:
        yield Finding(
            Kind.SPILL,
            "The spill is not draining",
            f"RabbitMQ holds {counted(broker.spill, 'acknowledged request')} from a time when Postgres was "
            "away. Their jobs run only once the sweeper has stored them.",
            "Do not purge the queue. Drain it by hand, to see what is in the way:\n  gateway sweep --once",
            max(settings.confirm_after, settings.stalled_after),
            affected=broker.spill,
            muted=broker.is_draining or is_explained,
        )


def stopped_sweeper(
    config: Config, sweep: Pass | None, processes: list[LiveProcess], now: datetime
) -> Finding | None:
    settings = config.notifier
    is_alive = any(process.role == "sweep" for process in processes)
    # Cron's schedule is not known here.
    patience = (
        settings.stalled_after if sweep and sweep.details.get("once") else min(settings.stalled_after, 60)
    )
    age = (now - sweep.finished_at).total_seconds() if sweep else 0
    if sweep and age <= max(patience, 3 * config.sweeper.interval):
        return None
    last = f"Its last good pass was {span(age)} ago" if sweep else "No pass of it is on record"
    fix = "Its process is alive, so read its log. To see a pass fail:\n  gateway sweep --once"
    return Finding(
        Kind.SWEEPER,
        "The sweeper has stopped" if sweep else "The sweeper has never run",
        f"{last}. Without it, retries may not run, the jobs of a dead worker stay where they are, and "
        "spilled events are not stored.",
        fix if is_alive else "Start it, and it catches up:\n  gateway sweep",
        settings.confirm_after if sweep else max(settings.confirm_after, settings.stalled_after),
        # A live sweeper may be waiting out several timeouts. Still, only a good pass resolves the incident.
        muted=bool(sweep) and is_alive and age <= max(settings.stalled_after, 30),
    )


def _sources(config: Config, survey: Survey) -> Iterator[Finding]:
    confirm_after = config.notifier.confirm_after
    for name, quiet_for, refusals, refusal in survey.sources:
        is_refused = refusals >= _REFUSALS_THAT_COUNT
        if is_refused:
            yield Finding(
                Kind.REFUSED,
                f"The source {name} is being refused",
                f"No request has passed for {span(quiet_for or 0)}, and {at_least(refusals, 'request')} "
                "were refused. Their events are not stored.\n"
                f"The latest answer: {printable(refusal or '', 300)}",
                f"If the sender's secret has changed, add the new one to secrets in [sources.{name}] and "
                "restart gateway serve. Then have the sender resend. The console lists the refusals.",
                confirm_after,
                subject=name,
                affected=refusals,
            )
        expect_every = config.sources[name].expect_every
        if expect_every and (quiet_for is None or quiet_for > expect_every):
            last = (
                "Nothing has ever arrived"
                if quiet_for is None
                else f"Nothing has arrived for {span(quiet_for)}"
            )
            has_ingress = any(process.role == "serve" for process in survey.processes)
            fix = (
                "See whether the sender has disabled the webhook, and whether its URL still leads here. "
                f"What last arrived:\n  gateway events --source {name}"
            )
            yield Finding(
                Kind.SILENT,
                f"The source {name} is silent",
                f"{last}, and an event is expected every {span(expect_every)}.",
                fix if has_ingress else "No ingress is running. Start one:\n  gateway serve",
                max(confirm_after, expect_every) if quiet_for is None else confirm_after,
                subject=name,
                muted=is_refused,
            )


def _drift(config: Config, survey: Survey) -> Iterator[Finding]:
    by_digest: dict[str, dict[str, None]] = {}
    for process in survey.processes:
        if not process.details.get("draining"):
            by_digest.setdefault(process.config_digest, {})[f"{process.role} on {process.host}"] = None
    if len(by_digest) > 1:
        lines = "".join(f"\n{digest}: {listed(names)}" for digest, names in by_digest.items())
        yield Finding(
            Kind.DRIFT,
            "Roles run different configurations",
            f"{len(by_digest)} versions are in use, so jobs may be missed or mishandled.{lines}",
            "Restart the processes that have the old one. To see them:\n  gateway status",
            # Long enough for a rolling deployment.
            max(config.notifier.confirm_after, config.notifier.stalled_after),
            affected=len(by_digest),
        )


def _channels(config: Config, survey: Survey) -> Iterator[Finding]:
    settings = config.notifier
    for channel, waiting, problem in survey.broken_channels:
        if channel in settings.channels:
            yield Finding(
                Kind.CHANNEL,
                f"Alerts cannot be sent by {channel}",
                f"{problem}\nWaiting for it: {counted(waiting, 'message')}.",
                "Correct its settings in [notifier], then try it:\n  gateway notify --test",
                max(settings.confirm_after, settings.stalled_after),
                subject=channel,
                affected=waiting,
            )
