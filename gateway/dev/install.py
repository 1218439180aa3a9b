"""Installs missing programs from the machine's package manager, and starts no system-wide service.

python -m gateway.dev.install postgres rabbitmq chromium promtool
"""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gateway.dev.programs import CHROMIUM, POSTGRES, PROMTOOL, RABBITMQ, Program, conda_prefix
from gateway.errors import GatewayError

PROGRAMS = {program.name: program for program in (POSTGRES, RABBITMQ, CHROMIUM, PROMTOOL)}

# Debian's packages ask this script whether they may start their service.
_POLICY = Path("/usr/sbin/policy-rc.d")
_UNITS = Path("/lib/systemd/system")


def ensure(programs: Sequence[Program], say: Callable[[str], object]) -> None:
    """Raises a GatewayError that names the one command to run, if any program is still missing."""
    failures = ""
    for installer in (_apt, _homebrew, _conda):
        if missing := _missing(programs):
            try:
                installer(missing, say)
            except subprocess.CalledProcessError as error:
                last_words = "\n".join(error.stdout.splitlines()[-10:])
                failures += f"`{shlex.join(error.cmd)}` failed:\n{last_words}\n"
    if missing := _missing(programs):
        raise GatewayError(f"{failures}Not installed: {_names(missing)}. {_remedy(missing)}")


def _missing(programs: Sequence[Program]) -> list[Program]:
    return [program for program in programs if not program.find()]


def _names(programs: Sequence[Program]) -> str:
    return ", ".join(program.name for program in programs)


def _remedy(programs: Sequence[Program]) -> str:
    if shutil.which("apt-get") and os.geteuid() != 0:
        return f"That needs root. Run:\n  sudo {shlex.join(_this_command(programs))}"
    executables = ", ".join(program.executable for program in programs)
    return f"Install with your package manager, so that PATH has: {executables}"


def _this_command(programs: Sequence[Program]) -> list[str]:
    # -B, or root would leave compiled files that the user cannot delete.
    return [sys.executable, "-B", "-m", "gateway.dev.install", *(program.name for program in programs)]


def _run(*command: str, check: bool = True, **environment: str) -> bool:
    result = subprocess.run(
        command,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=check,
    )
    return result.returncode == 0


def _apt(programs: Sequence[Program], say: Callable[[str], object]) -> None:
    if not shutil.which("apt-get"):
        return
    if os.geteuid() != 0:
        if shutil.which("sudo") and _run("sudo", "-n", "true", check=False):
            say(f"Installing {_names(programs)} with sudo and apt-get. This takes a minute, once.")
            _run("sudo", "-n", *_this_command(programs))
        return
    say(f"Installing {_names(programs)} with apt-get. This takes a minute, once.")
    apt = ["apt-get", "--yes", "-o", "DPkg::Lock::Timeout=300", "-o", "Acquire::Retries=3"]
    _run(*apt, "update", check=False)  # One broken third-party source fails it, and does not matter.
    with _no_services([unit for program in programs for unit in program.services]):
        packages = [package for program in programs for package in program.debian.split()]
        _run(*apt, "install", "--no-install-recommends", *packages, DEBIAN_FRONTEND="noninteractive")


@contextmanager
def _no_services(units: Sequence[str]) -> Iterator[None]:
    """Keep new services from starting, now and at the next boot. Those that were there are left alone."""
    new = [unit for unit in units if not (_UNITS / unit).exists()]
    our_policy = not os.path.lexists(_POLICY)
    if our_policy:
        _POLICY.write_text("#!/bin/sh\n# Left by an interrupted `gateway dev`. Delete this file.\nexit 101\n")
        _POLICY.chmod(0o755)
    try:
        yield
    finally:
        if our_policy:
            _POLICY.unlink()
        for unit in new if shutil.which("systemctl") else ():
            _run("systemctl", "disable", unit, check=False)
            _run("systemctl", "stop", unit, check=False)


def _homebrew(programs: Sequence[Program], say: Callable[[str], object]) -> None:
    if shutil.which("brew") and os.geteuid() != 0:
        say(f"Installing {_names(programs)} with Homebrew. This takes a few minutes, once.")
        _run("brew", "install", *(program.homebrew for program in programs))


def _conda(programs: Sequence[Program], say: Callable[[str], object]) -> None:
    tool = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    programs = [program for program in programs if program.conda]
    if tool and programs:
        prefix = conda_prefix()
        say(f"Installing {_names(programs)} from conda-forge into {prefix}. This takes a minute, once.")
        # One at a time, so that a package that this platform lacks does not hold up those before it.
        for program in programs:
            verb = "install" if (prefix / "conda-meta").exists() else "create"
            channel = ["--override-channels", "--channel", "conda-forge"]
            _run(tool, verb, "--yes", "--prefix", str(prefix), *channel, str(program.conda))


def main(names: Sequence[str]) -> None:
    if not names or not PROGRAMS.keys() >= set(names):
        sys.exit(f"Name one or more of: {' '.join(PROGRAMS)}")
    try:
        ensure([PROGRAMS[name] for name in names], lambda line: print(line, flush=True))
    except GatewayError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
