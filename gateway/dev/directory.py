"""Directories that only their owner can read and only one launcher can use."""

import fcntl
import os
from pathlib import Path
from typing import TextIO

from gateway.errors import GatewayError


def claim(directory: Path) -> TextIO:
    """Create and lock `directory`. The lock ends when the returned file is closed or this process dies."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.chmod(0o700)
        lock = (directory / "launcher.lock").open("a+")
    except OSError as error:
        raise GatewayError(
            f"Cannot use {directory}: {error.strerror}. Run as its owner, or in a folder you can write to."
        ) from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        with lock:
            lock.seek(0)
            raise GatewayError(
                f"{directory} is in use by another launcher (process {lock.read()}). Stop that one first."
            ) from None
    lock.truncate(0)
    lock.write(str(os.getpid()))
    lock.flush()
    return lock


def write_private(path: Path, text: str) -> None:
    """Replace `path` with a file for its owner alone. A crash leaves the old text or the new, whole."""
    draft = path.with_name(path.name + ".new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
