"""The tools that work in a mailbox. The mail libraries are imported only when one is called."""

import contextlib
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, model_validator

from agentd.core.effects import Need, Target
from agentd.core.errors import AgentdError, Ambiguous, Invalid, Transient
from agentd.core.settings import Settings
from agentd.core.tools import Call, Image, Tool
from agentd.support.text import clip, one_line
from connectors.mail.account import Account
from connectors.mail.handle import Handle

if TYPE_CHECKING:
    from connectors.mail.imap import Connection

EXCERPT = 2000  # characters


class _MailboxTool(Tool):
    on_demand: ClassVar[bool] = True

    @classmethod
    def available(cls, settings: Settings) -> bool:
        return any(account.imap for account in settings.mail.values())


class SearchMail(_MailboxTool):
    """List mail, newest first, with handles. With no criteria, the folders too."""

    tool = "search_mail"
    result_source = "inbound"

    words: str = Field("", max_length=200, description="all must occur")
    sender: str = Field("", max_length=200, description="name or address")
    since: date | None = Field(None, description="first day")
    unread: bool = Field(False, description="only those")
    folder: str = Field("INBOX", min_length=1, max_length=500, description="default INBOX")
    account: str = Field("", description="if several")
    limit: int = Field(10, ge=1, le=50, description="default 10, at most 50")

    async def assess(self, call: Call) -> Need:
        account = Account.find(call.services, self.account, "imap")
        return Need("read", summary=f"Search mail in {account.name}/{self.folder}")

    async def perform(self, call: Call) -> str:
        from connectors.mail import folders, imap, searching
        from connectors.mail.compose import bare_address

        account = Account.find(call.services, self.account, "imap")
        words, criteria = self._words(), self._criteria()
        async with imap.connected(call.services, account) as connection:
            folder = await connection.run(folders.examine, self.folder)
            stubs, count = await searching.search(connection, folder, words, criteria, self.limit)
            own = bare_address(account.settings.address)
            sent_to = await connection.run(folders.recipients_of_own, self.folder, stubs, own)
            names = "" if stubs and (words or criteria) else await connection.run(folders.names)
        lines = [f"{count} Only {one_line(self.folder)} was searched."]
        if folder.count > folders.SEARCH_WINDOW:
            lines.append(f"Only the newest {folders.SEARCH_WINDOW:,} were searched.")
        zone = call.services.settings.zone
        for stub in reversed(stubs):
            day = f"{stub.arrived.astimezone(zone):%Y-%m-%d %H:%M}" if stub.arrived else ""
            caption = stub.caption_to(sent_to[stub.uid]) if stub.uid in sent_to else stub.caption
            cells = stub.handle(account.name, self.folder), day, stub.status, caption
            lines.append(" | ".join(str(cell) for cell in cells if cell))
        if names:
            lines.append(f"Folders: {names}")
        if len(stubs) == 1:
            handle = stubs[0].handle(account.name, self.folder)
            with contextlib.suppress(AgentdError):  # it is still found, and read_mail says why
                lines += ["", await _excerpt(call, account, handle)]
        return "\n".join(lines)

    def _words(self) -> list[tuple[str, str]]:
        found = []
        for key, text in ("TEXT", self.words), ("FROM", self.sender):
            # The library would pass these characters on unquoted, as IMAP syntax.
            words = re.findall(r'[^\s(){}%*\[\]"\\<>]+', one_line(text))
            if text.strip() and not words:
                raise Invalid(f"there is no word to search for in {one_line(text)!r}")
            found += [(key, word) for word in words]
        return found

    def _criteria(self) -> list[str | date]:
        criteria: list[str | date] = ["UNSEEN"] if self.unread else []
        return [*criteria, "SINCE", self.since] if self.since else criteria


class _OneMailTool(_MailboxTool):
    mail: str = Field(max_length=1000, description="its handle")

    @property
    def _handle(self) -> Handle:
        return Handle.parse(self.mail)

    def _account(self, call: Call) -> Account:
        return Account.find(call.services, self._handle.account, "imap")

    @contextlib.asynccontextmanager
    async def _connected(self, call: Call) -> AsyncIterator["Connection"]:
        from connectors.mail import imap

        async with imap.connected(call.services, self._account(call)) as connection:
            yield connection


