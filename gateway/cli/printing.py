"""The views as text. Markup is off, and stored text is printable, so a sender cannot steer a terminal."""

import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gateway.store.actions import Action
from gateway.store.history import EventRow
from gateway.text import printable, span
from gateway.views.findings import Finding
from gateway.views.words import ago, counted, moment, outcome

if TYPE_CHECKING:
    from gateway.actions import Preview
    from gateway.views.listing import Listing
    from gateway.views.status import Status
    from gateway.views.story import JobStory, Story

PAYLOAD_LINES = 40
_COLOURS = {
    **dict.fromkeys(["failed", "error", "gave_up", "crashed", "stopped"], "red"),
    **dict.fromkeys(["waiting", "warning", "backed_off", "lost", "paused"], "yellow"),
    **dict.fromkeys(["done", "ok"], "green"),
    **dict.fromkeys(["running", "by_hand"], "cyan"),
}
_MARKS = {"ok": "ok     ", "warning": "warning", "error": "error  "}


def _console(*, aside: bool = False) -> Console:
    # Into a pipe, each row stays on one line.
    on_terminal = (sys.stderr if aside else sys.stdout).isatty()
    return Console(
        stderr=aside, width=None if on_terminal else 20_000, markup=False, emoji=False, highlight=False
    )


def _say(text: str | Text = "", style: str = "", *, aside: bool = False) -> None:
    _console(aside=aside).print(text, style=style or None, soft_wrap=True)


def _coloured(word: str, text: str | None = None) -> Text:
    return Text(word if text is None else text, _COLOURS.get(word, ""))


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, aside: bool = False) -> None:
    """Headings that begin with > are of numbers. Long cells fold, so that an id is never cut."""
    columns = [
        Column(heading.lstrip(">"), justify="right" if heading.startswith(">") else "left", overflow="fold")
        for heading in headings
    ]
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(
            *(c if isinstance(c, Text) else f"{c:,}" if type(c) is int else str(c or "-") for c in row)
        )
    console = _console(aside=aside)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), err=aside, color=True)


def _heading(text: str) -> None:
    _say(f"\n{text}", "bold")


def _indented(text: str, spaces: int) -> str:
    return text.replace("\n", "\n" + " " * spaces)


def findings(found: Iterable[Finding]) -> None:
    for finding in found:
        _say(
            _coloured(finding.level, _MARKS[finding.level])
            + Text(f" {finding.topic:14}{_indented(finding.text, 22)}", "default")
        )
        if finding.fix:
            _say(f"{'':22}{finding.fix}", "dim")


def status(view: "Status") -> None:
    rows = [
        (
            *(c.name, c.due, c.delayed, c.behind_key, span(c.oldest_wait) if c.due else None),
            *(
                f"{c.running:,}/{c.slots:,}",
                _coloured("failed" if c.failed else "", f"{c.failed:,}"),
                c.workers,
            ),
            _coloured("paused") if c.paused_at else c.holdup and c.holdup.reason.replace("_", " "),
        )
        for c in view.consumers
    ]
    _table(
        ["Consumer", ">Due", ">Later", ">On key", ">Oldest", ">Running", ">Failed", ">Workers", "Held by"],
        rows,
    )
    if view.failures:
        _heading("Failures")
    for group in view.failures:
        counts = [
            f"{count:,} {word}"
            for count, word in ((group.failed, "failed"), (group.retrying, "retrying"))
            if count
        ]
        where = f"  {group.consumer}, step {group.step}: {group.kind}, latest {ago(group.last_at, view.now)}"
        _say(
            _coloured("failed" if group.failed else "waiting", " and ".join(counts)) + Text(where, "default")
        )
        _say(f"  {printable(group.error or '', 200)}")
        filters = [
            "--consumer",
            group.consumer,
            *(["--step", group.step] if group.step else []),
            "--kind",
            group.kind,
        ]
        dashes = ["--"] if group.event_id.startswith("-") else []
        _say(f"  {shlex.join(['gateway', 'show', *dashes, group.source, group.event_id])}", "dim")
        _say(f"  {shlex.join(['gateway', 'retry', *filters])}", "dim")
    if view.incidents:
        _heading("Open incidents")
        _table(
            [">#", "Opened", "Incident"],
            [(str(i.id), ago(i.opened_at, view.now), printable(i.title, 200)) for i in view.incidents],
        )
    _heading("Processes")
    if view.processes:
        rows_of_processes = [
            (p.role, f"{p.host}:{p.pid}", p.version, ago(p.started_at, view.now), p.doing())
            for p in view.processes
        ]
        _table(["Role", "Where", "Version", "Started", "Slots in use"], rows_of_processes)
    else:
        _say("None is running.")
    sweep, notify = (
        ago(last.finished_at if (last := view.passes.get(name)) else None, view.now)
        for name in ("sweep", "notify")
    )
    _say(f"Last sweep: {sweep}. Last notifier pass: {notify}.")
    if view.findings:
        _heading("Needs attention")
        findings(view.findings)
    elif view.healthy:
        _say("\nAll is well.", "green")


