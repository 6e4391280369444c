"""The operations that make Tasks and Loops match a document, and that export them."""

import asyncio
import os
from datetime import datetime

from agentd.config.home import Home
from agentd.core.errors import Transient
from agentd.core.settings import Settings
from agentd.documents import exporting
from agentd.documents.views import AppliedView, Document
from agentd.maintenance.operations import ArchiveView
from agentd.operation import operation
from agentd.runtime import Runtime
from agentd.secrets.store import Secrets
from agentd.store.db import Db
from agentd.tasks.rows import Task
from agentd.tasks.workspaces import workspace


@operation("GET", "/export", "The open Tasks and live Loops")
def export(db: Db, now: datetime, secrets: Secrets) -> exporting.ExportView:
    """The open Tasks and live Loops, as `POST /apply` takes them."""
    return exporting.document(db, now, secrets.scrub)


@operation("POST", "/tasks/{name}/export", "Pack a Task's record and workspace into a ZIP file")
async def export_task(
    db: Db, settings: Settings, home: Home, secrets: Secrets, name: str
) -> ArchiveView:
    task = db.named(Task, name)
    record = exporting.record(db, settings, home, task)
    archive = home.cache / f"task-{task.id}-{os.urandom(4).hex()}.zip"
    folder = workspace(home, task).resolve()
    try:
        left_out = await asyncio.to_thread(exporting.pack, archive, record, folder, secrets.scrub)
    except OSError as error:
        archive.unlink(missing_ok=True)
        raise Transient(f"cannot write {archive}: {error.strerror}") from None
    return {"file": str(archive), "left_out": left_out}


@operation("POST", "/apply", "Create or update Tasks and Loops, all or none")
async def apply(runtime: Runtime, given: Document) -> list[AppliedView]:
    """All or nothing. A dry run contacts no source."""
    from agentd.documents import applying

    return await applying.apply(runtime, given)
