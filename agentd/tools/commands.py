"""Shell commands, always in the sandbox: freely in the workspace, and elsewhere with a yes."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import PurePath
from types import MappingProxyType
from typing import Any

from pydantic import Field

from agentd.core.effects import Need, Target
from agentd.core.errors import Invalid, Permanent, Refused
from agentd.core.tools import Tool, Warned
from agentd.devices import paths, sharing
from agentd.devices.contract import Command, Exit
from agentd.devices.queries import device_named
from agentd.devices.rows import Access, Device
from agentd.devices.sandbox import shell
from agentd.gate import bounds, grants
from agentd.gate.rows import Grant
from agentd.runtime import Runtime
from agentd.store.db import Db
from agentd.store.store import Store
from agentd.store.tables import columns
from agentd.tasks.code import places
from agentd.tasks.rows import Task
from agentd.tasks.workspaces import workspace
from agentd.tools.scope import Scope

WITH_NETWORK = "[network] "  # begins the target of a line that may use the network


class RunCommand(Tool[Scope]):
    """Run a shell line in your sandboxed workspace; shared folders are read-only. With `device`
    it may change that device's exec folders."""

    tool = "run_command"
    on_demand = True
    fills = MappingProxyType({"command": "command"})

    command: str = Field(max_length=shell.LONGEST_LINE, description="for sh")
    device: str | None = Field(None, description="needs approval")
    network: bool = Field(False, description="needs approval")

    _folders: dict[str, Access]
    _grants: set[int]

    @property
    def _line(self) -> str:
        return self.command.strip()

    @property
    def _device(self) -> str:
        return self.device or sharing.LOCAL

    @property
    def _target(self) -> Target:
        return Target("command", WITH_NETWORK * self.network + self._line)

    async def assess(self, call: Scope) -> Need:
        if not self._line or self._line.startswith(WITH_NETWORK):
            raise Invalid("command: write a shell line; for the network, set `network`")
        if self.device and bounds.narrowed(call.runtime.db, call.task, "folders"):
            raise Refused(
                "this Task was given only some folders, so it runs commands in its workspace"
            )
        self._folders = sharing.named(call.runtime.db, self._device).folders
        self._grants = set()
        has_network = call.task and call.task.code.get("network")
        if not (self.device or (self.network and not has_network)):
            return Need("own", f"Run in the workspace: {self._line}")
        self._grants = self._granted(call)
        writable = self._writable() if self.device else ["the workspace"]
        if self.device:  # the Device has the last word on its level
            await sharing.computer_of(call.runtime, self.device).stat(writable[0], "exec")
        where = f"on {self.device}" if self.device else "in the workspace"
        terms = f"It starts in {writable[0]} and may change {', '.join(writable)}."
        if self.network:
            where += ", with the network"
            terms += " It can send what is in the shared folders to any address, private ones too."
        detail = f"{self._line}\n\n{terms}"
        summary, heading = f"Run {where}: {self._line}", f"Run this command {where}"
        return Need("change", summary, detail, (self._target,), state=terms, heading=heading)

    async def perform(self, call: Scope) -> str:
        runtime = call.runtime
        if self.device:
            writable = self._writable()
            command = Command(self._line, writable[0], writable, self.network)
            running = sharing.computer_of(runtime, self.device).run(call.key, command)
        else:
            running = run_in_workspace(runtime, call.task, self._line, network=self.network)

        def allowed() -> bool:
            granted = self._grants <= self._granted(call)
            return granted and _still_shared(runtime.db, self._device, self._folders)

        ended = await _while(runtime.store, allowed, running)
        if call.run.loop and ended.status:  # no model will read the output
            raise Permanent(f"exit status {ended.status}: {ended.output.strip()[-200:]}")
        result = f"Exit status {ended.status}.\n{ended.output}".rstrip()
        return Warned(result) if ended.status else result

    async def reconcile(self, call: Scope) -> bool | None:
        outcome = await sharing.computer_of(call.runtime, self._device).outcome(call.key)
        return None if outcome is None else bool(outcome)

    def _writable(self) -> list[str]:
        if found := sorted(folder for folder, level in self._folders.items() if level == "exec"):
            return found
        raise Refused(
            f"no folder on {self.device} is shared for exec access; leave out `device` to use the "
            f"workspace, or the owner can `agentd device share {self.device} FOLDER --access exec`"
        )

    def _granted(self, call: Scope) -> set[int]:
        given = grants.of(call.runtime.db, call.run.task)
        return {grant.id for grant in given if (grant.kind, grant.name) == self._target}


def require_shell(db: Db, task: Task, check: str) -> None:
    """A check is a command, so writing one takes the right to run commands."""
    if check and not bounds.allows(db, task, "tools", RunCommand.tool):
        raise Refused("check: this Task was not given run_command, so it cannot write a check")


async def run_in_workspace(
    runtime: Runtime,
    task: Task | None,
    line: str,
    variables: Mapping[str, str] | None = None,
    read_only: Sequence[str] = (),
    network: bool = False,
    seconds: float = Command.seconds,
) -> Exit:
    """Run `line` in a Task's sandbox. `read_only` names paths that exist in its workspace."""
    for name in map(PurePath, read_only):
        if name.is_absolute() or ".." in name.parts:
            raise Invalid(f"{name} is not a path inside the workspace")
    toolchains = task.code.get("toolchains", []) if task else []
    computer = sharing.local(runtime, workspace(runtime.home, task), task, toolchains)
    folder = workspace(runtime.home, task).resolve()
    read_only = [*read_only, *(n for n in (task.protect if task else ()) if (folder / n).exists())]
    guarded = [folder / name for name in read_only]
    if task and "head" in task.git:
        tree = places.work_tree(runtime.home, task)
        guarded += [tree.own, tree.objects, folder / ".git"]
        network = network or task.code.get("network", False)
        programs = [*(f"{top}{sub}" for top in toolchains for sub in ("/bin", "")), shell.PATH]
        variables = {"PATH": ":".join(programs), **(variables or {})}
    command = Command(line, str(folder), network=network, seconds=seconds)
    running = computer.run("", command, variables, guarded)
    shared = sharing.named(runtime.db, sharing.LOCAL).folders
    return await _while(
        runtime.store, lambda: _still_shared(runtime.db, sharing.LOCAL, shared), running
    )


def _still_shared(db: Db, name: str, before: Mapping[str, Access]) -> bool:
    device = device_named(db, name)
    now = device.folders if device else {}
    kept = [(PurePath(folder), level) for folder, level in before.items()]
    # A new folder with a lower level, inside an old one, takes something away too.
    narrowed = [(PurePath(f), level) for f in now for level in paths.LEVELS]
    return all(
        paths.allows(now, folder, level)
        for folder, level in kept + narrowed
        if paths.allows(before, folder, level)
    )


async def _while(
    store: Store, allowed: Callable[[], bool], command: Coroutine[Any, Any, Exit]
) -> Exit:
    """End the command as soon as a commit takes away what it relies on."""
    with store.hints.of((*columns(Device, "folders"), *columns(Grant, "revoked"))) as hint:
        running = asyncio.create_task(command)
        running.add_done_callback(lambda _: hint.set())
        try:
            while not running.done() and allowed():
                await hint.wait()
                hint.clear()
        finally:
            running.cancel()
            await asyncio.wait([running])
    if running.cancelled():
        why = "the owner revoked a folder or grant that it had; it may have run in part"
        return Exit(shell.STOPPED, f"[Stopped: {why}.]")
    return running.result()
