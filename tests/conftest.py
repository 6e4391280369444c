import gc
import logging
import os
import signal
import sys
import uuid
from pathlib import Path

import pytest

from agentd.messaging.rows import Notification
from agentd.store.db import Tx
from tests.support.daemon import Simulated
from tests.support.dovecot import Dovecot
from tests.support.hosts import Hosts
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.web import Site, rss

# What tests/install-servers installs, but for git, which whoever has a checkout has.
SERVERS = {"bwrap", "chromium", "dbus-daemon", "dovecot", "mosquitto", "nginx", "ntfy"}
SERVERS |= {"espeak-ng", "prometheus-alertmanager", "systemd-analyze"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked `slow`")


def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules and tests last as long as the process, so no search for garbage need scan them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def programs_started(pytestconfig):
    names = set()

    def note(event, arguments):
        if event == "subprocess.Popen":
            names.add(Path(os.fsdecode(arguments[0])).name)

    if pytestconfig.option.quick:
        sys.addaudithook(note)
    return names


@pytest.fixture(autouse=True)
def quick_needs_no_server(programs_started, request):
    """So that a missing mark also shows on a computer that has the servers."""
    yield
    # A shared fixture, such as `dovecot`, starts its server for the first test only.
    servers = SERVERS & {*programs_started, *request.fixturenames}
    programs_started.clear()
    if request.config.option.quick:
        assert not servers, "this test needs a server or the sandbox; give it @pytest.mark.slow"


def pytest_configure():
    """Let the processes that tests start hear signals, however pytest itself was started.

    A background job ignores SIGINT and SIGQUIT, `nohup` ignores SIGHUP, and children inherit that.
    They do not inherit a handler, and with one that does nothing pytest stays as it was.
    """
    numbers = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
    for number in numbers:
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)


@pytest.fixture
async def model():
    async with ScriptedModel() as model:
        yield model


@pytest.fixture
def phone_is_enough(monkeypatch):
    """A test fails if the daemon tells of a fault with a command for a terminal."""
    told, add = [], Tx.add

    def noting(tx, row, *rest, **named):
        if isinstance(row, Notification) and row.kind == "health":
            told.append(row.text)
        return add(tx, row, *rest, **named)

    monkeypatch.setattr(Tx, "add", noting)
    yield
    assert not [text for text in told if "`agentd " in text], "see agentd/messaging/phone.py"


@pytest.fixture
async def agent(tmp_path, model, caplog, monkeypatch, phone_is_enough):
    """The daemon on a virtual clock. A test fails if the daemon logs a fault, unless it clears
    `caplog`."""
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    async with Simulated(tmp_path / "home", models={"main": model.settings()}) as agent:
        yield agent
    faults = [r for r in caplog.get_records("call") if r.levelno >= logging.ERROR]
    assert not faults, "\n".join(map(logging.Formatter().format, faults))


@pytest.fixture
async def hosts(agent):
    """Puts the daemon on a network in memory."""
    hosts = Hosts()
    agent.network = lambda _: hosts
    await agent.restart()
    return hosts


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
