"""What `[mail.NAME]` and `[calendars.NAME]` may hold, and what is known of the big providers."""

import ipaddress
import re
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from agentd.core.errors import Invalid
from agentd.core.fields import SecretRef, Strict, checked_by, matching


def url_with(*schemes: str) -> Any:
    def parse(url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in schemes or not parts.hostname or parts.port == 0:
            raise Invalid(f"write an address that starts with {':// or '.join(schemes)}://")
        if parts.password:
            raise Invalid("leave the password out of the address; it has a key of its own")

    return checked_by(parse)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _encrypted(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise Invalid("tokens travel here, so write an address that starts with https://")


_ServiceUrl = Annotated[str, url_with("https", "http"), checked_by(_encrypted)]
_Tenant = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9.-]*", "write its domain or its id")]
_Login = Annotated[str, matching("[^:]*", "a login name cannot hold ':'")]


class OAuth(NamedTuple):
    login_url: str
    token_url: str
    scope: str
    device_flow: bool  # Google's does not allow the mail scope
    redirect: str  # nothing listens there: the owner copies the address
    link_query: tuple[tuple[str, str], ...] = ()


class Provider(NamedTuple):
    imap: str
    smtp: str
    domains: tuple[str, ...]  # every address in these is the provider's
    oauth: OAuth | None = None


PROVIDERS = {
    "gmail": Provider(
        "imaps://imap.gmail.com",
        "smtps://smtp.gmail.com",
        ("gmail.com", "googlemail.com"),
        OAuth(
            "https://accounts.google.com/o/oauth2/v2/auth",
            "https://oauth2.googleapis.com/token",
            "https://mail.google.com/",
            device_flow=False,
            redirect="http://127.0.0.1:53917",
            # Without these two, Google gives no refresh token, or only the first time.
            link_query=(("access_type", "offline"), ("prompt", "consent")),
        ),
    ),
    "outlook": Provider(
        "imaps://outlook.office365.com",
        "smtp://smtp.office365.com",
        ("outlook.com", "hotmail.com", "live.com", "msn.com"),
        OAuth(
            "https://login.microsoftonline.com/{tenant}/oauth2/v2.0/devicecode",
            "https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token",
            "https://outlook.office.com/IMAP.AccessAsUser.All "
            "https://outlook.office.com/SMTP.Send offline_access",
            device_flow=True,
            redirect="http://localhost:53917",  # Entra's form takes no http://127.0.0.1
        ),
    ),
    "icloud": Provider(
        "imaps://imap.mail.me.com", "smtp://smtp.mail.me.com", ("icloud.com", "me.com", "mac.com")
    ),
    "fastmail": Provider(
        "imaps://imap.fastmail.com", "smtps://smtp.fastmail.com", ("fastmail.com", "fastmail.fm")
    ),
    "yahoo": Provider(
        "imaps://imap.mail.yahoo.com", "smtps://smtp.mail.yahoo.com", ("yahoo.com", "ymail.com")
    ),
}


class MailSettings(Strict):
    address: str = Field(description="the address that mail is sent from")
    provider: str | None = Field(None, description="fills in the servers; guessed from the address")
    imap: Annotated[str, url_with("imaps", "imap")] | None = Field(
        None, description="needed to watch and read"
    )
    smtp: Annotated[str, url_with("smtps", "smtp")] | None = Field(
        None, description="needed to send"
    )
    user: str | None = Field(None, description="the login name, if not the address")
    password: SecretRef | None = Field(None, description="a secret")
    ca_file: str | None = Field(None, description="a PEM file of authorities to trust")
    drafts_only: bool = Field(False, description="refuse all sending")
    drafts_folder: str | None = Field(None, description="if the server does not name it")
    archive_folder: str | None = Field(None, description="if the server does not name it")
    client_id: str | None = Field(None, description="to sign in with OAuth")
    client_secret: SecretRef | None = Field(
        None, description="a secret, if the OAuth client has one"
    )
    tenant: _Tenant = Field("common", description="Outlook's tenant")
    login_url: _ServiceUrl | None = Field(None, description="in place of the provider's")
    token_url: _ServiceUrl | None = Field(None, description="in place of the provider's")

    @property
    def login(self) -> str:
        return self.user or self.address

    @model_validator(mode="after")
    def _apply_preset(self) -> Self:
        named = (self.provider or "").strip().lower()
        if named and named not in PROVIDERS:
            raise ValueError(f"provider: use one of {', '.join(PROVIDERS)}, or set imap and smtp")
        domain = self.address.rpartition("@")[2].strip("> ").lower()
        guessed = next((name for name, each in PROVIDERS.items() if domain in each.domains), None)
        self.provider = named or guessed
        preset = PROVIDERS.get(self.provider or "")
        # A guess adds nothing to servers that the owner chose: smtp may be left out on purpose.
        if preset and (named or not (self.imap or self.smtp)):
            if self.provider == "outlook" and not (self.client_id or self.imap):
                raise ValueError("Outlook takes no passwords; set client_id to sign in with OAuth")
            self.imap, self.smtp = self.imap or preset.imap, self.smtp or preset.smtp
        if self.client_id and not (preset and preset.oauth):
            raise ValueError('client_id needs provider = "gmail" or "outlook"')
        if self.client_id and self.password:
            raise ValueError("set either password or client_id, not both")
        return self


class CalendarSettings(Strict):
    url: Annotated[str, url_with("https", "http")] = Field(
        description="a CalDAV server, account or calendar; or an ICS address, which is only read"
    )
    user: _Login = Field("", max_length=1000, description="the login name")
    password: SecretRef | None = Field(None, description="a secret; CalDAV needs one")
    ca_file: str | None = Field(None, description="a PEM file of authorities to trust")

    @field_validator("url", mode="before")
    @classmethod
    def _webcal_is_https(cls, url: Any) -> Any:
        return re.sub(r"(?i)^webcals?://", "https://", url.strip()) if isinstance(url, str) else url

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if bool(self.user) != bool(self.password):
            raise ValueError("set both user and password, or neither")
        return self
