"""Which mail in a folder is new."""

import time
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta

from agentd.core.kinds import Context, Found, Item
from connectors.mail import folders, reading
from connectors.mail.account import Account
from connectors.mail.folders import Folder, Stub, Withheld
from connectors.mail.imap import Connection
from connectors.mail.parse import Mail, name_of

PAGE = 50  # mails that one check announces
PAGE_BYTES = 20 * 2**20
PAGE_SECONDS = 30  # or a few mails that are slow to parse would time out every check
PATIENCE = 15 * 60  # seconds for which a mail withheld for no known reason holds up the rest
RETRY = timedelta(minutes=1)
SURVEY = 1000  # mails that one check takes the fingerprints of


@dataclass(frozen=True)
class Cursor:
    validity: int
    uid: int  # everything up to here has been dealt with
    # The baseline takes no fingerprints of a large folder's older mail. To know that mail after
    # a renumbering, it notes how much there was, and when.
    unlisted: int
    began: float
    renumbered: int = 0  # up to this UID, a mail may be an old one under a new number
    withheld: float = 0  # since when the server has kept back the next mail


@dataclass(frozen=True)
class Scan:
    """One look at an open folder."""

    context: Context
    account: Account
    connection: Connection
    name: str
    folder: Folder

    async def baseline(self, backlog: bool) -> Found:
        """The latest mail. With `backlog`, the newest page of unread mail too, as news."""
        limit = self.context.limit
        uids = await self.connection.run(folders.newest, self.folder, max(SURVEY, limit))
        stubs = await self.connection.run(folders.stubs, uids)
        unread = []
        if backlog:
            unseen = await self.connection.run(folders.search, self.folder, ["UNSEEN"])
            unread = await self.connection.run(folders.stubs, unseen[-PAGE:])
        wanted = {stub.uid: stub for stub in stubs[::-1][:limit] + unread}
        announced = {stub.uid for stub in unread}
        items, spent = [], 0
        for uid, stub in sorted(wanted.items(), reverse=True):
            mail = await self._read(stub, whole=spent < PAGE_BYTES, patient=False)
            items.append(replace(self._item(stub, mail), announce=uid in announced))
            spent += _download(stub, mail)
        cursor = Cursor(
            validity=self.folder.validity,
            uid=max(uids, default=0),
            unlisted=max(0, self.folder.count - len(uids)),
            began=self.context.services.now().timestamp(),
        )
        known = [stub.fingerprint for stub in stubs + unread]
        return Found(await self._counted(items[::-1]), asdict(cursor), known)

    async def since(self, cursor: Cursor) -> Found:
        last = await self.connection.run(folders.last_uid, self.folder)
        if cursor.validity != self.folder.validity:
            cursor = replace(cursor, validity=self.folder.validity, uid=0, renumbered=last)
        if cursor.uid >= last:
            return Found(checkpoint=asdict(cursor))

        count = SURVEY if cursor.uid < cursor.renumbered else PAGE
        uids, end = await self.connection.run(folders.between, self.folder, cursor.uid, last, count)
        items: list[Item] = []
        now = self.context.services.now()
        again: datetime | None = now
        known, spent, late = [], 0, time.monotonic() + PAGE_SECONDS
        for stub in await self.connection.run(folders.stubs, uids):
            if len(items) == PAGE or spent >= PAGE_BYTES or (items and time.monotonic() > late):
                end = stub.uid - 1
                break
            suspect = stub.uid <= cursor.renumbered
            if suspect and self.context.seen(stub.fingerprint):
                continue
            if suspect and cursor.unlisted and stub.predates(cursor.began):
                known.append(stub.fingerprint)
                cursor = replace(cursor, unlisted=cursor.unlisted - 1)
                continue
            patient = not cursor.withheld or 0 <= now.timestamp() - cursor.withheld < PATIENCE
            try:
                mail = await self._read(stub, whole=True, patient=patient)
            except Withheld as error:
                if error.for_now and not items:
                    raise
                # What was read is kept, or a server that allows only a few would never get on.
                cursor = replace(cursor, withheld=cursor.withheld or now.timestamp())
                end, again = stub.uid - 1, now + (error.retry_after or RETRY)
                break
            cursor = replace(cursor, withheld=0)
            known.append(stub.fingerprint)
            items.append(self._item(stub, mail))
            spent += _download(stub, mail)
        else:
            cursor = replace(cursor, withheld=0)  # the mail may have gone meanwhile
        again = again if end < last else None
        return Found(await self._counted(items), asdict(replace(cursor, uid=end)), known, again)

    async def _counted(self, items: list[Item]) -> list[Item]:
        """Each mail has the count that it made, however many came since the last check."""
        if uids := [item.data["uid"] for item in items]:
            counts = await self.connection.run(folders.unread_up_to, self.name, self.folder, uids)
            for item, unread in zip(items, counts, strict=True):
                item.data["unread"] = unread
        return items

    async def _read(self, stub: Stub, whole: bool, patient: bool) -> Mail:
        zone = self.context.services.settings.zone
        try:
            return await reading.read(self.connection, stub, whole, zone)
        except Withheld as error:
            if patient or error.for_now:
                raise
            return await reading.heading(stub, str(error))

    def _item(self, stub: Stub, mail: Mail) -> Item:
        return Item(
            keys=[f"{self.name}:{self.folder.validity}:{stub.uid}"],
            title=mail.subject,
            text=mail.text,
            author=mail.sender,
            time=stub.arrived,
            trace=stub.trace(self.account, self.name),
            data={
                "handle": str(stub.handle(self.account.name, self.name)),
                "account": self.context.source,
                "folder": self.name,
                "uid": stub.uid,
                "message_id": mail.message_id,
                "from_name": mail.sender_name,
                "to": mail.to,
                "cc": mail.cc,
                "attachments": [{**x, "name": name_of(x)} for x in mail.attachments],
                "enclosed": [{**x, "name": name_of(x)} for x in mail.enclosed],
                "automatic": mail.automatic,
                "bulk": mail.bulk,
                "partial": mail.partial,
                "total": stub.place,
            },
        )


def _download(stub: Stub, mail: Mail) -> int:
    return folders.EXCERPT if mail.partial and stub.size > folders.LARGEST_WHOLE else stub.size
