"""The queries for the ledger of actions."""

import json
from collections.abc import Sequence

from agentd.gate.rows import Action, ActionState
from agentd.runs.rows import Run
from agentd.store.db import WITHIN, Db, Period, Span, Tx

TELLING = ("notify", "ask_user", "send_file")
SETTING_UP = ("create_loop", "change_loop", "create_task", "control", "tell_task", "configure")
# What the owner or the world would notice, were it done again.
_NOTICEABLE = f"(effect IN ('change', 'authority') OR tool IN {TELLING + SETTING_UP})"
_BY_MODEL = "step != 0"  # and not by a Loop's `do`
_WORKING = "tool IN ('write_file', 'edit_file', 'run_command')"
# A message stands for the call that sent it.
_DEEDS = f"{WITHIN} AND {_NOTICEABLE} AND tool NOT IN {TELLING}"


def actions_of(db: Db, run: int) -> list[Action]:
    return db.all(Action, "run = ? ORDER BY id", run)


def actions_of_step(db: Db, run: int, step: int) -> list[Action]:
    return db.all(Action, "run = ? AND step = ? ORDER BY id", run, step)


def action_keyed(db: Db, run: int, key: str) -> Action:
    [action] = db.all(Action, "run = ? AND key = ?", run, key)
    return action


def unfinished_actions(db: Db, run: int) -> list[Action]:
    return db.all(
        Action, "run = ? AND state IN ('intended', 'started', 'unknown') ORDER BY id", run
    )


def actions_page(
    db: Db, span: Span, task: int | None, state: ActionState | None = None
) -> list[Action]:
    return db.page(Action, span, ("task = ?", task), ("state = ?", state))


def unknown_actions(db: Db, task: int) -> list[Action]:
    return db.all(Action, "task = ? AND state = 'unknown'", task)


def count_unknown_actions(db: Db) -> int:
    return db.count(Action, "state = 'unknown'")


def actions_that_asked(db: Db) -> list[Action]:
    """Those that have an approval, and have not started."""
    return db.all(Action, "state = 'intended' AND id IN (SELECT action FROM approval)")


def action_that_left(db: Db, trace: str) -> Action | None:
    return db.find(Action, "trace = ? AND attempts", trace)


def wrote_whole(db: Db, trace: str) -> bool:
    """Whether `write_file` gave a file all of the content that has this trace."""
    whole = "SELECT action FROM original WHERE trace = ? AND start IS NULL"
    return db.exists(Action, f"id IN ({whole}) AND tool = 'write_file' AND state = 'done'", trace)


def has_met_file(db: Db, task: int | None, file: str) -> bool:
    """Whether the Task has ever read or written it."""
    return db.exists(Action, "task = ? AND file = ?", task, file)


def actions_on_file(db: Db, run: Run, file: str) -> list[Action]:
    """The Run's own, newest first, and then those of the Runs whose work it took over."""
    own = db.all(Action, "run = ? AND file = ? ORDER BY id DESC", run.id, file)
    passed_on = "(SELECT ended_as FROM run WHERE id = action.run) IN ('handed_over', 'cut_short')"
    where = f"task = ?1 AND id > ?2 AND run >= ?2 AND file = ?3 AND {passed_on} ORDER BY id DESC"
    return own + (db.all(Action, where, run.task, run.since, file) if run.since else [])


def has_notified(db: Db, run: int) -> bool:
    return db.exists(Action, "run = ? AND tool = 'notify' AND state = 'done'", run)


def last_progress(db: Db, run: int) -> int:
    """The last action that settled an item, used up one of its checks, or made a child; or 0."""
    where = "run = ? AND state = 'done' AND tool IN ('finish_item', 'create_task')"
    return int(db.value(f"SELECT max(id) FROM action WHERE {where}", run) or 0)


def similar_calls(db: Db, run: int, after: int, fewest: int) -> list[tuple[str, list[str]]]:
    """A tool and the arguments, for each group of calls that can differ only in those."""
    query = """SELECT tool, json_group_array(arguments) FROM action WHERE run = ? AND id > ?
        GROUP BY tool, iif(effect = 'change', '', result) HAVING count(*) >= ? ORDER BY min(id)"""
    return [(tool, json.loads(calls)) for tool, calls in db.sql(query, run, after, fewest)]


def did_something_new(db: Db, run: int, since: int, telling: bool, working: bool) -> bool:
    """Which its Task had not done since the Run `since`. Messages count only with `telling`, and
    work in the workspace only with `working`."""
    where = f"""run = ?1 AND state = 'done' AND ({_NOTICEABLE} OR (?4 AND {_WORKING}))
        AND (?3 OR tool NOT IN {TELLING})
        AND NOT EXISTS (SELECT 1 FROM action AS old WHERE old.task = action.task
            AND old.id BETWEEN ?2 AND ?1 AND old.tool = action.tool
            AND old.arguments = action.arguments AND old.state = 'done')"""
    return db.exists(Action, where, run, since, telling, working)


def has_changed_anything(db: Db, task: int | None, after: int) -> bool:
    return db.exists(
        Action, "task = ? AND id > ? AND effect = 'change' AND state = 'done'", task, after
    )


def changes_to_undo(db: Db, task: int) -> list[Action]:
    where = "task = ? AND effect = 'change' AND state IN ('done', 'started', 'unknown')"
    return db.all(Action, f"{where} ORDER BY id DESC", task)


