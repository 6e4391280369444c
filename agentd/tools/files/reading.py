"""Reading and searching files."""

import asyncio
import re
from itertools import islice
from typing import Any, NamedTuple

from pydantic import Field, field_validator

from agentd.core.effects import Need
from agentd.core.errors import Invalid
from agentd.core.tools import Image
from agentd.devices.contract import Stat
from agentd.devices.files import digest, text_of
from agentd.support import charsets
from agentd.support.formats import documents, line_ends, pictures
from agentd.tools import results
from agentd.tools.files import versions
from agentd.tools.files.base import Encoding, FileTool
from agentd.tools.scope import Scope

_RANGE = re.compile(r"[0-9]{0,9}(-[0-9]{0,9})?")


class Page(NamedTuple):
    text: str  # for the model
    shown: range  # which characters of the whole it holds
    length: int  # of the whole


class ReadFile(FileTool):
    """Read a text, picture, PDF, Word or Excel file; list a folder."""

    tool = "read_file"

    lines: str = Field("", description="10-40, or -20 for the last")
    offset: int = Field(0, ge=0, description="in characters")
    page: int = Field(1, ge=1, description="of a PDF")
    encoding: Encoding = ""

    _found: Stat

    @field_validator("lines", mode="before")
    @classmethod
    def _as_range(cls, given: Any) -> str:
        if not _RANGE.fullmatch(lines := str(given).replace(" ", "")):
            raise ValueError("write 10-40, 10- for all from there, or -20 for the last 20")
        return lines

    async def assess(self, call: Scope) -> Need:
        self._found = await self.stat(call, "read")
        return Need("read", f"Read {self.label(self._found.path)}")

    async def perform_parts(self, call: Scope) -> list[str | Image]:
        computer, path = self.computer(call), self._found.path
        if self._found.kind == "folder":
            return [(await self._page(call, "\n".join(await computer.list(path)))).text]
        form = documents.form_of(content := await computer.read(path))
        if self.page > 1 and form != "PDF":
            raise Invalid("page: only a PDF has pages; go on with `offset` or `lines`")
        if form:
            text, scans = await documents.read(path, content, self.page)
            shown = () if self.offset else scans  # whoever goes on has seen them
            return [(await self._page(call, text)).text, *map(Image, shown)]
        if pictures.is_picture(content):
            return await pictures.as_result(path, content)
        page = await self._page(call, self._text(call, content))
        await versions.note_read(call, self.label(path), digest(content), page.shown, page.length)
        return [page.text]

    async def _page(self, call: Scope, whole: str) -> Page:
        text = call.runtime.secrets.scrub(whole)  # first, or a cut could split a secret
        part, heading = range(len(text)), ""
        if self.lines:
            part, heading = await asyncio.to_thread(self._lines_of, text)
        end = self.offset + results.limit(call.runtime) - 200
        shown = part[self.offset : end]
        body = line_ends.as_lf(text[shown.start : shown.stop]) or "(empty)"
        if end < len(part):
            same = "the same page and " * (self.page > 1) + "the same lines and " * bool(self.lines)
            body += f"\n[{len(part):,} characters in all; go on with {same}offset={end}.]"
        # Written back, a secret's placeholder would take its place. So such a file is
        # never read to its end.
        return Page(heading + body, shown, len(text) + (text != whole))

    def _lines_of(self, text: str) -> tuple[range, str]:
        """Where they lie in the text, and a heading. With numbers, they could not be copied."""
        lines = line_ends.lines(text)
        start, dash, stop = self.lines.partition("-")
        if start:
            first, last = max(1, int(start)), int(stop or (len(lines) if dash else start))
        else:
            first, last = max(1, len(lines) + 1 - int(stop or len(lines))), len(lines)
        if first > (last := min(last, len(lines))):
            raise Invalid(f"lines: {self.lines} is none of the {len(lines):,} that there are")
        part = range(sum(map(len, lines[: first - 1])), sum(map(len, lines[:last])))
        return part, f"[Lines {first} to {last} of {len(lines)}.]\n"

    def _text(self, call: Scope, content: bytes) -> str:
        path, text = self._found.path, text_of(content, self.encoding)
        if text is None:
            raise Invalid(f"{path} is not text")
        if charsets.fits(content, self.encoding):
            return text
        if not self.encoding:
            raise Invalid(
                f"{path} is not UTF-8; read it again with its `encoding` ({charsets.LIKELY}), "
                "or with utf-8 to pass over damaged bytes. Its first lines that are not ASCII:\n"
                + _sample(content, call)
            )
        return f"[Some bytes are not {self.encoding}, and are shown as \ufffd.]\n{text}"


def _sample(content: bytes, call: Scope) -> str:
    """A few lines, each from just before its first such byte, with those bytes escaped."""
    text = call.runtime.secrets.scrub(content.decode("latin-1"))  # first, or a cut could split one
    lines = []
    for found in islice(re.finditer(r"[^\0-\x7f][^\r\n]*", text), 3):
        before = re.split(r"[\r\n]", text[max(0, found.start() - 30) : found.start()])[-1]
        lines.append((before + found[0][:40]).encode("unicode_escape").decode())
    return "\n".join(lines)


class SearchFiles(FileTool):
    """Find names and lines with all these words."""

    tool = "search_files"
    on_demand = True

    words: str = Field(max_length=500, description="any case")

    _found: Stat

    async def assess(self, call: Scope) -> Need:
        if not self.words.strip():
            raise Invalid("words: give at least one")
        self._found = await self.stat(call, "read")
        if self._found.kind == "absent":
            raise Invalid(f"{self._found.path} does not exist")
        return Need("read", f"Search {self.label(self._found.path)}")

    async def perform(self, call: Scope) -> str:
        matches = await self.computer(call).search(self._found.path, self.words)
        return "\n".join(matches) or "Nothing matches."
