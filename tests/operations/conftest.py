import pytest
from playwright.async_api import async_playwright

from gateway.dev.programs import CHROMIUM
from gateway.store import Database
from tests.operations.desk import Desk
from tests.support import Site


@pytest.fixture
async def desk(tmp_path, database_url):
    async with Site(tmp_path, database_url) as site, Database(database_url) as db:
        yield Desk(site, db)


@pytest.fixture
async def page():
    """A page in headless Chromium. Any error in it, such as a blocked resource, fails the test."""
    async with async_playwright() as playwright:
        arguments = ["--no-sandbox", "--disable-background-networking", "--no-proxy-server"]
        browser = await playwright.chromium.launch(executable_path=CHROMIUM.require(), args=arguments)
        page, errors = await browser.new_page(), []
        page.set_default_timeout(90_000)
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page
        await browser.close()
        assert errors == []
