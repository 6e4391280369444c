"""The database as a file: opening it, and rewriting it."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import NamedTuple

import aiosqlite

from agentd.core.errors import Unwritable
from agentd.store import health, integrity, room
from agentd.store.migrate import migrate

_EMPTY_LOG = "PRAGMA wal_checkpoint(TRUNCATE)"


class Connections(NamedTuple):
    writer: sqlite3.Connection
    thread: aiosqlite.Connection  # the same one, for what waits for the disk
    reader: sqlite3.Connection


@asynccontextmanager
async def connected(path: Path) -> AsyncIterator[Connections]:
    """To a database that is sound and migrated."""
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
            raise Unwritable(f"cannot open {path}: {error}; {health.advice(path, error)}") from None
        with closing(sqlite3.connect(path, isolation_level=None)) as reader:
            reader.execute("PRAGMA query_only = ON")
            yield Connections(writer, thread, reader)


async def vacuum(path: Path) -> None:
    """Not with the writer, which would make its copy of the database in memory."""
    async with aiosqlite.connect(path, isolation_level=None) as connection:
        await connection.execute("VACUUM")
        [(busy, *_)] = await connection.execute_fetchall(_EMPTY_LOG)
    if busy:
        raise sqlite3.OperationalError("another program is reading it")


async def empty_log(path: Path, thread: aiosqlite.Connection, pages_take: int) -> None:
    room.draw_for_log(path, pages_take)
    try:
        await thread.execute_fetchall(_EMPTY_LOG)
    finally:
        room.take_back(path.parent)
    room.fill(path.parent)
