"""Fixtures on real servers. To use running ones, set TEST_DATABASE_URL (a superuser's) and TEST_AMQP_URL."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from gateway.dev import SmtpSink
from tests.support import HttpServer, Proxy, Site, servers
from tests.support.databases import fresh_database

SERVERS = pytest.StashKey[Path]()


def pytest_configure(config):
    """The process that leads the run owns the servers' directory, and outlives every xdist worker."""
    if hasattr(config, "workerinput"):
        config.stash[SERVERS] = Path(config.workerinput["servers"])
    else:
        config.stash[SERVERS] = Path(tempfile.mkdtemp(prefix="gateway-tests-"))
        config.add_cleanup(lambda: servers.remove(config.stash[SERVERS]))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["servers"] = str(node.config.stash[SERVERS])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    site = getattr(item, "funcargs", {}).get("site")
    if report.failed and site:
        report.sections.append(("logs of the gateway's processes", site.logs()))
    return report


@pytest.fixture(scope="session")
def postgres_url(pytestconfig):
    """The shared server itself. Tests that write use `database_url`."""
    return os.environ.get("TEST_DATABASE_URL") or servers.shared_url(pytestconfig.stash[SERVERS], "postgres")


@pytest.fixture(scope="session")
def amqp_url(pytestconfig):
    return os.environ.get("TEST_AMQP_URL") or servers.shared_url(pytestconfig.stash[SERVERS], "rabbitmq")


@pytest.fixture
async def database_url(postgres_url):
    async with fresh_database(postgres_url) as url:
        yield url


@pytest.fixture
async def empty_database_url(postgres_url):
    async with fresh_database(postgres_url, migrated=False) as url:
        yield url


@pytest.fixture
async def site(tmp_path, database_url, amqp_url):
    async with Site(tmp_path, database_url, amqp_url) as site:
        yield site


@pytest.fixture
def http_server():
    with HttpServer() as server:
        yield server


@pytest.fixture
def smtp():
    with SmtpSink() as sink:
        yield sink


@pytest.fixture
def proxy():
    """`proxy(server_url)` gives a running `Proxy`."""
    with ExitStack() as stack:
        yield lambda server_url: stack.enter_context(Proxy(server_url))
