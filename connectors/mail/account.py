"""A mail account from the settings, and how its servers are reached."""

import base64
import re
import socket
import ssl
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from agentd.config.accounts import MailSettings, is_loopback
from agentd.core.errors import AgentdError, Invalid, Permanent
from agentd.core.services import Services
from agentd.support.oauth import NotAdmitted
from agentd.support.text import one_line
from agentd.support.tilde import expanded
from connectors.mail.access import Access

Protocol = Literal["imap", "smtp"]
_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465}
_OUTLOOK_HOSTS = (".office365.com", ".outlook.com")
_NOT_TLS = re.compile("WRONG_VERSION_NUMBER|UNKNOWN_PROTOCOL|RECORD_LAYER_FAILURE")
_WRAPPING = re.compile(r"""^b['"]|['"]$|\[AUTHENTICATIONFAILED\] ?""")  # around a refusal's words


@dataclass(frozen=True)
class Account:
    name: str
    settings: MailSettings

    @classmethod
    def find(cls, services: Services, name: str, protocol: Protocol) -> "Account":
        """The account called `name`, or the only one. It must have a `protocol` server."""
        accounts = services.settings.mail
        if not accounts:
            raise Invalid("there is no mail account; add a [mail.NAME] table to config.toml")
        if not name and len(accounts) == 1:
            (name,) = accounts
        if name not in accounts:
            problem = f"there is no mail account {one_line(name)!r}" if name else "name an account"
            raise Invalid(f"{problem}; the mail accounts are: {', '.join(accounts)}")
        if not getattr(accounts[name], protocol):
            raise Invalid(f"add an {protocol} address to [mail.{name}] in config.toml")
        return cls(name, accounts[name])

    @property
    def files_sent_mail(self) -> bool:
        """Outlook keeps its own copy, under a Message-ID by which it cannot be found."""
        host = urlsplit(self.settings.smtp or "").hostname or ""
        return self.settings.provider == "outlook" or host.endswith(_OUTLOOK_HOSTS)

    async def server(self, services: Services, protocol: Protocol) -> "Server":
        url = urlsplit(getattr(self.settings, protocol))
        host, reference = url.hostname or "", self.settings.password
        implicit_tls = url.scheme != protocol
        access = None
        if self.settings.client_id:
            key = Access, self.name, self.settings.model_dump_json()
            access = services.connections.get(key, lambda: Access(self.name, self.settings))
            password = await access.token(services)
        else:
            password = await services.secret(reference) if reference else ""
        return Server(
            account=self,
            host=host,
            port=url.port or _PORTS[url.scheme],
            implicit_tls=implicit_tls,
            starttls=not implicit_tls and not is_loopback(host),
            user=self.settings.login,
            password=password,
            access=access,
        )


@dataclass(frozen=True, repr=False)
class Server:
    """What it takes to log in, and the words for what can go wrong."""

    account: Account
    host: str
    port: int
    implicit_tls: bool
    starttls: bool
    user: str
    password: str
    access: Access | None  # with OAuth, where the password is an access token

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def xoauth2(self) -> bytes:
        return f"user={self.user}\1auth=Bearer {self.password}\1\1".encode()

    def tls_context(self) -> ssl.SSLContext:
        ca_file = self.account.settings.ca_file
        try:
            return ssl.create_default_context(cafile=ca_file and expanded(ca_file))
        except OSError as error:
            raise self.misconfigured(f"cannot read {ca_file}", error, "check ca_file") from None

    def quote(self, reply: object) -> str:
        """A server's words, which may echo the password, made fit for an error."""
        text = reply.decode(errors="replace") if isinstance(reply, bytes) else str(reply)
        text = text.replace(base64.b64encode(self.xoauth2).decode(), "***")
        return one_line(text.replace(self.password, "***") if self.password else text)

    def misconfigured(self, problem: str, reply: object, fix: str) -> Permanent:
        return Permanent(f"{problem} ({self.quote(reply)}); {fix} in [mail.{self.account.name}]")

    def cause(self, error: Exception) -> str:
        """Why a connection failed, with the fix where there is a usual one."""
        if isinstance(error, socket.gaierror):
            return "no server of that name was found; check its spelling"
        if isinstance(error, ConnectionRefusedError):
            return "it refused the connection; check the server's name and port"
        if isinstance(error, ssl.SSLError) and self.implicit_tls and _NOT_TLS.search(str(error)):
            return "it does not use SSL/TLS on that port; choose STARTTLS (imap:// or smtp://)"
        return self.quote(error) or "timed out"

    def untrusted(self, error: ssl.SSLCertVerificationError) -> Permanent:
        fix = "check the host name or, for a private CA, set ca_file"
        return self.misconfigured(f"cannot trust {self}", error.verify_message, fix)

    def unencrypted(self) -> Permanent:
        fix = "choose SSL/TLS (imaps:// or smtps://) and its port"
        return self.misconfigured(f"{self} offers no encryption", "no STARTTLS", fix)

    def locked_out(self, reply: object) -> AgentdError:
        if self.access:
            return self.access.refused(f"{self} refused the token ({self.quote(reply)})")
        said = _WRAPPING.sub("", self.quote(reply))
        return self.misconfigured(f"{self} refused the login", said, "check user and password")

    def unconnected(self, reply: object) -> NotAdmitted:
        return NotAdmitted(
            f"{self} took the login but opens no mailbox ({self.quote(reply)}); it may be "
            f"throttling. If this lasts, check that you signed in as {self.user}, that IMAP is "
            "turned on for that mailbox, and that the app has the permission IMAP.AccessAsUser.All"
        )
