import socket

import pytest

from agentd.core.errors import AgentdError
from tests.support.daemon import Simulated


async def test_a_listen_host_that_does_not_resolve_is_explained(tmp_path, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    agent = Simulated(tmp_path, listen="locahost:7411")
    with pytest.raises(AgentdError, match="locahost:7411: Name or service not known"):
        await agent.start()
    await agent.stop()
