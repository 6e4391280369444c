"""Adding lines to a file of any size: the bytes, whether they arrived, and taking them out again.

The ledger keeps where the file ended and what was added, and no copy of the file.
"""

import re
from typing import NamedTuple

from agentd.core.errors import Conflict, Invalid, TooLarge
from agentd.devices.contract import Computer, Stat
from agentd.devices.files import MAX_FILE, digest
from agentd.gate.queries import next_original
from agentd.gate.rows import Original
from agentd.store.db import Db
from agentd.support import charsets

MAX_ADDED = 2**20
TAIL = 2**16  # the bytes that show a file's encoding and line ends, and by which its end is known


class Addition(NamedTuple):
    """As in `Original`."""

    lead: bytes
    added: bytes
    before: str


async def plan(computer: Computer, file: Stat, text: str, encoding: str) -> Addition:
    """Raises `UnicodeEncodeError` for a letter that the encoding lacks."""
    head = await computer.read(file.path, (0, 3)) if file.size else b""
    tail = await _before(computer, file.path, file.size)
    mark = charsets.encode("", encoding, like=head)

    def encoded(text: str) -> bytes:
        return charsets.encode(text, encoding, like=head).removeprefix(mark)

    if not (encoding or mark):
        whole_letters = tail.lstrip(bytes(range(0x80, 0xC0))) if file.size > TAIL else tail
        # ASCII is the same in every other charset that has no NUL.
        if b"\0" in tail or not (text.isascii() or charsets.fits(whole_letters)):
            raise Invalid(f"{file.path} is not UTF-8; give its `encoding` ({charsets.LIKELY})")
    ends = [end for end in ("\r\n", "\n", "\r") if encoded(end) in tail] or ["\n"]
    end = max(ends, key=lambda end: tail.rfind(encoded(end)) + len(encoded(end)))
    lines = re.split(r"\r\n|\n|\r", text)
    added = encoded(end.join(lines) + (end if lines[-1] or not text else ""))
    if len(added) > MAX_ADDED:
        raise TooLarge("at most 1 MiB can be appended at once; send it in parts")
    lead = b"" if file.size == len(mark) or tail.endswith(encoded(end)) else encoded(end)
    return Addition(lead, added, digest(tail) if file.kind == "file" else "")


async def happened(db: Db, computer: Computer, kept: Original) -> bool | None:
    """None if the file was rotated or edited since, or holds only the start of the addition."""
    file, start = await computer.stat(kept.path, "write", hashed=False), kept.start or 0
    if file.kind == "absent":
        return None if kept.before else False
    if not await _is_in_place(computer, kept) or file.size - start > MAX_FILE:
        return None
    # Appends take turns, so an equal line beyond the start of the next one is not this one.
    later = next_original(db, kept)
    end = later.start if later and later.start is not None else file.size
    if end < start:
        return None
    since = await computer.read(kept.path, (start, end - start))
    if _find(since, kept):
        return True
    return None if since and (kept.lead + kept.added).startswith(since) else False


async def take_out(computer: Computer, key: str, kept: Original) -> None:
    """Lines that came before and after stay."""
    path, start, whole = kept.path, kept.start or 0, kept.lead + kept.added
    file = await computer.stat(path, "write", hashed=False)
    if file.kind == "absent":
        return
    is_in_place = await _is_in_place(computer, kept)
    if is_in_place and file.size == start + len(whole):
        if kept.before:
            await computer.append(key, path, whole, back=True)
        else:
            await computer.write(key, path, None, digest(whole))
        return
    if file.size > MAX_FILE:
        raise TooLarge(
            f"{path} is larger than 16 MiB, so only its last lines can be taken out; "
            "undo the later ones first"
        )
    content, offset = await computer.read(path), start if is_in_place else 0
    places = _find(content[offset:], kept)
    if not places or (places[1:] and not is_in_place):
        raise Conflict(f"{path} has changed since, and was left as it is")
    at = offset + places[0]
    await computer.write(key, path, content[:at] + content[at + len(kept.added) :], digest(content))


def _find(content: bytes, kept: Original) -> list[int]:
    """The first two places at which the addition stands as whole lines, in any encoding."""
    line_start = rb"(?:\A|(?<=[\r\n])|(?<=[\r\n]\0)|(?<=\xef\xbb\xbf)|(?<=\xff\xfe|\xfe\xff))"
    starts, places, at = re.compile(line_start), list[int](), -1
    while len(places) < 2 and (at := content.find(kept.added, at + 1)) >= 0:
        if starts.match(content, at):
            places.append(at)
    return places


async def _is_in_place(computer: Computer, kept: Original) -> bool:
    """Whether the file still has the bytes that it ended with, where it had them."""
    if not kept.start:
        return True
    return digest(await _before(computer, kept.path, kept.start)) == kept.before


async def _before(computer: Computer, path: str, end: int) -> bytes:
    return await computer.read(path, (max(0, end - TAIL), min(end, TAIL))) if end else b""
