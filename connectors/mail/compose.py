"""An outgoing mail, checked and written out."""

import hashlib
import re
from dataclasses import dataclass
from datetime import datetime
from email.header import Header
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime

from agentd.core.errors import Invalid
from agentd.core.text import one_line, printable

_ADDRESS = re.compile(r"[\w!#$%&'*+/=?^`{|}~.-]{1,64}@[a-z0-9-]+(\.[a-z0-9-]+)*", re.A | re.I)
_NAMED = re.compile(r'(?:"[^"\r\n]*" *|[^<>@\r\n]*)<([^<>]*)>')
# Headers are written as they are set: refolding would decode what only looks encoded.
_POLICY = SMTP.clone(cte_type="7bit", refold_source="none")


def bare_address(text: str) -> str:
    """`ann@example.org`, from itself or from `Ann <ann@example.org>`."""
    named = _NAMED.fullmatch(text.strip())
    local, _, domain = (named[1] if named else text).strip().rpartition("@")
    try:
        address = f"{local}@{domain[:300].encode('idna').decode()}"
    except UnicodeError:
        address = ""
    if not _ADDRESS.fullmatch(address) or len(address) > 254 or "=?" in address:
        raise Invalid(f"{one_line(text, 80)!r} is not one mail address like ann@example.org")
    return address


def message_id(key: str, sender: str) -> str:
    """The same for every attempt at one Action, so that its mail can be found again."""
    return f"<{hashlib.sha256(key.encode()).hexdigest()[:32]}@{sender.rpartition('@')[2]}>"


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

    def __post_init__(self) -> None:
        if "".join(self.subject.splitlines()) != self.subject:
            raise Invalid("subject: write it on one line")
        # What the owner approves must be what is sent, and these would not show.
        for field, text in ("subject", self.subject), ("body", self.body.replace("\r\n", "\n")):
            if printable(text) != text:
                raise Invalid(f"{field}: remove the control characters")

    @property
    def recipients(self) -> list[str]:
        return list({address.lower(): address for address in self.to + self.cc}.values())

    def __str__(self) -> str:
        """The mail as the owner reads it."""
        headers = (f"{name}: {value}\n" for name, value in self._headers(", ").items() if value)
        return f"{''.join(headers)}\n{self.body}"

    def as_bytes(self, now: datetime) -> bytes:
        plain = self.subject.isascii() and "=?" not in self.subject
        subject = Header(self.subject, "ascii" if plain else "utf-8", header_name="Subject")
        headers = self._headers(",\n ") | {
            "Subject": subject.encode(),
            "Date": format_datetime(now),
            "Message-ID": self.message_id,
            "References": self.in_reply_to,
            "Auto-Submitted": "auto-replied" if self.in_reply_to else "auto-generated",
        }
        message = EmailMessage(_POLICY)
        for name, value in headers.items():
            if value:
                message.set_raw(name, value)
        message.set_content(self.body)
        return message.as_bytes()

    def _headers(self, comma: str) -> dict[str, str]:
        return {
            "From": self.sender,
            "To": comma.join(self.to),
            "Cc": comma.join(self.cc),
            "Subject": self.subject,
            "In-Reply-To": self.in_reply_to,
        }
