"""A Run's limits. Work that is getting somewhere goes on in a fresh Run: the next shift."""

import json
from collections import Counter

from agentd.brain import briefs, endings, evaluation, plans
from agentd.core.errors import Invalid
from agentd.core.nesting import parse_json
from agentd.core.rows import Action, Run, Step, Task
from agentd.core.text import one_line
from agentd.core.units import parse_duration
from agentd.runtime import Runtime
from agentd.store import runs
from agentd.store.db import Db, Tx

FULL = "its context is full"
SHIFT_STEPS = 20  # each step pays for all before it, so a fresh start soon costs less
DRIFT_EVERY = 5  # shifts
LAST_ACTIONS = 5
# Each of these settles an item, uses up one of its checks, or hands work to a child.
_PROGRESS = "run = ? AND state = 'done' AND tool IN ('finish_item', 'create_task')"
# Calls that can differ only in their arguments, where there are enough of them to be a repeat.
_ALIKE = """SELECT tool, json_group_array(arguments) FROM action WHERE run = ? AND id > ?
    GROUP BY tool, iif(effect = 'change', '', result) HAVING count(*) >= ? ORDER BY min(id)"""
_NEWS = """SELECT max(id) FROM journal WHERE id > ?3
    AND what != 'updated' AND what NOT LIKE 'committed %'
    AND subject IN (SELECT ?1 UNION SELECT ?2 UNION SELECT id FROM task WHERE parent = ?2)"""
_NOT_BEGUN = """task = ? AND state = 'ready' AND role != 'evaluator'
    AND NOT EXISTS (SELECT 1 FROM step WHERE run = run.id) ORDER BY id"""


async def keep_record(runtime: Runtime, run: Run) -> None:
    """A worker knows its own progress from its calls. So its record stands still, and its prompt
    can be cached, until there is other news: the owner's word, say, or a child's end."""
    if run.role != "worker":
        return
    news = runtime.db.value(_NEWS, run.id, run.task, run.record_at or run.id)
    if news or not run.record:
        async with runtime.store.write(run.id) as tx:
            record = briefs.record(runtime, tx, tx.get(Task, run.task or 0))
            tx.set(run, record=runtime.secrets.scrub(record), record_at=news or run.id)


def repeats(runtime: Runtime, run: Run) -> str:
    """Looking again is progress while the answer changes. Repeating a change never is."""
    db, most = runtime.db, max(runtime.settings.limits.repeated_calls, 2)
    for tool, arguments in db.sql(_ALIKE, run.id, last_progress(db, run), most).fetchall():
        if max(Counter(map(_sorted, json.loads(arguments))).values()) >= most:
            return f"the model kept repeating one call of {tool}"
    return ""


def _sorted(arguments: str) -> str:
    """The order of the keys can differ from one repeat to the next."""
    try:
        return json.dumps(parse_json(arguments), sort_keys=True)
    except Invalid:
        return arguments


def limit(runtime: Runtime, run: Run) -> str:
    limits, steps = runtime.settings.limits, runtime.db.count(Step, "run = ?", run.id)
    if steps >= SHIFT_STEPS and progressed(runtime.db, run):
        return f"it has had {steps} steps"
    if steps >= limits.run_steps:
        return f"the Run reached its limit of {limits.run_steps} steps"
    if run.seconds >= parse_duration(limits.run_time).total_seconds():
        return f"the Run reached its time limit of {limits.run_time}"
    return ""


def last_progress(db: Db, run: Run) -> int:
    return db.value(f"SELECT max(id) FROM action WHERE {_PROGRESS}", run.id) or 0


def progressed(db: Db, run: Run) -> bool:
    if run.role == "planner":
        return db.get(Task, run.task or 0).role != "planner"
    return bool(run.task and last_progress(db, run))


def hand_over(runtime: Runtime, tx: Tx, run: Run, why: str) -> None:
    task = tx.get(Task, run.task or 0)
    handoff = _handoff(tx, run, why)
    endings.end(tx, run, f"handed over at {plans.wording(plans.progress(task))}: {why}")
    tx.set(task, shifts=task.shifts + 1, trouble="")
    if task.shifts % DRIFT_EVERY == 0 and evaluation.applies(runtime, task):
        evaluation.start(tx, task, evaluation.DRIFT, handoff)
    elif waiting := tx.find(Run, _NOT_BEGUN, task.id):
        # With a Run of its own, there would be two lines of shifts, and a stop would end only one.
        tx.set(waiting, wake=f"{waiting.wake}\n{handoff}", role=task.role)
    else:
        runs.start(tx, task, handoff)


def _handoff(db: Db, run: Run, why: str) -> str:
    last = db.all(Action, "run = ? ORDER BY id DESC LIMIT ?", run.id, LAST_ACTIONS)
    lines = [f"The last shift ended ({why}). Go on from the record. Its last calls, oldest first:"]
    lines += [f"- {a.summary or a.tool}: {a.state}: {one_line(a.result, 200)}" for a in last[::-1]]
    woke = db.sql(
        "SELECT loop.name, min(event.id) - 1 FROM event JOIN loop ON loop.id = event.loop "
        "WHERE delivery = ? GROUP BY loop.id",
        run.id,
    )
    lines += [f'It woke for these: read_events(loop="{name}", after={id})' for name, id in woke]
    return "\n".join(lines)
