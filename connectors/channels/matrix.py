"""Matrix, by its client-server API. The agent has an account of its own and does not encrypt."""

import asyncio
import hashlib
import json
import mimetypes
import random
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from pydantic import AfterValidator, Field

from agentd.core.channels import MAX_FILE, Channel, File, Incoming, Outgoing, Received, Recipient
from agentd.core.errors import Invalid, Permanent, Transient
from agentd.core.fields import SecretRef
from agentd.core.http import Response, retry_after
from agentd.core.services import Services
from agentd.core.text import one_line
from connectors.channels.parts import split

Json = dict[str, Any]
POLL_SECONDS, GRACE = 30, 20
LONGEST = 16_000  # bytes; even escaped they fit an event's 65,536
MOST_GUESTS = 5  # rooms joined for strangers before pairing, and invitations taken in one poll
PAGE, MOST_PAGES = 100, 20
HINT = "React with 👍 or 👎, or reply yes or no."
ENCRYPTED = (
    "I cannot read an encrypted room. Create a private room with encryption off, "
    "invite me, and write there."
)
SHARED = "I do not listen in a room that others can read. Write in a private room with only me."
_DECISIONS = {"👍": True, "✅": True, "👎": False, "❌": False}
_FILES = ("m.file", "m.image", "m.audio", "m.video")
_MXC = re.compile(r"mxc://([\w\[][\w.:\[\]-]*/[\w-]+)", re.ASCII)
_NOTHING: Json = {"types": []}
_SYNC_FILTER = {
    "presence": _NOTHING,
    "account_data": _NOTHING,
    "room": dict.fromkeys(("state", "ephemeral", "account_data"), _NOTHING)
    | {"timeline": {"limit": 10}},
}


