"""The queries of retention: which rows are spent, and removing them."""

from datetime import datetime

from agentd.store.db import Db, Tx

BATCH = 200  # rows that one transaction looks at
GONE = "[pruned]"
# Journal entries of a Task that stay, so that the owner is told only once.
FILES_DUE, FILES_KEPT = "its files will be pruned", "its files are kept"
# In the rules, ?1 is the time before which a row is old.
# Work towards an end is judged on its whole record. A Task that only stands by never ends.
_UNFINISHED = """(SELECT id FROM task WHERE outcome IS NULL AND (done_when != '' OR "check" != ''
    OR progress != '{}' OR code != '{}' OR evaluate OR allowance OR parent IS NOT NULL))"""
_OPEN = "(SELECT id FROM notification WHERE life IN ('firing', 'snoozed'))"
_ASKING = f"""(SELECT id FROM {_OPEN} UNION SELECT json_extract(value, '$.asked')
    FROM task, json_each(task.questions) WHERE task.questions != '[]')"""
_SPENT_RUN = f"""run.state = 'ended' AND coalesce(run.task, 0) NOT IN {_UNFINISHED}
    AND run.id NOT IN (SELECT action.run FROM journal CROSS JOIN action
        WHERE journal.id IN {_ASKING} AND action.id = journal.cause)
    AND NOT EXISTS (SELECT 1 FROM journal WHERE subject = run.id AND created >= ?1)
    AND NOT EXISTS (SELECT 1 FROM action AS a WHERE a.run = run.id AND (
        a.state IN ('intended', 'started', 'unknown')
        OR EXISTS (SELECT 1 FROM approval WHERE action = a.id AND state = 'pending')))"""
_SPENT_EVENT = f"""state NOT IN ('pending', 'gathered', 'held')
    AND NOT (state = 'recorded' AND id > coalesce(
        (SELECT min(briefed) FROM loop WHERE "then" = 'brief' AND state != 'ended'), id))
    AND NOT EXISTS (SELECT 1 FROM run WHERE id = delivery AND NOT ({_SPENT_RUN}))
    AND NOT EXISTS (SELECT 1 FROM notification WHERE id = delivery
        AND (state NOT IN ('delivered', 'collapsed') OR created >= ?1 OR id IN {_OPEN}))"""
_SPENT = f"EXISTS (SELECT 1 FROM run WHERE {_SPENT_RUN} AND run.id ="
_DELIVERS = "EXISTS (SELECT 1 FROM event WHERE delivery = {}.id)"
# Table, which rows, and what is left of them.
BODIES = (
    (
        "event",
        f"text != '{GONE}' AND (text != '' OR data IS NOT NULL) AND {_SPENT_EVENT}",
        f"text = '{GONE}', data = '{{}}'",
    ),
    ("step", f"text != '{GONE}' AND {_SPENT} step.run)", f"text = '{GONE}', extra = '{{}}'"),
    ("action", f"result != '{GONE}' AND {_SPENT} action.run)", f"result = '{GONE}'"),
    (
        "notification",
        f"""json_extract(parts, '$.details') != '{GONE}'
            AND state = 'delivered' AND id NOT IN {_OPEN}""",
        f"parts = json_set(parts, '$.details', '{GONE}')",
    ),
)
# A row comes before those that it refers to.
HISTORY = {
    "event": _SPENT_EVENT,
    "notification": f"""state IN ('delivered', 'collapsed') AND coalesce(sent, 0) < ?1
        AND id NOT IN {_OPEN} AND coalesce(reminded, 0) < ?1
        AND NOT {_DELIVERS.format("notification")} AND NOT EXISTS
        (SELECT 1 FROM approval WHERE id = notification.approval AND state = 'pending')""",
    "run": f"""{_SPENT_RUN} AND NOT {_DELIVERS.format("run")}
        AND (task IS NULL OR EXISTS (SELECT 1 FROM task WHERE id = run.task AND outcome NOTNULL)
            OR EXISTS (SELECT 1 FROM run AS later WHERE later.task = run.task AND later.id > run.id)
            AND NOT EXISTS (SELECT 1 FROM action JOIN original ON action = action.id
                WHERE run = run.id))
        AND (EXISTS (SELECT 1 FROM step WHERE run = run.id)
            OR NOT EXISTS (SELECT 1 FROM message WHERE run = run.id))
        AND NOT EXISTS (SELECT 1 FROM action JOIN approval ON action = action.id WHERE run = run.id
            AND approval.id IN (SELECT approval FROM notification WHERE approval NOTNULL))""",
    "usage": f"""coalesce(task, 0) NOT IN {_UNFINISHED}
        AND NOT EXISTS (SELECT 1 FROM step WHERE run = usage.run)""",
    "summary": "id NOT IN (SELECT id FROM summary ORDER BY id DESC LIMIT 2)",
    "extension": "1",
    "login": "expires < ?1",
    # What other rules remove takes its entries along. These are the changes of rows that last.
    "journal": f"""NOT EXISTS (SELECT 1 FROM action WHERE id = cause)
        AND CASE
        WHEN kind = 'alarm' THEN coalesce(subject, id) NOT IN (SELECT id FROM alarm)
        WHEN kind = 'flap' THEN coalesce(subject, id) NOT IN (SELECT id FROM flap)
        WHEN kind = 'incident' THEN coalesce(subject, id) NOT IN (SELECT id FROM incident)
        WHEN kind = 'fault' THEN coalesce(subject, id) NOT IN (SELECT id FROM fault)
            AND NOT EXISTS (SELECT 1 FROM event WHERE delivery = journal.id)
        WHEN kind = 'login' THEN coalesce(subject, id) NOT IN (SELECT id FROM login)
        WHEN subject IS NULL THEN 0
        WHEN kind = 'task' THEN subject NOT IN {_UNFINISHED}
            AND what NOT IN ('{FILES_DUE}', '{FILES_KEPT}')
        WHEN kind = 'grant' THEN subject NOT IN
            (SELECT id FROM "grant" WHERE rate NOTNULL AND NOT revoked)
        ELSE kind IN ('agent', 'loop', 'device', 'channel') END""",
}
# Tables without ids: their key, and which rows go. A live Loop keeps every key that it has met.
KEYED = {
    "seen": ("loop, key", "loop IN (SELECT id FROM loop WHERE state = 'ended' AND created < ?1)"),
    "funnel": ("loop, hour", "hour < ?1 / 3600 - 1"),
    "point": (
        "loop, number",
        """EXISTS (SELECT 1 FROM point AS next
            WHERE next.loop = point.loop AND next.number = point.number + 1 AND next.time < ?1)""",
    ),
}


