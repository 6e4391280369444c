"""The queries for Tasks and their plans."""

from agentd.store.db import ALL, AMONG, Db, Due, Span, Tx
from agentd.store.tables import to_json
from agentd.tasks.rows import PlanItem, Task, TaskState

WAKE_TIMES = Due(Task, "wake_at")
FOLLOW_UPS = Due(Task, "follow_up")
TASK_SNOOZES = Due(Task, "resume_at")
DEADLINES = Due(Task, "deadline", "NOT overdue AND outcome IS NULL")
_UNBLOCKED = "NOT EXISTS (SELECT 1 FROM dependency WHERE item = planitem.id AND open)"
# In review for something other than an approval, an unknown outcome or a question.
_STALLED = """state = 'needs_review' AND (trouble != '' OR overdue
    OR id IN (SELECT task FROM run WHERE state = 'parked' AND delay != '' AND device = '')
    OR questions = '[]' AND id NOT IN (
        SELECT task FROM approval WHERE state = 'pending' AND task NOTNULL
        UNION SELECT task FROM action WHERE state = 'unknown' AND task NOTNULL))"""


def unstopped_task(db: Db, name: str) -> Task | None:
    return db.find(Task, "name = ? AND outcome IS NULL", name)


def asking_tasks(db: Db, most: int) -> list[Task]:
    return db.all(Task, "outcome IS NULL AND questions != '[]' ORDER BY id DESC LIMIT ?", most)


def open_tasks(db: Db, most: int = ALL) -> list[Task]:
    """Newest first."""
    return db.all(Task, "outcome IS NULL ORDER BY id DESC LIMIT ?", most)


def tasks_in_review_first(db: Db, most: int) -> list[Task]:
    return db.all(Task, "outcome IS NULL ORDER BY state != 'needs_review', id DESC LIMIT ?", most)


def tasks_in_review(db: Db, most: int) -> list[Task]:
    return db.all(Task, "state = 'needs_review' LIMIT ?", most)


def tasks_set_up_by(db: Db, run: int) -> list[Task]:
    return db.all(Task, "set_up_by = ?", run)


def stalled_tasks(db: Db, most: int, only: int | None = None) -> list[Task]:
    return db.page(Task, Span(most), (_STALLED,), ("id = ?", only), oldest_first=True)


def count_stalled(db: Db) -> int:
    return db.count(Task, _STALLED)


def count_questions(db: Db) -> int:
    query = "SELECT sum(json_array_length(questions)) FROM task WHERE outcome IS NULL"
    return int(db.value(query) or 0)


def tasks_page(db: Db, span: Span, state: TaskState | None, stopped: bool) -> list[Task]:
    hidden = None if stopped else "stopped"
    return db.page(Task, span, ("state = ?", state), ("state != ?", hidden))


def lineage(db: Db, task: Task | None) -> list[Task]:
    """The Task, its parent, and so on. Every limit of one of them holds for the Task."""
    line = []
    while task:
        line.append(task)
        task = db.get(Task, task.parent) if task.parent else None
    return line


def latest_children(db: Db, task: int, most: int) -> list[Task]:
    return db.all(Task, "parent = ? ORDER BY id DESC LIMIT ?", task, most)


def names_of_children(db: Db, task: int) -> list[str]:
    return db.column("SELECT name FROM task WHERE parent = ?", task)


def open_children(db: Db, task: Task) -> list[Task]:
    return db.all(Task, "parent = ? AND outcome IS NULL", task.id)


def open_descendants(db: Db, task: Task) -> list[Task]:
    return [
        each for child in open_children(db, task) for each in (child, *open_descendants(db, child))
    ]


def child_named(db: Db, task: int, name: str) -> Task | None:
    return db.find(Task, "parent = ? AND name = ? ORDER BY id DESC", task, name)


def relative_named(db: Db, task: Task, name: str) -> Task | None:
    """A child, or a sibling that had to be done first."""
    where = f"name = ? AND (parent = ? OR id IN {AMONG}) ORDER BY id DESC"
    return db.find(Task, where, name, task.id, to_json(task.after))


def unfinished_among(db: Db, ids: list[int]) -> list[Task]:
    return [task for task in (db.get(Task, id) for id in ids) if not task.outcome]


def items_of(db: Db, task: int) -> list[PlanItem]:
    return db.all(PlanItem, "task = ? ORDER BY id", task)


def item_titled(db: Db, task: int, title: str) -> PlanItem | None:
    return db.find(PlanItem, "task = ? AND title = ?", task, title)


def ready_items(db: Db, task: int, most: int) -> list[PlanItem]:
    where = f"task = ? AND state = 'pending' AND {_UNBLOCKED} ORDER BY id LIMIT ?"
    return db.all(PlanItem, where, task, most)


def is_unblocked(db: Db, item: int) -> bool:
    return db.exists(PlanItem, f"id = ? AND {_UNBLOCKED}", item)


def stuck_items(db: Db, task: int, most: int = ALL) -> list[PlanItem]:
    return db.all(PlanItem, "task = ? AND state = 'stuck' ORDER BY id LIMIT ?", task, most)


def begun_items(db: Db, task: Task) -> list[PlanItem]:
    """The pending ones that have failed a check, or have been committed."""
    failed = "SELECT id FROM planitem WHERE task = ? AND state = 'pending' AND checks > 0"
    where = f"id IN ({failed} UNION SELECT ?) AND state = 'pending'"
    return db.all(PlanItem, where, task.id, task.git.get("item"))


def count_unchecked(db: Db, task: int) -> int:
    return db.count(PlanItem, """task = ? AND state = 'done' AND "check" = ''""", task)


def count_items_by_state(db: Db, task: int) -> dict[str, int]:
    return dict(db.sql("SELECT state, count(*) FROM planitem WHERE task = ? GROUP BY state", task))


def dependencies_of(db: Db, task: int) -> dict[str, list[str]]:
    """By the items' titles."""
    pairs = db.sql(
        "SELECT a.title, b.title FROM planitem a JOIN dependency ON item = a.id "
        "JOIN planitem b ON b.id = needs WHERE a.task = ? ORDER BY a.id, b.id",
        task,
    )
    found: dict[str, list[str]] = {}
    for title, other in pairs:
        found.setdefault(title, []).append(other)
    return found


def items_that_need(db: Db, item: int) -> list[int]:
    return db.column("SELECT item FROM dependency WHERE needs = ?", item)


def add_dependency(tx: Tx, item: PlanItem, needs: PlanItem) -> None:
    insert = "INSERT OR IGNORE INTO dependency VALUES (?, ?, ?)"
    tx.sql(insert, item.id, needs.id, needs.state != "done")


def close_dependencies_on(tx: Tx, item: int) -> None:
    tx.sql("UPDATE dependency SET open = 0 WHERE needs = ?", item)


def drop_dependencies(tx: Tx, task: int) -> None:
    tx.sql("DELETE FROM dependency WHERE item IN (SELECT id FROM planitem WHERE task = ?)", task)
