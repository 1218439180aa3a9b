"""A pytest plugin with one fixture for users' own handlers: `gateway`. See `gateway.testing.kit.Kit`.

pytest loads this in every run in an environment that has the gateway, so it imports nothing else until a
test asks for the fixture.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from gateway.testing.kit import Kit


@pytest.fixture(scope="session")
def gateway_postgres(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """A Postgres on which databases may be created: GATEWAY_TEST_DATABASE_URL, or a private one."""
    if url := os.environ.get("GATEWAY_TEST_DATABASE_URL"):
        yield url
        return
    import shutil

    from gateway.dev import Postgres

    directory = tmp_path_factory.mktemp("gateway-postgres")
    with Postgres(directory) as postgres:
        yield postgres.url
    shutil.rmtree(directory)


@pytest.fixture
def gateway_config(request: pytest.FixtureRequest) -> Path:
    """The file to test: GATEWAY_CONFIG, or the nearest gateway.toml at or above the test's folder."""
    found = (file for folder in request.path.parents if (file := folder / "gateway.toml").is_file())
    return Path(os.environ.get("GATEWAY_CONFIG") or next(found, "gateway.toml")).absolute()


@pytest.fixture
def gateway(gateway_postgres: str, gateway_config: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator["Kit"]:
    """Delivers signed events to your handlers and runs them, on a new database and with no waiting."""
    from gateway.testing.kit import Kit

    with Kit.on(gateway_postgres, gateway_config) as kit:
        # A handler that reads these itself must not reach the real servers either.
        monkeypatch.setenv("GATEWAY_DATABASE_URL", kit.database_url)
        monkeypatch.delenv("GATEWAY_AMQP_URL", raising=False)
        yield kit
