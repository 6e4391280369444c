import logging
import uuid

import pytest

from tests.support.daemon import Simulated
from tests.support.dovecot import Dovecot
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.web import Site, rss


@pytest.fixture
async def model():
    async with ScriptedModel() as model:
        yield model


@pytest.fixture
async def agent(tmp_path, model, caplog, monkeypatch):
    """The daemon on a virtual clock. A test fails if the daemon logs a fault, unless it clears
    `caplog`."""
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    async with Simulated(tmp_path / "home", models={"main": model.settings()}) as agent:
        yield agent
    faults = [r for r in caplog.get_records("call") if r.levelno >= logging.ERROR]
    assert not faults, "\n".join(map(logging.Formatter().format, faults))


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


@pytest.fixture
def watch(agent, site):
    """Create a feed Loop over /NAME, which holds one old entry."""

    async def create(name="news", **fields):
        source = site.serve(f"/{name}", rss("Old"))
        return await agent.post("/loops", name=name, kind="feed", source=source, **fields)

    return create


@pytest.fixture
def hook(agent):
    """Create the webhook Loop "in", and return a function that sends it a title."""

    async def create(**fields):
        url = (await agent.post("/loops", name="in", kind="webhook", **fields))["url"]

        async def send(title, headers=None, **more):
            return (await agent.send(url, json={"title": title, **more}, headers=headers)).status

        return send

    return create


@pytest.fixture(scope="module")
def dovecot():
    with Dovecot() as server:
        yield server


@pytest.fixture
def user():
    """A mailbox of the test's own on `dovecot`."""
    return f"{uuid.uuid4().hex}@example.org"


@pytest.fixture
async def proxy(dovecot):
    async with Proxy(dovecot.port) as proxy:
        yield proxy
