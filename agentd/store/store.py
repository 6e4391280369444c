"""One SQLite file with one writer, which commits concurrent writes as a group.

Statements take microseconds, so they run on the event loop, and nothing can come between the
statements of one write. What waits for the disk (a commit, a migration) runs in aiosqlite's thread.
"""

import asyncio
import itertools
import logging
import os
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import aiosqlite

from agentd.core.errors import Unwritable
from agentd.store import integrity, room
from agentd.store.db import Db, Tx
from agentd.store.later import BEGUN, Change, Later, MayWait, Postponed, Rehearsal
from agentd.store.migrate import migrate
from agentd.store.queries import database_bytes

log = logging.getLogger(__name__)
FAULT = "fault"  # for `hints`, like a column: `Store.fault` has changed
TRY_EVERY = 2.0  # seconds, while writes are refused
_TRIES_AN_EMPTYING = 150  # of the log, which may write much before it fails
_DISK_TROUBLE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY", "SQLITE_READONLY")
_EMPTY_LOG = "PRAGMA wal_checkpoint(TRUNCATE)"
_AWAITED = "a write must not await; this one did, and was undone"
_CACHED_STATEMENTS = 128  # by each connection of sqlite3; together over 1 MiB


class _Debt(NamedTuple):
    change: Callable[[Tx], object]
    paid: Callable[[], None]


class _Group:
    """The writes that will share one commit."""

    def __init__(self) -> None:
        self.changed: set[str] = set()
        self.done = asyncio.Event()
        self.closed = False
        self.error: sqlite3.Error | None = None
        self.debts: list[_Debt] = []


