"""The format version is the number of files in `migrations/`. Released files never change."""

import asyncio
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import aiosqlite

from agentd.core.errors import AgentdError

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


async def migrate(connection: aiosqlite.Connection, steps: Sequence[Path] = MIGRATIONS) -> None:
    [(version,)] = await connection.execute_fetchall("PRAGMA user_version")
    if version > len(steps):
        raise AgentdError(
            f"the database has format {version}, but this agentd reads only up to {len(steps)}; "
            "upgrade agentd"
        )
    if 0 < version < len(steps):
        await _back_up(connection, version)
    for number, step in enumerate(steps[version:], version + 1):
        try:
            # A step commits together with its version, so a crash leaves it whole or undone.
            await connection.executescript(
                f"BEGIN; {step.read_text()}; PRAGMA user_version = {number}; COMMIT"
            )
        except sqlite3.Error:
            await connection.rollback()
            raise


async def _back_up(connection: aiosqlite.Connection, version: int) -> None:
    """If this fails, so does the migration."""
    from agentd.store import archive, saved

    [(_, _, name), *_] = await connection.execute_fetchall("PRAGMA database_list")
    file = saved.folder(Path(name)) / f"format-{version}.zip"
    file.parent.mkdir(mode=0o700, exist_ok=True)
    await asyncio.to_thread(archive.write, Path(name), file)