class Rejected(Permanent):
    """The server will not do this one thing; the account still works."""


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
        room, text, contents = await _room_for(api, to), message.text, []
        if message.file:
            try:
                contents.append(await api.upload(message.file))
            except Rejected as error:  # or it would hold up every later message
                text += f"\n\nThe file {message.file.name} could not be sent: {error}."
        if message.approval is not None:
            text += f"\n\n{HINT}"
        contents += map(_text, split(text, LONGEST, "utf-8"))
        events = [
            await api.post(room, f"{message.key}-{part}", content)
            for part, content in enumerate(contents)
        ]
        for key in "👍👎" if message.approval is not None else ():
            relation = {"rel_type": "m.annotation", "event_id": events[-1], "key": key}
            with suppress(Rejected):  # it is there from an earlier try
                await api.post(room, events[-1] + key, {"m.relates_to": relation}, "m.reaction")
        return [f"{room} {event}" for event in events]

    async def close(self, services: Services, to: Recipient, id: str, outcome: str) -> None:
        api, (room, _, event) = await self._api(services), id.partition(" ")
        if await _obstacle(api, room, to.owner):
            raise Permanent("the approval's room is no longer private")
        content = _text(outcome[: LONGEST // 4])
        relation = {"rel_type": "m.replace", "event_id": event}
        edit = content | {"m.new_content": content, "m.relates_to": relation}
        await api.post(room, f"closed-{event}", edit)
        found = await api.call("GET", "rooms", room, "relations", event, "m.annotation", v="v1")
        for reaction in found["chunk"]:
            if reaction["sender"] != to.owner:
                target = reaction["event_id"]
                await api.call("PUT", "rooms", room, "redact", target, _digest(target), body={})

    async def receive(
        self, services: Services, to: Recipient | None, cursor: Json | None
    ) -> Received:
        api, owner = await self._api(services), to.owner if to else ""
        account = _digest(f"{self.homeserver} {api.token}")
        if not cursor or cursor.get("account") != account:
            me = (await api.call("GET", "account", "whoami"))["user_id"]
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
        rooms = sync.get("rooms", {})
        joined, cursor = await _answer_invitations(api, rooms.get("invite", {}), owner, cursor)
        stirred = [room for room, news in rooms.get("join", {}).items() if _stirred(news, me)]
        messages = []
        for room in dict.fromkeys(joined + stirred) if since else ():  # the first sync is history
            with suppress(Rejected):  # it has just been put out of the room
                messages += await _hear(api, room, since, me, owner)
        return Received(messages, cursor | {"since": sync["next_batch"]})

    async def download(self, services: Services, handle: str) -> File:
        address, _, name = handle.partition(" ")
        if not (match := _MXC.fullmatch(address)):
            raise Invalid("it is not a file on a Matrix server")
        api = await self._api(services)
        answer = await api.request("GET", f"client/v1/media/download/{match[1]}", limit=MAX_FILE)
        return File(name, answer.body)

    async def _api(self, services: Services) -> "Api":
        return Api(services, self.homeserver, (await services.secret(self.token)).strip())


@dataclass(frozen=True, repr=False)
class Api:
    services: Services
    homeserver: str
    token: str

    async def request(
        self, method: str, path: str, mime: str = "application/json", **options: Any
    ) -> Response:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": mime}
        answer = await self.services.http.request(
            f"{self.homeserver}/_matrix/{path}", method=method, headers=headers, **options
        )
        if answer.status < 300:
            return answer
        error = _object(answer.body)
        said = one_line(f"the homeserver answered {answer.status} {error.get('error', '')}")
        if answer.status == 401:
            raise Permanent(f"{said}; store a new access token")
        if answer.status == 429 or answer.status >= 500:
            older = error.get("retry_after_ms")
            pause = {"Retry-After": str(older / 1000)} if isinstance(older, int) else {}
            now = self.services.now()
            raise Transient(said, retry_after(answer.headers, now) or retry_after(pause, now))
        raise Rejected(said)

    async def call(
        self,
        method: str,
        *path: str,
        v: str = "v3",
        query: Json | None = None,
        body: Json | None = None,
        timeout: float = 20,
    ) -> Any:
        where = "/".join(quote(step, safe="") for step in path)
        answer = await self.request(
            method,
            f"client/{v}/{where}?{urlencode(query or {})}",
            body=None if body is None else json.dumps(body).encode(),
            timeout=timeout,
        )
        try:
            return json.loads(answer.body)
        except ValueError:
            raise Transient("the answer is not Matrix's; check `homeserver`") from None

    async def post(self, room: str, key: str, content: Json, type: str = "m.room.message") -> str:
        """The server takes one event for each `key`."""
        sent = await self.call("PUT", "rooms", room, "send", type, _digest(key), body=content)
        return str(sent["event_id"])

    async def upload(self, file: File) -> Json:
        mime = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
        path = f"media/v3/upload?{urlencode({'filename': file.name})}"
        answer = await self.request("POST", path, mime, body=file.content, timeout=90)
        return _text(file.name) | {
            "msgtype": "m.file",
            "url": _object(answer.body)["content_uri"],
            "info": {"mimetype": mime, "size": len(file.content)},
        }

    async def leave(self, *rooms: str) -> None:
        """As far as it can: a stranger's server must not hold up the owner."""
        calls = (self.call("POST", "rooms", room, "leave", body={}, timeout=10) for room in rooms)
        await asyncio.gather(*calls, return_exceptions=True)


# Rooms


async def _obstacle(api: Api, room: str, owner: str) -> str:
    """Why the room is not fit for talking with `owner`; empty if it is."""
    try:
        events = await api.call("GET", "rooms", room, "state")
    except Rejected:
        return SHARED
    state = {event["type"]: event["content"] for event in events if not event["state_key"]}
    members = {
        event["state_key"]
        for event in events
        if event["type"] == "m.room.member"
        and event["content"].get("membership") in ("join", "invite")
    }
    if (
        len(members) != 2
        or owner not in members
        or state.get("m.room.join_rules", {}).get("join_rule", "invite") != "invite"
        or state.get("m.room.history_visibility", {}).get("history_visibility") == "world_readable"
    ):
        return SHARED
    return ENCRYPTED if "m.room.encryption" in state else ""


async def _room_for(api: Api, to: Recipient) -> str:
    """Where the owner last wrote, or another fit room, or a new one."""
    joined: list[str] = (await api.call("GET", "joined_rooms"))["joined_rooms"]
    for room in sorted(joined, key=lambda room: (room != to.place, room)):
        if not await _obstacle(api, room, to.owner):
            return room
    made = await api.call("POST", "createRoom", body={"preset": "private_chat", "name": "agentd"})
    room = str(made["room_id"])
    try:
        state = await api.call("GET", "rooms", room, "state")
        if any(event["type"] == "m.room.encryption" for event in state):
            raise Permanent("the homeserver encrypts every new room, and agentd cannot read those")
        await api.call("POST", "rooms", room, "invite", body={"user_id": to.owner})
    except (Permanent, Transient):
        await api.leave(room)
        raise
    return room


async def _answer_invitations(
    api: Api, invitations: Json, owner: str, cursor: Json
) -> tuple[list[str], Json]:
    """Return the rooms joined, and the cursor with its `guests` and what is still `invited`."""
    invited = cursor["invited"] | {
        room: event.get("sender")
        for room, invitation in invitations.items()
        for event in invitation.get("invite_state", {}).get("events", ())
        if _invites(event, cursor["me"])
    }
    wanted = [room for room, sender in invited.items() if owner in ("", sender)][-MOST_GUESTS:]
    calls = (api.call("POST", "rooms", room, "join", body={}) for room in wanted)
    outcomes = dict(zip(wanted, await asyncio.gather(*calls, return_exceptions=True), strict=True))
    joined = [room for room in wanted if not isinstance(outcomes[room], BaseException)]
    again = {room: invited[room] for room in wanted if isinstance(outcomes[room], Transient)}
    if owner:
        guests = []
        unwanted = [r for r in cursor["guests"] if await _obstacle(api, r, owner) == SHARED]
    else:  # the oldest make way, so that strangers cannot keep the owner out
        guests = list(dict.fromkeys(cursor["guests"] + joined))
        guests, unwanted = guests[-MOST_GUESTS:], guests[:-MOST_GUESTS]
    await api.leave(*unwanted, *[room for room in invited if room not in wanted][:MOST_GUESTS])
    return joined, cursor | {"guests": guests, "invited": again}


def _invites(event: Json, me: str) -> bool:
    about_me = event.get("type") == "m.room.member" and event.get("state_key") == me
    return about_me and _dict(event.get("content")).get("membership") == "invite"


# Reading


def _stirred(news: Json, me: str) -> bool:
    timeline = news.get("timeline", {})
    return timeline.get("limited") or any(e["sender"] != me for e in timeline.get("events", ()))


async def _hear(api: Api, room: str, since: str, me: str, owner: str) -> list[Incoming]:
    events, whole = await _events(api, room, since, me, owner)
    messages = [message for event in events if (message := _read(room, event))]
    if not messages:
        return []
    sender = messages[-1].sender
    if problem := await _obstacle(api, room, sender) or messages[-1].problem:
        key = f"{room} {problem == SHARED} {api.services.now():%F %H}"  # once an hour is enough
        if problem == ENCRYPTED:  # before pairing, there is no other way to say it
            with suppress(Rejected, Transient):
                await api.post(room, key, _text(problem) | {"msgtype": "m.notice"})
        return [Incoming(key, sender, room, problem=problem)]
    messages = [message for message in messages if message.sender == sender]
    if not whole:
        problem = f"Only your last {len(messages):,} messages were read; repeat what came before."
        messages.insert(0, Incoming(f"{room} {since}", sender, room, problem=problem))
    return messages


async def _events(api: Api, room: str, since: str, me: str, owner: str) -> tuple[list[Json], bool]:
    """What came after `since` and after the invitation, oldest first, and whether that is all.

    A sync's own timeline will not do: it has gaps, and for a room just joined it holds history.
    """
    senders = {"senders": [owner]} if owner else {"not_senders": [me]}
    query = {"dir": "b", "to": since, "limit": PAGE, "filter": json.dumps(senders)}
    events: list[Json] = []
    for _ in range(MOST_PAGES if owner else 1):
        page = await api.call("GET", "rooms", room, "messages", query=query)
        for event in page["chunk"]:
            if _invites(event, me):
                return events[::-1], True
            events.append(event)
        if not page.get("end"):
            return events[::-1], True
        query["from"] = page["end"]
    return events[::-1], not owner


def _read(room: str, event: Json) -> Incoming | None:
    """The server vouches for the envelope. The content is whatever a client put there."""
    key, sender, content = event["event_id"], event["sender"], _dict(event.get("content"))
    relation = _dict(content.get("m.relates_to"))
    if event["type"] == "m.room.encrypted":
        return Incoming(key, sender, room, problem=ENCRYPTED)
    if event["type"] == "m.reaction":
        decision = _DECISIONS.get(_str(relation.get("key"))[:1])  # without a skin tone
        about = f"{room} {relation.get('event_id')}"
        return None if decision is None else Incoming(key, sender, room, "", "", about, decision)
    kind, body = content.get("msgtype"), _str(content.get("body"))
    if event["type"] != "m.room.message" or relation.get("rel_type") == "m.replace":
        return None
    files = []
    if kind in _FILES:
        name = _str(content.get("filename")) or body
        files, body = [f"{_str(content.get('url'))} {name}"], "" if body == name else body
    elif kind not in ("m.text", "m.emote", "m.location"):
        return None
    text, quoted = _own_and_quoted(body, _str(content.get("formatted_body")))
    if any(field.endswith(".forwarded") for field in content):
        text, quoted = "", body
    target = _dict(relation.get("m.in_reply_to")).get("event_id")
    if relation.get("rel_type") == "m.thread" and (relation.get("is_falling_back") or not target):
        target = relation.get("event_id")
    about = f"{room} {target}" if target else ""
    return Incoming(key, sender, room, text, quoted, about, files=files)


def _own_and_quoted(body: str, html: str) -> tuple[str, str]:
    own: list[str] = []
    quoted: list[str] = []
    for line in body.split("\n"):
        if line.lstrip().startswith(">"):
            quoted.append(line.lstrip()[1:].removeprefix(" "))
        else:
            own.append(line)
    # Only the HTML shows where a quote ends that does not mark each of its lines.
    if "<blockquote" in (html := html.rpartition("</mx-reply>")[2]).lower():
        parser = _Quotes()
        parser.feed(html)
        parser.close()
        own, quoted = ["".join(parser.own)], ["".join(parser.quoted)]
    return "\n".join(own).strip(), "\n".join(quoted).strip()


class _Quotes(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.depth = 0
        self.own: list[str] = []
        self.quoted: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.depth += tag == "blockquote"
        if tag in ("br", "p", "li", "blockquote"):
            self.handle_data("\n")

    def handle_endtag(self, tag: str) -> None:
        self.depth = max(0, self.depth - (tag == "blockquote"))

    def handle_data(self, data: str) -> None:
        (self.quoted if self.depth else self.own).append(data)


# Writing


def _text(body: str) -> Json:
    """The empty lists ask clients to preview no link, and to ping nobody for an "@room"."""
    quiet: Json = {"m.mentions": {}, "m.url_previews": [], "com.beeper.linkpreviews": []}
    return {"msgtype": "m.text", "body": body, **quiet}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _object(body: bytes) -> Json:
    try:
        return _dict(json.loads(body))
    except ValueError:
        return {}


def _dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _str(value: object) -> str:
    return value if isinstance(value, str) else ""
