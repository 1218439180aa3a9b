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
    first: float  # when the first call and the latest began, on the machine's monotonic clock
    latest: float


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


def read(directory):
    written = [file.read_bytes() for file in directory.glob("*.tally")]
    rows = [row for data in written if data and (row := _LAYOUT.unpack(data))[0]]
    counts, firsts, latests = zip(*rows or [(0, 0, 0)], strict=True)
    return Tally(sum(counts), min(firsts), max(latests))
