"""Matrix, by its client-server API. The agent has an account of its own and does not encrypt."""

import json
import random
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from pydantic import AfterValidator, Field

from agentd.core.channels import MAX_FILE, Channel, File, Outgoing, Received, Recipient
from agentd.core.errors import Invalid, Permanent
from agentd.core.fields import SecretRef
from agentd.core.services import Services
from connectors.channels.matrix.api import Api, Rejected, digest, plain
from connectors.channels.matrix.rooms import answer_invitations, obstacle, room_for
from connectors.channels.matrix.timeline import hear, is_stirred
from connectors.channels.parts import split
from connectors.rows import Row, dig, part, required, rows, text

POLL_SECONDS, GRACE = 30, 20
LONGEST = 16_000  # bytes; even escaped they fit an event's 65,536
HINT = "React with 👍 or 👎, or reply yes or no."
_MXC = re.compile(r"mxc://([\w\[][\w.:\[\]-]*/[\w-]+)", re.ASCII)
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

    homeserver: Annotated[str, AfterValidator(_address)] = Field(description="its URL")
    token: SecretRef = Field(description="the bot's access token, as a secret")
    owner: Annotated[str, AfterValidator(_user)] | None = Field(
        None, description="a user id; pairing sets it too"
    )

    async def send(self, services: Services, to: Recipient, message: Outgoing) -> Sequence[str]:
        api = await self._api(services)
        room, body, contents = await room_for(api, to), message.text, []
        if message.file:
            try:
                contents.append(await api.upload(message.file))
            except Rejected as error:  # or it would hold up every later message
                body += f"\n\nThe file {message.file.name} could not be sent: {error}."
        if message.approval is not None:
            body += f"\n\n{HINT}"
        contents += map(plain, split(body, LONGEST, "utf-8"))
        events = [
            await api.post(room, f"{message.key}-{index}", content)
            for index, content in enumerate(contents)
        ]
        for key in "👍👎" if message.approval is not None else ():
            relation = {"rel_type": "m.annotation", "event_id": events[-1], "key": key}
            with suppress(Rejected):  # it is there from an earlier try
                await api.post(room, events[-1] + key, {"m.relates_to": relation}, "m.reaction")
        return [f"{room} {event}" for event in events]

    async def close(self, services: Services, to: Recipient, id: str, outcome: str) -> None:
        api, (room, _, event) = await self._api(services), id.partition(" ")
        if await obstacle(api, room, to.owner):
            raise Permanent("the approval's room is no longer private")
        content = plain(outcome[: LONGEST // 4])
        relation = {"rel_type": "m.replace", "event_id": event}
        edit = content | {"m.new_content": content, "m.relates_to": relation}
        await api.post(room, f"closed-{event}", edit)
        found = await api.call("GET", "rooms", room, "relations", event, "m.annotation", v="v1")
        for reaction in rows(dig(found, "chunk")):
            if text(reaction, "sender") != to.owner and (target := text(reaction, "event_id")):
                await api.call("PUT", "rooms", room, "redact", target, digest(target), body={})

    async def receive(
        self, services: Services, to: Recipient | None, cursor: Row | None
    ) -> Received:
        api, owner = await self._api(services), to.owner if to else ""
        account = digest(f"{self.homeserver} {api.token}")
        if not cursor or cursor.get("account") != account:
            me = required(await api.call("GET", "account", "whoami"), "user_id")
            kept = cursor if cursor and cursor.get("me") == me else {}  # only the token is new
            cursor = {"since": "", "guests": [], "invited": {}, **kept}
            cursor |= {"account": account, "me": me}
        since, me = cursor["since"], cursor["me"]
        if me == owner:
            raise Permanent("the token is the owner's; give the agent an account of its own")
        # Synapse repeats its answer to a request for minutes; a stale start would let history in.
        fresh = {"timeout": random.randrange(1, 1000)}
        wait = {"since": since, "timeout": POLL_SECONDS * 1000} if since else fresh
        query = {"filter": json.dumps(_SYNC_FILTER), **wait}
        sync = await api.call("GET", "sync", query=query, timeout=POLL_SECONDS + GRACE)
        onward, rooms = required(sync, "next_batch"), part(sync, "rooms")
        joined, cursor = await answer_invitations(api, part(rooms, "invite"), owner, cursor)
        stirred = [room for room, news in part(rooms, "join").items() if is_stirred(news, me)]
        messages = []
        for room in dict.fromkeys(joined + stirred) if since else ():  # the first sync is history
            with suppress(Rejected):  # it has just been put out of the room
                messages += await hear(api, room, since, me, owner)
        return Received(messages, cursor | {"since": onward})

    async def download(self, services: Services, handle: str) -> File:
        address, _, name = handle.partition(" ")
        if not (match := _MXC.fullmatch(address)):
            raise Invalid("it is not a file on a Matrix server")
        api = await self._api(services)
        answer = await api.request("GET", f"client/v1/media/download/{match[1]}", limit=MAX_FILE)
        return File(name, answer.body)

    async def _api(self, services: Services) -> Api:
        return Api(services, self.homeserver, (await services.secret(self.token)).strip())
