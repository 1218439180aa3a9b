"""What `gateway dev` prints: one stream of short, labelled lines."""

import json
import os
import sys
import threading
import time
from email.message import EmailMessage

import click

from gateway.text import printable

_COLOURS = {"warning": "yellow", "error": "red", "critical": "red"}
_ROUTINE = ("Started", "Stopped", "Job done")  # The commentary tells of every job that is done.
_ALREADY_SHOWN = ("event", "level", "timestamp", "role", "exception")
_lock = threading.Lock()


def say(label: str, text: str, colour: str | None = None) -> None:
    """From any thread. Senders' text reaches here, so nothing in it may steer the terminal."""
    first, *others = printable(text, 20_000, multiline=True).split("\n")
    start = click.style(time.strftime("%H:%M:%S"), dim=True) + click.style(f" {label:<8}", fg="cyan")
    lines = [start + click.style(first, fg=colour), *(f"{'':17}{line}".rstrip() for line in others)]
    with _lock:
        try:
            click.echo("\n".join(lines), color=False if os.environ.get("NO_COLOR") else None)
        except OSError:
            # The terminal or the pipe is gone, which must not keep the servers from being stopped.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def relay(role: str, line: str) -> None:
    """A line of a role's output: an entry of its JSON log, or whatever a handler printed."""
    try:
        entry = json.loads(line)
        text, level = str(entry["event"]), str(entry["level"])
    except (ValueError, LookupError, TypeError, RecursionError):
        say(role, line, "red" if line.startswith("Error: ") else None)
        return
    if text not in _ROUTINE:
        details = [f"{key}={value}" for key, value in entry.items() if key not in _ALREADY_SHOWN]
        text = "  ".join([text, *details])
        say(role, f"{text}\n{entry.get('exception', '')}".rstrip(), _COLOURS.get(level))


def show_email(message: EmailMessage) -> None:
    headers = [
        f"{name}: {message[name]}" for name in ("From", "To", "Subject", "Message-ID") if name in message
    ]
    body = message.get_body(("plain", "html"))
    lines = [*headers, "", *(body.get_content().strip().splitlines() if body else ())]
    say("email", "\n".join(["Caught here, and not delivered:", *(f"| {line}" for line in lines)]))
