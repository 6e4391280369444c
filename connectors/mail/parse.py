"""A mail's bytes as plain values. Nothing in a mail makes this fail."""

import contextlib
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from email.message import Message
from email.utils import getaddresses, parsedate_to_datetime
from itertools import islice
from typing import TypedDict

from agentd.core.errors import Invalid
from agentd.support.text import clip, one_line, printable
from connectors.mail import mime
from connectors.mail.contents import Contents
from connectors.mail.mime import MAX_LISTED

MAX_TEXT = 100_000

# An @ in an unquoted name, as in `boss@example.org <eve@example.net>`. Quoted text is passed over.
_AT_IN_NAME = re.compile(r'("(?:[^"\\]|\\.)*"?)|@(?=[^,<>(]{0,300}<)')
_IDENTIFIER = re.compile(r"<[!-;=?-~]{1,900}>")
_ROBOT_HEADERS = ("List-Id", "List-Unsubscribe", "X-Autoreply", "X-Autorespond")
_ROBOT_SENDER = re.compile(r"(mailer-daemon|postmaster|(do-?not|no)[-_]?reply)(@|$)", re.I)
_ROBOT_SUBJECT = re.compile(r"auto(matic)?[- ]?(reply|response)\s*:|out of office\b", re.I)


class Attachment(TypedDict):
    name: str
    type: str
    size: int


File = tuple[Attachment, bytes]


@dataclass(frozen=True)
class Mail:
    subject: str
    sender: str
    sender_name: str
    to: list[str]
    cc: list[str]
    reply_to: list[str]
    message_id: str
    references: list[str]  # the thread before this mail, oldest first
    date: datetime | None
    text: str
    attachments: list[Attachment]
    enclosed: list[Attachment]  # those of the mails inside it, which are numbered on
    embedded: list[Attachment]  # the nameless pictures in its HTML, which are numbered last
    automatic: bool  # a bounce, an auto-reply or list mail
    bulk: bool  # a newsletter or an advertisement
    partial: bool  # some of it could not be read

    def __str__(self) -> str:
        """The mail as the model reads it."""
        files = self.attachments + self.enclosed
        headers = [
            ("From", f"{self.sender} ({self.sender_name})" if self.sender_name else self.sender),
            ("Reply-To", ", ".join(self.reply_to)),
            ("To", ", ".join(self.to)),
            ("Cc", ", ".join(self.cc)),
            ("Date", self.date.isoformat(" ", "minutes") if self.date else ""),
            ("Subject", self.subject),
            ("Message-ID", self.message_id),
            *(
                (f"Attachment {number}", "{name} ({type}, {size:,} bytes)".format_map(each))
                for number, each in enumerate(files, 1)
            ),
            *(
                (f"Attachment {number}", "a picture in the text ({size:,} bytes)".format_map(each))
                for number, each in enumerate(self.embedded, len(files) + 1)
            ),
            ("Note", "only part of this mail was read" if self.partial else ""),
        ]
        return "".join(f"{name}: {value}\n" for name, value in headers if value) + f"\n{self.text}"


def parse(raw: bytes, zone: tzinfo = UTC, deep: bool = True) -> Mail:
    """Slow on hostile input: see `reading`. An invitation's times are shown in `zone`."""
    contents = Contents(zone, deep)
    try:
        message = mime.message(raw)
        own, enclosed = (list(map(_about, parts)) for parts in _attached(contents, message))
        embedded = list(map(_about, contents.embedded(message)))
        text, partial = contents.text(message), contents.partial
    except Exception:  # the library has no one error for a broken or absurdly nested mail
        message = mime.message(raw, headers_only=True)
        text, own, enclosed, embedded, partial = "", [], [], [], True
    subject = one_line(mime.words(message.get("Subject", "")), 1000)
    name, sender = next(iter(addresses(message, "From")), ("", ""))
    identifier = one_line(message.get("Message-ID", ""), 1000)
    bracketed = re.search(r"<[^<>]+>", identifier)
    return Mail(
        subject=subject,
        sender=sender,
        sender_name=one_line(mime.words(name)),
        to=[address for _, address in addresses(message, "To")],
        cc=[address for _, address in addresses(message, "Cc")],
        message_id=bracketed[0] if bracketed else identifier,
        reply_to=[address for _, address in addresses(message, "Reply-To")],
        references=_IDENTIFIER.findall(message.get("References") or message.get("In-Reply-To", "")),
        date=_date(message),
        text=clip(printable(text).strip(), MAX_TEXT),
        attachments=own,
        enclosed=enclosed,
        embedded=embedded,
        automatic=_is_automatic(message, sender, subject),
        bulk=_is_bulk(message),
        partial=partial,
    )


