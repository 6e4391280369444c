import logging

import pytest

from tests.support.daemon import Simulated
from tests.support.model import ScriptedModel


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
