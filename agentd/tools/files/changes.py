"""What the tools that change a text file have in common."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath

from agentd.core.effects import Need, Target
from agentd.core.errors import Invalid
from agentd.devices.contract import Stat
from agentd.devices.files import digest
from agentd.gate import undo
from agentd.gate.rows import Original
from agentd.support import charsets, edits
from agentd.support.formats import documents
from agentd.tools.files.base import FileTool
from agentd.tools.scope import Scope


class TextChange(FileTool):
    result_source = "own"

    _found: Stat
    _bytes: bytes  # what the file is to hold

    async def _find(self, call: Scope, hashed: bool = True) -> Stat:
        self._found = await self.stat(call, "write", hashed)
        if self._found.kind == "folder":
            raise Invalid(f"{self._found.path} is a folder")
        return self._found

    def _need(self, verb: str) -> Need:
        found = self._found
        warning = ", which runs code by itself" if found.runs_code else ""
        return Need(
            "change",
            summary=f"{verb} {self.label(found.path)}{warning}",
            targets=(Target("folder", self.label(PurePath(found.path).parent)),),
            always_ask=found.runs_code,
        )

    async def _need_to_replace(self, verb: str, old: bytes, encoding: str) -> Need:
        shown = await asyncio.to_thread(_compared, old, self._bytes, encoding)
        return replace(self._need(verb), detail=shown.diff, brief=shown.words)

    async def _replace(self, call: Scope) -> None:
        """Raises `Conflict` if the file has changed since it was found."""
        runtime, computer, found = call.runtime, self.computer(call), self._found
        after = digest(self._bytes)
        await undo.keep(
            runtime.store, runtime.home, call.action(), computer, self.device, found, after
        )
        await computer.write(call.key, found.path, self._bytes, found.sha256)

    def _refuse_document(self, content: bytes) -> None:
        """`content` may be only the file's start, which does not tell one archive from another."""
        path = PurePath(self._found.path)
        is_archive = content.startswith(b"PK\x03\x04")
        if is_archive or documents.form_of(content) or (content and path.suffix.lower() == ".pdf"):
            raise Invalid(f"{path} cannot be changed as text; {self._instead()}")

    def _instead(self) -> str:
        way = "write a text or CSV file beside it, and tell the owner"
        if self._is_workbook:
            return f"write_file with append adds CSV rows to a workbook that exists. Or {way}"
        return way

    @property
    def _is_workbook(self) -> bool:
        return self._found.path.lower().endswith(".xlsx")

    async def _was_replaced(self, call: Scope, kept: Original) -> bool | None:
        """By the file's hash. None if it is neither what it was nor what it was to become."""
        return {kept.before: False, kept.after: True}.get((await self._find(call)).sha256)


@contextmanager
def letters_checked(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        letter = error.object[error.start]
        raise Invalid(f"{encoding or 'UTF-8'} has no {letter!r}; leave it out") from None


def _compared(old: bytes, new: bytes, encoding: str) -> edits.Comparison:
    before, after = charsets.decode(old, encoding), charsets.decode(new, encoding)
    notes = []
    if not charsets.fits(old, encoding):
        notes.append(f"It saves the file as {encoding}, which it was not.")
    elif charsets.fits(old) and charsets.decode(old) != before:
        before = charsets.decode(old)
        notes.append(f"It changes the encoding from UTF-8 to {encoding}.")
    elif before == after and old != new:
        notes.append("It changes only how the text is encoded.")
    return edits.compare(before, after, notes)