def _events(rows: Sequence[EventRow]) -> None:
    def jobs(row: EventRow) -> str:
        return "; ".join(
            f"{job.consumer} {job.state}" + (f" ({printable(job.error, 60)})" if job.error else "")
            for job in row.jobs
        )

    cells: list[tuple[str | Text, ...]] = [
        (
            *(
                moment(row.received_at),
                row.source,
                printable(row.event_id, 100),
                printable(row.type or "", 60),
            ),
            *(_coloured("erased" if row.erased else row.status), jobs(row)),
        )
        for row in rows
    ]
    if sum(max(map(len, column)) + 2 for column in zip(*cells, strict=True)) <= _console().width:
        _table(["Received (UTC)", "Source", "Id", "Type", "Status", "Jobs"], cells)
        return
    # An id that a narrow table had folded could not be copied.
    for received, source, event_id, type, state, of_jobs in cells:
        _say(Text.assemble(f"{source} {event_id}  ", state))
        _say(f"  {received} UTC  {type}  {of_jobs}", "dim")


def listing(view: "Listing") -> None:
    if view.events:
        _events(view.events)
    if view.cut_short:
        reached = f" at {moment(view.searched_back_to)} UTC" if view.searched_back_to else ""
        more = f"Go on with --before {view.next}, or give it more --patience."
        _say(f"The search was cut short{reached}. {more}", "yellow", aside=True)
    elif view.next:
        _say(f"For older events, add --before {view.next}.", "dim", aside=True)
    elif not view.events:
        _say("No event matches.", aside=True)


def stories(found: Sequence["Story"]) -> None:
    if len(found) > 1:
        _say(f"The sender has used this id for {len(found)} events. The newest comes first.", "yellow")
    for story in found:
        _say(Text(f"{story.source} {story.event_id}  ", "bold") + _coloured(story.status))
        received = ago(story.received_at, story.now)
        _say(f"Event #{story.number}, type {story.type or '(none)'}, received {received}")
        for remark in story.remarks():
            _say(remark, "yellow")
        for job in story.jobs:
            _job(job)
        _heading("Timeline (UTC)")
        for entry in story.timeline:
            at = Text(f"{moment(entry.at)}  {entry.consumer + ': ' if entry.consumer else ''}")
            _say(at + _coloured(entry.kind, entry.text))
            if detail := entry.error or (entry.result and entry.result.text):
                _say(f"{'':23}{printable(detail, 200)}", "dim")
        for heading, rows in (
            ("Parent", [story.parent] if story.parent else []),
            ("Children", story.children),
        ):
            if rows:
                _heading(heading)
                _events(rows)
        if trace := next((entry.trace for entry in reversed(story.timeline) if entry.trace), None):
            _heading("Latest traceback")
            _say(printable(trace.rstrip(), 20_000, multiline=True))
        if story.body is not None:
            _heading(f"Payload, {counted(story.size, 'byte')}")
            lines = story.payload().split("\n")
            _say("\n".join(printable(line, 500, multiline=True) for line in lines[:PAYLOAD_LINES]))
            if lines[PAYLOAD_LINES:]:
                _say("… --body prints all of it, and --json the headers too.", "dim")
        _say()


def _job(job: "JobStory") -> None:
    _say(
        Text(f"\n{job.consumer}  ", "bold")
        + _coloured(job.state)
        + Text(f"  {job.progress()}", "not bold dim")
    )
    if job.waiting:
        _say(f"  {job.waiting.text}")
    if job.error_kind:
        message = printable(f"{job.error_kind} in {job.error_step}: {job.error or ''}", 2000, multiline=True)
        _say(f"  {_indented(message, 2)}")
    if job.result:
        _say(f"  Result: {_indented(job.result.pretty(2000), 2)}")


def preview(view: "Preview", *, aside: bool) -> None:
    say = partial(_say, aside=aside)
    if not (view.oldest and view.newest):
        say(f"Nothing to {view.verb} (selected: {view.selection}). It applies to {view.applies_to}.")
        return
    say(f"To {view.verb}: {view.extent()}", "bold")
    say(f"Selected: {view.selection}\nReceived: {moment(view.oldest)} to {moment(view.newest)} UTC")
    if rows := [
        (name, _coloured(s, s.replace("_", " ")), n)
        for name, states in view.by_consumer.items()
        for s, n in states.items()
    ]:
        _table(["Consumer", "Now", ">Jobs"], rows, aside=aside)
    say(view.effect, "" if view.verb == "retry" else "yellow")


def actions(done: Sequence[Action]) -> None:
    if not done:
        _say("Nothing has been done by hand yet.")
        return
    rows = [
        (str(a.id), moment(a.started_at), a.actor, _coloured(a.state, outcome(a)), a.selection) for a in done
    ]
    _table([">#", "When (UTC)", "Who", "What", "Selected"], rows)


def busy(text: str) -> AbstractContextManager[object]:
    return _console(aside=True).status(text)


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """Yields the function that moves the bar on. The bar shows only on a terminal."""
    bar = click.progressbar(length=total, file=sys.stderr, show_pos=True, hidden=not sys.stderr.isatty())
    with bar:
        yield bar.update
