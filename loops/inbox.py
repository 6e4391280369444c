"""New mail in an IMAP folder. The mail libraries are imported only when a Loop runs."""

from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import timedelta

from pydantic import Field

from agentd.core.kinds import Checkpoint, Context, Found, Item
from agentd.core.messages import Fact, Message
from agentd.core.services import Services
from agentd.support.field_help import Rare
from agentd.tools.contract import Attached, Mailbox
from connectors import rows
from connectors.mail.account import Account
from connectors.mail.handle import Handle


class Inbox(Mailbox):
    """New mail. source: an account's name. title: subject; author: the address, cased as sent.
    data: handle (for the mail tools), from_name, to, cc, attachments [{name, type}], automatic
    (list mail, auto-reply), unread, total.

    data.enclosed lists the attachments of forwarded mails.
    """

    inbound = True
    every = timedelta(minutes=1)
    listens = True

    folder: str = Field("INBOX", min_length=1, max_length=500, description="default INBOX")
    backlog: Rare[bool] = Field(False, description="start with the newest 50 unread")

    @classmethod
    async def recognise(cls, services: Services, source: str) -> int:
        return 100 if source in services.settings.mail else 0

    def vet(self, context: Context) -> str:
        return _account(context).name

    def describe(self, context: Context) -> str:
        return f"new mail in {context.source}/{self.folder}"

    def example(self, context: Context) -> Item:
        data = {
            "handle": str(Handle(context.source, 1, "0" * 12, self.folder)),
            "account": context.source,
            "folder": self.folder,
            "uid": 1,
            "message_id": "<1@example.org>",
            "from_name": "Billing",
            "to": ["you@example.org"],
            "cc": ["accounts@example.org"],
            "attachments": [{"name": "invoice.pdf", "type": "application/pdf", "size": 48_000}],
            "enclosed": [],
            "automatic": False,
            "bulk": False,
            "partial": False,
            "unread": 3,
            "total": 120,
        }
        text = "The invoice for this month is attached."
        return Item([], "Your invoice", text, author="billing@example.org", data=data)

    @classmethod
    def as_message(cls, item: Item) -> Message:
        attached = rows.rows(item.data.get("attachments"))
        names = ", ".join(rows.text(file, "name") or "a file" for file in attached)
        facts = [Fact("Attached", names)] if names else []
        return Message(item.title or "(no subject)", plain=item.text, facts=facts)

    @classmethod
    async def attachments(cls, services: Services, mail: str, which: int | str) -> list[Attached]:
        from connectors.mail import attachments, folders, imap

        handle = Handle.parse(mail)
        account = Account.find(services, handle.account, "imap")
        async with imap.connected(services, account) as connection:
            stub = await connection.run(folders.locate, handle)
            raw = await connection.run(folders.download, stub)
        return await attachments.files_of(raw, which)

    def listen(self, context: Context) -> AsyncIterator[None]:
        from connectors.mail.idle import hints

        return hints(context.services, _account(context), self.folder)

    @staticmethod
    async def prove_sending(services: Services, name: str) -> None:
        """For set-up, which reaches mail through this kind."""
        from connectors.mail import smtp

        await smtp.prove(await Account.find(services, name, "smtp").server(services, "smtp"))

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        from connectors.mail import folders, imap
        from connectors.mail.scan import Cursor, Scan

        account = _account(context)
        async with imap.connected(context.services, account) as connection:
            folder = await connection.run(folders.examine, self.folder)
            scan = Scan(context, account, connection, self.folder, folder)
            if checkpoint:
                found = await scan.since(Cursor(**checkpoint))
            else:
                found = await scan.baseline(self.backlog)
            unread = await connection.run(folders.count_unread, self.folder)
        if unread is None:
            return found
        return replace(found, current=self._summary(unread, first=not checkpoint))

    def _summary(self, unread: int, first: bool) -> str:
        from connectors.mail.scan import PAGE

        summary = f"{unread:,} unread"
        if not (first and unread):
            return summary
        which = f"the newest {PAGE}" if unread > PAGE else "all of them"
        if self.backlog:
            return f"{summary}; starting with {which}"
        return f"{summary}; only new mail counts, unless you ask for the backlog ({which})"


def _account(context: Context) -> Account:
    return Account.find(context.services, context.source, "imap")
