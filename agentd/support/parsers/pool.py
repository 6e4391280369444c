"""Parser processes. Starting one costs ten parses, so it waits a while for more work.

An outcome is the work's result or its error; past a limit, a `TimeoutError` or a `MemoryError`.
"""

import asyncio
import os
import pickle
import re
import signal
import socket
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from subprocess import DEVNULL, PIPE, Popen

from agentd.core.errors import Transient
from agentd.support import processes
from agentd.support.parsers.process import ANSWER, OUT_OF_MEMORY, REQUEST

IDLE = 20  # seconds, after which a parser ends by itself
MOST_IDLE = 2
_COMMAND = (sys.executable, "-P", "-m", "agentd.support.parsers.process")
_INHERITED = re.compile(r"PATH|HOME|TMPDIR|TZ|LANG|LC_\w+|PYTHON[A-Z]+|(DY)?LD_LIBRARY_PATH")
# Or glibc hands each document's memory back, and the next pays for every page of it again.
_KEEPS_HEAP = {"MALLOC_TOP_PAD_": str(8 * 2**20), "MALLOC_MMAP_THRESHOLD_": str(4 * 2**20)}
Work = Callable[[], object]
_idle: list["_Parser"] = []


async def run(work: Work, seconds: int, memory: int) -> object:
    if _idle:
        parser = _idle.pop()  # the last used, so that a spare one runs out
        outcome = await _use(parser, work, seconds, memory)
        # It may have ended as it waited, or have been the worse for earlier work.
        if parser.has_answered or isinstance(outcome, TimeoutError):
            return outcome
    plain = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    return await _use(_Parser(plain | _KEEPS_HEAP), work, seconds, memory)


async def run_apart(work: Work, seconds: int, memory: int) -> object:
    parser = _Parser(os.environ)
    try:
        return await parser.ask(work, seconds, memory)
    finally:
        parser.end()


async def _use(parser: "_Parser", work: Work, seconds: int, memory: int) -> object:
    try:
        return await parser.ask(work, seconds, memory)
    finally:
        if parser.is_fit:
            _idle.append(parser)
        else:
            parser.end()
        if len(_idle) > MOST_IDLE:
            _idle.pop(0).end()


class _Parser:
    """It is not asyncio's subprocess, which an event loop must see to its end before it closes."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.has_answered = self.is_fit = False  # after its last work
        self._death: Future[Exception] = Future()
        self._death.set_running_or_notify_cancel()  # so that nobody can cancel it
        try:
            with ExitStack() as undo:
                self._line, theirs = socket.socketpair()
                undo.enter_context(self._line)
                with theirs:
                    self._process = Popen(
                        _COMMAND,
                        stdin=theirs.fileno(),
                        stdout=DEVNULL,
                        stderr=PIPE,
                        env=environment,
                        start_new_session=True,
                    )
                undo.enter_context(self._process)
                undo.callback(self._process.kill)
                guard = Popen(processes.lifeline_words(self._process.pid), **processes.LIFELINE)
                undo.pop_all()
        except OSError as error:
            raise Transient(f"the parser did not start: {error.strerror}") from None
        threading.Thread(target=self._bury, args=[guard], name="parser", daemon=True).start()
        self._line.setblocking(False)
        self._line.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)  # a page in few writes

    async def ask(self, work: Work, seconds: int, memory: int) -> object:
        self.has_answered = self.is_fit = False
        try:
            async with asyncio.timeout(3 * seconds):
                try:
                    await self._send(pickle.dumps(work), seconds, memory)
                    length, is_fit = ANSWER.unpack(await self._receive(ANSWER.size))
                    if length > memory // 8:
                        return MemoryError()
                    answer = await self._receive(length)
                except (OSError, EOFError):
                    return await asyncio.wrap_future(self._death)
        except TimeoutError:
            return TimeoutError()
        self.has_answered, self.is_fit = True, is_fit
        return pickle.loads(answer)

    def end(self) -> None:
        if self._process.returncode is None:
            processes.end_group(self._process.pid)
        self._line.close()

    async def _send(self, request: bytes, seconds: int, memory: int) -> None:
        loop = asyncio.get_running_loop()
        await loop.sock_sendall(self._line, REQUEST.pack(len(request), seconds, memory, IDLE))
        await loop.sock_sendall(self._line, request)

    async def _receive(self, length: int) -> bytearray:
        rest = memoryview(content := bytearray(length))
        while rest:
            if not (count := await asyncio.get_running_loop().sock_recv_into(self._line, rest)):
                raise EOFError
            rest = rest[count:]
        return content

    def _bury(self, guard: "Popen[bytes]") -> None:
        _, complaint = self._process.communicate()
        guard.communicate(b"\n")
        self._death.set_result(_cause(self._process.returncode, complaint))


def _cause(status: int, complaint: bytes) -> Exception:
    if -status in (signal.SIGPROF, signal.SIGXCPU):
        return TimeoutError()
    if status in (OUT_OF_MEMORY, -signal.SIGSEGV):  # the second is how a library in C runs out
        return MemoryError()
    reason = complaint.decode(errors="replace").strip().rpartition("\n")[2]
    ending = signal.strsignal(-status) if status < 0 else f"status {status}"
    return Transient(f"the parser crashed: {reason or ending}")
