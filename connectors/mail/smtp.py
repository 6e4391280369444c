"""Handing one mail to an SMTP server, and knowing whether it may have gone."""

import base64
import contextlib
import smtplib
import socket
import ssl
from collections.abc import Sequence

from agentd.core.errors import AgentdError, Ambiguous, Permanent, Transient
from connectors.mail import line
from connectors.mail.account import Server

_GREETING_NAME = "[127.0.0.1]"  # the default asks DNS and reveals this computer's name


async def send(
    server: Server, sender: str, recipients: Sequence[str], raw: bytes
) -> dict[str, str]:
    """Return the recipients that were refused, with the reasons. The others have the mail."""
    wire = line.Line()
    past_recall = False

    def work() -> dict[str, str]:
        nonlocal past_recall
        with contextlib.closing(_connect(server)) as client:
            wire.attach(_socket(client))
            _log_in(client, server)
            _require_room(client, server, len(raw))
            refused = _address(client, server, sender, recipients, raw.isascii())
            _socket(client).settimeout(line.DEADLINE)  # servers scan a mail before they answer
            past_recall = True
            code, reply = client.data(raw)
            if code // 100 != 2:
                raise smtplib.SMTPDataError(code, reply)
            with contextlib.suppress(OSError):
                client.putcmd("QUIT")
            return refused

    try:
        return await wire.run(work)
    except OSError as error:  # smtplib's errors and the deadline are among these
        is_refused = isinstance(error, smtplib.SMTPDataError) and 400 <= error.smtp_code < 600
        if past_recall and not is_refused:
            cause = server.cause(error)
            raise Ambiguous(f"{server} did not say if it took the mail: {cause}") from None
        raise _failure(server, error) from None
    finally:
        wire.cut()


async def prove(server: Server) -> None:
    """Log in, and send nothing."""
    wire = line.Line()

    def work() -> None:
        with contextlib.closing(_connect(server)) as client:
            wire.attach(_socket(client))
            _log_in(client, server)
            with contextlib.suppress(OSError):
                client.putcmd("QUIT")

    try:
        await wire.run(work)
    except OSError as error:
        raise _failure(server, error) from None
    finally:
        wire.cut()


def _failure(server: Server, error: OSError) -> AgentdError:
    """Of a mail that has not gone."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return server.untrusted(error)
    if isinstance(error, smtplib.SMTPResponseException):
        return _refusal(server, error)
    return Transient(f"the SMTP server {server} failed: {server.cause(error)}")


def _connect(server: Server) -> smtplib.SMTP:
    host, port, timeout = server.host, server.port, line.SILENCE
    if server.implicit_tls:
        context = server.tls_context()
        return smtplib.SMTP_SSL(host, port, _GREETING_NAME, timeout=timeout, context=context)
    return smtplib.SMTP(host, port, _GREETING_NAME, timeout=timeout)


def _socket(client: smtplib.SMTP) -> socket.socket:
    if not client.sock:
        raise smtplib.SMTPServerDisconnected("the server hung up")
    return client.sock


def _log_in(client: smtplib.SMTP, server: Server) -> None:
    client.ehlo_or_helo_if_needed()
    if server.starttls:
        if not client.has_extn("STARTTLS"):
            raise server.unencrypted()
        client.starttls(context=server.tls_context())
        client.ehlo()
    if not server.password or not client.has_extn("AUTH"):
        return  # a relay that knows us by our address
    if server.access:
        code, reply = client.docmd("AUTH XOAUTH2", base64.b64encode(server.xoauth2).decode())
        if code == 334:  # the reason for a refusal, which wants an empty answer
            code, reply = client.docmd("")
        if code != 235:
            raise smtplib.SMTPAuthenticationError(code, reply)
        server.access.accepted()
        return
    credentials = f"\0{server.user}\0{server.password}"
    if not credentials.isascii():  # smtplib cannot send these
        code, reply = client.docmd("AUTH PLAIN", base64.b64encode(credentials.encode()).decode())
        if code != 235:
            raise smtplib.SMTPAuthenticationError(code, reply)
        return
    try:
        client.login(server.user, server.password)
    except (smtplib.SMTPResponseException, smtplib.SMTPServerDisconnected):
        raise
    except smtplib.SMTPException as error:  # it takes no passwords
        raise server.locked_out(error) from None


def _require_room(client: smtplib.SMTP, server: Server, size: int) -> None:
    """A server may hang up on a mail past its limit, and then nobody knows whether it went."""
    limit = client.esmtp_features.get("size", "")
    if limit.isdecimal() and 0 < int(limit) < size:
        raise Permanent(
            f"{server} takes mail of up to {int(limit) / 1e6:.1f} MB, and this one comes to "
            f"{size / 1e6:.1f} MB once encoded; send fewer or smaller files"
        )


def _address(
    client: smtplib.SMTP, server: Server, sender: str, recipients: Sequence[str], is_ascii: bool
) -> dict[str, str]:
    is_8bit = not is_ascii and client.has_extn("8BITMIME")  # as a mail program may save a draft
    code, reply = client.mail(sender, ["BODY=8BITMIME"] if is_8bit else [])
    if code // 100 != 2:
        raise smtplib.SMTPSenderRefused(code, reply, sender)
    refused = {}
    for recipient in recipients:
        code, reply = client.rcpt(recipient)
        if code == 421:  # the server is closing down
            raise smtplib.SMTPResponseException(code, reply)
        if code // 100 != 2:
            refused[recipient] = f"{code} {server.quote(reply)}"
    if len(refused) == len(recipients):
        final = all(reason.startswith("5") for reason in refused.values())
        raise (Permanent if final else Transient)(f"the mail server refused {describe(refused)}")
    return refused


def describe(refused: dict[str, str]) -> str:
    return ", ".join(f"{recipient} ({reason})" for recipient, reason in refused.items())


def _refusal(server: Server, error: smtplib.SMTPResponseException) -> AgentdError:
    reply = f"{error.smtp_code} {server.quote(error.smtp_error)}"
    if error.smtp_code < 500:
        return Transient(f"{server} cannot take the mail now: {reply}")
    if "smtpclientauthentication is disabled" in reply.lower():  # no new sign-in cures this
        fix = "have an administrator turn on Authenticated SMTP for this mailbox"
        return Permanent(f"{server} refused the login ({reply}); {fix}")
    if isinstance(error, smtplib.SMTPAuthenticationError):
        return server.locked_out(reply)
    return Permanent(f"{server} refused the mail: {reply}")
