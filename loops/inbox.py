"""New mail in an IMAP folder. The mail libraries are imported only when a Loop runs."""

from collections.abc import AsyncIterator
from datetime import timedelta

from pydantic import Field

from agentd.core.kinds import Checkpoint, Context, Found, Kind
from agentd.core.services import Services
from connectors.mail.account import Account


class Inbox(Kind):
    """New mail. source: a mail account's name."""

    every = timedelta(minutes=1)
    listens = True

    folder: str = Field("INBOX", min_length=1, max_length=500)

    @classmethod
    async def recognise(cls, services: Services, source: str) -> int:
        return 100 if source in services.settings.mail else 0

    def vet(self, context: Context) -> str:
        return _account(context).name

    def describe(self, context: Context) -> str:
        return f"new mail in {context.source}/{self.folder}"

    def listen(self, context: Context) -> AsyncIterator[None]:
        from connectors.mail.idle import hints

        return hints(context.services, _account(context), self.folder)

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        from connectors.mail import folders, imap
        from connectors.mail.scan import Cursor, Scan

        async with imap.connected(context.services, _account(context)) as connection:
            folder = await connection.run(folders.examine, self.folder)
            scan = Scan(context, connection, self.folder, folder)
            return await (scan.since(Cursor(**checkpoint)) if checkpoint else scan.baseline())


def _account(context: Context) -> Account:
    return Account.find(context.services, context.source, "imap")
