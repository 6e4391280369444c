"""An outgoing mail, checked and written out."""

import contextlib
import hashlib
import html
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from email.header import Header
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime
from pathlib import PurePath
from typing import Any

from agentd.core.errors import Invalid
from agentd.support import charsets
from agentd.support.text import one_line, plural, printable
from connectors.mail.forwarding import Enclosure, Original
from connectors.mail.parse import Mail

_ADDRESS = re.compile(r"[\w!#$%&'*+/=?^`{|}~.-]{1,64}@[a-z0-9-]+(\.[a-z0-9-]+)*", re.A | re.I)
_NAMED = re.compile(r'(?:"[^"\r\n]*" *|[^<>@\r\n]*)<([^<>]*)>')
_TYPE = re.compile(r"(?!message/|multipart/)[a-z]{1,20}/[a-z0-9.+_-]{1,100}")
_TOKEN = re.compile(r"[\w.@$%+-]{1,200}", re.A)
# Headers are written as they are set: refolding would decode what only looks encoded.
_POLICY = SMTP.clone(cte_type="7bit", refold_source="none")


def bare_address(text: str) -> str:
    """`name@example.org`, from itself or from `Name <name@example.org>`."""
    named = _NAMED.fullmatch(text.strip())
    local, _, domain = (named[1] if named else text).strip().rpartition("@")
    try:
        address = f"{local}@{domain[:300].encode('idna').decode()}"
    except UnicodeError:
        address = ""
    if not _ADDRESS.fullmatch(address) or len(address) > 254 or "=?" in address:
        raise Invalid(f"{one_line(text, 80)!r} is not one mail address like name@example.org")
    return address


def message_id(key: str, sender: str) -> str:
    """The same for every attempt at one Action, so that its mail can be found again."""
    return f"<{hashlib.sha256(key.encode()).hexdigest()[:32]}@{sender.rpartition('@')[2]}>"


def looks_own(identifier: str, sender: str) -> bool:
    """Whether `message_id` could have made this."""
    with contextlib.suppress(Invalid):
        domain = re.escape(bare_address(sender).rpartition("@")[2])
        return bool(re.fullmatch(rf"<[0-9a-f]{{32}}@{domain}>", identifier))
    return False


def reference(text: str) -> str:
    match = re.fullmatch(r"<?([!-;=?-~]{1,900})>?", text.strip())
    if not match:
        raise Invalid("in_reply_to: give one mail's message_id, like <id@example.org>")
    return f"<{match[1]}>"


