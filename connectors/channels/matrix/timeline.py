"""What is new in a room."""

import json
from contextlib import suppress

from agentd.core.channels import Incoming
from agentd.core.errors import Transient
from connectors.channels.matrix.api import Api, Rejected, plain
from connectors.channels.matrix.events import read_event
from connectors.channels.matrix.rooms import ENCRYPTED, SHARED, invites, obstacle
from connectors.rows import Row, dig, rows, text

PAGE, MOST_PAGES = 100, 20


def is_stirred(news: Row, me: str) -> bool:
    events = rows(dig(news, "timeline.events"))
    return bool(dig(news, "timeline.limited")) or any(text(e, "sender") != me for e in events)


async def hear(api: Api, room: str, since: str, me: str, owner: str) -> list[Incoming]:
    events, whole = await _events(api, room, since, me, owner)
    messages = [message for event in events if (message := read_event(room, event))]
    if not messages:
        return []
    sender = owner or messages[-1].sender
    unreadable = ENCRYPTED if all(message.problem for message in messages) else ""
    if problem := await obstacle(api, room, sender) or unreadable:
        key = f"{room} {problem == SHARED} {api.services.now():%F %H}"  # once an hour is enough
        if problem == ENCRYPTED:  # before pairing, there is no other way to say it
            with suppress(Rejected, Transient):
                await api.post(room, key, plain(problem) | {"msgtype": "m.notice"})
        return [Incoming(key, sender, room, problem=problem)]
    messages = [message for message in messages if message.sender == sender]
    if not whole:
        problem = f"Only your last {len(messages):,} messages were read; repeat what came before."
        messages.insert(0, Incoming(f"{room} {since}", sender, room, problem=problem))
    return messages


async def _events(api: Api, room: str, since: str, me: str, owner: str) -> tuple[list[Row], bool]:
    """What came after `since` and after the invitation, oldest first, and whether that is all.

    A sync's own timeline will not do: it has gaps, and for a room just joined it holds history.
    """
    senders = {"senders": [owner]} if owner else {"not_senders": [me]}
    query = {"dir": "b", "to": since, "limit": PAGE, "filter": json.dumps(senders)}
    events: list[Row] = []
    for _ in range(MOST_PAGES if owner else 1):
        page = await api.call("GET", "rooms", room, "messages", query=query)
        for event in rows(dig(page, "chunk")):
            if invites(event, me):
                return events[::-1], True
            events.append(event)
        if not text(page, "end"):
            return events[::-1], True
        query["from"] = page["end"]
    return events[::-1], not owner