def latest_undoable(
    db: Db, before: int, tools: Sequence[str], in_chat: bool, most: int
) -> list[Action]:
    """Those that kept what they replaced, or are of these tools. Newest first."""
    where = f"""id < ?1 AND state = 'done' AND (NOT ?2 OR (task IS NULL AND {_BY_MODEL}))
        AND (id IN (SELECT action FROM adjustment) OR effect IN ('change', 'authority')
            AND (id IN (SELECT action FROM original) OR tool IN (SELECT value FROM json_each(?3))))
        ORDER BY id DESC LIMIT ?4"""
    return db.all(Action, where, before, in_chat, json.dumps(tools), most)


def attempted_changes(db: Db) -> list[Action]:
    return db.all(Action, f"effect = 'change' AND attempts AND {_BY_MODEL}")


def latest_work(db: Db, task: int, most: int) -> list[Action]:
    """Its changes, and its writes and commands in the workspace."""
    where = f"task = ? AND (effect = 'change' OR {_WORKING}) ORDER BY id DESC LIMIT ?"
    return db.all(Action, where, task, most)


def latest_noticeable(db: Db, run: Run, before: int, most: int) -> list[Action]:
    """Among the last 500 actions of its Task's other Runs, or of the other turns of chat."""
    others = f"""SELECT id FROM action WHERE task IS ? AND run != ? AND id < ? AND {_BY_MODEL}
        ORDER BY id DESC LIMIT 500"""
    where = f"id IN ({others}) AND {_NOTICEABLE} ORDER BY id DESC LIMIT ?"
    return db.all(Action, where, run.task, run.id, before, most)


def mails_just_read(db: Db, run: Run, before: int, most: int) -> list[Action]:
    """In the three turns of chat before this one, newest first."""
    turns = "SELECT id FROM run WHERE task IS NULL AND message AND id < ? ORDER BY id DESC LIMIT 3"
    where = f"run IN ({turns}) AND id < ? AND tool = 'read_mail' AND state = 'done'"
    return db.all(Action, f"{where} ORDER BY id DESC LIMIT ?", run.id, before, most)


def actions_taken_over(db: Db, run: Run, most: int) -> list[Action]:
    """Newest first."""
    where = "task = ? AND id > ? AND run != ? ORDER BY id DESC LIMIT ?"
    return db.all(Action, where, run.task, run.since, run.id, most)


def took_over_outside_text(db: Db, run: Run) -> bool:
    where = "task = ? AND id > ? AND run != ? AND source != 'own' AND result != ''"
    return db.exists(Action, where, run.task, run.since, run.id)


def actions_with_outside_text(db: Db, run: int) -> list[Action]:
    return db.all(Action, "run = ? AND source != 'own' AND result != '' ORDER BY id DESC", run)


def outside_results_before(db: Db, action: Action, searched: int) -> list[Action]:
    """Among the last actions of its Task, or of chat. Newest first."""
    last = f"SELECT id FROM action WHERE task IS ? AND id < ? AND {_BY_MODEL} ORDER BY id DESC"
    where = f"id IN ({last} LIMIT ?) AND source != 'own' AND state = 'done' ORDER BY id DESC"
    return db.all(Action, where, action.task, action.id, searched)


def saving_of_draft(db: Db, action: Action, handle: str) -> list[Action]:
    """The call that saved it, if an earlier one did."""
    where = """id < ? AND tool IN ('draft_mail', 'draft_reply') AND state = 'done'
        AND instr(result, ?) ORDER BY id DESC LIMIT 1"""
    return db.all(Action, where, action.id, handle)


def inbound_results_quoting(db: Db, needle: str, searched: int) -> list[Action]:
    recent = "id IN (SELECT id FROM action ORDER BY id DESC LIMIT ?)"
    where = f"{recent} AND source = 'inbound' AND state = 'done' AND instr(result, ?) LIMIT 20"
    return db.all(Action, where, searched, needle)


def calls_that_hold_memory(db: Db, id: int, text: str) -> list[Action]:
    """Those that wrote or recalled it."""
    where = """id = (SELECT cause FROM journal WHERE id = ?1) AND tool = 'remember'
        OR tool = 'recall' AND (instr(result, '{"memory": ' || ?1 || ',') OR instr(result, ?2))
        OR tool = 'remember'
            AND iif(json_valid(arguments), json_extract(arguments, '$.text'), '') = ?2"""
    return db.all(Action, where, id, text)


def latest_deeds(db: Db, period: Period, most: int) -> list[Action]:
    """What was noticeable and was no message."""
    return db.all(Action, f"{_DEEDS} ORDER BY id DESC LIMIT ?4", *period, most)


def count_deeds(db: Db, period: Period) -> int:
    return db.count(Action, _DEEDS, *period)


def count_deeds_done_by_tool(db: Db, period: Period) -> dict[str, int]:
    query = f"SELECT tool, count(*) FROM action WHERE {_DEEDS} AND state = 'done' GROUP BY tool"
    return dict(db.sql(query, *period))


def keep_images(tx: Tx, action: int, files: Sequence[bytes]) -> None:
    for number, data in enumerate(files, 1):
        tx.sql("INSERT INTO image VALUES (?, ?, ?)", action, number, data)


def images_of(db: Db, action: int) -> list[bytes]:
    return db.column("SELECT data FROM image WHERE action = ? ORDER BY number", action)


def image_sizes_of_step(db: Db, run: int, step: int) -> list[int]:
    query = "SELECT length(data) FROM action JOIN image ON action = id WHERE run = ? AND step = ?"
    return db.column(query, run, step)
