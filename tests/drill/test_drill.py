"""A short drill, and proof that the drill can fail."""

import re
import subprocess
import sys


def drill(pytestconfig, arguments):
    command = [sys.executable, "-m", "tests.drill", "--events", "500", "--rate", "100", *arguments.split()]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def test_every_promise_holds_through_a_short_drill(pytestconfig):
    faults = "kill-serve kill-work freeze-work kill-sweepers-mid-drain crash-both delete-queues"
    code, output = drill(pytestconfig, f"--seed 1 --only {faults}")
    assert code == 0, output
    assert re.search(r"[1-9]\d* spilled", output), output


def test_the_drill_fails_a_gateway_that_answers_before_it_commits(pytestconfig, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # A failed drill keeps its files.
    code, output = drill(pytestconfig, "--topology no-broker --only cut-postgres --sabotage early-answer")
    assert code == 1 and re.search(r"[1-9]\d* events lost", output), output
