"""Signal, through the socket of `signal-cli daemon --socket --receive-mode=manual`."""

import asyncio
import base64
import contextlib
import json
import mimetypes
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar
from uuid import uuid4

from pydantic import Field

from agentd.core.channels import MAX_FILE, Channel, File, Incoming, Outgoing, Received, Recipient
from agentd.core.errors import Invalid, Permanent, TooLarge, Transient
from agentd.core.messages import Message
from agentd.core.services import Services
from agentd.support.markup.spans import Span, clipped, joined, ranges, spelled_out, split, words
from agentd.support.text import one_line
from agentd.support.tilde import expanded
from connectors.channels.parts import send_each, short_replies
from connectors.rows import Row, dig, number, part, read_json, required, rows, text

POLL, GRACE, CALL = 50, 15, 120  # seconds
GLANCE = 0.5  # the poll while messages wait to be stored; a /kill may be behind them
_MOST_KEPT = 100
_LONGEST = 2000  # bytes; Signal turns more into an attachment
_LONGEST_LINE = MAX_FILE * 4 // 3 + 2**16  # a file comes in base64
_NUMBER = r"\+[1-9]\d{5,14}"
_EDITABLE = 23 * 3600  # seconds; Signal allows a day
_MOST_REVISIONS = 1000
_STYLES = {
    "quote": "ITALIC",
    "pre": "MONOSPACE",
    "bold": "BOLD",
    "italic": "ITALIC",
    "strike": "STRIKETHROUGH",
    "code": "MONOSPACE",
}
_NEEDS_THE_OWNER = (-1, -4, -32601, -32602)  # wrong input, an untrusted key, a wrong request


class Signal(Channel):
    edits: ClassVar[bool] = True

    socket: str = Field(min_length=1, description="signal-cli's socket")
    account: str | None = Field(
        None, pattern=f"^{_NUMBER}$", description="if signal-cli serves several"
    )
    owner: str | None = Field(
        None,
        pattern=f"^({_NUMBER}|[0-9a-f-]{{36}})$",
        description="a number or UUID; pairing sets it too",
    )

    async def send(self, services: Services, to: Recipient, message: Outgoing) -> Sequence[str]:
        shown = message.message
        pieces = split(joined("\n\n", [spelled_out(shown.spans), _replies(shown)]), _fits)
        sends = [partial(self._post, to, piece) for piece in pieces]
        if message.file:
            sends[0] = partial(sends[0], attachments=[_data_uri(message.file)])
        return await send_each(services, (self.socket, self.account, to.owner), message.key, sends)

    async def edit(self, services: Services, to: Recipient, id: str, message: Message) -> None:
        """An app drops an edit that comes too late, and says nothing; so that is a new message."""
        replies, revisions = _replies(message), self._revisions(services)
        start = clipped(
            spelled_out(message.spans), lambda part: _fits(joined("\n\n", [part, replies]))
        )
        in_time = services.now().timestamp() - int(id) / 1000 < _EDITABLE
        target = {"editTimestamp": int(revisions.latest(id))} if in_time else {}
        revisions.add(id, await self._post(to, joined("\n\n", [start, replies]), **target))

    async def receive(
        self, services: Services, to: Recipient | None, cursor: Row | None
    ) -> Received:
        """signal-cli acknowledges a message itself, so it is kept here until it is stored."""
        key = (_Subscription, self.socket, self.account)
        link = services.connections.get(key, partial(_Subscription, self.socket, self.account))
        if cursor == {"stored": link.mark}:
            link.envelopes = []
        link.envelopes = [each for each in link.envelopes if _incoming(each, to)]
        if len(link.envelopes) < _MOST_KEPT:
            await link.wait()
        first = self._revisions(services).first
        messages = filter(None, (_incoming(each, to) for each in link.envelopes))
        return Received([replace(m, about=first(m.about)) for m in messages], {"stored": link.mark})

    async def disconnect(self, services: Services) -> None:
        """A subscription that nobody reads would still use up the account's messages."""
        await services.connections.drop((_Subscription, self.socket, self.account))

    async def download(self, services: Services, handle: str) -> File:
        id, size, name = json.loads(handle)
        if size > MAX_FILE:
            raise TooLarge(f"it is larger than {MAX_FILE // 2**20} MiB")
        found = await self._call("getAttachment", id=id)
        try:
            return File(name or id, base64.b64decode(dig(found, "data")))
        except (TypeError, ValueError):
            raise Transient("signal-cli sent no file") from None

    async def _post(self, to: Recipient, spans: list[Span], **fields: Any) -> str:
        if styles := [f"{at}:{length}:{_STYLES[style]}" for style, at, length in ranges(spans)]:
            fields["textStyle"] = styles
        sent = await self._call("send", recipient=[to.owner], message=words(spans), **fields)
        return required(sent, "timestamp")

    def _revisions(self, services: Services) -> "_Revisions":
        return services.connections.get((_Revisions, self.socket, self.account), _Revisions)

    async def _call(self, method: str, **params: Any) -> Any:
        link = _Link(self.socket, self.account)
        try:
            with link.failures():
                async with asyncio.timeout(CALL):
                    await link.ask(method, **params)
                    while "id" not in (answer := await link.read()):
                        pass
                    return answer.get("result")
        finally:
            await link.close()


