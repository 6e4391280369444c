"""Routes that put files back, and that hand a Task over."""

import asyncio
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

from agentd.api import views
from agentd.api.routing import Json, route
from agentd.core.errors import AgentdError, Transient
from agentd.core.rows import Action, Approval, Loop, Notification, Run, Task
from agentd.core.text import printable
from agentd.gate import undo
from agentd.gate.scope import workspace
from agentd.hands import files
from agentd.runtime import Runtime


@route("POST", "/actions/{id}/undo")
async def undo_action(runtime: Runtime, id: int) -> Json:
    return {"undone": [await undo.undo(runtime, runtime.db.get(Action, id))], "left": []}


@route("POST", "/tasks/{name}/rollback")
async def roll_task_back(runtime: Runtime, name: str) -> Json:
    undone, left = await undo.rollback(runtime, runtime.db.named(Task, name))
    return {"undone": undone, "left": left}


@route("POST", "/tasks/{name}/export")
async def export_task(runtime: Runtime, name: str) -> Json:
    db = runtime.db
    task = db.named(Task, name)
    mine = ("task = ? ORDER BY id", task.id)
    record = {
        "task": views.task(runtime, db, task),
        "loops": [{"name": row.name, "watching": row.watching} for row in db.all(Loop, *mine)],
        "runs": [views.run(runtime, db, row) for row in db.all(Run, *mine)],
        "actions": [views.action(runtime, db, row) for row in db.all(Action, *mine)],
        "approvals": [views.approval(runtime, db, row) for row in db.all(Approval, *mine)],
        "notifications": [row.text for row in db.all(Notification, *mine)],
    }
    archive = runtime.home.cache / f"task-{task.id}-{os.urandom(4).hex()}.zip"
    folder = workspace(runtime, task).resolve()
    try:
        left_out = await asyncio.to_thread(_pack, archive, record, folder, runtime.secrets.scrub)
    except OSError as error:
        archive.unlink(missing_ok=True)
        raise Transient(f"cannot write {archive}: {error.strerror}") from None
    return {"file": str(archive), "left_out": left_out}


def _pack(archive: Path, record: Json, folder: Path, scrub: Callable[[str], str]) -> list[str]:
    """Returns what was left out: links, which could lead anywhere, and unreadable files."""
    left_out = []
    archive.parent.mkdir(parents=True, exist_ok=True)
    archive.touch(mode=0o600)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        text = json.dumps(record, indent=2, ensure_ascii=False, default=str)
        packed.writestr("record.json", printable(scrub(text)))
        for path, kind in files.walk(folder, lambda _: True):
            if kind == "folder":
                continue
            name = printable(str(path.relative_to(folder)))
            try:
                text = scrub(files.read(path).decode(errors="surrogateescape"))
            except AgentdError as error:
                left_out.append(printable(str(error)))
            else:
                packed.writestr(f"workspace/{name}", text.encode(errors="surrogateescape"))
    return left_out
