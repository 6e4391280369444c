import asyncio
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from agentd.core.errors import Unwritable
from agentd.messaging.rows import Notification
from agentd.store import later
from agentd.store.store import open_store
from agentd.store.tables import columns
from tests.support.clock import VirtualClock


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
async def store(tmp_path, clock):
    async with open_store(tmp_path / "db", clock.now) as store:
        async with store.write() as tx:
            tx.add(Notification(text="first"))
        yield store


def stored(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        return [text for (text,) in db.execute("SELECT text FROM notification ORDER BY id")]


def shown(store):
    return [row.text for row in store.db.every(Notification)]


async def reword(store, text, also=lambda tx, row: None):
    def change(tx):
        tx.set(row := tx.every(Notification)[0], text=text)
        also(tx, row)

    await store.jot(None, change, lambda _, changes: changes.keys() == {"text"})


def adding(text):
    return lambda tx: tx.add(Notification(text=text))


async def test_what_is_jotted_is_read_at_once_and_stored_with_the_next_commit(store, tmp_path):
    with store.hints.of(columns(Notification, "text")) as hint:
        await reword(store, "jotted", lambda tx, row: tx.set(row, urgent=row.urgent))
    assert hint.is_set()
    assert (shown(store), stored(tmp_path)) == (["jotted"], ["first"])
    async with store.write() as tx:
        assert tx.value("SELECT text FROM notification") == "jotted"
        tx.set(tx.every(Notification)[0], text="written")
    assert shown(store) == stored(tmp_path) == ["written"]


@pytest.mark.parametrize(
    "also",
    [
        lambda tx, row: tx.set(row, urgent=True),
        lambda tx, row: tx.set(row, "reworded", text=row.text),
        lambda tx, row: tx.note(row, "seen"),
        lambda tx, row: tx.sql("UPDATE notification SET urgent = 1"),
    ],
)
async def test_a_change_that_does_more_is_written(store, tmp_path, also):
    await reword(store, "new", also)
    assert stored(tmp_path) == ["new"]


async def test_nothing_waits_behind_a_commit_that_is_under_way(store, tmp_path):
    async def write():
        async with store.write() as tx:
            tx.set(tx.every(Notification)[0], text="earlier")

    await asyncio.gather(write(), reword(store, "later"))
    assert shown(store) == stored(tmp_path) == ["later"]


async def test_what_is_postponed_keeps_its_time_and_its_place(store, clock):
    then = clock.time
    assert store.postpone(None, adding("postponed"))
    clock.time += timedelta(minutes=5)
    async with store.write() as tx:
        adding("written")(tx)
    rows = [(row.text, row.created) for row in store.db.every(Notification)]
    assert rows[1:] == [("postponed", then), ("written", clock.time)]


@pytest.mark.parametrize("step", [later.LONGEST_WAIT, -timedelta(hours=1)])
async def test_nothing_waits_for_long(store, tmp_path, clock, step):
    await reword(store, "one")
    clock.time += step
    assert not store.postpone(None, adding("never"))
    await reword(store, "two")
    assert stored(tmp_path) == ["two"]


async def test_only_so_much_waits(store):
    taken = [store.postpone(None, adding("x")) for _ in range(later.MOST_POSTPONED + 5)]
    assert sum(taken) == later.MOST_POSTPONED


async def test_what_waits_outlasts_a_failed_write_and_a_full_disk(store, tmp_path):
    async with store.write() as tx:
        limit = tx.value("PRAGMA page_count")
        connection = tx.sql(f"PRAGMA max_page_count = {limit}").connection
    await reword(store, "jotted")
    store.postpone(None, adding("small"))
    store.postpone(None, adding(large := "x" * 10**6))
    with pytest.raises(Unwritable):
        await store.catch_up()
    await store.flush()
    assert (shown(store), stored(tmp_path)) == (["jotted"], ["first"])
    connection.execute(f"PRAGMA max_page_count = {limit * 100}")
    with pytest.raises(ZeroDivisionError):
        async with store.write() as tx:
            adding("undone")(tx)
            raise ZeroDivisionError
    await store.flush()
    assert stored(tmp_path) == ["jotted", "small", large]


async def test_a_faulty_postponed_write_fails_no_other(store, tmp_path, caplog):
    store.postpone(None, lambda tx: (adding("half")(tx), 1 / 0))
    store.postpone(None, adding("whole"))
    await store.catch_up()
    assert stored(tmp_path) == ["first", "whole"]
    assert "ZeroDivisionError" in caplog.text


async def test_closing_stores_what_waits(tmp_path, clock):
    async with open_store(tmp_path / "db", clock.now) as store:
        store.postpone(None, adding("last"))
    assert stored(tmp_path) == ["last"]