class Store:
    def __init__(
        self,
        path: Path,
        writer: sqlite3.Connection,
        thread: aiosqlite.Connection,
        reader: sqlite3.Connection,
        now: Callable[[], datetime],
        scrub: Callable[[str], str],
        derive: Sequence[Callable[[Tx], None]],
    ) -> None:
        self.later = Later()
        self.db = Db(reader, self.later.jottings)  # sees only what is committed or jotted
        self._writer, self._thread, self._now = writer, thread, now
        self._scrub, self._derive = scrub, derive
        self._group: _Group | None = None
        self._committing: asyncio.Task[None] | None = None
        self._writing: Tx | None = None
        self.writes = 0
        self.fault: Unwritable | None = None  # from a refused write until a trial works
        self.is_damaged = False  # from then on, nothing more is written
        self._path, self._file = path, path.stat()
        self._mending: asyncio.Task[None] | None = None
        self._debts: list[_Debt] = []
        self._hints: dict[asyncio.Event, frozenset[str]] = {}

    @asynccontextmanager
    async def write(self, cause: int | None = None) -> AsyncIterator[Tx]:
        """All or nothing, and on disk when the block is left. A block that awaits is undone."""
        while self._group and self._group.closed:
            await self._group.done.wait()
        if self.is_damaged:
            raise Unwritable(str(self.fault))
        self._undo_interrupted()
        self.writes += 1
        try:
            group = self._group or self._begin()
            if self._debts:
                self._pay(group)
            with self._savepoint(group, tx := Tx(self._writer, self._now(), cause, self._scrub)):
                yield tx
                for derive in self._derive:
                    derive(tx)
        except sqlite3.DatabaseError as error:
            if _is_of_the_disk(error):
                raise self._refused(error) from error
            raise
        group.changed |= tx.changed
        await group.done.wait()
        if group.error:
            raise self._refused(group.error)

    def owe(self, change: Callable[[Tx], object], paid: Callable[[], None] = lambda: None) -> None:
        """For a change that was refused: no other is stored before it. Then `paid` is called."""
        self._debts.append(_Debt(change, paid))

    async def insist(self, change: Callable[[Tx], object]) -> None:
        """Write it now, or else as soon as that can be done."""
        self.owe(change)
        with suppress(Unwritable):
            async with self.write():
                pass

    def blamed(self, error: Exception) -> Exception:
        """A read that met damage or a failing disk is a fault too. Other errors are kept."""
        if not isinstance(error, sqlite3.Error):
            return error
        is_failing = getattr(error, "sqlite_errorname", "").startswith("SQLITE_IOERR")
        return self._refused(error) if is_failing or integrity.is_damage(error) else error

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
        with self.hints([FAULT]) as hint:
            while self.fault:
                await hint.wait()
                hint.clear()

    async def jot(self, cause: int | None, change: Change, may_wait: MayWait) -> None:
        """Write `change`, unless it sets only values that `may_wait` for the next commit.

        Those are read at once, and a crash loses them. `change` may be called twice.
        """
        if self._can_wait() and (tx := Rehearsal(self.db, self._now(), may_wait)).is_enough_for(
            change
        ):
            self.later.keep(tx.noted)
            self._waits(tx.changed)
            return
        async with self.write(cause) as writing:
            change(writing)

    def postpone(self, cause: int | None, change: Change) -> bool:
        """Have the next commit begin with `change`, dated now. Until then no read shows it, and a
        crash loses it. False: it cannot wait, so write it."""
        if can_wait := self._can_wait():
            self.later.postponed.append(Postponed(change, self._now(), cause))
            self._waits(set())
        return can_wait

    async def catch_up(self) -> None:
        """Commit what was jotted or postponed."""
        if self.later.since:
            async with self.write():
                pass

    def _can_wait(self) -> bool:
        """While a commit is under way, what was read to decide that may be out of date."""
        return not (self._group or self.fault or self._debts) and self.later.has_room(self._now())

    def _waits(self, changed: set[str]) -> None:
        self.writes += 1
        if not self.later.since:
            self.later.since, changed = self._now(), changed | {BEGUN}
        self.hint(changed)

    @contextmanager
    def hints(self, columns: Iterable[str]) -> Iterator[asyncio.Event]:
        """An event that is set when a commit changes one of these, from `tables.columns`."""
        hint = asyncio.Event()
        self._hints[hint] = frozenset(columns)
        try:
            yield hint
        finally:
            del self._hints[hint]

    def hint(self, changed: set[str]) -> None:
        for hint, columns in self._hints.items():
            if not columns.isdisjoint(changed):
                hint.set()

    async def flush(self) -> None:
        while self._group:
            await self._group.done.wait()

    async def rewrite(self, path: Path) -> None:
        """Drop the free pages and the write-ahead log, in which deleted text may linger."""

        async def vacuum() -> None:
            # Not with the writer, which would make its copy of the database in memory.
            async with aiosqlite.connect(path, isolation_level=None) as connection:
                await connection.execute("VACUUM")
                [(busy, *_)] = await connection.execute_fetchall(_EMPTY_LOG)
            if busy:
                raise sqlite3.OperationalError("another program is reading it")

        await self._alone(vacuum)

    async def empty_log(self) -> None:
        """Give back the room that the write-ahead log takes, if that can be done."""

        async def empty() -> None:
            room.draw_for_log(self._path, database_bytes(self.db))
            await self._thread.execute_fetchall(_EMPTY_LOG)
            room.fill(self._path.parent)

        with suppress(sqlite3.Error):
            await self._alone(empty)

    async def close(self) -> None:
        await self.flush()
        if self._mending:
            self._mending.cancel()
            await asyncio.wait([self._mending])
            await self.flush()

    def _refused(self, error: sqlite3.Error) -> Unwritable:
        if self.is_damaged or integrity.is_damage(error):
            return self._damaged(error)
        text = f"cannot write to the database ({error}); {_advice(self._path, error)}"
        if not self.fault:
            self.fault = Unwritable(text)
            self.hint({FAULT})
            self._mending = asyncio.create_task(self._mend())
        return Unwritable(text)

    def _damaged(self, problem: object) -> Unwritable:
        if not self.is_damaged:
            self.is_damaged, self.fault = True, integrity.damaged(self._path, problem)
            self.hint({FAULT})
        return Unwritable(str(self.fault))

    async def _mend(self) -> None:
        """A small write may fit where the next will not, so only a trial ends the fault."""
        for tries in itertools.count():
            await asyncio.sleep(TRY_EVERY)
            if not self.is_damaged and tries % _TRIES_AN_EMPTYING == 0:
                await self.empty_log()
            if self.is_damaged:
                return
            with suppress(Unwritable):
                if room.can_grow(room.log_of(self._path)):
                    async with self.write() as tx:
                        tx.sql(f"PRAGMA user_version = {tx.value('PRAGMA user_version')}")
                    self.fault = self.fault if self.is_damaged else None
                    self.hint({FAULT})
                    return

    def _pay(self, group: _Group) -> None:
        for debt in self._debts[len(group.debts) :]:
            with self._savepoint(group, tx := Tx(self._writer, self._now(), None, self._scrub)):
                for change in (debt.change, *self._derive):
                    change(tx)
            group.changed |= tx.changed
            group.debts.append(debt)

    async def _alone(self, work: Callable[[], Awaitable[object]]) -> None:
        """Reading goes on meanwhile, and writes wait as they do for a commit."""
        await self.flush()
        group = self._group = _Group()
        group.closed = True

        async def run() -> None:
            try:
                await work()
            except sqlite3.Error as error:
                group.error = error
            finally:
                self._group = None
                group.done.set()

        self._committing = asyncio.create_task(run())
        await group.done.wait()
        if group.error:
            raise group.error

    async def release_memory(self) -> None:
        await self.flush()
        for execute in (self._writer.execute, self.db.sql):
            execute("PRAGMA shrink_memory")
            # sqlite3 has no way to empty its cache of statements, so empty ones push them out.
            for number in range(_CACHED_STATEMENTS):
                execute(f"-- {number}")

    def _begin(self) -> _Group:
        self._writer.execute("BEGIN IMMEDIATE")
        self._group = _Group()
        # This starts after every write that is ready to run has had its turn.
        self._committing = asyncio.create_task(self._commit(self._group))
        if self.later.since:
            self._take_along(self._group)
        return self._group

    def _take_along(self, group: _Group) -> None:
        """What waited must not fail the write that it goes with, unless the disk does."""
        jottings = Postponed(self.later.write_jottings, self._now(), None)
        for change, time, cause in (jottings, *self.later.postponed):
            try:
                with self._savepoint(group, tx := Tx(self._writer, time, cause, self._scrub)):
                    change(tx)
                    for derive in self._derive:
                        derive(tx)
                group.changed |= tx.changed
            except Exception as error:
                if isinstance(error, sqlite3.Error) and (group.error or _is_of_the_disk(error)):
                    group.closed, group.error = True, error
                    self._writer.rollback()  # all of it waits for the next commit
                    raise
                log.exception("a postponed write failed, and is dropped")

    @contextmanager
    def _savepoint(self, group: _Group, tx: Tx) -> Iterator[None]:
        self._writer.execute("SAVEPOINT write")
        self._writing = tx
        try:
            yield
        except BaseException as error:
            if self._writing is tx:
                self._release(group, undo=True)
            elif isinstance(error, Exception):
                raise RuntimeError(_AWAITED) from error
            raise
        if self._writing is not tx:
            raise RuntimeError(_AWAITED)
        self._release(group, undo=False)

    def _release(self, group: _Group, undo: bool) -> None:
        self._writing = None
        if not self._writer.in_transaction:  # on a full disk SQLite may undo the whole group
            group.closed = True
            group.error = sqlite3.OperationalError("disk is full or failing")
            return
        if undo:
            self._writer.execute("ROLLBACK TO write")
        self._writer.execute("RELEASE write")

    def _undo_interrupted(self) -> None:
        """If other code runs while a write is open, that write has awaited."""
        if self._writing and self._group:
            self._writing.revoke()
            self._release(self._group, undo=True)

    async def _commit(self, group: _Group) -> None:
        group.closed = True
        try:
            self._undo_interrupted()
            await self._thread.commit()
        except sqlite3.Error as error:
            group.error = error
            self._writer.rollback()
        finally:
            self._group = None
            group.done.set()
        if not group.error:
            self.later.clear()
            del self._debts[: len(group.debts)]
            for debt in group.debts:
                debt.paid()
            self.hint(group.changed)


