"""Operations for `Connection.run`. Each takes the client first; none marks mail as read."""

import contextlib
import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from imapclient import DRAFT, FLAGGED, SEEN, IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, ProtocolError
from imapclient.imapclient import SENT
from imapclient.response_types import BodyData

from agentd.core.errors import Invalid, NotFound, Permanent, TooLarge, Transient
from agentd.support.confined import SMALL
from agentd.support.text import one_line
from connectors.mail.account import Account
from connectors.mail.compose import looks_own
from connectors.mail.handle import Handle
from connectors.mail.imap import UNREADABLE, is_refusal, wait_asked
from connectors.mail.mime import MAX_LISTED, file_name, is_file
from connectors.mail.parse import Attachment, Mail, parse

LARGEST_WHOLE = 5 * 2**20
LARGEST_DOWNLOAD = 36 * 2**20  # for an attachment: 25 MiB in Base64
EXCERPT = 256 * 2**10  # how much is read of a mail that is not downloaded whole
SEARCH_WINDOW = 50_000  # the UIDs come in one line, and imaplib refuses a line past 1 MB
_BATCH = 500  # UIDs in one command, whose length servers limit
_HEADING = "BODY.PEEK[HEADER.FIELDS (MESSAGE-ID DATE FROM SUBJECT)]"
_STUB = ("RFC822.SIZE", "INTERNALDATE", "FLAGS", _HEADING)
_DAMAGED = re.compile(r"damaged|corrupt|\[(PARSE|UNKNOWN-CTE)\]", re.IGNORECASE)
Fetched = dict[bytes, Any]


class Withheld(Transient):
    """The server keeps a mail's content back. Unless it says `for_now`, that may be for good."""

    def __init__(self, reply: str, for_now: bool = False) -> None:
        super().__init__(
            f"the server did not hand over the mail ({one_line(reply)})", wait_asked(reply)
        )
        self.for_now = for_now


@dataclass(frozen=True)
class Folder:
    validity: int  # UIDVALIDITY: when it changes, the mail has been renumbered
    count: int


@dataclass(frozen=True)
class Stub:
    """What is cheap to know about a mail."""

    uid: int
    size: int
    arrived: datetime | None
    headers: bytes  # Message-ID, Date, From and Subject
    flags: tuple[bytes, ...] = ()
    place: int = 0  # in its folder, counted from 1

    @property
    def fingerprint(self) -> str:
        """Stays the same when the mail is renumbered, or its headers are folded anew."""
        fields = re.split(rb"\n(?![ \t])", self.headers.lower())
        essence = b"".join(sorted(b"".join(field.split()) for field in fields))
        return "mail:" + hashlib.sha256(b"%d %b" % (self.size, essence)).hexdigest()[:24]

    @property
    def mark(self) -> str:
        """A draft keeps it through an edit, if the mail program keeps the Message-ID."""
        if DRAFT in self.flags and (message_id := self._heading.message_id):
            return hashlib.sha256(message_id.encode()).hexdigest()[:12]
        return self.fingerprint[-12:]

    @property
    def _heading(self) -> Mail:
        return parse(self.headers[:SMALL], deep=False)  # on the event loop, so never much

    @property
    def caption(self) -> str:
        mail = self._heading
        return f"{one_line(mail.sender, 80)}: {one_line(mail.subject, 120)}"

    def caption_to(self, recipients: Sequence[str]) -> str:
        to = one_line(", ".join(recipients), 160) or "nobody yet"
        return f"to {to}: {one_line(self._heading.subject, 120)}"

    def is_from(self, address: str) -> bool:
        return DRAFT in self.flags or self._heading.sender.lower() == address.lower()

    @property
    def status(self) -> str:
        words = {"unread": SEEN not in self.flags, "flagged": FLAGGED in self.flags}
        return ", ".join(word for word, applies in words.items() if applies)

    def handle(self, account: str, folder: str) -> Handle:
        return Handle(account, self.uid, self.mark, folder)

    def trace(self, account: Account, folder: str) -> str:
        """What the Action would have left that wrote this mail, or else moved it to `folder`."""
        message_id = self._heading.message_id
        if looks_own(message_id, account.settings.address):
            return message_id
        return f"{self.fingerprint}:{account.name}:{folder.lower()}"

    def predates(self, timestamp: float) -> bool:
        """Either date will do, as a move to another server can reset the time of arrival."""
        dates = self.arrived, self._heading.date
        # The dates are whole seconds, so one in the same second may well be later.
        return any(date and date.timestamp() < int(timestamp) for date in dates)


def examine(client: IMAPClient, name: str) -> Folder:
    """Open a folder read-only, for the operations that follow."""
    try:
        status = client.select_folder(name, readonly=True)
    except IMAPClientError as error:
        if not is_refusal(error) or _exists(client, name):
            raise
        problem = f"cannot open the folder {name!r}; the folders are: {names(client)}"
        raise Permanent(problem) from None
    return Folder(status.get(b"UIDVALIDITY", 0), status.get(b"EXISTS", 0))