def attachment(raw: bytes, number: int, zone: tzinfo = UTC) -> tuple[Attachment, bytes, str | None]:
    """What an attachment is, its content and its charset. Raises `Invalid` if there is none."""
    with _damage_told():
        contents = Contents(zone)
        own, enclosed = _attached(contents, message := mime.message(raw))
        if number > len(parts := own + enclosed + contents.embedded(message)):
            raise Invalid(f"there is no attachment {number}; the mail has {len(parts)}")
        part = parts[number - 1]
        if (inner := mime.mail_in(part)) is not None:
            about = _about(part)
            about["type"] = "message/rfc822"
            return about, printable(contents.forwarded(inner)).encode(), "utf-8"
        return _about(part), mime.content(part), part.get_content_charset()


def files(raw: bytes) -> tuple[list[File], list[File]]:
    """The attachments as a mail program would save them: its own, and those of mails inside."""
    with _damage_told():
        own, enclosed = _attached(Contents(), mime.message(raw))
        found = [(_about(part), mime.file(part)) for part in own + enclosed]
    return found[: len(own)], found[len(own) :]


def embedded(raw: bytes) -> list[File]:
    with _damage_told():
        return [(_about(part), mime.file(part)) for part in Contents().embedded(mime.message(raw))]


def name_of(about: Attachment) -> str:
    """A file that has no name is called after its type."""
    return about["name"] or f"attachment{mimetypes.guess_extension(about['type']) or ''}"


def _attached(contents: Contents, message: Message) -> tuple[list[Message], list[Message]]:
    own = contents.attachments(message)
    return own, list(islice(contents.enclosed(message), MAX_LISTED - len(own)))


@contextlib.contextmanager
def _damage_told() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, RecursionError):
        raise Invalid("the mail is too damaged to read its attachments") from None


def addresses(message: Message, header: str) -> list[tuple[str, str]]:
    # Names are decoded after this split, so that an encoded name cannot pose as the address.
    text = _AT_IN_NAME.sub(lambda found: found[1] or '"@"', message.get(header, ""))
    try:
        pairs = getaddresses([text])
    except RecursionError:
        return []
    pairs = [(name, one_line(address, 320)) for name, address in pairs if address]
    # An unquoted comma, as in `Last, First <name@example.org>`, leaves a piece that is no address.
    return ([pair for pair in pairs if "@" in pair[1]] or pairs)[:MAX_LISTED]


def _date(message: Message) -> datetime | None:
    try:
        date = parsedate_to_datetime(message.get("Date", ""))
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _is_automatic(message: Message, sender: str, subject: str) -> bool:
    return bool(
        not message.get("Auto-Submitted", "no").lower().startswith("no")
        or message.get("Precedence", "").lower() in ("auto_reply", "bulk", "junk", "list")
        or message.get("Return-Path") == "<>"
        or message.get_content_type() == "multipart/report"
        or any(header in message for header in _ROBOT_HEADERS)
        or _ROBOT_SENDER.match(sender)
        or _ROBOT_SUBJECT.match(subject)
    )


def _is_bulk(message: Message) -> bool:
    to_many = "List-Unsubscribe" in message or message.get("Precedence", "").lower() == "bulk"
    is_talk = "mailto:" in message.get("List-Post", "").lower() or "In-Reply-To" in message
    return to_many and not is_talk


def _about(part: Message) -> Attachment:
    # The decoded size. For an attached mail, that of the bodies and files inside it.
    size = sum(len(mime.content(inner)) for inner in part.walk())
    return Attachment(name=mime.name(part), type=one_line(part.get_content_type()), size=size)
