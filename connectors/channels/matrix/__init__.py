"""Matrix, by its client-server API. The agent has an account of its own."""

import json
import random
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, model_validator

from agentd.core.channels import MAX_FILE, Channel, File, Outgoing, Received, Recipient
from agentd.core.errors import Invalid, Permanent
from agentd.core.fields import SecretRef
from agentd.core.messages import Message
from agentd.core.services import Services
from connectors.channels.matrix.account import Account, Login
from connectors.channels.matrix.api import Rejected, digest
from connectors.channels.matrix.encryption import device, trust
from connectors.channels.matrix.rooms import answer_invitations, room_at, room_for
from connectors.channels.matrix.timeline import Hearing, is_stirred
from connectors.rows import Row, dig, part, required, rows, text

POLL_SECONDS, GRACE = 30, 20
_FILE = re.compile(r"mxc://([\w\[][\w.:\[\]-]*/[\w-]+)(?:#([^#]+)#([^#]+)#([^#]+))?", re.ASCII)
_NOTHING: Row = {"types": []}
_SYNC_FILTER = {
    "presence": _NOTHING,
    "account_data": _NOTHING,
    "room": dict.fromkeys(("state", "ephemeral", "account_data"), _NOTHING)
    | {"timeline": {"limit": 10}},
}


def _address(url: str) -> str:
    if not re.fullmatch(r"(?i)https?://[^/?#@\s]+[^?#\s]*", url := url.strip()):
        raise ValueError("write the server's address, such as https://matrix.example.org")
    return url.rstrip("/")


def _user(name: str) -> str:
    if not re.fullmatch(r"@[^:\s]+:\S+", name):
        raise ValueError("write a whole Matrix id, such as @me:example.org")
    return name


class Matrix(Channel):
    """A message's id is its room's and its event's, with a space between."""

    edits: ClassVar[bool] = True

    homeserver: Annotated[str, AfterValidator(_address)] = Field(description="its URL")
    user: Annotated[str, AfterValidator(_user)] | None = Field(None, description="the agent's id")
    password: SecretRef | None = Field(None, description="that user's, as a secret")
    token: SecretRef | None = Field(
        None, description="an access token, as a secret, in place of `user` and `password`"
    )
    owner: Annotated[str, AfterValidator(_user)] | None = Field(
        None, description="a user id; pairing sets it too"
    )

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if not bool(self.user) == bool(self.password) != bool(self.token):
            raise ValueError("give either `user` and `password`, or `token`")
        return self

    async def check(self, services: Services) -> None:
        """With a device of its own, so as to leave that of a running daemon alone."""
        if not self.user:
            return
        if sum(table.get("user") == self.user for table in services.settings.channels.values()) > 1:
            raise Invalid(f"another channel logs in as {self.user}; each needs its own account")
        token, _ = await self._login.log_in(services)
        await self._login.log_out(services, token)

    async def send(self, services: Services, to: Recipient, message: Outgoing) -> Sequence[str]:
        room, files, remark = await room_for(Account(services, self._login), to), [], ""
        if message.file:
            try:
                files.append(await room.upload(message.file))
            except Rejected as error:  # or it would hold up every later message
                remark = f"The file {message.file.name} could not be sent: {error}."
        events = [
            await room.post(f"{message.key}-{index}", content)
            for index, content in enumerate(files + room.contents(message.message, remark))
        ]
        for key in room.reactions(message.message):
            relation = {"rel_type": "m.annotation", "event_id": events[-1], "key": key}
            with suppress(Rejected):  # it is there from an earlier try
                await room.post(events[-1] + key, {"m.relates_to": relation}, "m.reaction")
        return [f"{room.id} {event}" for event in events]

    async def edit(self, services: Services, to: Recipient, id: str, message: Message) -> None:
        account, (place, _, event) = Account(services, self._login), id.partition(" ")
        if not (room := await room_at(account, place, to.owner)):
            raise Permanent("the message's room is no longer private")
        relation = {"rel_type": "m.replace", "event_id": event}
        for content in room.contents(message)[:1]:
            edit = content | {"m.new_content": content, "m.relates_to": relation}
            await room.post(secrets.token_hex(), edit)  # a repeat changes nothing that is seen
        if room.readers or room.reactions(message):
            return
        api = account.api
        found = await api.call("GET", "rooms", place, "relations", event, "m.annotation", v="v1")
        for reaction in rows(dig(found, "chunk")):
            if text(reaction, "sender") != to.owner and (target := text(reaction, "event_id")):
                await api.call("PUT", "rooms", place, "redact", target, digest(target), body={})

    async def receive(
        self, services: Services, to: Recipient | None, cursor: Row | None
    ) -> Received:
        account, owner = Account(services, self._login), to.owner if to else ""
        trust.recall(account, owner, part(cursor, "pins"))
        me, _ = await account.who()
        if me == owner:
            raise Permanent("the login is the owner's; give the agent an account of its own")
        kept = cursor if cursor and cursor.get("me") == me else {}
        cursor = {"me": me, "since": "", "guests": [], "invited": {}, "late": {}, **kept}
        if self.user or account.kept.state.pins:
            await device.prepare(account)
        since, late, messages = cursor["since"], dict[str, Row](), []
        # Synapse repeats its answer to a request for minutes. A stale start would let history in,
        # and a cursor that could not be stored would hear nothing new.
        fresh = random.randrange(1, 1000)
        wait = (
            {"since": since, "timeout": POLL_SECONDS * 1000 + fresh}
            if since
            else {"timeout": fresh}
        )
        query = {"filter": json.dumps(_SYNC_FILTER), **wait}
        sync = await account.api.call("GET", "sync", query=query, timeout=POLL_SECONDS + GRACE)
        onward, rooms = required(sync, "next_batch"), part(sync, "rooms")
        await device.take_keys(account, sync, owner)
        joined, cursor = await answer_invitations(account, part(rooms, "invite"), owner, cursor)
        stirred = [room for room, news in part(rooms, "join").items() if is_stirred(news, me)]
        # The first sync is history.
        for room in dict.fromkeys([*cursor["late"], *joined, *stirred]) if since else ():
            hearing = Hearing(account, room, owner, cursor["late"].get(room, {}))
            with suppress(Rejected):  # it has just been put out of the room
                messages += await hearing.messages(since, me)
            late |= {room: hearing.late} if hearing.late else {}
        pins = account.kept.state.pins
        return Received(messages, cursor | {"since": onward, "late": late, "pins": pins})

    async def download(self, services: Services, handle: str) -> File:
        address, _, name = handle.partition(" ")
        if not (match := _FILE.fullmatch(address)):
            raise Invalid("it is not a file on a Matrix server")
        account, path = Account(services, self._login), f"client/v1/media/download/{match[1]}"
        content = (await account.api.request("GET", path, limit=MAX_FILE)).body
        if match[2]:
            content = await device.work(account, "unseal_file", content, *match.group(2, 3, 4))
            if content is None:
                raise Invalid("it does not decrypt; send it again")
        return File(name, content)

    @property
    def _login(self) -> Login:
        return Login(self.homeserver, self.token, self.user, self.password)
