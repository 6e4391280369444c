"""The tools that a Loop's `do` can call."""

from collections.abc import Mapping
from typing import Any

from agentd import plugins
from agentd.core.errors import Invalid
from agentd.core.settings import Settings
from agentd.core.tools import Tool
from agentd.gate import addresses
from agentd.tools import commands, publish, web
from agentd.tools.files import attachments, writing
from agentd.tools.scope import Scope

_BUILT_IN: list[type[Tool[Scope]]] = [
    web.HttpRequest,
    writing.WriteFile,
    commands.RunCommand,
    attachments.SaveAttachment,
    publish.Publish,
]


def tools(settings: Settings) -> dict[str, type[Tool[Scope]]]:
    offered: list[type[Tool[Scope]]] = [*_BUILT_IN, *plugins.tools_for(settings).usable]
    return {each.tool: each for each in offered if each.fills and each.available(settings)}


def tool(settings: Settings, name: str) -> type[Tool[Scope]]:
    if name not in (usable := tools(settings)):
        raise Invalid(
            f"do: {name!r} is no tool that it can call, or it needs a mail account; "
            f"use one of {', '.join(sorted(usable))}"
        )
    return usable[name]


def fixed_hosts(tool: type[Tool[Scope]], arguments: Mapping[str, Any]) -> list[str]:
    """Those that the owner wrote or approved, which may be private. No template can choose one."""
    fixed = (value for name, value in arguments.items() if tool.fills.get(name, "url") == "url")
    return [addresses.host_of(value) for value in fixed if isinstance(value, str)]
