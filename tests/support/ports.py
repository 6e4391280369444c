"""Ports for servers that must be told their port before they start.

A port that the system chooses is free for anyone once the probe closes, and every outgoing
connection draws from the same range. So these come from below that range, and each process has a
block of its own.
"""

import socket
from functools import cache
from itertools import cycle

FIRST, LAST, BLOCK = 20_000, 32_000, 250  # Linux chooses ports from 32,768, macOS from 49,152


def free_port():
    _, ports = _block()
    for _ in range(BLOCK):
        if probe := _listen(port := next(ports)):
            probe.close()
            return port
    raise OSError("every port of this process's block is in use")


@cache
def _block():
    """The claim is a socket on the block's first port, which lasts as long as the process."""
    for start in range(FIRST, LAST, BLOCK):
        if claim := _listen(start):
            return claim, cycle(range(start + 1, start + BLOCK))
    raise OSError(f"no block of ports is free between {FIRST} and {LAST}")


def _listen(port):
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        return None
