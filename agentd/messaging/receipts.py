"""What a turn of chat has set up, printed from committed rows and not from the model's words."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from agentd.config.preferences import DIGEST_HOLDS
from agentd.gate import grants
from agentd.gate.action_queries import actions_of
from agentd.gate.queries import adjustment_of, latest_approval
from agentd.gate.rows import Action, Grant
from agentd.memory import memories
from agentd.memory.rows import Memory
from agentd.messaging import phone
from agentd.messaging.queries import notifications_caused_by, replies_of
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.store.db import Db, Tx
from agentd.store.queries import entries_since_last_reply
from agentd.store.rows import Journal
from agentd.support.text import FAILED, one_line, unticked
from agentd.tasks import describe
from agentd.tasks.rows import Task
from agentd.tasks.waits import derive_states
from agentd.watch import loops
from agentd.watch.judging import examples
from agentd.watch.previewing import previews, samples
from agentd.watch.rows import Example, Loop

# What did not happen if a call fails.
_SETTING_UP = {
    "create_loop": "Loop {} was not created",
    "change_loop": "Loop {} was not changed",
    "create_task": "Task {} was not created",
    "tell_task": "Task {} was not told",
    "request_grant": "Task {} was granted nothing",
    "control": "{} is as it was",
    "configure": "The setting {} was not changed",
    "remember": "That was not remembered",
}
_WHAT = ("source", "when", "options")  # the same Loop under another name


class Receipt(NamedTuple):
    line: str
    details: str = ""


def of(runtime: Runtime, tx: Tx, run: Run) -> list[Receipt]:
    """One for each row that the Run changed since its last reply, and for each failure."""
    entries = entries_since_last_reply(tx, run.id)
    derive_states(tx, in_reply={entry.subject or entry.id for entry in entries})
    told = {line for reply in replies_of(tx, run.id) for line in reply.receipts}
    calls = [each for each in (*_answers(tx, run), *_failures(tx, run)) if each.line not in told]
    changes = _changes(runtime, tx, entries_since_last_reply(tx, run.id))
    return (
        [Receipt(one_line(unticked(line), 2000), more) for line, more in changes]
        + calls
        + _not_done(tx, run)
    )


def _answers(db: Db, run: Run) -> Iterator[Receipt]:
    """The alerts and requests that the model closed for the owner, and the settings it changed."""
    for action in actions_of(db, run.id):
        if (action.tool, action.state) == ("configure", "done") and action.effect != "read":
            change = adjustment_of(db, action.id)
            holds = (
                f" {DIGEST_HOLDS}" if change and change.name == "digest" and change.after else ""
            )
            yield Receipt(f"{action.summary}.{holds}")
        is_done = action.tool == "control" and action.state == "done"
        if is_done and _arguments(action).get("action") in ("acknowledge", "withdraw"):
            yield Receipt(one_line(unticked(action.result), 2000))
        elif is_done and _is_undo(action):
            yield Receipt(unticked(f"Undone: {action.summary.removeprefix('Undo: ')}."))


def _not_done(tx: Tx, run: Run) -> list[Receipt]:
    """What was approved and failed. Each line takes the place of a message that has yet to go."""
    lines = []
    for action in actions_of(tx, run.id):
        if action.state not in ("failed", "denied", "skipped"):
            continue
        for told in notifications_caused_by(tx, action.id):
            if told.kind == "health" and told.state == "held" and not told.alarm:
                tx.set(told, "collapsed", "the reply says it", state="collapsed")
                line = phone.worded(f"{FAILED} Not done: {action.summary}. Why: {action.failure}.")
                if action.tool not in _SETTING_UP:  # which has its line already
                    lines.append(Receipt(unticked(line), told.message.details))
    return lines


def _changes(runtime: Runtime, db: Db, entries: list[Journal]) -> Iterator[Receipt]:
    for kind, id in dict.fromkeys((entry.kind, entry.subject or entry.id) for entry in entries):
        if kind == "task":
            task = db.get(Task, id)
            line = describe.task(db, runtime.settings, task, exact=False)
            yield Receipt(line, "" if task.outcome else f"Task {task.name}'s goal: {task.goal}")
        elif kind == "loop":
            own = [entry for entry in entries if (entry.subject or entry.id) == id]
            yield _loop(runtime, db, db.get(Loop, id), own)
        elif kind == "example" and (example := db.maybe(Example, id)):
            yield Receipt(examples.receipt(db, example))
        elif kind == "memory" and (kept := db.maybe(Memory, id)):
            yield Receipt(memories.receipt(kept))
        elif kind == "grant":
            grant = db.get(Grant, id)
            may = "may no longer" if grant.revoked else "may"
            yield Receipt(f"Task {db.get(Task, grant.task).name} {may} {grants.wording(grant)}.")


def _loop(runtime: Runtime, db: Db, loop: Loop, entries: list[Journal]) -> Receipt:
    line = describe.loop(db, runtime.settings, loop, exact=False)
    if loop.state == "ended":
        return Receipt(line)
    # It may have been changed several times in one turn.
    notes = [e for e in entries if e.what in (previews.NOTE, samples.NOTE, samples.GIST)]
    notes = [note for note in notes if note.cause == notes[-1].cause]
    gist = [note.detail for note in notes if note.what == samples.GIST]
    is_new = any(entry.id == loop.id or entry.what == loops.NEW_URL for entry in entries)
    url = [f"URL: {runtime.hook_url(loop.hook)}"] if loop.hook and is_new else []  # a secret
    details = [
        describe.loop(db, runtime.settings, loop),
        *(note.text for note in notes if note.what == previews.NOTE),
        *(note.detail for note in notes if note.what == samples.NOTE),
    ]
    return Receipt(" ".join([line, *gist, *url]), "" if details == [line] else "\n".join(details))


def _failures(db: Db, run: Run) -> Iterator[Receipt]:
    """A model may answer an error by saying that all is set up."""
    calls = [action for action in actions_of(db, run.id) if action.tool in _SETTING_UP]
    for number, action in enumerate(calls, 1):
        if action.state not in ("failed", "denied"):
            continue
        if any(_is_another_try(action, later) for later in calls[number:]):
            continue
        approval = latest_approval(db, action.id)
        why = "you denied it" if approval and approval.state == "denied" else action.failure
        plainly = "; ".join(part for part in why.split("; ") if "`agentd " not in part)
        what = _SETTING_UP[action.tool].format(one_line(_name(action), 64) or "(no name)")
        if _is_undo(action):
            what = "That was not undone"
        line = unticked(f"{FAILED} {what}: {plainly or 'the details say why'}.".replace("?.", "?"))
        yield Receipt(line, "" if plainly == why else f"{what}: {why}.")


def _is_another_try(failed: Action, later: Action) -> bool:
    """Then that one's receipt speaks for both. Calls in one reply are separate wishes."""
    tools = {failed.tool, later.tool}
    if later.step == failed.step or not (
        len(tools) == 1 or tools == {"create_loop", "change_loop"}
    ):
        return False
    before, after = _arguments(failed), _arguments(later)
    if before.get("action") not in (None, after.get("action")):
        return False
    renamed = any(before.get(key) and before[key] == after.get(key) for key in ("about", "goal"))
    moved = before.get("source") and all(before.get(k) == after.get(k) for k in _WHAT)
    return bool(renamed or moved) or _name(failed) in ("", _name(later))


def _is_undo(action: Action) -> bool:
    return action.tool == "control" and _arguments(action).get("action") == "undo"


def _name(action: Action) -> str:
    arguments = _arguments(action)
    return str(arguments.get("task" if action.tool == "request_grant" else "name") or "")


def _arguments(action: Action) -> dict[str, Any]:
    """The call may have failed because they cannot be read."""
    try:
        arguments = json.loads(action.arguments)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}