@dataclass(frozen=True)
class Letter:
    sender: str
    to: list[str]
    cc: list[str]
    subject: str
    body: str
    message_id: str
    in_reply_to: str
    ancestors: Sequence[str] = ()  # the thread before `in_reply_to`
    bcc: Sequence[str] = ()
    is_automatic: bool = False  # a Task or Loop sends it, and not the owner
    files: Sequence[Enclosure] = ()
    original: Original | None = None  # the mail that it forwards

    def __post_init__(self) -> None:
        if "".join(self.subject.splitlines()) != self.subject:
            raise Invalid("subject: write it on one line")
        # What the owner approves must be what is sent, and these would not show.
        for field, text in ("subject", self.subject), ("body", self.body.replace("\r\n", "\n")):
            if printable(text) != text:
                raise Invalid(f"{field}: remove the control characters")

    @property
    def recipients(self) -> list[str]:
        everyone = *self.to, *self.cc, *self.bcc
        return list({address.lower(): address for address in everyone}.values())

    def carrying(self, files: Sequence[Enclosure], original: Original | None = None) -> "Letter":
        letter = replace(self, files=files, original=original)
        if not original:
            return letter
        is_marked = re.match(r"(?i)fwd?:", original.subject)
        subject = original.subject if is_marked else f"Fwd: {original.subject}".strip()
        with contextlib.suppress(Invalid):
            letter = replace(letter, ancestors=[reference(original.message_id)])
        return replace(letter, subject=self.subject or subject)

    def __str__(self) -> str:
        """The mail as the owner reads it."""
        lines = [f"{name}: {value}" for name, value in self._headers(", ").items() if value]
        if self.original:
            lines.append(f"Forwards: {self.original.caption}")
        for file in self.files:
            origin = f", from {one_line(file.origin, 300)}" if file.origin else ""
            lines.append(f"Attached: {_name(file)} ({_size(len(file.content))}){origin}")
        return "\n".join([*lines, "", self._text])

    @property
    def _text(self) -> str:
        if not self.original:
            return self.body
        return f"{self.body}\n\n{self.original.heading}\n\n{self.original.text}".lstrip("\n")

    @property
    def _auto_submitted(self) -> str:
        """RFC 3834, by which other robots know not to answer."""
        origin = "auto-replied" if self.in_reply_to else "auto-generated"
        return origin if self.is_automatic else ""

    def copy_of(self, raw: bytes) -> bytes:
        """Only the owner's own copy names the hidden recipients."""
        return ("Bcc: " + ",\r\n ".join(self.bcc) + "\r\n").encode() + raw if self.bcc else raw

    def as_bytes(self, now: datetime) -> bytes:
        plain = self.subject.isascii() and "=?" not in self.subject
        subject = Header(self.subject, "ascii" if plain else "utf-8", header_name="Subject")
        headers = self._headers(",\n ") | {
            "Subject": subject.encode(),
            "Date": format_datetime(now),
            "Message-ID": self.message_id,
            "References": "\n ".join([*self.ancestors, self.in_reply_to]).strip(),
            "Auto-Submitted": self._auto_submitted,
            "Bcc": "",
        }
        message = EmailMessage(_POLICY)
        for name, value in headers.items():
            if value:
                message.set_raw(name, value)
        self._fill(message)
        return message.as_bytes()

    def _fill(self, message: EmailMessage) -> None:
        message.set_content(self._text)
        files = list(self.files)
        if self.original and self.original.html:
            lead = html.escape(f"{self.body}\n\n{self.original.heading}".strip())
            lead = "<p>" + lead.replace("\n", "<br>\n") + "</p>\n"
            message.add_alternative(lead + self.original.html, subtype="html")
            *_, page = message.iter_parts()
            for picture in [file for file in files if _TOKEN.fullmatch(file.content_id)]:
                files.remove(picture)
                cid, about = f"<{picture.content_id}>", _about(picture)
                page.add_related(picture.content, cid=cid, disposition="inline", **about)
        for file in files:
            message.add_attachment(file.content, **_about(file))

    def _headers(self, comma: str) -> dict[str, str]:
        return {
            "From": self.sender,
            "To": comma.join(self.to),
            "Cc": comma.join(self.cc),
            "Bcc": comma.join(self.bcc),
            "Subject": self.subject,
            "In-Reply-To": self.in_reply_to,
        }


def _name(file: Enclosure) -> str:
    """The library would decode what looks like an encoded word."""
    return one_line(file.name.encode(errors="replace").decode(), 255).replace("=?", "=_")


def _size(count: int) -> str:
    if count < 1000:
        return plural(count, "byte")
    return f"{count / 1e3:.0f} kB" if count < 999_500 else f"{count / 1e6:.1f} MB"


def _about(file: Enclosure) -> dict[str, Any]:
    """Files go in Base64, byte for byte, which MIME forbids for the types of mails."""
    guessed, packing = mimetypes.guess_type(f"file{PurePath(file.name).suffix}")
    kind = file.type or (not packing and guessed) or ""
    main, _, sub = (kind if _TYPE.fullmatch(kind) else "application/octet-stream").partition("/")
    charset = file.charset or ("utf-8" if main == "text" and charsets.fits(file.content) else "")
    params = {"charset": charset} if _TOKEN.fullmatch(charset) else {}
    return {"maintype": main, "subtype": sub, "filename": _name(file), "params": params}


def reply(parent: Mail, sender: str, body: str, key: str, to_all: bool) -> Letter:
    """A draft in `parent`'s thread. A reply to one's own mail goes to those who got that."""
    own = parent.sender.lower() == sender.lower()
    to = _usable((own and parent.to) or parent.reply_to or [parent.sender])
    if not to:
        raise Invalid("the mail has no address that a reply could go to")
    taken = {address.lower() for address in (sender, *to)}
    others = _usable(parent.to + parent.cc) if to_all else []
    in_reply_to = ""
    with contextlib.suppress(Invalid):
        in_reply_to = reference(parent.message_id)
    answered = parent.subject.lower().startswith("re:")
    return Letter(
        sender=sender,
        to=to,
        cc=[address for address in others if address.lower() not in taken],
        subject=parent.subject if answered else f"Re: {parent.subject}".strip(),
        body=body,
        message_id=message_id(key, sender),
        in_reply_to=in_reply_to,
        ancestors=parent.references,
    )


def _usable(addresses: list[str]) -> list[str]:
    usable = {}
    for text in addresses:
        with contextlib.suppress(Invalid):
            usable[text.lower()] = bare_address(text)
    return list(usable.values())