def _exists(client: IMAPClient, name: str) -> bool:
    return name.upper() == "INBOX" or any(
        listed == name and b"\\noselect" not in map(bytes.lower, flags)
        for flags, _, listed in client.list_folders()
    )


def names(client: IMAPClient) -> str:
    return one_line(", ".join(folder[2] for folder in client.list_folders()), 1000)


def count_unread(client: IMAPClient, name: str) -> int | None:
    try:
        return int(client.folder_status(name, ["UNSEEN"])[b"UNSEEN"])
    except (IMAPClientError, *UNREADABLE) as error:
        if not is_refusal(error):
            raise
        return None


def unread_up_to(
    client: IMAPClient, name: str, folder: Folder, uids: Sequence[int]
) -> list[int | None]:
    """For each mail, how many are unread of it and of those before it."""
    try:
        unseen = search(client, folder, ["UNSEEN"])
    except Invalid:
        return [None] * len(uids)
    everywhere = count_unread(client, name) if folder.count > SEARCH_WINDOW else None
    older = max(0, (everywhere or 0) - len(unseen))
    return [older + bisect_right(unseen, uid) for uid in uids]


def search(client: IMAPClient, folder: Folder, criteria: Sequence[str | date]) -> list[int]:
    """The matching UIDs among the newest `SEARCH_WINDOW` mails, oldest first."""
    if not folder.count:
        return []
    window = f"{max(1, folder.count - SEARCH_WINDOW + 1)}:*"
    charset = None if all(str(item).isascii() for item in criteria) else "UTF-8"
    try:
        return sorted(client.search([window, "UNDELETED", *criteria], charset))
    except IMAPClientError as error:
        if not is_refusal(error):
            raise
        raise Invalid(f"the server refused this search: {one_line(str(error))}") from None


def searches_unicode(client: IMAPClient, folder: Folder) -> bool:
    """Asked apart, since the library drops a connection on which a literal is refused."""
    try:
        if folder.count:
            client.search(["1"], "UTF-8")
    except IMAPClientError as error:
        if not is_refusal(error):
            raise
        return False
    return True


def find(client: IMAPClient, handle: Handle) -> Stub | None:
    """Open the handle's folder, and look for its mail."""
    examine(client, handle.folder)
    return next((stub for stub in stubs(client, [handle.uid]) if stub.mark == handle.mark), None)


def locate(client: IMAPClient, handle: Handle) -> Stub:
    if not (stub := find(client, handle)):
        raise NotFound(f"that mail has left {handle.folder}; search_mail gives its new handle")
    return stub


def newest(client: IMAPClient, folder: Folder, count: int) -> list[int]:
    if not folder.count:
        return []
    return sorted(client.search(f"{max(1, folder.count - count + 1)}:*"))


def last_uid(client: IMAPClient, folder: Folder) -> int:
    return max(newest(client, folder, 1), default=0)


def between(
    client: IMAPClient, folder: Folder, after: int, last: int, count: int
) -> tuple[list[int], int]:
    """The first `count` UIDs past `after`, and the UID up to which that list is complete."""
    end = min(last, after + SEARCH_WINDOW) if folder.count > SEARCH_WINDOW else last
    uids = sorted(client.search(f"UID {after + 1}:{end}"))
    return uids[:count], uids[count - 1] if len(uids) > count else end


def stubs(client: IMAPClient, uids: Sequence[int]) -> list[Stub]:
    """By halves where that fails, so that a damaged mail loses only what is damaged."""
    if len(uids) <= _BATCH and (fetched := _try(client, uids, *_STUB)) is not None:
        return [_stub(uid, data) for uid, data in sorted(fetched.items())]
    if half := len(uids) // 2:
        return stubs(client, uids[:half]) + stubs(client, uids[half:])
    (uid,) = uids
    if not client.fetch(uids, ["UID"]):  # this raises if it is the server that is at fault
        return []
    return [_stub(uid, {k: v for what in _STUB for k, v in _fetch(client, uid, what).items()})]


def recipients_of_own(
    client: IMAPClient, folder: str, found: Sequence[Stub], address: str
) -> dict[int, list[str]]:
    """By UID, for the owner's own mail. A stub lacks them, since its headers make its handle."""
    if not found or folder.upper() == "INBOX":
        return {}
    is_sent = client.find_special_folder(SENT) == folder  # also from another of their addresses
    uids = [stub.uid for stub in found if is_sent or stub.is_from(address)]
    fetched = _try(client, uids, "BODY.PEEK[HEADER.FIELDS (TO CC)]") if uids else None
    mails = {
        uid: parse(_content(data)[:SMALL], deep=False) for uid, data in (fetched or {}).items()
    }
    return {uid: [*mail.to, *mail.cc] for uid, mail in mails.items()}


def content(client: IMAPClient, stub: Stub, whole: bool) -> bytes | Withheld:
    """Empty if the mail is damaged. `Withheld` is returned, as raising it ends the connection."""
    return _body(client, stub, "BODY.PEEK[]" if whole else f"BODY.PEEK[]<0.{EXCERPT}>")


