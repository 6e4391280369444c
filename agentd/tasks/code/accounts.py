"""What the model and the owner are told of a Task's code. It comes from rows, never from a claim.

In `Task.git`, `told` is what the owner last heard, and `warned` the step at which the model was
last stopped for uncommitted changes.
"""

from pathlib import PurePath
from typing import Any

from agentd.messaging.rows import Notification
from agentd.runs.rows import Run
from agentd.store.db import Tx
from agentd.support.text import one_line
from agentd.tasks.code import places
from agentd.tasks.rows import Task

MOST_LISTED = 8  # other branches
_GOES_ON = ("handed_over", "submitted", "passed", "rejected")


def position(task: Task) -> str:
    """For the model."""
    state = task.git
    if "head" not in state:
        return ""
    name = "your own, which finish merges" if task.parent else places.branch_name(task)
    words = [f"{name}, at commit {state['head'][:12]}."]
    if "branch" in state:
        source = f"fetched from {state['remote']}" if state["remote"] else "the local copy"
        words.append(f"It began at {state['base'][:12]} of {state['start']} ({source}).")
    if unfetched := state.get("unfetched"):
        words.append(f"Its code may be out of date, since {unfetched}. The owner is told so.")
    if state["head"] != state["base"] and not task.parent:
        words.append(_committed(state, "Committed"))
    if state.get("unsurveyed"):
        words.append("Some changes may not be committed.")
    elif state.get("uncommitted"):
        words.append(f"Not committed: {state['uncommitted']}.")
    return " ".join(words)


def lacking(task: Task) -> str:
    """For the model, which would otherwise test other code than its events are about."""
    if not (sha := task.git.get("lacks")):
        return ""
    way = (
        "The repository does not have it either; switch_branch fetches the branch that it is on."
        if task.git.get("absent")
        else f'To work on that code, first call switch_branch(branch="{sha}").'
    )
    return f"this incident's events name commit {sha[:12]}, which your branch began without. {way}"


def first_look(task: Task, run: Run) -> str:
    """For the Run that it was taken for. To a later one it would be out of date."""
    found = task.git.get("found", {})
    return str(found["text"]) if found.get("run") == run.id else ""


def other_branches(task: Task) -> list[str]:
    """For the model, newest first."""
    others = reversed([*task.branches.values()][-MOST_LISTED:])
    return [
        position(places.on(task, each)) + (f" For: {each['about']}" if each["about"] else "")
        for each in others
    ]


def warning(tx: Tx, task: Task, run: Run, step: int) -> str:
    """Why the model should not report or rest yet. It is stopped once, and may then insist."""
    changes, warned = task.git.get("uncommitted"), task.git.get("warned", 0)
    if not changes or task.parent or task.progress.get("pending") or run.id < warned < step:
        return ""
    tx.set(task, git=task.git | {"warned": step})
    return (
        f"these changes are not committed: {changes}. Call commit, or undo them. To leave them as "
        "they are, repeat what you did; the owner is then told that they are not committed"
    )


def reports_at_its_end(task: Task) -> bool:
    """Work with a plan makes many commits, which are told together."""
    return bool(task.progress.get("pending") if "branch" in task.git else task.progress)


def tell(tx: Tx, task: Task, run: int) -> str:
    """The lines for a message to the owner, who is then taken to know them."""
    if "head" not in task.git or task.parent:
        return ""
    tx.set(task, git=task.git | {"told": _known(task.git), "told_in": run})
    state, branch = task.git, f"{places.branch_name(task)} of {PurePath(task.code['repo']).name}"
    changes, lines = state.get("uncommitted"), []
    if state["head"] != state["base"]:
        lines.append(_committed(state, f"Committed on the branch {branch}"))
    else:
        lines.append(f"Nothing is committed on the branch {branch}.")
    if changes:
        lines.append(f"Changed but not committed, and kept in its work tree: {changes}.")
    if unfetched := state.get("unfetched"):
        lines.append(f"Its code may be out of date, since {unfetched}.")
    return "\n".join(lines)


def close(tx: Tx, run: Run, interrupted: bool) -> None:
    """A Run has ended, or leaves its branch. Tell the owner what they have not heard."""
    task = tx.get(Task, run.task or 0)
    state = places.incidents(task).get(run.branch, task.git)
    if "head" not in state or task.parent or run.ended_as in _GOES_ON:
        return
    if task.awaits and run.ended_as == "rested":  # the work goes on when its children end
        return
    if state is not task.git:  # the Run was parked while another took over
        if changes := state.get("uncommitted"):
            text = f"Task {task.name} left changes uncommitted on {run.branch}: {changes}."
            tx.add(Notification(text=text, task=task.id), cause=run.id)
        return
    interrupted = interrupted or bool(state.get("unsurveyed"))
    is_news = state.get("told") != _known(state)
    has_commits = state["head"] != state["base"] and not reports_at_its_end(task)
    if (
        interrupted
        or (state.get("uncommitted") and (is_news or state.get("told_in") != run.id))
        or (is_news and (has_commits or state.get("unfetched")))
    ):
        cut = "\nIt was stopped while it worked, so more may be uncommitted." * interrupted
        text = f"Task {task.name}: {tell(tx, task, run.id)}{cut}"
        tx.add(Notification(text=text, task=task.id), cause=run.id)


def _committed(state: dict[str, Any], lead: str) -> str:
    last = f", last “{one_line(state['subject'], 100)}”" if state.get("subject") else ""
    if state.get("pushed") == state["head"]:
        return f"{lead}{last}. It is pushed."
    return f"{lead}{last}. The Task has not pushed that."


def _known(state: dict[str, Any]) -> list[str]:
    return [state.get(key) or "" for key in ("head", "pushed", "uncommitted", "unfetched")]
