"""The manual's reference has the keys, defaults and variables of the code."""

import re
import tomllib
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from gateway import spill
from gateway.config import load, notifier, settings
from gateway.senders import SourceSettings
from gateway.store.statements import MIGRATIONS

ROOT = Path(__file__).parents[2]
REFERENCE = (ROOT / "docs/configuration.md").read_text("utf-8")
TABLES = {
    "sources": ("configuration", "`[sources.NAME]`", SourceSettings),
    "consumers": ("configuration", "`[consumers.NAME]`", settings.ConsumerSettings),
    "limits": ("configuration", "`[limits.NAME]`", settings.LimitSettings),
    "ingress": ("configuration", "`[ingress]`", settings.IngressSettings),
    "worker": ("configuration", "`[worker]`", settings.WorkerSettings),
    "sweeper": ("configuration", "`[sweeper]`", settings.SweeperSettings),
    "notifier": ("alerts", "`[notifier]`", notifier.NotifierSettings),
    "monitors": ("alerts", "`[monitors.NAME]`", notifier.MonitorSettings),
}


def rows(page, heading):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    section = re.search(rf"(?ms)^#+ {re.escape(heading)}$(.*?)(^#+ |\Z)", text)[1]
    return [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if line[:1] == "|"
    ]


@pytest.mark.parametrize(
    ("page", "heading", "model"), [*TABLES.values(), ("configuration", "Top level", settings.FileSettings)]
)
def test_keys_and_defaults(page, heading, model):
    documented = set()
    for cell, default, _ in rows(page, heading)[2:]:
        keys = re.findall(r"`(\w+)`", cell)
        documented.update(keys)
        field = model.model_fields[keys[0]]
        assert field.is_required() == (default == "required"), cell
        if default.startswith("`"):
            written = tomllib.loads(f"value = {default.strip('`')}")["value"]
            adapter = TypeAdapter(field.rebuild_annotation())
            assert adapter.validate_python(written) == field.get_default(call_default_factory=True), cell
        elif not field.is_required():
            assert not field.get_default(call_default_factory=True), cell
    if model is SourceSettings:
        documented.update(row[1].strip("`") for row in rows("senders", "Other senders") if len(row) == 4)
        documented -= {"Key", "---", ""}
    if model is settings.FileSettings:
        documented.update(TABLES)
    assert documented == model.model_fields.keys()


def test_variables():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "gateway").rglob("*.py"))
    listed = {row[0].strip("`") for row in rows("configuration", "Environment")[2:]}
    assert listed == set(re.findall(r"GATEWAY_[A-Z_]+", source))


def test_the_example_loads(tmp_path):
    (tmp_path / "gateway.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", REFERENCE)[1])
    assert load(tmp_path / "gateway.toml", environ={}).consumers["fulfil"].limit == "llm"


def test_the_changelog_names_every_stored_format():
    changelog = (ROOT / "CHANGELOG.md").read_text()
    assert set(re.findall(r"`(\d{4}_\w+)`", changelog)) == {name.removesuffix(".sql") for name in MIGRATIONS}
    assert f"Spill format {spill.VERSION}" in changelog
