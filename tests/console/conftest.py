import subprocess
import threading

import aiohttp
import pytest
from playwright.async_api import async_playwright

from tests.console.helpers import SIZES, Visitor

FLAGS = """--headless --no-sandbox --remote-debugging-port=0 --no-startup-window --no-first-run
--disable-gpu --disable-dev-shm-usage --disable-background-networking --disable-component-update
--disable-extensions --disable-sync --hide-scrollbars --password-store=basic
--disable-back-forward-cache --disable-background-timer-throttling --disable-renderer-backgrounding
--disable-features=Translate,OptimizationHints,MediaRouter,PaintHolding"""


@pytest.fixture
async def visitor(agent):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
        yield Visitor(agent, http)


@pytest.fixture
async def owner(visitor):
    await visitor.sign_in()
    return visitor


@pytest.fixture
def size():
    return "desktop"


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """The address of one browser for all tests, each of which has an event loop of its own."""
    profile = tmp_path_factory.mktemp("chromium")
    command = ["/usr/bin/chromium", *FLAGS.split(), f"--user-data-dir={profile}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as browser:
        try:
            address = next(line.split()[-1] for line in browser.stderr if "ws://" in line)
            threading.Thread(target=browser.stderr.read, daemon=True).start()  # or it would block
            yield address
        finally:
            browser.terminate()


@pytest.fixture
async def stranger(chromium, size):
    """A fresh browser. A test fails on a script error or a breach of the page's policy."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(chromium)
        context = await browser.new_context(viewport=SIZES[size])
        page, faults = await context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
        await context.close()
        assert not faults


@pytest.fixture
async def page(agent, stranger):
    """Chromium, signed in."""
    await stranger.goto((await agent.post("/console/links"))["url"])
    await stranger.get_by_role("button", name="Sign in").click()
    await stranger.get_by_role("heading", name="Today", exact=True).wait_for()
    return stranger
