"""IMAP IDLE: word from the server that a folder may have new mail."""

import asyncio
from collections.abc import AsyncIterator

from imapclient import IMAPClient

from agentd.core.errors import Transient
from agentd.core.services import Services
from connectors.mail.account import Account
from connectors.mail.folders import examine
from connectors.mail.imap import Connection

HEARTBEAT = 60.0  # a frozen server looks like a quiet one until it is asked to end IDLE
BREATHER = 0.2  # keeps a server that chatters from causing a busy loop


def hints(services: Services, account: Account, folder: str) -> AsyncIterator[None]:
    """Yield once when listening has begun, and then whenever mail arrives."""
    key = (_Bell, account.settings.model_dump_json(), folder)
    return services.connections.get(key, _Bell).listen(services, account, folder)


class _Bell:
    """One idling connection for all who listen to a folder, open while any of them does."""

    def __init__(self) -> None:
        self._listeners: set[asyncio.Event] = set()
        self._task: asyncio.Task[None] | None = None

    async def listen(
        self, services: Services, account: Account, folder: str
    ) -> AsyncIterator[None]:
        rung = asyncio.Event()
        if self._task and not self._task.done():
            rung.set()
        else:
            self._task = asyncio.create_task(self._idle(services, account, folder))
            self._task.add_done_callback(lambda _: self._ring())
        task = self._task
        self._listeners.add(rung)
        try:
            while True:
                await rung.wait()
                rung.clear()
                if task.done():
                    closed = Transient("the IMAP connection was closed")
                    raise closed if task.cancelled() else task.exception() or closed
                yield
        finally:
            self._listeners.discard(rung)
            if not self._listeners:
                await self.close()

    async def close(self) -> None:
        task, self._task = self._task, None
        if task:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def _ring(self) -> None:
        for rung in self._listeners:
            rung.set()

    async def _idle(self, services: Services, account: Account, folder: str) -> None:
        connection = Connection(await account.server(services, "imap"))
        try:
            await connection.run(examine, folder)
            can_idle = await connection.run(IMAPClient.has_capability, "IDLE")
            news = True
            while can_idle:
                await connection.run(IMAPClient.idle)
                if news:  # only now, so that the check covers the moment spent outside IDLE
                    self._ring()
                news = await connection.run(_wait_for_news)
                if not news:
                    await asyncio.sleep(BREATHER)
        finally:
            connection.close()
        await asyncio.Event().wait()  # no IDLE here: the poll finds the mail


def _wait_for_news(client: IMAPClient) -> bool:
    # `idle_check` takes a closed connection for silence; ending IDLE is what finds out.
    responses = client.idle_check(HEARTBEAT)
    responses += client.idle_done()[1]
    return any(b"EXISTS" in response for response in responses)
