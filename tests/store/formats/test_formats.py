import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agentd.messaging.rows import Alarm, ChatMessage, Notification
from agentd.runs.rows import Run
from agentd.store.migrate import MIGRATIONS
from agentd.store.rows import Journal, Row
from agentd.store.store import open_store
from agentd.store.tables import table
from agentd.tasks.rows import Task
from agentd.watch.rows import Event
from tests.channels import helpers
from tests.channels.adapters.telegram import App
from tests.support.clock import VirtualClock
from tests.support.daemon import Simulated
from tests.support.owner import WAIT, act, states

# The search index keeps tables of its own.
TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '*_terms_*'"


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
def database(request, tmp_path):
    packed = Path(__file__).with_name(f"{request.param}.db.gz").read_bytes()
    (path := tmp_path / "agentd.db").write_bytes(gzip.decompress(packed))
    return path


def contents(path):
    with closing(sqlite3.connect(path)) as db:
        names = [name for (name,) in db.execute(TABLES)]
        return {name: db.execute(f'SELECT * FROM "{name}"').fetchall() for name in names}


def test_every_table_has_a_row(database):
    assert [name for name, rows in contents(database).items() if not rows] == []


async def test_every_row_is_read_whole(database, tmp_path):
    counts = {name: len(rows) for name, rows in contents(database).items()}
    async with (
        open_store(database, VirtualClock().now) as store,
        open_store(tmp_path / "new.db", VirtualClock().now) as new,
    ):
        schema = "SELECT name, sql FROM sqlite_master ORDER BY name"
        assert store.db.sql(schema).fetchall() == new.db.sql(schema).fetchall()
        assert store.db.sql("PRAGMA foreign_key_check").fetchall() == []
        for kind in Row.__subclasses__():
            rows, columns = store.db.every(kind), table(kind)
            assert len(rows) == counts.get(columns.name, len(rows))
            stored = store.db.sql(columns.select).fetchall()
            assert [tuple(columns.record(row)) for row in rows] == stored


@pytest.mark.parametrize("database", [1], indirect=True)
async def test_directions_from_before_they_had_dates_still_hold(database, model):
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("UPDATE task SET directions = ?", [json.dumps(["Größe", 'Say "no"'])])
    model.respond = WAIT
    async with Simulated(database.parent, models={"main": model.settings()}) as agent:
        task = await act(agent, "/tasks/job/tell", text="Go on")
    assert task["directions"] == ["Größe", 'Say "no"', "Go on"]
    assert '- Earlier: Größe\n- Earlier: Say "no"\n' in model.requests[-1].text


@pytest.mark.parametrize("database", [6], indirect=True)
async def test_what_waited_for_a_channel_before_routes_is_sent(database):
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("UPDATE notification SET state = 'sending' WHERE text = 'Größe ✓'")
    async with (
        App(database.parent) as app,
        Simulated(database.parent, channels={"phone": helpers.table(app)}) as agent,
    ):
        await helpers.sees(app, "Größe ✓")
        await agent.settle()
        assert "sending" not in await states(agent, "/notifications")


async def test_the_daemon_explains_all_of_it(database):
    async with Simulated(database.parent) as agent:
        assert (await agent.items("/events"))[0]["text"] == "Größe ✓"
        for entry in await agent.items("/journal"):
            assert (await agent.get(f"/why/{entry['id']}"))["chain"]


@pytest.mark.parametrize("database", [1], indirect=True)
async def test_what_was_read_from_sentences_becomes_codes(database):
    with closing(sqlite3.connect(database)) as db, db:
        [(event,), (task,), (channel, name), (first,), (second,)] = [
            *db.execute("SELECT min(id) FROM event"),
            *db.execute("SELECT min(id) FROM task"),
            *db.execute("SELECT id, name FROM line"),
            *db.execute("SELECT id FROM notification ORDER BY id LIMIT 2"),
        ]
        judged = "INSERT INTO journal (created, kind, subject, what) VALUES (0, 'event', ?, ?)"
        db.execute(judged, [event, "declined: the judge said no: an advert"])
        retell = "UPDATE notification SET kind = ?, task = ?, text = ? WHERE id = ?"
        db.execute(retell, ["decision", task, "Task job asks: Red or blue?", first])
        db.execute(retell, ["health", None, f"Channel {name} can send again.", second])
        db.execute("UPDATE task SET question = 'Red or blue?'")
        last_two = "id IN (SELECT id FROM message WHERE run ORDER BY id DESC LIMIT 2)"
        db.execute("UPDATE message SET text = 'I could not finish: it broke.' WHERE " + last_two)
        db.execute("UPDATE run SET ending = 'it broke' WHERE id = (SELECT max(run) FROM message)")
        stopped = "The model m cannot be used: no key. Once that is fixed, run `agentd resume`."
        db.execute("UPDATE journal SET what = ? WHERE id IN (SELECT id FROM alarm)", [stopped])
        before = db.execute("SELECT id, what FROM journal").fetchall()

    async with open_store(database, VirtualClock().now) as store:
        db = store.db
        assert [(entry.id, entry.text) for entry in db.every(Journal)] == before
        assert db.get(Event, event).verdict is False
        assert db.get(Task, task).questions == [{"text": "Red or blue?", "asked": first}]
        notice = db.get(Notification, second)
        assert (notice.alarm, notice.recovery) == (f"channel:{channel}:send", True)
        [failed] = [message for message in db.every(ChatMessage) if message.failed]
        assert db.get(Run, failed.run).ending == "it broke"
        assert "replied" in {run.ended_as for run in db.every(Run)}
        assert {alarm.lasting for alarm in db.every(Alarm)} == {True}
