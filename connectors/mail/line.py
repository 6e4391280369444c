"""Blocking network code, run so that it can be stopped."""

import asyncio
import concurrent.futures
import contextlib
import os
import socket
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

SILENCE = 20.0  # seconds that a server may take to say anything
DEADLINE = 120.0  # seconds for a whole operation, however steadily the server talks


class Line:
    """One connection that is used from threads and can be cut from the event loop."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self.is_cut = False

    def attach(self, connected: socket.socket) -> None:
        """Call this from the thread as soon as it has connected."""
        with self._lock:
            if self.is_cut:
                raise ConnectionAbortedError("the operation was cancelled")
            # A duplicate stays valid when the library wraps its socket in TLS, or closes it.
            self._socket = socket.socket(fileno=os.dup(connected.fileno()))

    def cut(self) -> None:
        """Once this returns, the thread can send nothing more, and its next read fails."""
        with self._lock:
            self.is_cut = True
            if self._socket:
                with self._socket, contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
                self._socket = None

    async def run(self, work: Callable[[], T]) -> T:
        """Do `work` in a thread. A failure, the deadline or a cancellation cuts the line."""
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

        def main() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(work())
                except Exception as error:
                    outcome.set_exception(error)

        # Not asyncio's pool: at exit that waits for its threads, even one stuck in a DNS lookup.
        threading.Thread(target=main, name="mail", daemon=True).start()
        try:
            async with asyncio.timeout(DEADLINE):
                return await asyncio.wrap_future(outcome)
        except BaseException:
            self.cut()
            raise
