"""A TCP proxy on loopback, which makes a healthy line-based server misbehave."""

import asyncio
import contextlib

from tests.support.ports import free_port


class Proxy:
    def __init__(self, upstream_port):
        self.upstream_port, self.port = upstream_port, free_port()
        self.requests = []  # every line that a client sent
        self.accepted = 0
        self.downloaded = 0
        self.answer = lambda line: None  # bytes to send back in place of passing a request on
        self.rewrite = lambda line: line  # applied to the server's lines
        self.open = set()
        self._frozen = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.hang_up()

    def freeze(self):
        """The connections that are open now stay open and fall silent."""
        self._frozen |= self.open

    def hang_up(self):
        for client in self.open:
            client.transport.abort()

    def count(self, word):
        return sum(word in line for line in self.requests)

    async def _serve(self, requests, client):
        replies, server = await asyncio.open_connection(
            "127.0.0.1", self.upstream_port, limit=2**24
        )
        self.accepted += 1
        self.open.add(client)
        relay = asyncio.create_task(self._relay(replies, client))
        try:
            with contextlib.suppress(OSError):
                async for line in requests:
                    self.requests.append(line)
                    if (answer := self.answer(line)) is None:
                        server.write(line)
                    else:
                        client.write(answer)
        finally:
            self.open.discard(client)
            relay.cancel()
            client.close()
            server.close()

    async def _relay(self, replies, client):
        with contextlib.suppress(OSError):
            async for line in replies:
                self.downloaded += len(line)
                if client not in self._frozen:
                    client.write(self.rewrite(line))
        client.close()
