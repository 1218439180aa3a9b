"""Fixtures that point the users' test kit at the suite's Postgres and at a project in `tmp_path`."""

import sys

import pytest


@pytest.fixture(scope="session")
def gateway_postgres(postgres_url):
    return postgres_url


@pytest.fixture
def gateway_config(tmp_path):
    yield tmp_path / "gateway.toml"
    sys.modules.pop("handlers", None)  # The next test has another.
