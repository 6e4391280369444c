"""What a file or a calendar held before each write, and putting it back."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

from agentd.calendars.accounts import connector
from agentd.calendars.contract import Edit, Write
from agentd.config.home import Home
from agentd.core.effects import file_trace
from agentd.core.errors import AgentdError, Conflict
from agentd.devices import files, sharing
from agentd.devices.contract import Computer, Stat
from agentd.gate import appends
from agentd.gate.queries import copies_in_use, originals_of
from agentd.gate.rows import Action, Original
from agentd.runtime import Runtime
from agentd.store.db import Db
from agentd.store.store import Store
from agentd.tasks.rows import Task
from agentd.tasks.workspaces import workspace

CALENDAR = "calendar:"  # before an account's name, where a file's original has its Device
_TURNS: WeakKeyDictionary[Store, asyncio.Lock] = WeakKeyDictionary()


def _turn(store: Store) -> asyncio.Lock:
    """A copy is written before its row, and must not be taken for a spent one in between."""
    return _TURNS.setdefault(store, asyncio.Lock())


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
    content = await computer.read(file.path) if file.sha256 else b""
    if file.sha256 and files.digest(content) != file.sha256:
        raise Conflict(f"{file.path} has changed since, and was left as it is")
    original = Original(
        action=action.id,
        device=device,
        path=file.path,
        before=file.sha256,
        after=after,
        trace=file_trace(file.path, after),
        trace_before=file_trace(file.path, file.sha256),
    )
    async with _turn(store):
        if file.sha256:
            await asyncio.to_thread(files.replace, copy_of(home, file.sha256), content)
        async with store.write(action.id) as tx:
            tx.add(original, "kept for undo")


async def keep_events(runtime: Runtime, action: Action, writes: Sequence[Write]) -> None:
    """Both versions are kept, since a server respells what it is sent."""
    async with _turn(runtime.store):
        kept = [
            Original(
                action=action.id,
                device=CALENDAR + write.edit.account,
                path=write.edit.url,
                before=await _keep_text(runtime.home, write.edit.before),
                after=await _keep_text(runtime.home, write.edit.after),
                trace=write.trace,
                trace_before=write.trace_before,
            )
            for write in writes
        ]
        async with runtime.store.write(action.id) as tx:
            for original in kept:
                tx.add(original, "kept for undo")


async def prune(runtime: Runtime) -> None:
    """Remove the copies that no row refers to any more."""

    def remove_all_but(used: set[str]) -> None:
        for copy in copy_of(runtime.home, "").glob("?" * 64):
            if copy.name not in used:
                copy.unlink(missing_ok=True)

    async with _turn(runtime.store):
        await runtime.store.flush()
        await asyncio.to_thread(remove_all_but, copies_in_use(runtime.db))


async def _keep_text(home: Home, text: str) -> str:
    if sha256 := text and files.digest(text.encode()):
        await asyncio.to_thread(files.replace, copy_of(home, sha256), text.encode())
    return sha256


async def kept_events(runtime: Runtime, action: Action) -> list[Edit]:
    kept = originals_of(runtime.db, action.id)
    return [await asyncio.to_thread(_edit, runtime.home, each) for each in kept]


def _edit(home: Home, original: Original) -> Edit:
    versions = original.before, original.after
    before, after = (files.read(copy_of(home, each)).decode() if each else "" for each in versions)
    return Edit(original.device.removeprefix(CALENDAR), original.path, before, after)


async def undo(runtime: Runtime, action: Action, by: int | None) -> str:
    if not (kept := originals(runtime.db, action)):
        raise Conflict("only a file, an event or a setting can be put back, and a draft removed")
    if all(original.undone for original in kept):
        raise Conflict("it has been undone already")
    if kept[0].device.startswith(CALENDAR):
        return await _put_events_back(runtime, action, by)
    undone, errors = [], []
    # A moved file comes back first, and its copy stays unless it does.
    for original in sorted(kept, key=lambda original: bool(original.after)):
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
    computer = computer_of(runtime, action, original)
    key = f"undo-{action.key}-{original.id}-{runtime.now().timestamp()}"
    verb = "Restored" if original.before else "Removed"
    if original.start is not None:
        verb = "Took what was added out of"
        await appends.take_out(computer, key, original)
    # If it holds the earlier content already, an undo was interrupted or the owner came first.
    elif (await computer.stat(original.path, "write")).sha256 != original.before:
        content = None
        if original.before:
            content = await asyncio.to_thread(files.read, copy_of(runtime.home, original.before))
        await computer.write(key, original.path, content, original.after)
    async with runtime.store.write(by) as tx:
        tx.set(original, undone=True)
        tx.note(action, "undone")
    return f"{verb} {sharing.label(original.device, original.path)}"


def computer_of(runtime: Runtime, action: Action, original: Original) -> Computer:
    task = runtime.db.get(Task, action.task) if action.task else None
    return sharing.computer_of(runtime, original.device, workspace(runtime.home, task))


def is_put_back(db: Db, action: Action) -> bool:
    kept = originals(db, action)
    return bool(kept) and all(original.undone for original in kept)


def is_repeatable(db: Db, action: Action) -> bool:
    """Whether it wrote only whole files, which can be put back twice without harm."""
    whole = [o.start is None and not o.device.startswith(CALENDAR) for o in originals(db, action)]
    return bool(whole) and all(whole)


def originals(db: Db, action: Action) -> list[Original]:
    return originals_of(db, action.id) if action.state in ("done", "started", "unknown") else []


def copy_of(home: Home, sha256: str) -> Path:
    return home.data.resolve() / "undo" / sha256
