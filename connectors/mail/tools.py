"""The tools that write a mail. The mail libraries are imported only when one is called."""

import asyncio
import contextlib
import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from agentd.core.effects import Need, Target
from agentd.core.errors import AgentdError, Conflict, Invalid, Permanent, Refused
from agentd.core.settings import Settings
from agentd.core.tools import Call, Tool, Warned
from agentd.support.text import one_line, plural
from agentd.tools.contract import Lender
from connectors.mail.account import Account
from connectors.mail.handle import Handle
from connectors.mail.mailbox_tools import FileMail, ReadMail, SearchMail, past_recall
from connectors.options import ONE_OR_MORE

if TYPE_CHECKING:
    from connectors.mail.compose import Letter
    from connectors.mail.drafts import Draft
    from connectors.mail.enclosing import Enclosed
    from connectors.mail.parse import Mail

FILING_DEADLINE = 15.0
SLOWEST = 250_000  # bytes a second, at which a large copy still gets into Sent
Several = Annotated[list[str], ONE_OR_MORE]


class _Writing(Tool[Lender]):
    attach: Several = Field([], max_length=20, description="paths, or a mail's handle#number")

    _enclosed: "Enclosed | None" = None

    def _account(self, call: Call) -> Account:
        raise NotImplementedError

    def _message_id(self, call: Call) -> str:
        from connectors.mail.compose import bare_address, message_id

        return message_id(call.key, bare_address(self._account(call).settings.address))

    async def _gathered(self, call: Lender, forward: str = "") -> "Enclosed":
        """Read once, so that what goes is what the gate has seen."""
        from connectors.mail import enclosing

        if self._enclosed is None:
            self._enclosed = await enclosing.gather(call, forward, self.attach)
        return self._enclosed


class _NewMail(_Writing):
    fills = {"subject": "line", "body": "text", "forward": "forward", "attach": "file"}

    to: Several = Field([], max_length=50, description="addresses")
    subject: str = Field("", max_length=500, description="one line")
    body: str = Field("", max_length=200_000, description="plain text")
    account: str | None = Field(None, description="if several")
    cc: list[str] = Field([], max_length=50, description="addresses")
    forward: str = Field("", max_length=1000, description="a mail's handle; its files go too")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self._require_content()
        return self

    def _require_content(self) -> None:
        if not (self.forward or {"subject", "body"} <= self.model_fields_set):
            raise ValueError("give a subject and a body, or a mail to forward")

    @property
    def _account_name(self) -> str:
        """A mail is forwarded from the account that got it, unless another is named."""
        return self.account or (self.forward and Handle.parse(self.forward, "forward").account)

    async def _letter(self, call: Lender, in_reply_to: str | None = None) -> "Letter":
        from connectors.mail.compose import Letter, bare_address, reference

        letter = Letter(
            sender=bare_address(self._account(call).settings.address),
            to=[bare_address(text) for text in self.to],
            cc=[bare_address(text) for text in self.cc],
            subject=self.subject,
            body=self.body,
            message_id=self._message_id(call),
            in_reply_to=reference(in_reply_to) if in_reply_to else "",
        )
        enclosed = await self._gathered(call, self.forward)
        return letter.carrying(enclosed.files, enclosed.original)


