"""Connections to an IMAP server. What is done over them is in `folders`."""

import asyncio
import contextlib
import logging
import re
import ssl
from collections.abc import AsyncIterator, Callable
from datetime import timedelta
from typing import Any, Concatenate, ParamSpec, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from agentd.core.errors import Transient
from agentd.core.services import Services
from connectors.mail import line
from connectors.mail.account import Account, Server

P = ParamSpec("P")
T = TypeVar("T")

# At DEBUG the library logs the whole dialogue: mail, and whatever a server echoes of a password.
logging.getLogger("imapclient").setLevel(logging.INFO)

# RFC 5530's codes for "not now", and the words of Exchange, Gmail and others that use no code.
_TEMPORARY = re.compile(
    r"\[(UNAVAILABLE|INUSE|LIMIT|SERVERBUG)\]|too many (simultaneous|requests|commands|conn)"
    r"|throttled|server (is )?(unavailable|busy)|try (again )?later|system error|rate limit"
    r"|temporar(y|ily) (\w+ )?(error|failure|problem|unavailable)|bandwidth limit"
    r"|authenticated but not connected",
    re.IGNORECASE,
)
_BANDWIDTH_WAIT = timedelta(hours=1)  # Gmail's block lasts up to a day
# The library has no one error for a reply that it cannot parse.
UNREADABLE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_BARE_NAME = re.compile(rb'(?<= )[^ "]+$')


def is_refusal(error: BaseException) -> bool:
    """Whether the server said no, or something unreadable, and would say so again."""
    dropped = any(isinstance(e, IMAPClientAbortError) for e in (error, error.__context__))
    return not dropped and not _TEMPORARY.search(str(error))


def wait_asked(reply: str) -> timedelta | None:
    if backoff := re.search(r"Backoff Time: (\d{1,7}) milliseconds", reply):
        return timedelta(milliseconds=int(backoff[1]))
    return _BANDWIDTH_WAIT if "bandwidth limit" in reply else None


class _Client(IMAPClient):  # type: ignore[misc]
    def _proc_folder_list(self, lines: list[Any]) -> list[tuple[Any, ...]]:
        """A line at a time, so that one folder cannot hide the rest."""
        found = []
        for one in lines:
            if isinstance(one, bytes):  # unquoted, the library misreads names like NIL and [a
                one = _BARE_NAME.sub(rb'"\g<0>"', one)
            with contextlib.suppress(IMAPClientError, *UNREADABLE):
                listed = super()._proc_folder_list([one])
                found += [(tuple(f), mark, name) for f, mark, name in listed if type(name) is str]
        return found


class Connection:
    """One login, made on first use. After any failure it is closed for good."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._line = line.Line()
        self._client: IMAPClient | None = None

    async def run(
        self, operation: Callable[Concatenate[IMAPClient, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call `operation(client, ...)` in a thread."""

        def work() -> T:
            try:
                return operation(self._client or self._connect(), *args, **kwargs)
            except BaseException:
                self._release()
                raise

        server = self._server
        try:
            return await self._line.run(work)
        except ssl.SSLCertVerificationError as error:
            raise server.untrusted(error) from None
        except TimeoutError:
            raise Transient(f"the IMAP server {server} did not answer in time") from None
        except (OSError, IMAPClientError, *UNREADABLE) as error:
            if isinstance(error, LoginError) and is_refusal(error):
                raise server.locked_out(error) from None
            if "authenticated but not connected" in str(error).lower():
                raise server.unconnected(error) from None
            problem = f"the IMAP server {server} failed: {server.cause(error)}"
            raise Transient(problem, wait_asked(str(error))) from None

    async def is_alive(self) -> bool:
        if not self._line.is_cut:
            with contextlib.suppress(Transient):
                await self.run(IMAPClient.noop)
        return not self._line.is_cut

    def close(self) -> None:
        self._line.cut()
        self._release()

    def _release(self) -> None:
        client, self._client = self._client, None
        if client:
            client.socket().close()  # takes effect once no thread is reading from it

    def _connect(self) -> IMAPClient:
        server = self._server
        context = server.tls_context() if server.implicit_tls or server.starttls else None
        self._client = client = _Client(
            server.host,
            server.port,
            ssl=server.implicit_tls,
            ssl_context=context,
            timeout=line.SILENCE,
        )
        self._line.attach(client.socket())
        client.normalise_times = False
        if server.starttls:
            if not client.has_capability("STARTTLS"):
                raise server.unencrypted()
            client.starttls(context)
        if server.access:
            # A second challenge is the reason for a refusal, and wants an empty answer.
            answers = iter([server.xoauth2])
            client.sasl_login("XOAUTH2", lambda _: next(answers, b""))
            server.access.accepted()
            return client
        # LOGIN works on more servers, but carries only plain ASCII.
        credentials = server.user + server.password
        simple = credentials.isascii() and credentials.isprintable()
        (client.login if simple else client.plain_login)(server.user, server.password)
        return client


class _Shared:
    """The one connection on which an account's Loops and tools take turns."""

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.connection: Connection | None = None

    async def close(self) -> None:
        if self.connection:
            self.connection.close()


@contextlib.asynccontextmanager
async def connected(services: Services, account: Account) -> AsyncIterator[Connection]:
    """Have the account's shared connection to oneself."""
    shared = services.connections.get((_Shared, account.settings.model_dump_json()), _Shared)
    async with shared.turn:
        # Finding out now that it went stale means that no operation is ever tried twice.
        if not (shared.connection and await shared.connection.is_alive()):
            await shared.close()
            shared.connection = Connection(await account.server(services, "imap"))
        yield shared.connection
