"""Looking names up. The system's resolver blocks a thread, for long if it gets no answer."""

import asyncio
import contextlib
import ipaddress
import socket
from concurrent.futures import Future

from agentd.support import threads
from agentd.support.http_failures import Unreachable

DEADLINE = 10
_THREADS = threads.Crews(256, "lookup")  # they only wait, and each is started only if none is free
_under_way: dict[tuple[str, str], Future[list[str] | Exception]] = {}


async def look_up(name: str) -> list[str]:
    """All of one crew who ask for a name meanwhile share one look-up, and so one thread."""
    with contextlib.suppress(ValueError):
        return [str(ipaddress.IPv4Address(name))]
    key = threads.crew.get(), name
    if not (asked := _under_way.get(key)):
        asked = Future()
        asked.set_running_or_notify_cancel()  # so that one who gives up cancels it for no other
        _THREADS.submit(lambda: asked.set_result(_ask(name)))
        _under_way[key] = asked
        asked.add_done_callback(lambda _: _under_way.pop(key))
    try:
        async with asyncio.timeout(DEADLINE):
            found = await asyncio.wrap_future(asked)
    except TimeoutError:
        raise Unreachable(f"cannot look up {name}: no answer") from None
    if isinstance(found, Exception):
        raise Unreachable(f"cannot look up {name}: {str(found) or 'no answer'}") from found
    return [*found]


def _ask(name: str) -> list[str] | Exception:
    """The addresses, or why there are none."""
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except (OSError, ValueError) as error:
        return error
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))
