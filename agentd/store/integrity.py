"""Finding damage in a database without writing to it."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from agentd.core.errors import Unwritable
from agentd.store import saved
from agentd.support.text import one_line


def read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def problem(path: Path, check: str = "quick_check") -> str:
    """What is wrong with the file, if anything. Other trouble is left to whoever opens it."""
    log = Path(f"{path}-wal")
    if not (path.exists() and path.stat().st_size):  # SQLite would delete the log
        return "it is empty, but its log is not" if log.exists() and log.stat().st_size else ""
    try:
        with closing(read_only(path)) as connection:
            [(verdict,)] = connection.execute(f"PRAGMA {check}(1)")
    except sqlite3.DatabaseError as error:
        return str(error) if is_damage(error) else ""
    return "" if verdict == "ok" else one_line(verdict)


def damaged(path: Path, problem: object) -> Unwritable:
    advice = saved.advice(path)
    return Unwritable(f"{path} is damaged ({problem}), and was left as it is; {advice}")


def last_id(database: Path) -> int:
    """The highest id in a database that may be missing or damaged; else 0."""
    if not problem(database):
        with suppress(sqlite3.Error), closing(read_only(database)) as connection:
            return int(connection.execute("SELECT max(id) FROM journal").fetchone()[0] or 0)
    return 0


def examine(database: Path, seconds: float) -> tuple[str, str]:
    """Its format's version, and "ok" or the first damage that a search of all pages finds."""
    version = _ask(database, "PRAGMA user_version", seconds)
    return str(version), str(_ask(database, "PRAGMA quick_check(1)", seconds))


def last_change(database: Path, seconds: float) -> float | None:
    """As a timestamp."""
    newest = _ask(database, "SELECT created FROM journal ORDER BY id DESC LIMIT 1", seconds)
    return float(newest) if newest else None


def _ask(database: Path, query: str, seconds: float) -> Any:
    # Even a reader leaves a log and its index behind, unless it is told that nobody writes.
    in_use = Path(f"{database}-wal").exists()
    uri = f"{database.as_uri()}?mode=ro&immutable={int(not in_use)}"
    end = time.monotonic() + seconds
    with closing(sqlite3.connect(uri, uri=True, timeout=min(seconds, 5))) as connection:
        connection.set_progress_handler(lambda: time.monotonic() > end, 10_000)
        row = connection.execute(query).fetchone()
    return row and row[0]
