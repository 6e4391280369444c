"""What the tools for files have in common: a path on a Device, and the right to use it."""

import asyncio
import re
from pathlib import Path, PurePath
from typing import Annotated
from weakref import WeakValueDictionary

from pydantic import AfterValidator, Field

from agentd.core.errors import Refused
from agentd.core.tools import Tool
from agentd.devices import sharing
from agentd.devices.contract import Computer, Stat
from agentd.devices.paths import allows
from agentd.support import charsets
from agentd.tasks.queries import relative_named
from agentd.tasks.workspaces import workspace
from agentd.tools.scope import Scope

EXAMPLES = "such as windows-1252, windows-1251 or shift_jis"
_REMOTE = re.compile(r"([\w-]+):([/~].*)")
_TURNS: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


def _known(label: str) -> str:
    if label and not charsets.codec(label):
        raise ValueError(f"use a charset's name on the web, {EXAMPLES}")
    return label


Encoding = Annotated[str, AfterValidator(_known), Field(description="if not UTF-8")]


class FileTool(Tool[Scope]):
    path: str = Field(description="absolute or in workspace")
    device: str = Field(sharing.LOCAL, description="default local")

    def computer(self, call: Scope) -> Computer:
        return sharing.computer_of(call.runtime, self.device, self._place(call)[0], call.task)

    def _place(self, call: Scope) -> tuple[Path, str]:
        """A workspace and a path in it. `@NAME/` is that of a child, or of an earlier sibling."""
        name, _, rest = self.path.partition("/")
        if not (call.task and name.startswith("@")):
            return call.workspace, self.path
        other = relative_named(call.runtime.db, call.task, name[1:])
        return (workspace(call.runtime.home, other), rest) if other else (call.workspace, self.path)

    async def stat(self, call: Scope, access: str, hashed: bool = True) -> Stat:
        computer, (folder, path) = self.computer(call), self._place(call)
        if self.device == sharing.LOCAL:
            if access != "read" and folder != call.workspace:
                raise Refused("another Task's files can only be read")
            whole = path if path[:1] == "~" else str(folder / path)
            return await computer.stat(whole, access, hashed)
        found = await computer.stat(self.path, access, hashed)
        its_own = sharing.open_to(call.runtime.db, self.device, call.task)
        if not allows(its_own, PurePath(found.path), "read"):
            raise Refused(f"{self.label(found.path)} is not among this Task's folders")
        return found

    def label(self, path: object) -> str:
        return sharing.label(self.device, str(path))

    def is_own(self, call: Scope, path: PurePath) -> bool:
        """Whether a write to the real `path` is within the workspace. Raises if it is protected."""
        if self.device != sharing.LOCAL or not path.is_relative_to(call.workspace.resolve()):
            return False
        protected = call.task.protect if call.task else []
        if any(path.is_relative_to((call.workspace / name).resolve()) for name in protected):
            raise Refused("the Task's check relies on that file, so it is protected")
        return True

    def turn(self, path: str) -> asyncio.Lock:
        """For a change that depends on what it first reads at the real `path`."""
        return _TURNS.setdefault(self.label(path), asyncio.Lock())


def located(path: str) -> FileTool:
    """A path on another Device is `NAME:/path`."""
    found = _REMOTE.fullmatch(path)
    return FileTool(device=found[1], path=found[2]) if found else FileTool(path=path)
