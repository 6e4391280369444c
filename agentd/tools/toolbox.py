"""Which tools a Run has, and how its calls are read."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agentd import plugins
from agentd.core.effects import Need
from agentd.core.errors import Invalid
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.core.tools import Tool
from agentd.gate import bounds
from agentd.gate.action_queries import actions_of, actions_page
from agentd.gate.rows import Action
from agentd.messaging import alarms
from agentd.messaging.queries import alarms_matching
from agentd.models.contract import ToolSchema
from agentd.runs.queries import opening_of
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.store.db import Db, Span, Tx
from agentd.support.bounded_json import parse_json
from agentd.support.text import one_line
from agentd.tasks.rows import Task
from agentd.tools import (
    calendars,
    commands,
    events,
    history,
    loops,
    mcp,
    memory,
    owner,
    publish,
    schemas,
    skills,
    unattended,
    web,
)
from agentd.tools.files import attachments, editing, reading, sending, writing
from agentd.tools.scope import RowTool, Scope
from agentd.tools.settings import Configure
from agentd.watch.event_queries import events_of
from agentd.watch.queries import has_judged_loop, live_loops_of_kind

ToolType = type[Tool[Scope]]


class LoadTools(RowTool):
    """Make more tools callable:"""

    tool = "load_tools"

    async def assess(self, call: Scope) -> Need:
        return Need("read")

    def apply(self, tx: Tx, call: Scope) -> str:
        return "Loaded."


_MCP: list[ToolType] = [mcp.McpTools, mcp.McpCall]
# A small model favours the tools that it has read last, so those most often right come last.
_EVERYWHERE: list[ToolType] = [
    LoadTools,
    events.ReadEvents,
    events.Look,
    reading.ReadFile,
    reading.SearchFiles,
    writing.WriteFile,
    editing.EditFile,
    attachments.SaveAttachment,
    calendars.ReadCalendar,
    calendars.WriteCalendar,
    publish.Publish,
    sending.SendFile,
    commands.RunCommand,
    web.HttpRequest,
    memory.Remember,
    memory.Recall,
    history.History,
    *_MCP,
]
_FOR_SET_UP: list[ToolType] = [
    owner.RequestGrant,
    owner.Show,
    loops.ChangeLoop,
    owner.Control,
    loops.CreateLoop,
]
_IN_CHAT: list[ToolType] = [
    Configure,
    events.NotRelevant,
    owner.TellTask,
    owner.CreateTask,
    *_FOR_SET_UP,
]
_READING: list[ToolType] = [
    reading.ReadFile,
    reading.SearchFiles,
    events.ReadEvents,
    web.HttpRequest,
]
# A Loop can reach any account or folder, so a Task that was given only some has none.
# Nor has it the past, which quotes them.
_UNBOUNDED: list[ToolType] = [
    *_FOR_SET_UP,
    events.ReadEvents,
    events.Look,
    *_MCP,
    memory.Recall,
    history.History,
]
_NEEDING: dict[ToolType, Callable[[Db], object]] = {
    publish.Publish: lambda db: live_loops_of_kind(db, "mqtt"),
    events.NotRelevant: has_judged_loop,
}


def of(runtime: Runtime, run: Run) -> dict[str, ToolType]:
    db, settings = runtime.db, runtime.settings
    if run.loop:
        return unattended.tools(settings)
    plugged = plugins.tools_for(settings).usable
    tools: list[ToolType] = [*plugged, *_EVERYWHERE, *skills.tools(runtime.home)]
    tools = _in_task(db, run, db.get(Task, run.task), tools) if run.task else tools + _IN_CHAT
    idle = _idle(db, run)
    return {tool.tool: tool for tool in tools if tool.available(settings) and tool not in idle}


def _in_task(db: Db, run: Run, task: Task, common: list[ToolType]) -> list[ToolType]:
    from agentd.tools import for_tasks

    if run.role == "evaluator":
        tools = [*for_tasks.EVALUATING, *_READING]
    elif task.role == "planner":  # no work is done before there is a contract
        tools = [*for_tasks.PLANNING, *_READING]
    else:
        tools = [*common, *for_tasks.for_code(task), *_FOR_SET_UP, *for_tasks.WORKING]
    if task.parent:
        if any(bounds.narrowed(db, task, what) for what in ("accounts", "folders")):
            tools = [tool for tool in tools if tool not in _UNBOUNDED]
        if bounds.narrowed(db, task, "tools"):
            always = [LoadTools, *for_tasks.essential(task)]
            tools = [t for t in tools if t in always or bounds.allows(db, task, "tools", t.tool)]
    return tools


def _idle(db: Db, run: Run) -> list[ToolType]:
    """Those that had nothing to work on when the Run began."""
    if opening := opening_of(db, run.id):
        return [tool for tool in _NEEDING if tool.tool not in opening.tools]
    return [tool for tool, is_there in _NEEDING.items() if not is_there(db)]


def report_broken(tx: Tx, settings: Settings) -> None:
    """Have an alarm for each plug-in whose tools are missing, and for no other."""
    errors = plugins.tools_for(settings).broken
    broken = {alarms.of_plugin(name): name for name in errors}
    for alarm in alarms_matching(tx, alarms.of_plugin("*")):
        if alarm.key not in broken:
            alarms.clear(tx, alarm.key)
    for key, name in broken.items():
        why = one_line(errors[name], 300)
        fix = "Mend or uninstall it, then restart agentd."
        alarms.sound(
            tx, key, f"The plug-in {name} cannot be loaded ({why}), so its tools are missing. {fix}"
        )


def lean(db: Db, run: Run, tools: dict[str, ToolType]) -> list[ToolSchema]:
    """For a small model. Of the tools that it seldom needs, it is at first told only the names.

    A Task is shown those that it has used lately.
    """
    tools = dict(tools)
    loads = tools.pop(LoadTools.tool, None)
    if run.task is None:
        later = [name for name, tool in tools.items() if tool.on_demand]
    elif loads and run.role == "main" and _is_routine(db, run):
        from agentd.tools.for_tasks import LONG_WORK

        used = {a.tool for a in actions_page(db, Span(50, run.id), run.task)}
        seldom = [*_FOR_SET_UP, *LONG_WORK, *(t for t in tools.values() if t.on_demand)]
        later = [name for name, tool in tools.items() if tool in seldom and name not in used]
    else:
        later = []
    if not later or {LoadTools.tool, *later} & {a.tool for a in actions_of(db, run.id)}:
        return [schemas.lean(tool) for tool in tools.values()]
    loader = schemas.lean(LoadTools)
    loader = replace(loader, description=f"{loader.description} {', '.join(later)}")
    return [loader, *(schemas.lean(tool) for name, tool in tools.items() if name not in later)]


def _is_routine(db: Db, run: Run) -> bool:
    """An event or a timer woke it, so it seldom has anything to set up."""
    return run.timed or bool(events_of(db, run.id, 1))


def ends_run(name: str) -> bool:
    from agentd.tools.for_tasks import ENDINGS, EVALUATING

    return any(name == tool.tool for tool in (*ENDINGS, *EVALUATING))


def parse(runtime: Runtime, run: Run, action: Action) -> Tool[Scope]:
    """Arguments are validated, never repaired: the model is told what is wrong and tries again."""
    tools = of(runtime, run)
    if action.tool not in tools:
        raise Invalid(f"there is no tool {action.tool!r} here; use one of {', '.join(tools)}")
    tool = tools[action.tool]
    given = given_to(tool, action)
    if unknown := [name for name in given if name not in tool.model_fields]:
        takes = ", ".join(schemas.full(tool).parameters["properties"]) or "no arguments"
        raise Invalid(f"{', '.join(unknown)}: unknown key; {action.tool} takes {takes}")
    return validated(tool, given)


def given_to(tool: ToolType, action: Action) -> dict[str, Any]:
    # Models write null for what they mean to leave out.
    given = {name: value for name, value in arguments_of(action).items() if value is not None}
    return schemas.decoded(tool, given)


def arguments_of(action: Action) -> dict[str, Any]:
    arguments = parse_json(action.arguments or "{}")
    if not isinstance(arguments, dict):
        raise Invalid("the arguments must be a JSON object")
    return arguments