def attachments(client: IMAPClient, stub: Stub) -> tuple[list[Attachment], list[Attachment]] | None:
    # The structure is the server's account of outside input, so it may have any shape.
    with contextlib.suppress(*UNREADABLE):
        structure = _fetch(client, stub.uid, "BODYSTRUCTURE")[b"BODYSTRUCTURE"]
        own = [*_attachments(structure)][:MAX_LISTED]
        return own, [*_enclosed(structure)][: MAX_LISTED - len(own)]
    return None


def download(client: IMAPClient, stub: Stub) -> bytes:
    if stub.size > LARGEST_DOWNLOAD:
        raise TooLarge(f"attachments are read only from mail up to {LARGEST_DOWNLOAD >> 20} MiB")
    raw = _body(client, stub, f"BODY.PEEK[]<0.{LARGEST_DOWNLOAD}>")
    if isinstance(raw, Withheld):
        raise raw
    if not raw:
        raise Invalid("the server cannot read this mail")
    return raw


def holds(client: IMAPClient, folder: str, message_id: str) -> bool:
    examine(client, folder)
    return bool(client.search(["HEADER", "Message-ID", message_id]))


def is_in_sent(client: IMAPClient, message_id: str) -> bool:
    sent = client.find_special_folder(SENT)
    return bool(sent) and holds(client, sent, message_id)


def file_in_sent(client: IMAPClient, message_id: str, raw: bytes) -> None:
    """Keep a copy, unless the provider has done so."""
    sent = client.find_special_folder(SENT)
    if sent and not is_in_sent(client, message_id):
        client.append(sent, raw, [SEEN])


def _body(client: IMAPClient, stub: Stub, what: str) -> bytes | Withheld:
    try:
        data = client.fetch([stub.uid], [what]).get(stub.uid)
    except IMAPClientAbortError:
        raise
    except (ProtocolError, *UNREADABLE):
        return b""
    except IMAPClientError as error:
        if is_refusal(error) and _DAMAGED.search(str(error)):
            return b""
        return Withheld(str(error), for_now=not is_refusal(error))
    is_blank = data is None or any(not data[key] for key in data if key.startswith(b"BODY[]"))
    return Withheld("its answer was empty") if is_blank and stub.size else _content(data or {})


def _try(client: IMAPClient, uids: Sequence[int], *what: str) -> dict[int, Fetched] | None:
    try:
        return dict(client.fetch(uids, what))
    except (IMAPClientError, *UNREADABLE) as error:
        if not is_refusal(error):
            raise
        return None


def _fetch(client: IMAPClient, uid: int, what: str) -> Fetched:
    """Empty if the mail is gone or damaged, which must not hold up the mail after it."""
    return (_try(client, [uid], what) or {}).get(uid, {})


def _stub(uid: int, data: Fetched) -> Stub:
    size, flags, arrived = data.get(b"RFC822.SIZE"), data.get(b"FLAGS"), None
    with contextlib.suppress(*UNREADABLE):
        arrived = data[b"INTERNALDATE"].astimezone(UTC)
    size = size if isinstance(size, int) else 0
    flags = flags if isinstance(flags, tuple) else ()
    return Stub(uid, size, arrived, _content(data), flags, data.get(b"SEQ", 0))


def _content(data: Fetched) -> bytes:
    # Servers differ in how they spell the section that was asked for.
    sections = (value for key, value in data.items() if key.startswith(b"BODY["))
    return next((value for value in sections if isinstance(value, bytes)), b"")


def _enclosed(part: Any) -> Iterator[Attachment]:
    """The attachments of the mails inside a BODYSTRUCTURE."""
    if part.is_multipart:
        for child in part[0]:
            yield from _enclosed(child)
    elif b"/".join(part[:2]).lower() == b"message/rfc822":
        with contextlib.suppress(*UNREADABLE):  # the outer mail's files are still listed
            inner = BodyData.create(part[8])
            yield from _attachments(inner)
            yield from _enclosed(inner)


def _attachments(part: Any) -> Iterator[Attachment]:
    """The attachments in a BODYSTRUCTURE (RFC 3501, section 7.4.2)."""
    if part.is_multipart:
        for child in part[0]:
            yield from _attachments(child)
        return
    kind = b"/".join(part[:2]).decode(errors="replace").lower()
    position = 11 if kind == "message/rfc822" else 9 if kind.startswith("text/") else 8
    disposition, parameters = (len(part) > position and part[position]) or (b"", ())
    name = file_name(parameters or ()) or file_name(part[2] or ())
    if is_file(kind, name, disposition.decode(errors="replace").lower(), bool(part[3])):
        # Base64 spends a line of 78 bytes on 57.
        size = int(part[6]) * 57 // 78 if part[5].lower() == b"base64" else int(part[6])
        yield Attachment(name=name, type=one_line(kind), size=size)
