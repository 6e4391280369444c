"""Files that the owner sends in chat. They are kept as they came, and pictures are shown too."""

import re
import uuid
from collections.abc import Sequence
from hashlib import sha256
from pathlib import PurePath
from typing import NamedTuple

from agentd.core.channels import File
from agentd.core.errors import AgentdError
from agentd.core.tools import Image
from agentd.devices import sharing
from agentd.devices.paths import is_credential
from agentd.runtime import Runtime
from agentd.support.formats import pictures
from agentd.tasks.workspaces import workspace

MOST_FILES = 10  # in one message
SAVED = "A file came, and is at "
NOT_SAVED = "A file came, but was not saved: "


class Arrived(NamedTuple):
    note: str  # what became of the file, for the model
    images: Sequence[Image] = ()
    sound: File | None = None  # to be transcribed


async def keep(runtime: Runtime, file: File) -> Arrived:
    """Put it in the chat's workspace, and say where."""
    path = await _save(runtime, file)
    note = f"{SAVED}{path}"
    if not pictures.is_picture(file.content):
        return Arrived(note)
    try:
        about, images = await pictures.shown("it", file.content)
    except AgentdError as error:
        return Arrived(f"{note} but cannot be shown: {error}")
    return Arrived(f"{note} ({about})", images)


async def _save(runtime: Runtime, file: File) -> str:
    """It keeps its name, under which it may be mailed or filed, and replaces no other file.

    A phone may call every photo image.jpg, so a later one of a name gets a folder of its own.
    """
    folder = workspace(runtime.home, None)
    computer = sharing.local(runtime, folder)
    name = re.sub(r"[^\w.-]+", "_", PurePath(file.name).name[-100:]).lstrip(".") or "file"
    if is_credential(f"/{name}"):  # no tool would open it
        name = f"_{name}"
    digest, key = sha256(file.content).hexdigest(), uuid.uuid4().hex
    for place in ("", digest[:6], key):
        path = PurePath("received", place, name)
        found = await computer.stat(str(folder / path), "write")
        if found.kind == "absent":
            await computer.write(key, found.path, file.content, found.sha256)
            break
        if found.sha256 == digest:  # it came before, or before a crash
            break
    return str(path)
