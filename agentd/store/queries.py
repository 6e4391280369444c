"""The queries for the journal, and for the database as a whole."""

import asyncio
from collections.abc import Iterator
from datetime import datetime

from agentd.store.db import LAST, Condition, Db, Span, Tx
from agentd.store.rows import Journal, Row
from agentd.store.tables import R, table

PRUNED = "pruned old history"
SET_BACK = "the clock was set back"
MOST_WORDS = 10
STRETCH = 1000  # rows


def last_written(db: Db) -> datetime | None:
    return db.time("SELECT created FROM journal ORDER BY id DESC LIMIT 1")


def latest_written(db: Db) -> datetime | None:
    """The furthest time among the newest entries, back to the last word of a clock set back."""
    newest = "SELECT id, created, what FROM journal ORDER BY id DESC LIMIT 1000"
    since = f"SELECT coalesce(max(id), 0) FROM ({newest}) WHERE what = ?"
    return db.time(f"SELECT max(created) FROM ({newest}) WHERE id >= ({since})", SET_BACK)


def last_pruned(db: Db) -> datetime | None:
    about = "subject = (SELECT id FROM agent) AND what = ?"
    return db.time(f"SELECT created FROM journal WHERE {about} ORDER BY id DESC LIMIT 1", PRUNED)


def changes_page(db: Db, span: Span, subject: int) -> list[Journal]:
    return db.page(Journal, span, ("subject = ?", subject))


def rows_caused_by(db: Db, cause: int, most: int) -> list[Journal]:
    """The entries that made them, other than events and bookkeeping."""
    # The first test repeats the condition of the index on `cause`, or SQLite would not use it.
    where = """kind != 'event' AND cause = ? AND subject IS NULL
        AND kind IN ('run', 'action', 'approval', 'notification', 'message', 'loop', 'task')"""
    return db.all(Journal, f"{where} ORDER BY id LIMIT ?", cause, most)


def entries_since_last_reply(db: Db, run: int) -> list[Journal]:
    """What the actions of a turn of chat have changed."""
    where = """cause IN (SELECT id FROM action WHERE run = ?1) AND kind != 'event'
        AND id > (SELECT coalesce(max(id), 0) FROM message WHERE run = ?1) ORDER BY id"""
    return db.all(Journal, where, run)


def skip_to_id(tx: Tx, id: int, agent: int) -> None:
    """All later rows get higher ids."""
    columns = "id, created, kind, subject, what"
    tx.sql(
        f"INSERT INTO journal ({columns}) VALUES (?, ?, 'agent', ?, 'restored')", id, tx.now, agent
    )


def database_bytes(db: Db) -> int:
    return int(db.value("PRAGMA page_count") * db.value("PRAGMA page_size"))


async def search(
    db: Db,
    kind: type[R],
    span: Span,
    text: str,
    words: str,
    *conditions: Condition,
    after: int | None = None,
) -> list[R]:
    """The rows in which the expression `text` holds every one of `words`, in any letter case.
    Newest first, or with `after`, oldest first."""
    conditions += tuple(holding(text, words))
    oldest_first = after is not None
    stretches = _stretches(db, kind, span.before, after or 0) if words else [(0, span.before)]
    found: list[R] = []
    for start, end in reversed([*stretches]) if oldest_first else stretches:
        part, past = Span(span.most - len(found), end), ("id > ?", max(start, after or 0))
        found += db.page(kind, part, *conditions, past, oldest_first=oldest_first)
        if len(found) == span.most:
            break
        await asyncio.sleep(0)
    return found


def holding(text: str, words: str) -> list[Condition]:
    patterns = (f"*{''.join(map(_any_case, word))}*" for word in words.split()[:MOST_WORDS])
    return [(f"({text}) GLOB ?", pattern) for pattern in patterns]


def _stretches(
    db: Db, kind: type[Row], before: int | None, after: int
) -> Iterator[tuple[int, int | None]]:
    """The ids between which to look, newest first. No index holds words, so a search pauses."""
    query = f'SELECT id FROM "{table(kind).name}" WHERE id < ? ORDER BY id DESC LIMIT 1 OFFSET ?'
    end = LAST if before is None else before
    while end > after + 1:
        first = db.value(query, end, STRETCH) or 0
        yield first - 1, end
        end = first


def _any_case(char: str) -> str:
    """LIKE would fold only ASCII."""
    cases = {char, *(case for case in (char.lower(), char.upper()) if len(case) == 1)}
    return f"[{''.join(sorted(cases))}]" if len(cases) > 1 or char in "*?[" else char
