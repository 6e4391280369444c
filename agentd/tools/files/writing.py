"""Writing a whole text file, and adding lines to one or rows to a workbook."""

import asyncio
import re
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING

from pydantic import Field

from agentd.core.effects import MAX_TRACED, Need, file_trace
from agentd.core.errors import Conflict, Invalid, Transient
from agentd.core.tools import Warned
from agentd.devices.contract import Stat
from agentd.devices.files import MAX_FILE, digest
from agentd.gate import appends, ledger
from agentd.gate.action_queries import has_met_file, wrote_whole
from agentd.gate.queries import originals_of
from agentd.gate.rows import Action, Original
from agentd.support import charsets, edits
from agentd.support.confined import confined
from agentd.support.formats import documents, line_ends
from agentd.tools.files import versions
from agentd.tools.files.base import Encoding
from agentd.tools.files.changes import TextChange, letters_checked
from agentd.tools.scope import Scope

if TYPE_CHECKING:
    from agentd.support.formats.excel_rows import Added

_INSTEAD = "or keep the rest as it is with edit_file or append"
_OFFICE = re.compile(r"\.((doc|xls|ppt)[xm]?|xlsb|od[tsp])", re.I)


class WriteFile(TextChange):
    """Write a text file."""

    tool = "write_file"
    on_demand = True  # with `edit_file`, or a small model would rewrite a file to change a line
    fills = {"path": "path", "content": "data"}

    content: str = Field(max_length=MAX_FILE, description="replaces it all")
    append: bool = Field(False, description="add lines; CSV for .xlsx")
    encoding: Encoding = ""

    _unseen: str = ""  # what the model has not read of what it would replace
    _added: "Added"

    async def assess(self, call: Scope) -> Need:
        found = await self._find(call, hashed=not self.append)
        path = PurePath(found.path)
        is_own = self.is_own(call, path)
        if self.append and self._is_workbook and found.size:
            return await self._assess_rows(call, is_own)
        is_pdf = self.content.startswith("%PDF-")  # one can be written out as text
        if _OFFICE.fullmatch(path.suffix) or (path.suffix.lower() == ".pdf" and not is_pdf):
            raise Invalid(f"text does not make a {path.suffix} file; {self._instead()}")
        if self.append:
            return await self._assess_append(call, is_own)
        old = await self._held(call, found)
        if not (is_pdf and documents.form_of(old) == "PDF" and charsets.fits(old)):
            self._refuse_document(old)
        if not (self.encoding or charsets.fits(old)):
            raise Invalid(
                f"{path} is not UTF-8; give the `encoding` that it was read with "
                f"({charsets.LIKELY}), or utf-8 to replace it with UTF-8"
            )
        self._bytes = await asyncio.to_thread(self._encoded, old)
        if old and old != self._bytes and not call.run.loop:  # a Loop's `do` reads nothing
            self._unseen = self._check_known(call, is_own)
        if is_own:
            return Need("own", f"Write {self.path} in the workspace")
        need = await self._need_to_replace(
            "Write" if found.sha256 else "Create", old, self.encoding
        )
        if self._unseen and self._was_warned(call):
            brief = f"It has not read {self._unseen} this file.\n\n{need.brief}"
            need = replace(need, always_ask=True, brief=brief)
        return replace(need, state=found.sha256 or "absent")

    async def perform(self, call: Scope) -> str:
        if self.append:
            return await (self._add_rows(call) if self._is_workbook else self._append(call))
        found, file = self._found, self.label(self._found.path)
        is_approved = ledger.is_approved(call.runtime.db, call.action())  # with the diff in view
        if self._unseen and not (is_approved or self._was_warned(call)):
            await versions.note(call, file, found.sha256)
            raise Conflict(
                f"nothing was written, since you have not read {self._unseen} {self.path}, and "
                f"that would be lost. Read it first, {_INSTEAD}. If all of it is meant to go, "
                "make this call again."
            )
        await versions.note(call, file, digest(self._bytes))
        await self._replace(call)
        return f"Wrote {len(self.content):,} characters to {self.path}."

    async def reconcile(self, call: Scope) -> bool | None:
        if (outcome := await self.computer(call).outcome(call.key)) is not None:
            return bool(outcome)
        if not (kept := originals_of(call.runtime.db, call.action().id)):
            return False
        if self.append and kept[-1].after:  # a workbook is replaced whole
            return await self._was_replaced(call, kept[-1])
        if self.append:
            return await appends.happened(call.runtime.db, self.computer(call), kept[-1])
        return (await self._find(call)).sha256 == kept[-1].after

    async def _held(self, call: Scope, file: Stat) -> bytes:
        return await self.computer(call).read(file.path) if file.sha256 else b""

    def _encoded(self, old: bytes) -> bytes:
        before = charsets.decode(old, self.encoding)
        text = line_ends.fitted(self.content, like=before, usual=line_ends.usual(before))
        with letters_checked(self.encoding):
            return charsets.encode(text, self.encoding, like=old)

    def _check_known(self, call: Scope, is_own: bool) -> str:
        """Raises if the file has changed since the Run read it. Returns `_unseen`."""
        found, db = self._found, call.runtime.db
        known = versions.known(call, self.label(found.path))
        if known and known.sha256 == found.sha256:
            return "all of" if known.unread else ""
        if known and (not is_own or self._has_read(call)):  # its commands change the workspace
            raise Conflict(
                f"{self.label(found.path)} has changed since it was read, and was left as it is\n"
                f"Read it again and work from what it holds now, {_INSTEAD}."
            )
        if is_own or not has_met_file(db, call.run.task, self.label(found.path)):
            return ""
        return "" if wrote_whole(db, file_trace(found.path, found.sha256)) else "any of"

    def _has_read(self, call: Scope) -> bool:
        return any(action.effect == "read" for action in self._earlier(call))

    def _was_warned(self, call: Scope) -> bool:
        """Whether `perform` has refused to replace this very content."""
        failed = (a for a in self._earlier(call) if a.state == "failed" and a.tool == self.tool)
        return any(action.sha256 == self._found.sha256 for action in failed)

    def _earlier(self, call: Scope) -> list[Action]:
        return versions.earlier(call, self.label(self._found.path))

    async def _assess_rows(self, call: Scope, is_own: bool) -> Need:
        """It has no `state` either."""
        from agentd.support.formats import excel_rows

        path = (await self._find(call)).path
        old = await self.computer(call).read(path)
        self._added = added = await confined(partial(excel_rows.add, path, old, self.content))
        self._bytes = added.content
        if is_own:
            return Need("own", f"Add to {self.path} in the workspace")
        lines = line_ends.bare_lines("\n".join(" | ".join(row) for row in added.rows))
        place = "Above the total" if added.total else "At the end"
        return replace(
            self._need("Add to"),
            detail="\n".join([f"Sheet {added.sheet}:", *(f"+{line}" for line in lines)]),
            brief=f"{place} of the sheet {added.sheet}, {edits.change([], lines)}",
            trace=file_trace(path, digest(self._bytes)),
        )

    async def _add_rows(self, call: Scope) -> str:
        try:
            await self._replace(call)
        except Conflict as error:  # the next try starts from what is there now
            raise Transient(str(error), timedelta(0)) from None
        first, last = self._added.first, self._added.first + len(self._added.rows) - 1
        rows = f"row {first}" if first == last else f"rows {first} to {last}"
        result = f"Added {rows} to {self.path}."
        if total := self._added.total:
            result += f" The total, now row {total}, includes that, and has no value until the"
            return f"{result} file is opened. Any other formula keeps its range."
        stale = " Formulas keep their ranges, and their old values until it is opened."
        return result + stale * self._added.has_formulas

    async def _addition(self, call: Scope, file: Stat) -> appends.Addition:
        with letters_checked(self.encoding):
            return await appends.plan(self.computer(call), file, self.content, self.encoding)

    async def _assess_append(self, call: Scope, is_own: bool) -> Need:
        """It has no `state`: an approval holds however the file grows meanwhile."""
        found, computer = self._found, self.computer(call)
        if found.size:
            self._refuse_document(await computer.read(found.path, (0, appends.TAIL)))
        await self._addition(call, found)  # which raises if it cannot be added
        if is_own:
            return Need("own", f"Add to {self.path} in the workspace")
        lines = line_ends.bare_lines(self.content) or [""]
        is_new = found.kind == "absent"
        place = "There is no such file yet. In a new one" if is_new else "At the end"
        return replace(
            self._need("Create" if is_new else "Add to"),
            detail="\n".join(f"+{line}" for line in lines),
            brief=f"{place}, {edits.change([], lines)}",
        )

    async def _append(self, call: Scope) -> str:
        computer, path, action = self.computer(call), self._found.path, call.action().id
        async with self.turn(path):
            file = await computer.stat(path, "write", hashed=False)
            lead, added, before = await self._addition(call, file)
            is_known = versions.known(call, self.label(path))
            warning = was = after = ""
            if file.size <= (MAX_FILE if is_known else MAX_TRACED):
                old = await computer.read(path) if file.size else b""
                was, after = [await asyncio.to_thread(digest, c) for c in (old, old + lead + added)]
            if not file.size:
                warning = versions.warning(call, self.label(path), was)
                await versions.note(call, self.label(path), after)
            elif after and is_known:
                warning = versions.warning(call, self.label(path), was)
                await versions.note_change(call, self.label(path), was, after)
            kept = Original(
                action=action,
                device=self.device,
                path=path,
                before=before,
                after="",
                trace=after and file_trace(path, after),
                trace_before=file_trace(path, "" if file.kind == "absent" else was),
                start=file.size,
                lead=lead,
                added=added,
            )
            async with call.runtime.store.write(action) as tx:
                tx.add(kept, "kept for undo")
            await computer.append(call.key, path, lead + added)
        new = ", which is a new file" if file.kind == "absent" else ""
        result = f"Added {len(self.content):,} characters to {self.path}{new}."
        return Warned(result + warning) if warning else result
