"""The installer's choices. Scripts stand in for the package managers, which would change this machine."""

import pytest

from gateway.dev import install
from gateway.dev.programs import Program
from gateway.errors import GatewayError

WANTED = Program(
    "postgres", "a-new-program", "deb", "formula", "forge", services=("new.service", "old.service")
)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`machine(user_id, tool=script)` leaves only those tools on PATH. Returns a reader of their calls."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(install, "_POLICY", tmp_path / "policy")
    monkeypatch.setattr(install, "_UNITS", tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.service").touch()
    (tmp_path / "calls").touch()

    def equip(user_id, **tools):
        monkeypatch.setattr("os.geteuid", lambda: user_id)
        for name, script in tools.items():
            tool = tmp_path / name.replace("_", "-")
            tool.write_text(f'#!/bin/sh\necho "{tool.name} $*" >> calls\n{script}\n')
            tool.chmod(0o755)
        return lambda: (tmp_path / "calls").read_text().splitlines()

    return equip


INSTALLS = "/bin/ln -sf /bin/sh a-new-program"


def test_root_uses_apt_and_no_new_service_may_start(machine, tmp_path):
    calls = machine(0, apt_get=f"./policy; [ $? = 101 ] && {INSTALLS}", systemctl="")
    install.ensure([WANTED], print)
    assert calls()[1].endswith("install --no-install-recommends deb")
    assert calls()[2:] == ["systemctl disable new.service", "systemctl stop new.service"]
    assert not (tmp_path / "policy").exists()
    install.ensure([WANTED], print)
    assert len(calls()) == 4


@pytest.mark.parametrize(
    ("tool", "ending"), [("brew", "install formula"), ("micromamba", "conda-forge forge")]
)
def test_a_user_without_rights_uses_what_needs_none(machine, tool, ending):
    calls = machine(1000, apt_get="", sudo="exit 1", **{tool: INSTALLS})
    install.ensure([WANTED], print)
    assert calls()[0] == "sudo -n true"
    assert (len(calls()), calls()[1].endswith(ending)) == (2, True)


def test_lacking_the_rights_it_prints_the_one_command(machine):
    calls = machine(1000, apt_get="")
    with pytest.raises(GatewayError, match=r"Run:\n  sudo .* -m gateway\.dev\.install postgres$"):
        install.ensure([WANTED], print)
    assert calls() == []


def test_a_failure_shows_the_package_managers_last_words(machine, tmp_path):
    machine(0, apt_get="echo No space left; exit 100")
    with pytest.raises(GatewayError, match="No space left\nNot installed: postgres"):
        install.ensure([WANTED], print)
    assert not (tmp_path / "policy").exists()
