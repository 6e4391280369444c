"""Which tools a Run has, how the model sees them, and how its calls are read."""

import inspect
from functools import cache
from typing import Any

from agentd import plugins
from agentd.brain.tools import files, loops, owner, runs, web
from agentd.core.errors import Invalid
from agentd.core.fields import validated
from agentd.core.models import ToolSchema
from agentd.core.nesting import parse_json
from agentd.core.rows import Action, Run
from agentd.core.tools import Tool
from agentd.gate.scope import Scope
from agentd.runtime import Runtime

ToolType = type[Tool[Scope]]

_EVERYWHERE: list[ToolType] = [
    loops.CreateLoop,
    loops.ChangeLoop,
    owner.Control,
    owner.Show,
    owner.RequestGrant,
    loops.ReadEvents,
    files.ReadFile,
    files.WriteFile,
    web.HttpRequest,
]
_IN_CHAT: list[ToolType] = [owner.CreateTask, owner.TellTask]
_IN_TASKS: list[ToolType] = [runs.UpdateTask, runs.Notify, runs.Wait, runs.AskUser, runs.Finish]
# pydantic enforces these anyway, and they would cost tokens in every request.
_UNSAID = {"title", "default", "additionalProperties", "maxLength", "minLength", "maxItems"}
_UNSAID |= {"minItems", "minimum", "maximum"}


def of(runtime: Runtime, run: Run) -> dict[str, ToolType]:
    plugged = [tool for name in plugins.names("tools") for tool in plugins.tools(name)]
    tools: list[ToolType] = [*(_IN_TASKS if run.task else _IN_CHAT), *_EVERYWHERE, *plugged]
    return {tool.tool: tool for tool in tools if tool.available(runtime.settings)}


def schemas(runtime: Runtime, run: Run) -> list[ToolSchema]:
    return [_schema(tool) for tool in of(runtime, run).values()]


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
