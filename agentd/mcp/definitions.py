"""Each tool's definition as it was first seen, or as the owner last approved it."""

import json
from typing import Any

from agentd.mcp.queries import definition_of
from agentd.mcp.rows import Definition
from agentd.store.db import Db, Tx


def spelled(definition: dict[str, Any]) -> str:
    return json.dumps(definition, sort_keys=True, indent=1)


def pin_new(tx: Tx, server: str, tools: dict[str, Any]) -> None:
    for name, definition in tools.items():
        if not definition_of(tx, tool := f"{server}/{name}"):
            tx.add(Definition(tool=tool, text=spelled(definition)), "pinned")


def accept(tx: Tx, tool: str, text: str) -> None:
    if (pinned := definition_of(tx, tool)) and pinned.text != text:
        tx.set(pinned, "its change was approved", text=text)


def change(db: Db, tool: str, text: str) -> str:
    """How `text` differs from what is pinned, as a diff."""
    import difflib

    pinned = definition_of(db, tool)
    sides = (pinned.text.splitlines() if pinned else [], text.splitlines())
    return "\n".join(difflib.unified_diff(*sides, "pinned", "now", lineterm="", n=1))
