"""The queries for Runs, their steps and their openings. A `task` of None means chat."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

from agentd.runs.rows import Opening, Run, Step
from agentd.store.db import Db, Due, Span, Tx
from agentd.store.tables import to_json

RUN_DELAYS = Due(Run, "due", "state = 'ready'")


def first_in_line(db: Db, most: int) -> list[Run]:
    """The oldest ready Run of the chat and of each Task, the chat first."""
    where = """id IN (
            SELECT min(id) FROM run WHERE state = 'ready' AND +loop IS NULL GROUP BY +task)
        AND "after" IS NULL AND due IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM task WHERE id = run.task AND paused)
        ORDER BY task IS NOT NULL, due LIMIT ?"""
    return db.all(Run, where, most)


def first_do_in_line(db: Db, most: int) -> list[Run]:
    """The next Run of each Loop's `do`, unless the Loop or its Task is paused. Only one whose
    outcome is unknown is overtaken."""
    where = """id IN (SELECT min(id) FROM run INDEXED BY run_loop
            WHERE loop IS NOT NULL AND state != 'ended' AND NOT EXISTS
                (SELECT 1 FROM action WHERE action.run = run.id AND +action.state = 'unknown')
            GROUP BY loop) AND +state = 'ready'
        AND NOT EXISTS (SELECT 1 FROM loop LEFT JOIN task ON task.id = loop.task
            WHERE loop.id = run.loop AND (loop.state = 'paused' OR task.paused))
        ORDER BY due LIMIT ?"""
    return db.all(Run, where, most)


def open_runs_of_do(db: Db, loop: int) -> list[Run]:
    return db.all(Run, "loop = ? AND state != 'ended' ORDER BY +id", loop)


def open_runs(db: Db, task: int | None) -> list[Run]:
    where = "task IS ? AND state IN ('ready', 'parked') AND +loop IS NULL ORDER BY id"
    return db.all(Run, where, task)


def ready_runs(db: Db, task: int | None) -> list[Run]:
    return db.all(Run, "task IS ? AND state = 'ready' AND +loop IS NULL", task)


def count_open_runs(db: Db) -> int:
    return db.count(Run, "state IN ('ready', 'parked')")


def any_run_may_move(db: Db) -> bool:
    return db.exists(Run, """state = 'ready' AND "after" IS NULL""")


def any_task_is_ready(db: Db) -> bool:
    return db.exists(Run, "state = 'ready' AND +task")


def runs_page(db: Db, span: Span, task: int | None) -> list[Run]:
    """With None, those of all Tasks and of chat."""
    return db.page(Run, span, ("task = ?", task))


def runs_held_by(db: Db, run: int) -> list[Run]:
    return db.all(Run, """state = 'ready' AND "after" = ?""", run)


def runs_waiting_for_a_model(db: Db) -> list[Run]:
    acting = "SELECT 1 FROM action WHERE run = run.id AND state = 'intended'"
    return db.all(Run, f"state = 'ready' AND delay != '' AND NOT EXISTS ({acting})")


def runs_waiting_for_device(db: Db, name: str) -> list[Run]:
    return db.all(Run, "state = 'parked' AND device = ?", name)


def runs_over_budget(db: Db) -> list[Run]:
    return db.all(Run, "state = 'parked' AND over_budget")


def run_not_begun(db: Db, task: int) -> Run | None:
    """The first in line that could take on other work too."""
    where = """task = ? AND state = 'ready' AND role != 'evaluator' AND briefing = ''
        AND NOT EXISTS (SELECT 1 FROM step WHERE run = run.id) ORDER BY id"""
    return db.find(Run, where, task)


def last_ended_run(db: Db, task: int) -> Run | None:
    return db.find(
        Run, "task = ? AND state = 'ended' AND role != 'evaluator' ORDER BY id DESC", task
    )


def stranded_run(db: Db, task: int) -> Run | None:
    """The last that was cut short, and whose work no other has taken over."""
    return db.find(Run, "task = ? AND stranded ORDER BY id DESC", task)


def runs_that_began(db: Db, run: Run) -> list[Run]:
    """Of the work that `run` took over: its first Run, and any with which the owner stepped in."""
    where = "task = ? AND coalesce(since, id) = ? AND NOT handoffs AND id < ? ORDER BY id LIMIT 5"
    return db.all(Run, where, run.task, run.since, run.id)


def run_that_noted(db: Db, task: int, what: str) -> Run | None:
    """The one whose call made the Task's latest journal entry with these words."""
    cause = "SELECT cause FROM journal WHERE subject = ?1 AND what = ?2 ORDER BY id DESC LIMIT 1"
    where = f"id = (SELECT run FROM action WHERE id = ({cause})) AND task = ?1"
    return db.find(Run, where, task, what)


def last_answered_turn(db: Db) -> Run | None:
    return db.find(Run, "id = (SELECT max(run) FROM message)")


def count_rejections(db: Db, task: int) -> int:
    """By the evaluator, since the owner last stepped in."""
    stepped_in = "subject = ?1 AND what IN ('resumed', 'directed')"
    since = f"SELECT coalesce(max(id), 0) FROM journal WHERE {stepped_in}"
    return db.count(Run, f"task = ?1 AND ended_as = 'rejected' AND id > ({since})", task)


def count_woken_tasks(db: Db, after: int, since: datetime) -> int:
    query = "SELECT count(DISTINCT task) FROM run WHERE id > ? AND created >= ?"
    return int(db.value(query, after, since))


def steps_of(db: Db, run: int) -> list[Step]:
    return db.all(Step, "run = ? ORDER BY id", run)


def count_steps(db: Db, run: int) -> int:
    return db.count(Step, "run = ?", run)


def was_nudged(db: Db, run: int, after: int) -> bool:
    return db.exists(Step, "run = ? AND nudge != '' AND id > ?", run, after)


def replace_in_steps(tx: Tx, run: int, old: str, new: str) -> None:
    tx.sql("UPDATE step SET text = replace(text, ?, ?) WHERE run = ?", old, new, run)


def opening_of(db: Db, run: int) -> Opening | None:
    content = db.value("SELECT content FROM opening WHERE run = ?", run)
    return Opening(**json.loads(content)) if content else None


def keep_opening(tx: Tx, run: int, opening: Opening) -> None:
    messages = [[role, tx.scrubbed(text)] for role, text in opening.messages]
    texts = {"system": tx.scrubbed(opening.system), "news": tx.scrubbed(opening.news)}
    content = to_json(asdict(opening) | texts | {"messages": messages})
    tx.sql("INSERT OR REPLACE INTO opening VALUES (?, ?)", run, content)


def drop_opening(tx: Tx, run: int) -> None:
    tx.sql("DELETE FROM opening WHERE run = ?", run)


def keep_photos(tx: Tx, run: int, files: Sequence[bytes]) -> None:
    for number, data in enumerate(files):
        tx.sql("INSERT INTO photo VALUES (?, ?, ?)", run, number, data)


def photos_of(db: Db, run: int) -> list[bytes]:
    return db.column("SELECT data FROM photo WHERE run = ? ORDER BY number", run)


def drop_photos(tx: Tx, run: int) -> None:
    tx.sql("DELETE FROM photo WHERE run = ?", run)


def drop_all_openings(tx: Tx) -> None:
    tx.sql("DELETE FROM opening")


def has_started(db: Db, task: int) -> bool:
    """The model has worked on it. A Run that only waits for its turn does not count."""
    return db.exists(Run, "task = ? AND EXISTS (SELECT 1 FROM step WHERE run = run.id)", task)
