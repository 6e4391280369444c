"""What a file or a calendar held before each write, and putting it back."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from agentd.calendars.accounts import connector
from agentd.calendars.contract import Edit, Write
from agentd.config.home import Home
from agentd.core.effects import file_trace
from agentd.core.errors import AgentdError, Conflict
from agentd.devices import files, sharing
from agentd.devices.contract import Computer, Stat
from agentd.gate import appends
from agentd.gate.queries import originals_of
from agentd.gate.rows import Action, Original
from agentd.runtime import Runtime
from agentd.store.db import Db
from agentd.store.store import Store
from agentd.tasks.rows import Task
from agentd.tasks.workspaces import workspace

_CALENDAR = "calendar:"  # before an account's name, where a file's original has its Device


async def keep(
    store: Store,
    home: Home,
    action: Action,
    computer: Computer,
    device: str,
    file: Stat,
    after: str,
) -> None:
    """Call this before the write, so that a crash cannot lose the earlier content."""
    if file.sha256:
        content = await computer.read(file.path)
        if files.digest(content) != file.sha256:
            raise Conflict(f"{file.path} has changed since, and was left as it is")
        await asyncio.to_thread(files.replace, _copy(home, file.sha256), content)

    original = Original(
        action=action.id,
        device=device,
        path=file.path,
        before=file.sha256,
        after=after,
        trace=file_trace(file.path, after),
        trace_before=file_trace(file.path, file.sha256),
    )
    async with store.write(action.id) as tx:
        tx.add(original, "kept for undo")


async def keep_events(runtime: Runtime, action: Action, writes: Sequence[Write]) -> None:
    """Both versions are kept, since a server respells what it is sent."""
    originals = [
        Original(
            action=action.id,
            device=_CALENDAR + write.edit.account,
            path=write.edit.url,
            before=await _keep_text(runtime.home, write.edit.before),
            after=await _keep_text(runtime.home, write.edit.after),
            trace=write.trace,
            trace_before=write.trace_before,
        )
        for write in writes
    ]
    async with runtime.store.write(action.id) as tx:
        for original in originals:
            tx.add(original, "kept for undo")


async def _keep_text(home: Home, text: str) -> str:
    if sha256 := text and files.digest(text.encode()):
        await asyncio.to_thread(files.replace, _copy(home, sha256), text.encode())
    return sha256


async def kept_events(runtime: Runtime, action: Action) -> list[Edit]:
    originals = originals_of(runtime.db, action.id)
    return [await asyncio.to_thread(_edit, runtime.home, each) for each in originals]


def _edit(home: Home, original: Original) -> Edit:
    versions = original.before, original.after
    before, after = (files.read(_copy(home, each)).decode() if each else "" for each in versions)
    return Edit(original.device.removeprefix(_CALENDAR), original.path, before, after)


async def undo(runtime: Runtime, action: Action, by: int | None) -> str:
    if not (originals := _originals(runtime.db, action)):
        raise Conflict("only a file, an event or a setting can be put back, and a draft removed")
    if all(original.undone for original in originals):
        raise Conflict("it has been undone already")
    if originals[0].device.startswith(_CALENDAR):
        return await _put_events_back(runtime, action, by)
    undone, errors = [], []
    # A moved file comes back first, and its copy stays unless it does.
    for original in sorted(originals, key=lambda original: bool(original.after)):
        try:
            if not original.undone:
                undone.append(await _put_back(runtime, action, original, by))
        except AgentdError as error:
            errors.append(error)
            if not original.after:
                break
    if errors:
        errors[0].args = ("; ".join([*map(str, errors), *undone]),)
        raise errors[0]
    return "; ".join(undone)


async def _put_events_back(runtime: Runtime, action: Action, by: int | None) -> str:
    await connector().put_back(runtime.services(), await kept_events(runtime, action))
    async with runtime.store.write(by) as tx:
        for original in originals_of(tx, action.id):
            tx.set(original, undone=True)
        tx.note(action, "undone")
    return f"Undone: {action.summary}"


async def _put_back(runtime: Runtime, action: Action, original: Original, by: int | None) -> str:
    task = runtime.db.get(Task, action.task) if action.task else None
    computer = sharing.computer_of(runtime, original.device, workspace(runtime.home, task))
    key = f"undo-{action.key}-{original.id}-{runtime.now().timestamp()}"
    verb = "Restored" if original.before else "Removed"
    if original.start is not None:
        verb = "Took what was added out of"
        await appends.take_out(computer, key, original)
    # If it holds the earlier content already, an undo was interrupted or the owner came first.
    elif (await computer.stat(original.path, "write")).sha256 != original.before:
        content = None
        if original.before:
            content = await asyncio.to_thread(files.read, _copy(runtime.home, original.before))
        await computer.write(key, original.path, content, original.after)
    async with runtime.store.write(by) as tx:
        tx.set(original, undone=True)
        tx.note(action, "undone")
    return f"{verb} {sharing.label(original.device, original.path)}"


def is_put_back(db: Db, action: Action) -> bool:
    originals = _originals(db, action)
    return bool(originals) and all(original.undone for original in originals)


def is_repeatable(db: Db, action: Action) -> bool:
    """Whether it wrote only whole files, which can be put back twice without harm."""
    whole = [o.start is None and not o.device.startswith(_CALENDAR) for o in _originals(db, action)]
    return bool(whole) and all(whole)


def _originals(db: Db, action: Action) -> list[Original]:
    return originals_of(db, action.id) if action.state in ("done", "started", "unknown") else []


def _copy(home: Home, sha256: str) -> Path:
    return home.data.resolve() / "undo" / sha256