class SendEmail(_NewMail):
    """Send or forward mail."""

    tool = "send_email"
    result_source = "own"

    in_reply_to: str | None = Field(None, description="a mail's message_id")
    draft: str = Field("", max_length=1000, description="its handle, alone")

    _saved: "tuple[Handle, Draft] | None" = None

    def _require_content(self) -> None:
        if not self.draft:
            if not self.to:
                raise ValueError("give `to`, or a draft to send")
            super()._require_content()
        elif any(getattr(self, name) for name in self.model_fields_set - {"draft", "account"}):
            raise ValueError("a draft goes as it is; give it alone, or draft it anew first")

    @model_serializer(mode="wrap")
    def _with_the_drafts_words(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """The owner's rules read these, and a draft must not get around them."""
        if not self._saved:
            return dict(dump(self))
        _, draft = self._saved
        words = {"subject": draft.subject, "body": draft.body}
        return {**dump(self), "to": [*draft.to, *draft.bcc], "cc": draft.cc, **words}

    @classmethod
    def available(cls, settings: Settings) -> bool:
        return any(account.smtp for account in settings.mail.values())

    async def assess(self, call: Lender) -> Need:
        account = self._account(call)
        if account.settings.drafts_only:
            fix = "use draft_reply or draft_mail"
            raise Refused(f"the owner allows only drafts in {account.name}; {fix}")
        letter = await self._outgoing(call)
        enclosed = await self._gathered(call)
        version = hashlib.sha256(self._saved[1].content).hexdigest() if self._saved else ""
        recipients = [address.lower() for address in letter.recipients]
        is_leaving = recipients != [letter.sender.lower()]
        may_circle = bool(letter.original and letter.original.is_answer)
        verb = "Forward" if letter.original else "Send"
        return Need(
            "change",
            summary=f"{verb} mail to {', '.join(recipients)}{_gist(letter)}",
            heading=f"{verb} mail",
            detail=str(letter),
            targets=tuple(Target("recipient", address) for address in recipients),
            # A draft may hold any file, or words that the owner has not finished.
            always_ask=(enclosed.is_chosen and is_leaving) or may_circle or bool(self.draft),
            state=letter.sender + enclosed.fingerprint + version,
            trace=letter.message_id,
        )

    async def perform(self, call: Lender) -> str:
        from connectors.mail import filing, imap, smtp

        account, letter = self._account(call), await self._outgoing(call)
        raw = await _written(call, replace(letter, is_automatic=not call.is_chat))
        server = await account.server(call.services, "smtp")
        refused = await smtp.send(server, letter.sender, letter.recipients, raw)
        reached = ", ".join(address for address in letter.recipients if address not in refused)
        result = f"Sent to {reached} as {letter.message_id}{_with_files(letter)}."
        if refused:
            result += f" Not sent to {smtp.describe(refused)}."
        if account.settings.imap and not account.files_sent_mail:
            try:
                await _keep_copy(call, account, letter.message_id, letter.copy_of(raw))
            except Exception:  # the mail has gone, so this must not look like a failure to send
                kept = ", so the draft was kept" if self._saved else ""
                result += f" No copy could be put in Sent{kept}; do not send it again."
                return Warned(result) if refused or kept else result
        if self._saved:
            try:
                async with imap.connected(call.services, account) as connection:
                    await connection.run(filing.remove_sent, self._saved[0])
                result += " The draft is gone."
            except Exception:
                return Warned(f"{result} The draft could not be removed; tell the owner so.")
        return Warned(result) if refused else result

    async def reconcile(self, call: Lender) -> bool | None:
        from connectors.mail import drafts, folders, imap

        has_gone = False
        with contextlib.suppress(AgentdError):
            account, message_id = self._account(call), self._message_id(call)
            if account.settings.imap:
                async with imap.connected(call.services, account) as connection:
                    has_gone = await connection.run(folders.is_in_sent, message_id)
                    if has_gone and self.draft:
                        await drafts.remove_if_sent(connection, account, self._handle, message_id)
        return has_gone or None  # a missing copy proves nothing: many providers keep none

    @property
    def _handle(self) -> Handle:
        return Handle.parse(self.draft, "draft")

    def _account(self, call: Call) -> Account:
        name = self._account_name or (self.draft and self._handle.account)
        return Account.find(call.services, name, "smtp")

    async def _outgoing(self, call: Lender) -> "Letter":
        if self.draft:
            return await self._from_drafts(call)
        return await self._letter(call, self.in_reply_to)

    async def _from_drafts(self, call: Call) -> "Draft":
        """Read once, so that what goes is what the gate has seen."""
        from connectors.mail import compose, drafts, imap

        if not self._saved:
            account = Account.find(call.services, self._account(call).name, "imap")
            sender = compose.bare_address(account.settings.address)
            async with imap.connected(call.services, account) as connection:
                stub = await connection.run(drafts.current, account, self._handle)
                draft = await drafts.load(connection, stub, sender, self._message_id(call))
            self._saved = stub.handle(account.name, self._handle.folder), draft
        return self._saved[1]


class _Drafting(_Writing):
    """A draft stays in the owner's mailbox, so a grant for that covers its files too."""

    on_demand = True

    replaces: str = Field("", max_length=1000, description="an old draft's handle; give all anew")

    _earlier: "Mail | None" = None

    @classmethod
    def available(cls, settings: Settings) -> bool:
        return any(account.imap for account in settings.mail.values())

    async def _draft(self, call: Lender) -> "Letter":
        raise NotImplementedError

    @property
    def _replaced(self) -> Handle:
        return Handle.parse(self.replaces, "replaces")

    async def _earlier_draft(self, call: Lender) -> "Mail | None":
        """The one that it replaces. Raises unless nothing of the owner's would be lost with it."""
        from connectors.mail import filing, imap, reading

        if self._earlier or not self.replaces:
            return self._earlier
        account, handle = self._account(call), self._replaced
        async with imap.connected(call.services, account) as connection:
            folder = await connection.run(filing.drafts, account)
            if (handle.account, handle.folder) != (account.name, folder):
                raise Invalid(f"replaces: give the handle of a draft in {account.name}/{folder}")
            try:
                stub = await connection.run(filing.replaceable, folder, handle)
            except (Conflict, Permanent) as error:
                fix = "to save another draft, leave it out, and tell the owner so"
                raise Invalid(f"replaces: {error}; {fix}") from None
            earlier = await reading.read(connection, stub, whole=False)
        if earlier.attachments and not {"attach", "forward"} & self.model_fields_set:
            raise Invalid("attach: that draft has files; give its handle to keep them, or else []")
        self._earlier = earlier
        return earlier

    async def assess(self, call: Lender) -> Need:
        from connectors.mail import filing, imap

        earlier = await self._earlier_draft(call)
        account, letter = self._account(call), await self._draft(call)
        async with imap.connected(call.services, account) as connection:
            await connection.run(filing.drafts, account)
        what = "reply" if isinstance(self, DraftReply) else "mail"
        to = f" to {', '.join(letter.to)}" if letter.to else ""
        verb, heading = "Draft", f"Save this {what} as a draft"
        if earlier:
            whose = f" to {one_line(', '.join(earlier.to), 80)}" if earlier.to else ""
            verb = "Redraft"
            heading = f'Replace the draft "{one_line(earlier.subject, 80)}"{whose} with this'
        return Need(
            "change",
            summary=f"{verb} a {what}{to}{_gist(letter)}",
            heading=heading,
            detail=str(letter),
            targets=(Target("mailbox", account.name),),
            state=letter.sender + (await self._gathered(call)).fingerprint,
            trace=letter.message_id,
        )

    async def perform(self, call: Lender) -> str:
        from connectors.mail import filing, imap

        await self._earlier_draft(call)
        account, letter = self._account(call), await self._draft(call)
        raw = await _written(call, letter)
        async with imap.connected(call.services, account) as connection:
            folder = await connection.run(filing.drafts, account)
            with past_recall():
                await connection.run(filing.save_draft, folder, raw)
        to = ", ".join(letter.recipients) or "nobody yet"
        result = f"Saved in {folder}, to {to}{_with_files(letter)}. It has not been sent."
        # It is saved, so no failure from here on may look like one to save it.
        if self.replaces:
            try:
                async with imap.connected(call.services, account) as connection:
                    await connection.run(filing.remove_replaced, folder, self._replaced)
                result += " The earlier draft is gone."
            except Exception:
                result += " The earlier draft could not be removed; tell the owner so."
        with contextlib.suppress(Exception):
            async with imap.connected(call.services, account) as connection:
                saved = await connection.run(filing.with_id, folder, letter.message_id)
            handle = saved[-1].handle(account.name, folder)
            result += f" To change it, draft it anew with `replaces`. Its handle is now {handle}"
        return result

    async def reconcile(self, call: Lender) -> bool | None:
        from connectors.mail import filing, folders, imap

        account = self._account(call)
        async with imap.connected(call.services, account) as connection:
            folder = await connection.run(filing.drafts, account)
            is_saved = await connection.run(folders.holds, folder, self._message_id(call))
            if not (is_saved and self.replaces):
                return is_saved
            earlier = await connection.run(folders.find, self._replaced)
        return None if earlier else True  # the owner must hear if both are there

    async def undo(self, call: Call) -> str:
        from connectors.mail import filing, imap

        if self.replaces:
            raise Conflict("the draft that it replaced cannot be put back, so this one was kept")
        account = self._account(call)
        async with imap.connected(call.services, account) as connection:
            folder = await connection.run(filing.drafts, account)
            await connection.run(filing.remove_draft, folder, self._message_id(call))
        return f"Removed the draft from {account.name}/{folder}"


class DraftMail(_Drafting, _NewMail):
    """Save a mail or forward in Drafts."""

    tool = "draft_mail"
    result_source = "own"

    def _account(self, call: Call) -> Account:
        name = self.account or (self.replaces and self._replaced.account) or self._account_name
        return Account.find(call.services, name, "imap")

    async def _draft(self, call: Lender) -> "Letter":
        earlier = None if self.forward else await self._earlier_draft(call)
        parent = earlier.references[-1] if earlier and earlier.references else None
        return await self._letter(call, parent)  # a reply keeps its thread


class DraftReply(_Drafting):
    """Save a reply in Drafts."""

    tool = "draft_reply"
    fills = {"mail": "handle", "body": "text"}

    mail: str = Field(max_length=1000, description="its handle")
    body: str = Field(max_length=200_000, description="plain text")
    reply_all: bool = Field(False, description="also to the others")

    def _account(self, call: Call) -> Account:
        return Account.find(call.services, Handle.parse(self.mail).account, "imap")

    async def _draft(self, call: Lender) -> "Letter":
        from connectors.mail import compose, folders, imap, reading

        account = self._account(call)
        async with imap.connected(call.services, account) as connection:
            stub = await connection.run(folders.locate, Handle.parse(self.mail))
            parent = await reading.read(connection, stub, whole=False)
        sender = compose.bare_address(account.settings.address)
        letter = compose.reply(parent, sender, self.body, call.key, self.reply_all)
        return letter.carrying((await self._gathered(call)).files)


def _gist(letter: "Letter") -> str:
    return f"{_with_files(letter)}: {one_line(letter.subject, 80)}"


def _with_files(letter: "Letter") -> str:
    return f", with {plural(len(letter.files), 'file')}" if letter.files else ""


async def _written(call: Call, letter: "Letter") -> bytes:
    now = call.services.now().astimezone(call.services.settings.zone)
    return await asyncio.to_thread(letter.as_bytes, now)


async def _keep_copy(call: Call, account: Account, message_id: str, raw: bytes) -> None:
    from connectors.mail import folders, imap

    async with (
        asyncio.timeout(FILING_DEADLINE + len(raw) / SLOWEST),
        imap.connected(call.services, account) as connection,
    ):
        await connection.run(folders.file_in_sent, message_id, raw)


TOOLS = [SendEmail, SearchMail, ReadMail, DraftMail, DraftReply, FileMail]
