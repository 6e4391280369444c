"""Whether the database can be written: what is wrong, and when that is over."""

import asyncio
import itertools
import os
import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentd.core.errors import Unwritable
from agentd.store import integrity, room
from agentd.store.hints import Hints

FAULT = "fault"  # for `Hints`, like a column: `Health.fault` has changed
TRY_EVERY = 2.0  # seconds, while writes are refused
_TRIES_AN_EMPTYING = 150  # of the log, which may write much before it fails
_DISK_TROUBLE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY", "SQLITE_READONLY")
_Step = Callable[[], Awaitable[None]]


class Health:
    def __init__(self, path: Path, hints: Hints, empty_log: _Step, try_writing: _Step) -> None:
        self.fault: Unwritable | None = None  # from a refused write until a trial works
        self.is_damaged = False  # from then on, nothing more is written
        self._path, self._file, self._hints = path, path.stat(), hints
        self._empty_log, self._try_writing = empty_log, try_writing
        self._mending: asyncio.Task[None] | None = None

    def refused(self, error: sqlite3.Error) -> Unwritable:
        """Take note of a write that failed, and return what to raise."""
        if self.is_damaged or integrity.is_damage(error):
            return self._damaged(error)
        return self._stopped(f"cannot write to the database ({error}); {advice(self._path, error)}")

    def has_room(self) -> bool:
        return room.can_grow(room.log_of(self._path))

    def look_for_room(self) -> None:
        """An agent that is idle or paused writes nothing that could be refused."""
        if not self.has_room():
            self._stopped(f"the disk is full; free some disk space for {self._path.parent}")

    def blamed(self, error: Exception) -> Exception:
        """A read that met damage or a failing disk is a fault too. Other errors are kept."""
        if not isinstance(error, sqlite3.Error):
            return error
        is_failing = _name(error).startswith("SQLITE_IOERR")
        return self.refused(error) if is_failing or integrity.is_damage(error) else error

    @contextmanager
    def despite_damage(self) -> Iterator[None]:
        """Leave the block if it cannot read, and go on."""
        try:
            yield
        except sqlite3.Error as error:
            if self.blamed(error) is error:
                raise

    def look_for_file(self) -> None:
        """SQLite would go on writing to a file that has no name, and all would be lost."""
        with suppress(OSError):  # a disk that fails shows in a write
            if not (self._path.exists() and os.path.samestat(self._path.stat(), self._file)):
                self._damaged("it was deleted or replaced while in use")

    async def mended(self) -> None:
        """Wait until there is no fault."""
        with self._hints.of([FAULT]) as hint:
            while self.fault:
                await hint.wait()
                hint.clear()

    async def stop_mending(self) -> None:
        if self._mending:
            self._mending.cancel()
            await asyncio.wait([self._mending])

    def _stopped(self, text: str) -> Unwritable:
        if not self.fault:
            self.fault = Unwritable(text)
            self._hints.give({FAULT})
            self._mending = asyncio.create_task(self._mend())
        return Unwritable(text)

    def _damaged(self, problem: object) -> Unwritable:
        if not self.is_damaged:
            self.is_damaged, self.fault = True, integrity.damaged(self._path, problem)
            self._hints.give({FAULT})
        return Unwritable(str(self.fault))

    async def _mend(self) -> None:
        """A small write may fit where the next will not, so only a trial ends the fault."""
        for tries in itertools.count():
            await asyncio.sleep(TRY_EVERY)
            if not self.is_damaged and tries % _TRIES_AN_EMPTYING == 0:
                await self._empty_log()
            if self.is_damaged:
                return
            with suppress(Unwritable):
                if self.has_room():
                    await self._try_writing()
                    self.fault = self.fault if self.is_damaged else None
                    self._hints.give({FAULT})
                    return


def is_of_the_disk(error: sqlite3.Error) -> bool:
    return _name(error).startswith(_DISK_TROUBLE) or integrity.is_damage(error)


def advice(path: Path, error: sqlite3.Error) -> str:
    if _name(error).startswith("SQLITE_BUSY"):
        return "another program holds it, so close that program"
    if _name(error) == "SQLITE_FULL":
        return f"free some disk space for {path.parent}"
    return f"check the free disk space and the permissions of {path}"


def _name(error: sqlite3.Error) -> str:
    return getattr(error, "sqlite_errorname", "")