class ReadMail(_OneMailTool):
    """Read a mail, or an attached document or picture."""

    tool = "read_mail"
    result_source = "inbound"

    attachment: int | None = Field(None, ge=1, le=100, description="its number, from 1")

    async def assess(self, call: Call) -> Need:
        return Need("read", summary=f"Read mail in {self._account(call).name}")

    async def perform_parts(self, call: Call) -> list[str | Image]:
        from connectors.mail import attachments, folders, reading

        zone = call.services.settings.zone
        async with self._connected(call) as connection:
            stub = await connection.run(folders.locate, self._handle)
            if not self.attachment:
                return [str(await reading.read(connection, stub, whole=True, zone=zone))]
            raw = await connection.run(folders.download, stub)
        return await attachments.read(raw, self.attachment, zone)


class FileMail(_OneMailTool):
    """Flag, archive or move a mail."""

    tool = "file_mail"
    fills = {"mail": "handle"}

    action: Literal["flag", "unflag", "archive", "move"] = Field(description="what to do")
    folder: str = Field("", max_length=500, description="only for move")

    @model_validator(mode="after")
    def _folder_is_for_moving(self) -> Self:
        if bool(self.folder) != (self.action == "move"):
            raise ValueError("give a folder with move, and with nothing else")
        return self

    async def assess(self, call: Call) -> Need:
        from connectors.mail import folders

        async with self._connected(call) as connection:
            target = await self._target(call, connection)
            stub = await connection.run(folders.locate, self._handle)
        account = self._account(call)
        verb = f"Move to {target}" if target else self.action.capitalize()
        return Need(
            "change",
            summary=f"{verb} the mail in {account.name}/{self._handle.folder} from {stub.caption}",
            targets=(Target("mailbox", account.name),),
            state=target,
            trace=stub.trace(account, target) if target else "",
        )

    async def perform(self, call: Call) -> str:
        from connectors.mail import filing, folders

        handle = self._handle
        async with self._connected(call) as connection:
            target = await self._target(call, connection)
            await connection.run(folders.locate, handle)
            if target == ("INBOX" if handle.folder.upper() == "INBOX" else handle.folder):
                return f"It is in {target} already."
            with past_recall():
                if not target:
                    await connection.run(filing.flag, handle, on=self.action == "flag")
                    return f"{self.action.capitalize()}ged."
                await connection.run(filing.move, handle, target)
            moved = None
            with contextlib.suppress(Exception):  # no failure here may look like one to move
                moved = await connection.run(filing.latest_copy, handle, target)
        return f"Moved to {target}." + (f" Its handle is now {moved}" if moved else "")

    async def reconcile(self, call: Call) -> bool | None:
        from connectors.mail import filing

        async with self._connected(call) as connection:
            if target := await self._target(call, connection):
                return await connection.run(filing.was_moved, self._handle, target)
            return await connection.run(filing.is_flagged, self._handle) == (self.action == "flag")

    async def _target(self, call: Call, connection: "Connection") -> str:
        from connectors.mail import filing

        if self.action == "archive":
            return await connection.run(filing.archive, self._account(call))
        return await connection.run(filing.destination, self.folder) if self.folder else ""


async def _excerpt(call: Call, account: Account, handle: Handle) -> str:
    from connectors.mail import folders, imap, reading

    async with imap.connected(call.services, account) as connection:
        stub = await connection.run(folders.locate, handle)
        mail = await reading.read(connection, stub, whole=False, zone=call.services.settings.zone)
    excerpt = str(replace(mail, text=clip(mail.text, EXCERPT)))
    is_cut = mail.partial or len(mail.text) > EXCERPT
    return f"{excerpt}\n[read_mail has the rest.]" if is_cut else excerpt


@contextlib.contextmanager
def past_recall() -> Iterator[None]:
    """Once a change is on its way, a broken connection does not say whether it was made."""
    try:
        yield
    except Transient as error:
        raise Ambiguous(str(error)) from None
