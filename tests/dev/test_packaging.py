"""What is installed must be what the checkout has."""

import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
INSTALLED_AS = {"gateway": "gateway", "consumers": "gateway/consumers", "sql": "gateway/sql"}


def test_the_wheel_has_every_source_file_under_one_package(tmp_path):
    expected = set()
    for folder, target in INSTALLED_AS.items():
        copy = shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
        expected |= {f"{target}/{file.relative_to(copy)}" for file in copy.rglob("*") if file.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def pins(name):
    lines = (ROOT / name).read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+( ; [^/]+)?", line)] == []
    return {(line.partition("==")[0], line.split()[0].partition("==")[2]) for line in lines}


@pytest.mark.parametrize(
    ("lock", "wanted"),
    [
        ("requirements.txt", PROJECT["project"]["dependencies"]),
        ("requirements-dev.txt", PROJECT["dependency-groups"]["dev"]),
    ],
    ids=["runtime", "development"],
)
def test_the_pins_meet_pyproject(lock, wanted):
    versions = dict(pins(lock))
    for requirement in map(Requirement, wanted):
        assert versions.get(canonicalize_name(requirement.name), "missing") in requirement.specifier, (
            "run `make lock`"
        )
    assert pins("requirements.txt") <= pins("requirements-dev.txt")


def test_help_loads_none_of_the_machinery():
    program = "import sys, gateway.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"asyncpg", "pydantic", "httpx2", "rich", "starlette"} & set(loaded.split())