class _Revisions:
    """An edit gives a message a new id, which the next edit and the owner's answers may name."""

    def __init__(self) -> None:
        self._firsts: dict[str, str] = {}

    def add(self, first: str, revision: str) -> None:
        self._firsts[revision] = first
        if len(self._firsts) > _MOST_REVISIONS:
            del self._firsts[next(iter(self._firsts))]

    def first(self, id: str) -> str:
        return self._firsts.get(id, id)

    def latest(self, first: str) -> str:
        return next((id for id, of in reversed(self._firsts.items()) if of == first), first)

    async def close(self) -> None:
        pass


class _Link:
    """A connection that carries one JSON-RPC object a line."""

    def __init__(self, path: str, account: str | None) -> None:
        self._path, self._account = expanded(path), {"account": account} if account else {}
        self._writer: asyncio.StreamWriter | None = None

    async def ask(self, method: str, **params: Any) -> None:
        if not self._writer:
            opening = asyncio.open_unix_connection(self._path, limit=_LONGEST_LINE)
            self._reader, self._writer = await opening
        request = {"jsonrpc": "2.0", "id": uuid4().hex, "method": method}
        self._writer.write(f"{json.dumps(request | {'params': params | self._account})}\n".encode())
        await self._writer.drain()

    async def read(self) -> Row:
        answer = read_json(await self._reader.readuntil())
        if not isinstance(answer, dict):
            raise Invalid("the line is no object")
        if error := part(answer, "error"):
            said = f"signal-cli says: {one_line(text(error, 'message'))}"
            if "AttachmentInvalid" in said:
                raise TooLarge(said)
            raise (Permanent if error.get("code") in _NEEDS_THE_OWNER else Transient)(said)
        return answer

    @contextlib.contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise Transient("signal-cli did not answer in time") from None
        except (OSError, EOFError) as error:
            reason = getattr(error, "strerror", None) or "it hung up"
            raise Transient(f"cannot reach signal-cli at {self._path}: {reason}") from None
        except (Invalid, asyncio.LimitOverrunError):
            raise Transient(f"{self._path} does not speak signal-cli's JSON-RPC") from None

    async def close(self) -> None:
        if self._writer:
            self._writer.transport.abort()
            self._writer = None


class _Subscription(_Link):
    """While there is none, messages wait on Signal's servers."""

    def __init__(self, path: str, account: str | None) -> None:
        super().__init__(path, account)
        self.envelopes: list[Row] = []  # not stored yet
        self.mark = ""  # names the latest envelope

    async def wait(self) -> None:
        """For the next envelope, or any other sign of life."""
        try:
            with self.failures():
                async with asyncio.timeout(POLL + GRACE):
                    line = await self._line()
        except BaseException:
            await self.close()
            raise
        params = part(line, "params")
        if envelope := part(params.get("result", params), "envelope"):
            self.envelopes.append(envelope)
            self.mark = uuid4().hex

    async def _line(self) -> Row:
        if not self._writer:
            await self.ask("subscribeReceive")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GLANCE if self.envelopes else POLL):
                return await self.read()
        await self.ask("version")  # tells silence from a hang
        return await self.read()


def _replies(message: Message) -> list[Span]:
    asks = any(button.word == "yes" for button in message.buttons)
    return [Span(short_replies(message.buttons) + (", or react with 👍 or 👎" if asks else ""))]


def _fits(spans: list[Span]) -> bool:
    return len(words(spans).encode()) <= _LONGEST


def _incoming(envelope: Row, to: Recipient | None) -> Incoming | None:
    data = part(envelope, "dataMessage")
    if not data or data.get("groupInfo"):
        return None
    names = [name for key in ("sourceUuid", "sourceNumber") if (name := text(envelope, key))]
    if not names:
        return None
    sender = to.owner if to and to.owner in names else names[0]
    made = partial(Incoming, f"{names[0]}:{text(envelope, 'timestamp')}", sender)
    if reaction := part(data, "reaction"):
        decision = {"👍": True, "👎": False}.get(text(reaction, "emoji")[:1])  # of any skin tone
        if reaction.get("isRemove") or decision is None:
            return None
        return made(about=text(reaction, "targetSentTimestamp"), decision=decision)
    files = [
        json.dumps([text(file, "id"), number(file, "size"), text(file, "filename")])
        for file in rows(data.get("attachments"))
    ]
    quoted, about = text(data, "quote.text"), text(data, "quote.id")
    spoken = [file.get("isVoiceNote") for file in rows(data.get("attachments"))] == [True]
    return made(text=text(data, "message"), quoted=quoted, about=about, files=files, spoken=spoken)


def _data_uri(file: File) -> str:
    kind = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
    name = re.sub(r"[^\w.-]", "_", file.name)
    return f"data:{kind};filename={name};base64,{base64.b64encode(file.content).decode()}"
