"""The checks on jobs: those that fail, and those that do not move."""

from collections.abc import Iterator
from itertools import groupby

from gateway.config import Config
from gateway.notifier.findings import Finding, Kind, key_of
from gateway.notifier.wording import at_least, event_names, listed, show_command, typed
from gateway.store.watch import GROUPS_PER_CONSUMER, BlockedKeys, FailureGroup, Queue, Survey
from gateway.text import printable, span
from gateway.views.capacity import Capacity
from gateway.views.words import counted

_LONGEST_ERROR = 300


def failures(config: Config, survey: Survey) -> Iterator[Finding]:
    for consumer, its_groups in groupby(survey.failures, key=lambda group: group.consumer):
        groups = list(its_groups)
        paused = consumer in survey.paused
        yield from (_like_failures(config, group, paused) for group in groups[:GROUPS_PER_CONSUMER])
        if len(groups) > GROUPS_PER_CONSUMER:
            yield Finding(
                Kind.FAILURE,
                f"{consumer} fails in more than {GROUPS_PER_CONSUMER} different ways",
                "The rest get no incident of their own. This happens when step names differ from job to job.",
                f"See them:\n  gateway events --consumer {consumer} --status failed",
                confirm_after=0,
                subject=consumer,
                muted=paused,
            )


def failures_not_seen(survey: Survey) -> tuple[str, ...]:
    """Where a consumer has too many groups to look at, one that is missing may still be there."""
    consumers = [group.consumer for group in survey.failures]
    return tuple(
        key_of(Kind.FAILURE, name) for name in set(consumers) if consumers.count(name) > GROUPS_PER_CONSUMER
    )


def _like_failures(config: Config, group: FailureGroup, paused: bool) -> Finding:
    consumer, total = group.consumer, group.failed + group.failing
    states = [f"{group.failed:,} failed for good"] * bool(group.failed)
    states += [f"{group.failing:,} still being retried"] * bool(group.failing)
    like = f"--consumer {consumer}"
    for option, value in (("--step", group.step), ("--kind", group.kind)):
        like += f" {option} {word}" if (word := typed(value)) else ""
    source, event_id = group.examples[0]
    return Finding(
        Kind.FAILURE,
        f"{consumer} fails in step {printable(group.step, 80)} with {printable(group.kind, 80)}",
        f"{at_least(total, 'job', group.more).capitalize()} of {consumer}: {', '.join(states)}.\n"
        f"Event{'s' * (total > 1)}: {event_names(group.examples)}{', …' * (total > len(group.examples))}",
        f"See what happened:\n  {show_command(source, event_id, like)}\n"
        f"Once the cause is fixed, run the failed jobs again:\n  gateway retry {like} --status failed",
        confirm_after=0,  # A recorded failure is a fact, not a check that may have been unlucky.
        subject=consumer,
        likeness=(group.step, group.kind),
        error=printable(" ".join(config.redact(group.error or "").split()), _LONGEST_ERROR) or None,
        affected=total,
        muted=paused or not (group.is_serious or group.more),
    )


def stalls(config: Config, survey: Survey, *, dispatch_is_down: bool) -> Iterator[Finding]:
    """`dispatch_is_down` says that the broker or the sweeper is, which explains a job that nobody takes."""
    stalled = [q for q in survey.queues if q.consumer in survey.stalled and q.consumer not in survey.paused]
    no_worker_at_all = not any(process.role == "work" for process in survey.processes)
    if no_worker_at_all and (stalled or config.consumers.keys() - survey.paused):
        yield _no_workers(config, survey, is_holding_up_work=bool(stalled))
    for queue in stalled:
        cause, fix, unexplained = _cause(config, survey, queue)
        waiting = [job[:2] for job in survey.stalled[queue.consumer] if not job.running]
        yield Finding(
            Kind.STALLED,
            f"{queue.consumer} is stalled: {cause}",
            f"{at_least(queue.due, 'job', queue.more).capitalize()} due, and nothing has moved for "
            f"{span(queue.still_for)}.\nNext in line: {event_names(waiting)}",
            fix,
            config.notifier.confirm_after,
            subject=queue.consumer,
            affected=queue.due,
            muted=no_worker_at_all or (unexplained and dispatch_is_down),
        )
    explained = survey.paused | survey.stalled.keys()
    for blocked in survey.blocked:
        yield _blocked_keys(config, blocked, muted=no_worker_at_all or blocked.consumer in explained)


