import asyncio
import sqlite3
from contextlib import closing

import pytest

from agentd.core.errors import Transient
from agentd.messaging.rows import Notification
from agentd.runs import lifecycle
from agentd.store.rows import Journal
from agentd.store.store import open_store
from agentd.store.tables import columns
from agentd.tasks.rows import Task
from agentd.tasks.waits import derive_states
from tests.support.clock import VirtualClock


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path / "db", VirtualClock().now, derive=[derive_states]) as store:
        yield store


async def note(store, text):
    async with store.write() as tx:
        row = tx.add(Notification(text=text))
        if text == "bad":
            raise ValueError(text)
    assert store.db.get(Notification, row.id) == row
    return row


def texts(store):
    return [row.text for row in store.db.every(Notification)]


async def test_concurrent_writes_share_one_commit(store):
    statements = []
    async with store.write() as tx:
        tx.sql("SELECT 1").connection.set_trace_callback(statements.append)
    statements.clear()
    await asyncio.gather(*(note(store, str(n)) for n in range(50)))
    assert statements.count("COMMIT") == 1
    assert len(texts(store)) == 50


async def test_a_failed_write_undoes_only_itself(store):
    writes = (note(store, text) for text in ("a", "bad", "b"))
    _, failure, _ = await asyncio.gather(*writes, return_exceptions=True)
    assert isinstance(failure, ValueError)
    assert texts(store) == ["a", "b"]
    assert store.db.count(Journal, "1") == 2


async def test_on_a_full_disk_only_what_is_stored_is_acknowledged(store):
    async with store.write() as tx:
        tx.sql(f"PRAGMA max_page_count = {tx.value('PRAGMA page_count') + 2}")
    writes = (note(store, text) for text in ("a", "x" * 10**6, "b"))
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert isinstance(results[1], Transient)
    assert "disk space" in str(results[1])
    assert texts(store) == [r.text for r in results if not isinstance(r, Transient)]
    await note(store, "later")


async def test_a_database_that_another_program_holds_is_not_blamed_on_the_disk(store, tmp_path):
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(Transient, match="another program holds it"):
            await note(store, "now")
    await note(store, "later")


async def test_a_database_that_has_become_read_only_names_the_fix(store):
    with pytest.raises(Transient, match="permissions"):
        async with store.write() as tx:
            tx.sql("PRAGMA query_only = ON")
            tx.add(Notification(text="a"))


async def test_readers_and_hints_see_only_commits(store):
    with (
        store.hints.of(columns(Notification, "state")) as wanted,
        store.hints.of(columns(Task, "paused")) as other,
    ):
        async with store.write() as tx:
            tx.add(Notification(text="a"))
            assert not texts(store)
            assert not wanted.is_set()
        assert wanted.is_set()
        assert not other.is_set()


async def test_half_a_surrogate_pair_in_json_is_stored(store):
    async with store.write() as tx:
        task = tx.add(Task(name="t", goal="g", constraints=["é\ud83d"]))
    assert store.db.get(Task, task.id).constraints == ["é?"]


async def test_a_tasks_state_follows_from_its_rows(store):
    async with store.write() as tx:
        task = tx.add(Task(name="t", goal="g"))

    async def after(row, **changes):
        async with store.write() as tx:
            tx.set(row, **changes)
        return store.db.get(Task, task.id).state

    assert await after(task, wake_at=tx.now) == "waiting"
    assert await after(task, questions=[{"text": "Which?", "asked": 0}]) == "needs_review"
    async with store.write() as tx:
        run = lifecycle.start(tx, task, "Go")
    assert await after(task, questions=[], wake_at=None) == "working"
    assert await after(task, paused=True) == "paused"
    assert await after(task, paused=False) == "working"
    assert not texts(store)
    assert await after(run, state="ended") == "needs_review"
    assert await after(task, outcome="done") == "stopped"
    [told] = texts(store)
    assert "nothing left that would wake it" in told


async def test_a_run_in_line_behind_a_delayed_one_is_not_work(store):
    async with store.write() as tx:
        task = tx.add(Task(name="t", goal="g"))
        first, _ = lifecycle.start(tx, task, "Go"), lifecycle.start(tx, task, "Again")
        tx.set(first, delay="the model to come back")
    assert store.db.get(Task, task.id).state == "waiting"
    async with store.write() as tx:
        lifecycle.park(tx, first)
    assert store.db.get(Task, task.id).state == "working"


@pytest.mark.parametrize("others", [0, 2])
async def test_a_write_that_awaits_commits_none_of_itself(store, others):
    async def careless():
        async with store.write() as tx:
            tx.add(Notification(text="first half"))
            await asyncio.sleep(0)
            tx.add(Notification(text="second half"))

    writes = careless(), *(note(store, "other") for _ in range(others))
    failure, *_ = await asyncio.gather(*writes, return_exceptions=True)
    await note(store, "later")

    assert "must not await" in str(failure)
    assert texts(store) == [*["other"] * others, "later"]


async def test_a_secret_is_taken_out_of_prose_as_it_is_stored(tmp_path):
    def scrub(text):
        return text.replace("hunter2", "[secret]")

    async with open_store(tmp_path / "db", VirtualClock().now, scrub) as store:
        async with store.write() as tx:
            tx.add(Notification(text="It is hunter2"))
            task = tx.add(Task(name="job", goal="Work"))
            said = {"text": "Use hunter2", "date": "", "once": False}
            tx.set(task, "directed", "with hunter2", directions=[said])
        assert texts(store) == ["It is [secret]"]
    assert b"hunter2" not in (tmp_path / "db").read_bytes()


def test_a_column_that_does_not_exist_cannot_be_watched():
    with pytest.raises(ValueError, match="Task has no column 'wakes_at'"):
        columns(Task, "wakes_at")
