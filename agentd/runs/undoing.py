"""Taking an action back: through its own tool if that can, and otherwise from the files kept."""

from agentd import plugins
from agentd.config.preferences import Preference
from agentd.core.effects import Need
from agentd.core.errors import AgentdError, Conflict, Invalid, Refused
from agentd.core.fields import validated
from agentd.core.tools import Tool
from agentd.gate import reversals
from agentd.gate import undo as kept
from agentd.gate.action_queries import changes_to_undo, latest_undoable
from agentd.gate.queries import (
    adjustment_of,
    is_wholly_undone,
    latest_approval,
    undone_by,
    was_undone,
)
from agentd.gate.rows import Action
from agentd.runs import taint
from agentd.runs.attempts import scope_of
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.store.db import Db, Span
from agentd.tasks.rows import Task
from agentd.tools import toolbox
from agentd.tools.owner import Control
from agentd.tools.scope import Scope
from agentd.tools.settings import Configure

MOST_SEARCHED = 500  # changes


async def undo(runtime: Runtime, action: Action, by: int | None = None) -> str:
    """`by` is the call in chat that asked for it."""
    if not (tool := _undoer(action)):
        return await kept.undo(runtime, action, by)
    if was_undone(runtime.db, action.id):
        raise Conflict("it has been undone already")
    scope = scope_of(runtime, runtime.db.get(Run, action.run), action)
    outcome = await validated(tool, toolbox.given_to(tool, action)).undo(scope)
    async with runtime.store.write(by) as tx:
        tx.note(action, "undone")
    return outcome


async def rollback(runtime: Runtime, task: Task) -> tuple[list[str], list[str]]:
    """Undo a Task's changes, newest first. Returns what was undone, and what was not and why."""
    if not task.outcome:
        raise Conflict(f"Task {task.name} has not stopped; `agentd task stop {task.name}` first")
    undone, left = [], []
    for action in standing(runtime.db, task):
        try:
            undone.append(await undo(runtime, action))
        except AgentdError as error:
            left.append(f"{action.summary} (action {action.id}): {error}")
    return undone, left


def standing(db: Db, task: Task) -> list[Action]:
    """Its changes that have not been undone, newest first."""
    return [each for each in changes_to_undo(db, task.id) if not _is_undone(db, each)]


def latest(db: Db, span: Span) -> list[Action]:
    """The changes that can be undone, or have been."""
    return latest_undoable(db, span.before or db.last_entry + 1, [*_undoers()], False, span.most)


def can_undo(db: Db, action: Action) -> bool:
    if action.tool == Configure.tool and not adjustment_of(db, action.id):
        return False
    return bool(_undoer(action) or kept.originals(db, action)) and not _is_undone(db, action)


async def foresee(runtime: Runtime, action: Action) -> str:
    """What undoing it would take away and bring back."""
    if setting := adjustment_of(runtime.db, action.id):
        label = Preference(setting.name, setting.tag).label
        return f"Puts {label} back to {setting.before or 'none'}."
    if _undoer(action):
        asked = latest_approval(runtime.db, action.id)
        return f"Takes back: {action.summary}\n\n{asked.detail if asked else ''}".strip()
    return await reversals.described(runtime, action)


def _is_undone(db: Db, action: Action) -> bool:
    return was_undone(db, action.id) if _undoer(action) else kept.is_put_back(db, action)


def _undoer(action: Action) -> toolbox.ToolType | None:
    if action.state not in ("done", "started", "unknown"):
        return None
    return _undoers().get(action.tool)


def _undoers() -> dict[str, toolbox.ToolType]:
    tools: list[toolbox.ToolType] = [*plugins.tools().usable, Configure]
    return {tool.tool: tool for tool in tools if tool.undo is not Tool.undo}


def or_undo(tool: Tool[Scope]) -> Tool[Scope]:
    """`control` changes only rows, but for this one action."""
    is_undo = isinstance(tool, Control) and tool.action == "undo"
    return Undo(**tool.model_dump(include={"name", "action"})) if is_undo else tool


class Undo(Tool[Scope]):
    """It always asks: the wish may be a stranger's, and "that" may be another change."""

    tool = Control.tool
    result_source = "own"

    name: str
    action: str

    _change: Action

    async def assess(self, call: Scope) -> Need:
        if call.task:
            raise Refused("only the owner's chat may undo")
        self._change = change = self._meant(call)
        when = f"That was done {call.runtime.settings.local(change.created)}."
        detail = f"{when}\n{await foresee(call.runtime, change)}"
        return Need("authority", f"Undo: {change.summary}", detail, state=str(change.id))

    async def perform(self, call: Scope) -> str:
        runtime, change, this = call.runtime, self._change, call.action().id
        if runtime.db.get(Run, change.run).taint:
            async with runtime.store.write(this) as tx:
                taint.add(tx, tx.get(Run, call.run.id), ["the change that was undone"])
        return await undo(runtime, change, this)

    async def reconcile(self, call: Scope) -> bool | None:
        db, change = call.runtime.db, self._meant(call)
        if is_wholly_undone(db, change.id):
            return True
        # A second try could take out a like line, or find a draft gone and call that a failure.
        return False if change.tool == Configure.tool or kept.is_repeatable(db, change) else None

    def _meant(self, call: Scope) -> Action:
        """The latest that fits the name. It stays the same once this call has undone it."""
        db, this, name = call.runtime.db, call.action().id, self.name.strip().casefold()
        words = [] if name in ("last", "latest") else name.split()
        changes = [
            each
            for each in latest_undoable(db, this, [*_undoers()], not words, MOST_SEARCHED)
            if each.tool != Configure.tool or adjustment_of(db, each.id)
            if not is_wholly_undone(db, each.id) or undone_by(db, each.id, this)
        ]
        for with_arguments in (False, True):
            for each in changes:
                said = f"{each.summary} {each.arguments * with_arguments}".casefold()
                if all(word in said for word in words):
                    return each
        raise Invalid(
            f"no such change {'' if words else 'of this chat '}is left to undo; only a file, "
            "draft, event or setting can be, named by words of its line in the history"
        )