def _no_workers(config: Config, survey: Survey, *, is_holding_up_work: bool) -> Finding:
    settings = config.notifier
    queues = [queue for queue in survey.queues if queue.consumer not in survey.paused]
    waiting = listed(f"{at_least(queue.due, 'job', queue.more)} of {queue.consumer}" for queue in queues)
    return Finding(
        Kind.WORKERS,
        "No worker is running",
        f"Events are stored, but no handler runs. {f'Due: {waiting}.' if queues else 'No job is due yet.'}",
        "Start one, and it takes up what is waiting:\n  gateway work",
        settings.confirm_after if is_holding_up_work else max(settings.confirm_after, settings.stalled_after),
        affected=sum(queue.due for queue in queues),
        muted=settings.scale_to_zero and not is_holding_up_work,
    )


def _cause(config: Config, survey: Survey, queue: Queue) -> tuple[str, str, bool]:
    """Why a queue stands still, what to do, and whether that is only a guess."""
    name = queue.consumer
    slots = Capacity(config, survey.processes, {}, {}).slots(name).total
    settings = config.consumers.get(name)
    if not slots and not settings:
        cancel = f"gateway cancel --consumer {name} --status waiting"
        fix = f"Put [consumers.{name}] back, or drop its jobs:\n  {cancel}"
        return "it is no longer in the configuration", fix, False
    if not slots:
        return "no live worker runs it", f"Start one:\n  gateway work {name}", False
    running = [job for job in survey.stalled[name] if job.running]
    if running and queue.running >= slots:
        busy = f"all {slots} slots are" if slots > 1 else "its only slot is"
        in_the_slots = f"In the slots: {event_names(job[:2] for job in running)}"
        look = show_command(*running[0][:2], f"--consumer {name} --status running")
        if any(job.has_waiting_child for job in running):
            cause = f"{busy} busy with no progress, likely waiting on their own queue"
            advice = "These jobs emitted events that need the same slots. If they wait for them, none ends."
        else:
            cause = f"{busy} busy with no progress"
            advice = "The handlers hang, or they wait on their own queue for jobs that can get no slot."
        remedy = "A handler should never wait for another job: let it raise Snooze, which frees its slot."
        commands = f"See where one stands:\n  {look}\nAdd slots:\n  gateway work {name}"
        return cause, f"{in_the_slots}\n{advice} {remedy}\n{commands}", False
    if settings and settings.limit:
        fix = f"Raise [limits.{settings.limit}], or see what uses it up:\n  gateway events --status running"
        return f"the limit {settings.limit} lets no job start", fix, True
    fix = "A handler may be blocking its worker's event loop. Read the workers' logs, and restart them."
    return "its workers have free slots but start nothing", f"{fix}\nSee them:\n  gateway status", True


def _blocked_keys(config: Config, blocked: BlockedKeys, *, muted: bool) -> Finding:
    name, (source, event_id) = blocked.consumer, blocked.holder
    doing = (
        "is still running"
        if blocked.state == "running"
        else "keeps failing"
        if blocked.failing
        else "snoozes"
    )
    look = show_command(source, event_id, f"--consumer {name} --unfinished")
    cancel = f"gateway cancel --consumer {name} --source {source} --id {typed(event_id) or '…'}"
    return Finding(
        Kind.BLOCKED,
        f"{name} has a blocked key",
        f"Jobs are held up on {counted(blocked.keys, 'key')}, behind an earlier job that does not end.\n"
        f"The oldest is {event_names([blocked.holder])}, which started {span(blocked.held_for)} ago "
        f"and {doing}.",
        f"See why:\n  {look}\nOr give it up, and the next one runs:\n  {cancel}",
        config.notifier.confirm_after,
        subject=name,
        affected=blocked.keys,
        muted=muted,
    )