def next_rows(db: Db, table: str, after: int, before: datetime) -> range:
    """The ids of the next batch. It is empty once none of its rows is older than `before`."""
    size = BATCH // 10 if table == "run" else BATCH  # a Run takes many rows along
    query = f"SELECT id, created FROM {table} WHERE id > ? ORDER BY id LIMIT ?"
    rows = db.sql(query, after, size).fetchall()
    if all(created >= before.timestamp() for _, created in rows):
        return range(0)
    return range(rows[0][0], rows[-1][0] + 1)


def spent_rows(db: Db, table: str, rule: str, ids: range, before: datetime) -> list[int]:
    where = f"id BETWEEN ?2 AND ?3 AND created < ?1 AND {rule}"
    return db.column(f"SELECT id FROM {table} WHERE {where}", before, ids[0], ids[-1])


def has_spent_keys(db: Db, table: str, before: datetime) -> bool:
    return bool(db.value(_spent_keys(table), before))


def remove_spent_keys(tx: Tx, table: str, before: datetime) -> None:
    """A batch of them."""
    tx.sql(f"DELETE FROM {table} WHERE ({KEYED[table][0]}) IN ({_spent_keys(table)})", before)


def empty_body(left: str, tx: Tx, table: str, id: int) -> None:
    tx.sql(f"UPDATE {table} SET {left} WHERE id = ?", id)
    if table == "action":
        _remove_images(tx, id)


def remove_spent(tx: Tx, table: str, id: int) -> None:
    """With its parts and its journal entries."""
    (_remove_run if table == "run" else _remove)(tx, table, id)


def files_are_spent(db: Db, task: int, before: datetime) -> bool:
    """It ended before then, and no open Task reads its files. An entry that is gone was older."""
    query = f"""SELECT 1 FROM task WHERE id = ?2 AND outcome NOTNULL AND created < ?1
        AND NOT EXISTS (SELECT 1 FROM journal
            WHERE subject = ?2 AND what = task.outcome AND created >= ?1)
        AND coalesce(parent, 0) NOT IN {_UNFINISHED}
        AND NOT EXISTS (SELECT 1 FROM task AS other, json_each(other."after")
            WHERE other.outcome IS NULL AND value = ?2)"""
    return bool(db.value(query, before, task))


def may_need_files(db: Db, task: int) -> bool:
    """One of its actions can still be undone, or is yet to be settled."""
    query = """SELECT 1 FROM action WHERE task = ? AND (state = 'unknown'
        OR EXISTS (SELECT 1 FROM original WHERE action = action.id AND NOT undone))"""
    return bool(db.value(f"{query} LIMIT 1", task))


def last_noted(db: Db, subject: int, what: str) -> datetime | None:
    return db.time("SELECT max(created) FROM journal WHERE subject = ? AND what = ?", subject, what)


def _spent_keys(table: str) -> str:
    key, rule = KEYED[table]
    return f"SELECT {key} FROM {table} WHERE {rule} LIMIT {BATCH}"


def _remove(tx: Tx, table: str, id: int) -> None:
    if table == "notification":
        _remove_all(tx, "post", "notification = ?", id)
    elif table == "action":
        _remove_images(tx, id)
    tx.sql(f"DELETE FROM {table} WHERE id = ?", id)
    tx.sql("DELETE FROM journal WHERE id = ?1 OR subject = ?1", id)


def _remove_images(tx: Tx, action: int) -> None:
    tx.sql("DELETE FROM image WHERE action = ?", action)


def _remove_all(tx: Tx, table: str, where: str, value: int) -> None:
    for (id,) in tx.sql(f"SELECT id FROM {table} WHERE {where}", value).fetchall():
        _remove(tx, table, id)


def _remove_run(tx: Tx, table: str, id: int) -> None:
    for part in ("original", "adjustment", "approval"):
        _remove_all(tx, part, "action IN (SELECT id FROM action WHERE run = ?)", id)
    for part in ("action", "step"):
        _remove_all(tx, part, "run = ?", id)
    tx.sql("DELETE FROM telling WHERE run = ?", id)
    # A message's Run says whether outside text went into it.
    if not tx.value("SELECT 1 FROM message WHERE run = ?", id):
        _remove(tx, table, id)
