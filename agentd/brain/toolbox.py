"""Which tools a Run has, how the model sees them, and how its calls are read."""

import inspect
from dataclasses import replace
from functools import cache
from typing import Any

from agentd import plugins
from agentd.brain.tools import commands, events, files, loops, mcp, owner, runs, web
from agentd.core.effects import Need
from agentd.core.errors import Invalid
from agentd.core.fields import validated
from agentd.core.models import ToolSchema
from agentd.core.nesting import parse_json
from agentd.core.rows import Action, Event, Run
from agentd.core.tools import Tool
from agentd.gate.scope import RowTool, Scope
from agentd.runtime import Runtime
from agentd.store.db import Tx

ToolType = type[Tool[Scope]]


class LoadTools(RowTool):
    """Make more tools callable:"""

    tool = "load_tools"

    async def assess(self, call: Scope) -> Need:
        return Need("read")

    def apply(self, tx: Tx, call: Scope) -> str:
        return "Loaded."


_FOR_SET_UP: list[ToolType] = [
    loops.CreateLoop,
    loops.ChangeLoop,
    owner.Control,
    owner.Show,
    owner.RequestGrant,
]
_EVERYWHERE: list[ToolType] = [
    *_FOR_SET_UP,
    LoadTools,
    events.ReadEvents,
    events.Look,
    files.ReadFile,
    files.SearchFiles,
    files.WriteFile,
    commands.RunCommand,
    web.HttpRequest,
    *mcp.TOOLS,
]
_IN_CHAT: list[ToolType] = [owner.CreateTask, owner.TellTask, events.NotRelevant]
_IN_TASKS: list[ToolType] = [runs.UpdateTask, runs.Notify, runs.Wait, runs.AskUser, runs.Finish]
# pydantic enforces these anyway, and they would cost tokens in every request.
_UNSAID = {"title", "default", "additionalProperties", "maxLength", "minLength", "maxItems"}
_UNSAID |= {"minItems", "minimum", "maximum"}


def of(runtime: Runtime, run: Run) -> dict[str, ToolType]:
    plugged = [tool for name in plugins.names("tools") for tool in plugins.tools(name)]
    tools: list[ToolType] = [*(_IN_TASKS if run.task else _IN_CHAT), *_EVERYWHERE, *plugged]
    return {tool.tool: tool for tool in tools if tool.available(runtime.settings)}


def schemas(runtime: Runtime, run: Run) -> list[ToolSchema]:
    """A Run starts small: of the tools that it seldom needs, it is told only the names."""
    db, tools = runtime.db, of(runtime, run)
    del tools[LoadTools.tool]
    if run.task is None:
        later = [name for name, tool in tools.items() if tool.on_demand]
    elif db.find(Event, "delivery = ?", run.id):  # most wakes only deal with their events
        later = [name for name, tool in tools.items() if tool in _FOR_SET_UP]
    else:
        later = []
    if not later or {LoadTools.tool, *later} & {a.tool for a in db.all(Action, "run = ?", run.id)}:
        return [_schema(tool) for tool in tools.values()]
    loader = _schema(LoadTools)
    loader = replace(loader, description=f"{loader.description} {', '.join(later)}")
    return [*(_schema(tool) for name, tool in tools.items() if name not in later), loader]


def ends_run(name: str) -> bool:
    return name in (runs.Wait.tool, runs.AskUser.tool, runs.Finish.tool)


def parse(runtime: Runtime, run: Run, action: Action) -> Tool[Scope]:
    """Arguments are validated, never repaired: the model is told what is wrong and tries again."""
    tools = of(runtime, run)
    if action.tool not in tools:
        raise Invalid(f"there is no tool {action.tool!r} here; use one of {', '.join(tools)}")
    # Models write null for what they mean to leave out.
    given = {name: value for name, value in arguments_of(action).items() if value is not None}
    return validated(tools[action.tool], given)


def arguments_of(action: Action) -> dict[str, Any]:
    arguments = parse_json(action.arguments or "{}")
    if not isinstance(arguments, dict):
        raise Invalid("the arguments must be a JSON object")
    return arguments


@cache
def _schema(tool: ToolType) -> ToolSchema:
    parameters = _lean(tool.model_json_schema())
    parameters.pop("description", None)
    return ToolSchema(tool.tool, " ".join(inspect.cleandoc(tool.__doc__ or "").split()), parameters)


def _lean(schema: dict[str, Any]) -> dict[str, Any]:
    options = [option for option in schema.get("anyOf", []) if option != {"type": "null"}]
    if len(options) == 1:
        schema = options[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    lean = {key: value for key, value in schema.items() if key not in _UNSAID}
    if "items" in lean:
        lean["items"] = _lean(lean["items"])
    if "properties" in lean:
        lean["properties"] = {name: _lean(field) for name, field in lean["properties"].items()}
    return lean