def _is_of_the_disk(error: sqlite3.Error) -> bool:
    name = getattr(error, "sqlite_errorname", "")
    return name.startswith(_DISK_TROUBLE) or integrity.is_damage(error)


def _advice(path: Path, error: sqlite3.Error) -> str:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith("SQLITE_BUSY"):
        return "another program holds it, so close that program"
    if name == "SQLITE_FULL":
        return f"free some disk space for {path.parent}"
    return f"check the free disk space and the permissions of {path}"


@asynccontextmanager
async def open_store(
    path: Path,
    now: Callable[[], datetime],
    scrub: Callable[[str], str] = str,
    derive: Sequence[Callable[[Tx], None]] = (),
) -> AsyncIterator[Store]:
    """Each of `derive` runs at the end of every write, and adds what follows from it."""
    if problem := integrity.problem(path):
        raise integrity.damaged(path, problem)
    path.touch(mode=0o600)
    writer = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=1)
    async with aiosqlite.Connection(lambda: writer, iter_chunk_size=64) as thread:
        try:
            # For a new file. At the usual 4 KiB, an event of 2 KiB would take a page of its own.
            await thread.execute("PRAGMA page_size = 8192")
            await migrate(thread)
            await thread.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"
                "PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -16000"
            )
        except sqlite3.DatabaseError as error:
            if integrity.is_damage(error):
                raise integrity.damaged(path, error) from None
            raise Unwritable(f"cannot open {path}: {error}; {_advice(path, error)}") from None
        with closing(sqlite3.connect(path, isolation_level=None)) as reader:
            reader.execute("PRAGMA query_only = ON")
            store = Store(path, writer, thread, reader, now, scrub, derive)
            try:
                yield store
            finally:
                with suppress(Unwritable):  # no worse than a crash
                    await store.catch_up()
                await store.close()
