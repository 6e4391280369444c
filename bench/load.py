"""A load generator that costs less than any server: ready-made requests over bare sockets."""

import asyncio
import re
import time
from collections import Counter
from typing import NamedTuple

_HEAD = re.compile(rb"HTTP/1.1 (\d+).*?\r\nContent-Length: (\d+).*?\r\n\r\n", re.DOTALL)


class Load(NamedTuple):
    statuses: Counter
    seconds: float
    cpu_seconds: float  # the generator's own


class _Connection(asyncio.Protocol):
    """Sends the next request when the last has been answered in full."""

    def __init__(self, requests, statuses):
        self.requests, self.statuses, self.received = requests, statuses, b""
        self.closed = asyncio.Event()

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        self.closed.set()

    def data_received(self, data):
        self.received += data
        head = _HEAD.match(self.received)
        if head and len(self.received) >= head.end() + int(head[2]):
            self.statuses[int(head[1])] += 1
            self.received = b""
            self.send()

    def send(self):
        if request := next(self.requests, None):
            self.transport.write(request)
        else:
            self.transport.close()


def post(path, headers, body):
    headers = {"Host": "127.0.0.1", "Content-Length": len(body), **headers}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


async def send(port, requests, connections):
    """Send each request once to a port on loopback."""
    unsent, statuses = iter(requests), Counter()
    connect = asyncio.get_running_loop().create_connection
    async with asyncio.timeout(300):
        opened = [
            (await connect(lambda: _Connection(unsent, statuses), "127.0.0.1", port))[1]
            for _ in range(connections)
        ]
        start, cpu = time.perf_counter(), time.process_time()
        for connection in opened:
            connection.send()
        for connection in opened:
            await connection.closed.wait()
    return Load(statuses, time.perf_counter() - start, time.process_time() - cpu)
