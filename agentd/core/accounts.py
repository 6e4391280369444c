"""What a `[mail.NAME]` table may hold."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from agentd.core.errors import Invalid
from agentd.core.fields import SecretRef, Strict, checked_by


def url_with(*schemes: str) -> Any:
    def parse(url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in schemes or not parts.hostname or parts.port == 0:
            raise Invalid(f"write an address that starts with {':// or '.join(schemes)}://")
        if parts.password:
            raise Invalid("leave the password out of the address; it has a key of its own")

    return checked_by(parse)


class MailSettings(Strict):
    address: str
    imap: Annotated[str, url_with("imaps", "imap")] | None = None
    smtp: Annotated[str, url_with("smtps", "smtp")] | None = None
    user: str | None = None
    password: SecretRef | None = None
    ca_file: str | None = None
