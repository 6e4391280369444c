"""A SOCKS5 proxy (RFC 1928) through which a browser reaches only what `Http.resolve` allows."""

import asyncio
import contextlib
import ipaddress
from asyncio import StreamReader, StreamWriter
from typing import Self

from agentd.core.errors import AgentdError, Refused
from agentd.core.http import Http

MOST_CONNECTIONS = 64
MOST_BYTES = 100 * 2**20
_NO_LOGIN = b"\5\0"
_CONNECT_BY_NAME = b"\5\1\0\3"  # Chromium sends even a numeric address as a name
_CONNECTED = b"\5\0\0\1" + bytes(6)


class Tunnel:
    def __init__(self, http: Http) -> None:
        self.refusal: Refused | None = None
        self._http, self._left = http, MOST_BYTES
        self._serving: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.port: int = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        if len(self._serving) >= MOST_CONNECTIONS:
            writer.close()
            return
        task = asyncio.create_task(self._serve(reader, writer))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with contextlib.suppress(AgentdError, OSError, EOFError, ValueError):
            await reader.readexactly((await reader.readexactly(2))[1])
            writer.write(_NO_LOGIN)
            if await reader.readexactly(4) != _CONNECT_BY_NAME:
                return
            host = (await reader.readexactly((await reader.readexactly(1))[0])).decode()
            port = int.from_bytes(await reader.readexactly(2))
            far_reader, far_writer = await self._connect(host, port)
            with contextlib.closing(far_writer):
                writer.write(_CONNECTED)
                await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))

    async def _connect(self, host: str, port: int) -> tuple[StreamReader, StreamWriter]:
        if ":" in host:
            host = f"[{ipaddress.IPv6Address(host)}]"
        try:
            addresses = await self._http.resolve(host if port in (80, 443) else f"{host}:{port}")
        except Refused as refusal:
            self.refusal = refusal
            raise
        for address in addresses:  # the very ones that were checked, with no second look-up
            with contextlib.suppress(OSError):
                async with asyncio.timeout(10):
                    return await asyncio.open_connection(address, port)
        raise ConnectionError(host)

    async def _pump(self, reader: StreamReader, writer: StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while self._left > 0 and (chunk := await reader.read(2**16)):
                self._left -= len(chunk)
                writer.write(chunk)
                await writer.drain()
