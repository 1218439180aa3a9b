"""Counts handler calls in shared memory, in the same way for every stack and without asking a server."""

import mmap
import os
import struct
import threading
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

_LAYOUT = struct.Struct("qdd")
_lock = threading.Lock()


class Tally(NamedTuple):
    count: int
    latest: float  # when the latest call began, on the machine's monotonic clock


@cache
def _memory():
    with (Path(os.environ["TALLY"]) / f"{os.getpid()}.tally").open("w+b") as file:
        file.truncate(_LAYOUT.size)
        return mmap.mmap(file.fileno(), _LAYOUT.size)


def add():
    with _lock:
        memory, now = _memory(), time.monotonic()
        count, first, _ = _LAYOUT.unpack(memory)
        _LAYOUT.pack_into(memory, 0, count + 1, first or now, now)


def _rows(directory):
    written = [file.read_bytes() for file in directory.glob("*.tally")]
    return [row for data in written if data and (row := _LAYOUT.unpack(data))[0]]


def read(directory):
    rows = _rows(directory)
    return Tally(sum(count for count, _, _ in rows), max((latest for _, _, latest in rows), default=0))


def first_call_after(directory, moment):
    """By a process that had made none before."""
    return min(first for _, first, _ in _rows(directory) if first > moment)
