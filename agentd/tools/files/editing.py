"""Changing one passage of a text file, and no other byte."""

import asyncio
import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from pathlib import PurePath

from pydantic import Field

from agentd.core.effects import Need
from agentd.core.errors import Conflict, Invalid, NotFound, Transient
from agentd.core.tools import Warned
from agentd.devices.files import MAX_FILE, digest, text_of
from agentd.gate.queries import originals_of
from agentd.support import charsets
from agentd.support.formats import line_ends
from agentd.tools.files import versions
from agentd.tools.files.base import Encoding
from agentd.tools.files.changes import TextChange, letters_checked
from agentd.tools.scope import Scope

MOST_NAMED = 5  # of the places where a passage stands


class EditFile(TextChange):
    """Replace a passage of text."""

    tool = "edit_file"
    on_demand = True

    old: str = Field(max_length=MAX_FILE, description="exact and unique")
    new: str = Field(max_length=MAX_FILE, description="in its place")
    encoding: Encoding = ""

    _line: int

    async def assess(self, call: Scope) -> Need:
        """It has no `state`: an approval holds however the rest of the file changes meanwhile."""
        if not self.old:
            raise Invalid("old: give the passage to replace; to add lines, write_file can append")
        if self.old == self.new:
            raise Invalid("old and new are the same, so nothing would change")
        found = await self._find(call)
        if found.kind == "absent":
            raise NotFound(f"{found.path} does not exist; write_file creates a file")
        is_own = self.is_own(call, PurePath(found.path))
        content = await self.computer(call).read(found.path)
        self._bytes = await asyncio.to_thread(self._edited, content)
        if is_own:
            return Need("own", f"Edit {self.path} in the workspace")
        return await self._need_to_replace("Edit", content, self.encoding)

    async def perform(self, call: Scope) -> str:
        found = self._found
        warning = versions.warning(call, self.label(found.path), found.sha256)
        await versions.note_change(call, self.label(found.path), found.sha256, digest(self._bytes))
        try:
            await self._replace(call)
        except Conflict as error:  # the next try starts from what is there now
            raise Transient(str(error), timedelta(0)) from None
        result = f"Edited {self.path} at line {self._line:,}."
        return Warned(result + warning) if warning else result

    async def reconcile(self, call: Scope) -> bool | None:
        """By the file's hash, since `new` may hold `old`, or may have stood elsewhere before."""
        if (outcome := await self.computer(call).outcome(call.key)) is not None:
            return bool(outcome)
        if not (kept := originals_of(call.runtime.db, call.action().id)):
            return False
        return await self._was_replaced(call, kept[-1])

    def _edited(self, content: bytes) -> bytes:
        text = self._text(content)
        start, end = self._place_in(text)
        self._line = line_ends.number_at(text, start)
        new = line_ends.fitted(self.new, like=text[start:end], usual=line_ends.usual(text))
        with letters_checked(self.encoding):
            return charsets.encode(text[:start] + new + text[end:], self.encoding, like=content)

    def _text(self, content: bytes) -> str:
        self._refuse_document(content)
        path, text = self._found.path, text_of(content, self.encoding)
        if text is None:
            raise Invalid(f"{path} is not text")
        if not charsets.fits(content, self.encoding):
            hint = "" if self.encoding else f" ({charsets.LIKELY})"
            raise Invalid(f"{path} is not {self.encoding or 'UTF-8'}; give its `encoding`{hint}")
        with letters_checked(self.encoding):
            if charsets.encode(text, self.encoding, like=content) != content:
                raise Invalid(f"an edit would change other bytes of {path}; use write_file")
        return text

    def _place_in(self, text: str) -> tuple[int, int]:
        """Any line end matches any other, since the model is shown only LF."""
        plain, old = line_ends.as_lf(text), line_ends.as_lf(self.old)
        places = [*islice(_places(plain, old), MOST_NAMED + 1)]
        if not places:
            raise Conflict(
                f"the passage to replace is not in {self._found.path}\n{self._hint(plain, old)}"
            )
        if places[1:]:
            lines = dict.fromkeys(line_ends.number_at(plain, at) for at in places[:MOST_NAMED])
            named = ", ".join(map(str, lines)) + " and further on" * (len(places) > MOST_NAMED)
            raise Conflict(
                f"the passage to replace is in {self._found.path} more than once\n"
                f"It is at line {named}. Put more of the text around it into `old` and `new`."
            )
        return line_ends.index_in(text, places[0]), line_ends.index_in(text, places[0] + len(old))

    def _hint(self, text: str, old: str) -> str:
        """It quotes nothing of the file, which is outside text."""
        if self.new.strip() and (at := text.find(line_ends.as_lf(self.new))) >= 0:
            line = line_ends.number_at(text, at)
            return f"`new` is at line {line}, so it may be done already. Read the file to see."
        loose_text, loose_old = (re.sub(r"[^\S\n]+", "", each.casefold()) for each in (text, old))
        if loose_old.strip() and (at := loose_text.find(loose_old.strip())) >= 0:
            line = line_ends.number_at(loose_text, at)
            return f"Line {line} has it with other spacing or case. Copy it exactly from there."
        return "The file may have changed. Read it again, and copy `old` exactly."


def _places(text: str, passage: str) -> Iterator[int]:
    """Those that overlap too."""
    at = -1
    while (at := text.find(passage, at + 1)) >= 0:
        yield at
