"""Child processes that can be ended with all their descendants, even by the launcher's next run."""

import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from gateway.dev.directory import write_private


class Child:
    """A process noted in `<name>.child`, so that `end_orphans` finds it if the launcher is killed."""

    def __init__(self, directory: Path, name: str, command: Sequence[str | Path], **options: Any) -> None:
        # A process group of its own keeps Ctrl-C from it: the launcher decides the order of stopping.
        self.popen = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
        self.pid = self.popen.pid
        self._process = psutil.Process(self.pid)
        self._note = directory / f"{name}.child"
        write_private(self._note, f"{self.pid} {_started(self._process)}")

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def stop(self, how: signal.Signals = signal.SIGTERM, patience: float = 30) -> None:
        """Ask the process to end; after `patience` seconds, kill it."""
        if self.running:
            self.popen.send_signal(how)
            self.popen.send_signal(signal.SIGCONT)
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(patience)
        self.kill()

    def kill(self) -> None:
        if self.running:
            kill_tree(self._process)
        self.popen.wait()
        self._note.unlink(missing_ok=True)


def _started(process: psutil.Process) -> float:
    """Tells a process from a later one with the same id. Counted from boot, since clocks get set."""
    return process.create_time() - psutil.boot_time()


def is_alive(process: psutil.Process) -> bool:
    """Whether it still holds anything. A killed process keeps its ports until its last thread ends."""
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def kill_tree(root: psutil.Process) -> None:
    """End a process and its descendants at one stroke, as a power cut would, and wait until they are gone."""
    family = [root]
    with suppress(psutil.NoSuchProcess):
        root.suspend()  # or it could start a child after the list is made
        family += root.children(recursive=True)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    while any(is_alive(process) for process in family):
        time.sleep(0.01)


def end_orphans(directory: Path) -> None:
    """Kill a dead launcher's children, and its servers'. Only the directory's holder may call this."""
    for note in [*directory.glob("*.child"), *directory.glob("*/*.child")]:
        pid, started = note.read_text().split()
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process = psutil.Process(int(pid))
            if abs(_started(process) - float(started)) < 1.5:  # boot time is known to the second
                kill_tree(process)
        note.unlink()
