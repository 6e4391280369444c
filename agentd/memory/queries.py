"""The queries for memories, summaries and the search index. A `query` is from `index.query`."""

import sqlite3
from contextlib import closing

from agentd.memory.rows import Memory, MemoryKind, Summary
from agentd.store.db import AMONG, LAST, Db, Span, Tx
from agentd.store.rows import Journal
from agentd.store.tables import to_json

_FACTS = "NOT superseded AND kind = 'fact' AND (scope IS NULL OR scope = ?) AND id < ?"


def current_memories(db: Db, *kinds: MemoryKind) -> list[Memory]:
    return db.all(Memory, f"NOT superseded AND kind IN {AMONG} ORDER BY id", to_json(kinds))


def twin_of(db: Db, new: Memory) -> Memory | None:
    where = "NOT superseded AND kind = ? AND scope IS ? AND text = ?"
    return db.find(Memory, where, new.kind, new.scope, new.text)


def versions_of(db: Db, id: int) -> list[Memory]:
    """Oldest first."""
    first = "SELECT coalesce(first, id) FROM memory WHERE id = ?"
    return db.all(Memory, f"coalesce(first, id) = ({first}) ORDER BY id", id)


def latest_facts(db: Db, task: int | None, before: int, most: int) -> list[Memory]:
    return db.all(Memory, f"{_FACTS} ORDER BY id DESC LIMIT ?", task, before, most)


def count_facts(db: Db, task: int | None, before: int) -> int:
    return db.count(Memory, _FACTS, task, before)


def facts_matching(
    db: Db, query: str, task: int | None, most: int, before: int = LAST
) -> list[Memory]:
    ids = db.column(
        "SELECT id FROM memory_terms JOIN memory ON id = memory_terms.rowid "
        "WHERE memory_terms MATCH ? AND (scope IS NULL OR scope = ?) AND id < ? "
        "ORDER BY rank, id DESC LIMIT ?",
        *(query, task, before, most),
    )
    return [db.get(Memory, id) for id in ids]


def memories_page(
    db: Db,
    span: Span,
    kind: MemoryKind | None,
    superseded: bool,
    query: str | None,
    also: list[int],
) -> list[Memory]:
    """A query finds facts, and `also` has the other memories that match it."""
    matching = f"id IN (SELECT rowid FROM memory_terms(?)) OR id IN {AMONG}", query, to_json(also)
    return db.page(Memory, span, ("kind = ?", kind), ("superseded <= ?", superseded), matching)


def keys_matching(query: str, terms: dict[int, str]) -> list[int]:
    """In an index made for the moment, which stems as the stored ones do."""
    with closing(sqlite3.connect(":memory:")) as scratch:
        scratch.execute("CREATE VIRTUAL TABLE few USING fts5 (terms, tokenize = 'porter ascii')")
        scratch.executemany("INSERT INTO few (rowid, terms) VALUES (?, ?)", terms.items())
        return [key for (key,) in scratch.execute("SELECT rowid FROM few(?)", (query,))]


def forgotten_since(db: Db, entry: int) -> bool:
    """Work that began before a memory was erased must not store it again."""
    return db.exists(Journal, "id > ? AND kind = 'memory' AND what = 'forgotten'", entry)


def latest_summary(db: Db, before: int = LAST) -> Summary | None:
    return db.find(Summary, "id < ? ORDER BY id DESC", before)


def replace_in_summaries(tx: Tx, old: str, new: str) -> None:
    tx.sql("UPDATE summary SET text = replace(text, ?, ?)", old, new)


def index_fact(tx: Tx, id: int, terms: str) -> None:
    tx.sql("INSERT INTO memory_terms (rowid, terms) VALUES (?, ?)", id, terms)


def unindex_fact(tx: Tx, id: int) -> None:
    tx.sql("DELETE FROM memory_terms WHERE rowid = ?", id)


def past_matching(db: Db, query: str, but: int | None, most: int) -> list[int]:
    """The ids of messages and Tasks."""
    found = "SELECT rowid FROM past_terms(?) WHERE rowid != ? ORDER BY rank, rowid DESC LIMIT ?"
    return db.column(found, query, but, most)


def past_to_index(db: Db, most: int) -> list[int]:
    return db.column("SELECT id FROM unindexed LIMIT ?", most)


def index_past(tx: Tx, id: int, terms: str) -> None:
    unindex_past(tx, id)
    tx.sql("DELETE FROM unindexed WHERE id = ?", id)
    if terms:
        tx.sql("INSERT INTO past_terms (rowid, terms) VALUES (?, ?)", id, terms)


def unindex_past(tx: Tx, id: int) -> None:
    tx.sql("DELETE FROM past_terms WHERE rowid = ?", id)


def purge_index(tx: Tx) -> None:
    """A deleted term would otherwise stay in the file until a merge."""
    for name in ("memory_terms", "past_terms"):
        tx.sql(f"INSERT INTO {name} ({name}) VALUES ('rebuild')")
