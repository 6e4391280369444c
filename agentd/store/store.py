"""One SQLite file with one writer, which commits concurrent writes as a group.

Statements take microseconds, so they run on the event loop, and nothing can come between the
statements of one write. What waits for the disk (a commit, a migration) runs in aiosqlite's thread.
"""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from agentd.core.errors import Unwritable
from agentd.store import file
from agentd.store.db import Db, Tx
from agentd.store.health import Health, is_of_the_disk
from agentd.store.hints import Hints
from agentd.store.later import BEGUN, Change, Later, MayWait, Postponed, Rehearsal
from agentd.store.queries import database_bytes

log = logging.getLogger(__name__)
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
        connections: file.Connections,
        now: Callable[[], datetime],
        scrub: Callable[[str], str],
        derive: Sequence[Callable[[Tx], None]],
    ) -> None:
        self._writer, self._thread, reader = connections
        self.later, self.hints = Later(), Hints()
        self.db = Db(reader, self.later.jottings)  # sees only what is committed or jotted
        self.health = Health(path, self.hints, self.empty_log, self._try_writing)
        self._path, self._now = path, now
        self._scrub, self._derive = scrub, derive
        self._group: _Group | None = None
        self._committing: asyncio.Task[None] | None = None
        self._writing: Tx | None = None
        self.writes = 0
        self._debts: list[_Debt] = []

    @asynccontextmanager
    async def write(self, cause: int | None = None) -> AsyncIterator[Tx]:
        """All or nothing, and on disk when the block is left. A block that awaits is undone."""
        while self._group and self._group.closed:
            await self._group.done.wait()
        if self.health.is_damaged:
            raise Unwritable(str(self.health.fault))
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
            if is_of_the_disk(error):
                raise self.health.refused(error) from error
            raise
        group.changed |= tx.changed
        await group.done.wait()
        if group.error:
            raise self.health.refused(group.error)

    def owe(self, change: Callable[[Tx], object], paid: Callable[[], None] = lambda: None) -> None:
        """For a change that was refused: no other is stored before it. Then `paid` is called."""
        self._debts.append(_Debt(change, paid))

    async def insist(self, change: Callable[[Tx], object]) -> None:
        """Write it now, or else as soon as that can be done."""
        self.owe(change)
        with suppress(Unwritable):
            async with self.write():
                pass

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
        is_busy = self._group or self.health.fault or self._debts
        return not is_busy and self.later.has_room(self._now())

    def _waits(self, changed: set[str]) -> None:
        self.writes += 1
        if not self.later.since:
            self.later.since, changed = self._now(), changed | {BEGUN}
        self.hints.give(changed)

    async def flush(self) -> None:
        while self._group:
            await self._group.done.wait()

    async def rewrite(self) -> None:
        """Drop the free pages and the write-ahead log, in which deleted text may linger."""
        await self._alone(lambda: file.vacuum(self._path))

    async def empty_log(self) -> None:
        """Give back the room that the write-ahead log takes, if that can be done."""
        with suppress(sqlite3.Error):
            await self._alone(
                lambda: file.empty_log(self._path, self._thread, database_bytes(self.db))
            )

    async def release_memory(self) -> None:
        await self.flush()
        for execute in (self._writer.execute, self.db.sql):
            execute("PRAGMA shrink_memory")
            # sqlite3 has no way to empty its cache of statements, so empty ones push them out.
            for number in range(_CACHED_STATEMENTS):
                execute(f"-- {number}")

    async def close(self) -> None:
        await self.flush()
        await self.health.stop_mending()
        await self.flush()

    async def _try_writing(self) -> None:
        async with self.write() as tx:
            tx.sql(f"PRAGMA user_version = {tx.value('PRAGMA user_version')}")

    def _pay(self, group: _Group) -> None:
        for debt in self._debts[len(group.debts) :]:
            self._apply(group, debt.change, self._now(), None)
            group.debts.append(debt)

    def _apply(
        self, group: _Group, change: Callable[[Tx], object], time: datetime, cause: int | None
    ) -> None:
        """A write that nobody waits for, as part of the group."""
        with self._savepoint(group, tx := Tx(self._writer, time, cause, self._scrub)):
            for step in (change, *self._derive):
                step(tx)
        group.changed |= tx.changed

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
                self._apply(group, change, time, cause)
            except Exception as error:
                if isinstance(error, sqlite3.Error) and (group.error or is_of_the_disk(error)):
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
            self.hints.give(group.changed)


@asynccontextmanager
async def open_store(
    path: Path,
    now: Callable[[], datetime],
    scrub: Callable[[str], str] = str,
    derive: Sequence[Callable[[Tx], None]] = (),
) -> AsyncIterator[Store]:
    """Each of `derive` runs at the end of every write, and adds what follows from it."""
    async with file.connected(path) as connections:
        store = Store(path, connections, now, scrub, derive)
        try:
            yield store
        finally:
            with suppress(Unwritable):  # no worse than a crash
                await store.catch_up()
            await store.close()
