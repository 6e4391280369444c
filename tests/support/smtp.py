"""A real SMTP server on a free port. It takes mail only after a login with `PASSWORD`."""

import asyncio
import base64
import email
import email.policy
import re
import ssl
import threading
from dataclasses import dataclass
from email.message import EmailMessage

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.dovecot import PASSWORD
from tests.support.ports import free_port


@dataclass
class Received:
    sender: str
    recipients: list[str]
    raw: bytes

    @property
    def message(self) -> EmailMessage:
        return email.message_from_bytes(self.raw, policy=email.policy.default)


class SmtpServer:
    """With a trustme `certificate`, smtp:// demands STARTTLS and smtps:// speaks TLS."""

    def __init__(self, certificate=None, scheme="smtp", oauth=None):
        self.oauth = oauth  # a `LoginService`, whose tokens are taken over XOAUTH2
        self.port = free_port()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self.received = []
        self.refuse = {}  # recipient -> the reply, like "550 No such user"
        self.refuse_data = ""  # the reply to every message
        self.drop_after_data = False  # keep the message, and hang up without an answer
        self.hold_recipients = False  # do not answer RCPT while this is true
        self.holding = threading.Event()
        self.hung_up = threading.Event()  # a client that was held has gone

        tls = {"auth_require_tls": False}
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificate.configure_cert(context)
            starttls = {"tls_context": context, "require_starttls": True, "auth_require_tls": True}
            tls |= {"ssl_context": context} if scheme == "smtps" else starttls
        self._controller = Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="smtp.test",
            ready_timeout=30,
            authenticator=self._authenticate,
            **tls,
        )

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def _authenticate(self, server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == PASSWORD.encode(), handled=False)

    async def auth_XOAUTH2(self, server, arguments):  # noqa: N802
        sent = base64.b64decode(arguments[1], validate=True).decode()
        login = re.fullmatch("user=([^\1]+)\1auth=Bearer ([^\1]+)\1\1", sent)
        if login and self.oauth and self.oauth.accepts(*login.groups()):
            return AuthResult(success=True)
        await server.challenge_auth('{"status":"401","schemes":"bearer"}')
        return AuthResult(success=False, handled=False)

    async def handle_MAIL(self, server, session, envelope, address, options):  # noqa: N802
        if not session.authenticated:
            return "530 5.7.0 Authentication required"
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        try:
            while self.hold_recipients:
                self.holding.set()
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            self.hung_up.set()
            raise
        if address in self.refuse:
            return self.refuse[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.refuse_data:
            return self.refuse_data
        self.received.append(Received(envelope.mail_from, envelope.rcpt_tos, envelope.content))
        if self.drop_after_data:
            server.transport.abort()
        return "250 Queued"
