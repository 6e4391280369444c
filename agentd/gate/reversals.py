"""What putting a file or an event back would do, for the owner to read first."""

import asyncio

from agentd.core.errors import AgentdError, Conflict
from agentd.devices import files, sharing
from agentd.gate import undo
from agentd.gate.rows import Action, Original
from agentd.runtime import Runtime
from agentd.support import charsets, edits
from agentd.support.text import printable

LONGEST = 20_000  # characters shown of one file
LARGEST = 2**20  # bytes of a file that is still compared
_CHANGED = "the file was changed again afterwards, and undoing this would lose that"


async def described(runtime: Runtime, action: Action) -> str:
    left = [each for each in undo.originals(runtime.db, action) if not each.undone]
    return printable("\n\n".join([await _of(runtime, action, each) for each in left]))


async def obstacle(runtime: Runtime, action: Action) -> str:
    """Why none of its files can be put back now."""
    left = [each for each in undo.originals(runtime.db, action) if not each.undone]
    found = [await _obstacle(runtime, action, each) for each in left]
    return printable(found[0]) if found and all(found) else ""


async def _obstacle(runtime: Runtime, action: Action, kept: Original) -> str:
    if kept.device.startswith(undo.CALENDAR) or kept.start is not None:
        return ""  # only trying tells
    try:
        now = await undo.computer_of(runtime, action, kept).stat(kept.path, "write")
    except AgentdError as error:
        return str(error)
    return "" if now.sha256 in (kept.after, kept.before) else _CHANGED


async def _of(runtime: Runtime, action: Action, kept: Original) -> str:
    if kept.device.startswith(undo.CALENDAR):
        verb = _verb(kept, "Puts back the earlier version of")
        return f"{verb} the event in calendar {kept.device.removeprefix(undo.CALENDAR)}."
    name = sharing.label(kept.device, kept.path)
    if kept.start is not None:
        return f"Takes this out of {name}:\n{_cut(_added(kept))}"
    lead = f"{_verb(kept, 'Puts back the earlier content of')} {name}."
    try:
        now, then = [await _content(runtime, action, kept, v) for v in (kept.after, kept.before)]
    except AgentdError as error:
        return f"{lead}\nThat is not possible now: {error}."
    if not all(len(each) <= LARGEST and _is_text(each) for each in (now, then)):
        return lead
    compared = await asyncio.to_thread(edits.compare, now.decode(), then.decode())
    return f"{lead}\n{_cut(compared.diff)}"


def _verb(kept: Original, for_a_change: str) -> str:
    if not kept.before:
        return "Removes"
    return for_a_change if kept.after else "Brings back"


async def _content(runtime: Runtime, action: Action, kept: Original, sha256: str) -> bytes:
    """A version that was written over has a copy. The latest is in the file itself."""
    if not sha256:
        return b""
    if (copy := undo.copy_of(runtime.home, sha256)).exists():
        return await asyncio.to_thread(files.read, copy)
    content = await undo.computer_of(runtime, action, kept).read(kept.path)
    if files.digest(content) != sha256:
        raise Conflict(_CHANGED)
    return content


def _is_text(content: bytes) -> bool:
    return b"\0" not in content and charsets.fits(content)


def _added(kept: Original) -> str:
    """The file's encoding is not kept, but a line's end gives UTF-16 away."""
    encoding = {b"\n\0": "utf-16-le", b"\0\n": "utf-16-be"}.get(kept.added[-2:], "utf-8")
    return kept.added.decode(encoding, errors="replace").rstrip()


def _cut(text: str) -> str:
    more = len(text) - LONGEST
    return f"{text[:LONGEST]}\n[And {more:,} more characters.]" if more > 0 else text
