"""A draft as it stands in the mailbox, made ready to send."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import format_datetime
from functools import partial

from imapclient import IMAPClient

from agentd.core.errors import Invalid, NotFound
from agentd.support.confined import confined
from connectors.mail import filing, folders, mime, parse
from connectors.mail.account import Account
from connectors.mail.compose import Letter, bare_address
from connectors.mail.forwarding import Enclosure
from connectors.mail.handle import Handle
from connectors.mail.imap import Connection

# Any other is set anew, or is a mail program's note to itself, which may name a Bcc recipient.
_PASSED_ON = re.compile(
    rb"from|reply-to|to|cc|subject|in-reply-to|references|importance|x-priority"
    rb"|disposition-notification-to|mime-version|content-[a-z-]+"
)
_BY_HAND = "the owner must send it from their mail program"


@dataclass(frozen=True, kw_only=True)
class Draft(Letter):
    """The fields are for showing it. What goes is `content`, as its writer left it."""

    author: str  # which may be another of the owner's addresses
    reply_to: list[str]
    content: bytes = field(compare=False)  # a provider may encode its copy anew

    def as_bytes(self, now: datetime) -> bytes:
        stamps = {
            "Date": format_datetime(now),
            "Message-ID": self.message_id,
            "From": "" if self.author else self.sender,
            "Auto-Submitted": self._auto_submitted,
        }
        lines = "".join(f"{name}: {value}\r\n" for name, value in stamps.items() if value)
        return lines.encode() + self.content

    def _headers(self, comma: str) -> dict[str, str]:
        own = {"From": self.author or self.sender, "Reply-To": comma.join(self.reply_to)}
        return super()._headers(comma) | own


def current(client: IMAPClient, account: Account, handle: Handle) -> folders.Stub:
    """A mail program saves an edited draft as a new mail, so this is the newest with its mark."""
    folder = filing.drafts(client, account)
    if (handle.account, handle.folder) != (account.name, folder):
        raise Invalid(f"draft: give the handle of a draft in {account.name}/{folder}")
    uids = folders.search(client, folders.examine(client, folder), [])
    likely = [uid for uid in uids if uid == handle.uid or uid in uids[-filing.RECENT :]]
    stubs = folders.stubs(client, likely) if likely else []
    if versions := [stub for stub in stubs if stub.mark == handle.mark]:
        return versions[-1]
    raise NotFound(
        f"that draft was sent, removed or saved anew; search_mail in {folder} shows what is there"
    )


async def load(connection: Connection, stub: folders.Stub, sender: str, message_id: str) -> Draft:
    raw = await connection.run(folders.download, stub)
    return await confined(partial(_draft, raw, sender, message_id), len(raw))


async def remove_if_sent(
    connection: Connection, account: Account, handle: Handle, message_id: str
) -> None:
    """Unless it differs from the copy in Sent: the owner may have gone on writing."""
    stub, sender = await connection.run(current, account, handle), account.settings.address
    draft = await load(connection, stub, sender, message_id)
    for copy in await connection.run(filing.sent_copies, message_id):
        if await load(connection, copy, sender, message_id) == draft:
            await connection.run(filing.remove_sent, stub.handle(account.name, handle.folder))


def _draft(raw: bytes, sender: str, message_id: str) -> Draft:
    """Slow on hostile input. Refuses what the owner could not be shown in full."""
    raw = re.sub(rb"\r\n|[\r\n]", b"\r\n", raw)
    mail = parse.parse(raw)
    bcc = [address for _, address in parse.addresses(mime.message(raw, headers_only=True), "Bcc")]
    longest = max(len(mail.to), len(mail.cc), len(bcc), len(mail.attachments + mail.embedded))
    is_cut = len(mail.text) >= parse.MAX_TEXT or longest >= mime.MAX_LISTED
    if mail.partial or is_cut:
        raise Invalid(f"draft: it cannot be shown in full, so {_BY_HAND}")
    if not (mail.to or mail.cc or bcc):
        raise Invalid("draft: it has no recipient; draft it anew with `to` and `replaces`")
    files = [*parse.files(raw)[0], *parse.embedded(raw)]
    return Draft(
        sender=sender,
        author=mail.sender,
        reply_to=mail.reply_to,
        to=_sendable(mail.to),
        cc=_sendable(mail.cc),
        bcc=_sendable(bcc),
        subject=mail.subject,
        body=mail.text,
        message_id=message_id,
        in_reply_to=mail.references[-1] if mail.references else "",
        files=[Enclosure(parse.name_of(about), content) for about, content in files],
        content=_content(raw),
    )


def _sendable(addresses: list[str]) -> list[str]:
    try:
        return [bare_address(text) for text in addresses]
    except Invalid:  # its message would quote the draft, which may be outside text
        raise Invalid(f"draft: a recipient is no plain mail address, so {_BY_HAND}") from None


def _content(raw: bytes) -> bytes:
    head, _, body = raw.partition(b"\r\n\r\n")
    kept: dict[bytes, bytes] = {}
    for header in re.split(rb"\r\n(?![ \t])", head.rstrip()):
        name = header.partition(b":")[0].lower()
        if name in kept and name in (b"to", b"cc"):
            raise Invalid(f"draft: it has several To or Cc headers, so {_BY_HAND}")
        if _PASSED_ON.fullmatch(name):
            kept.setdefault(name, header)  # only the first was read and shown
    return b"\r\n".join([*kept.values(), b"", body])
