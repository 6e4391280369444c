"""Which rooms the agent joins, and in which it talks with the owner."""

import asyncio

from agentd.core.channels import Recipient
from agentd.core.errors import Permanent, TooLarge, Transient
from connectors.channels.matrix.api import Api, Rejected
from connectors.rows import Row, dig, part, required, rows, text

MOST_GUESTS = 5  # rooms joined for strangers before pairing, and invitations taken in one poll
ENCRYPTED = (
    "I cannot read an encrypted room. Create a private room with encryption off, "
    "invite me, and write there."
)
SHARED = "I do not listen in a room that others can read. Write in a private room with only me."


async def obstacle(api: Api, room: str, owner: str) -> str:
    """Why the room is not fit for talking with `owner`; empty if it is."""
    try:
        events = rows(await api.call("GET", "rooms", room, "state"))
    except (Rejected, TooLarge):
        return SHARED
    state = {text(x, "type"): part(x, "content") for x in events if not x.get("state_key")}
    members = {text(x, "state_key") for x in events if _membership(x) in ("join", "invite")}
    if (
        len(members) != 2
        or owner not in members
        or state.get("m.room.join_rules", {}).get("join_rule", "invite") != "invite"
        or state.get("m.room.history_visibility", {}).get("history_visibility") == "world_readable"
    ):
        return SHARED
    return ENCRYPTED if "m.room.encryption" in state else ""


async def room_for(api: Api, to: Recipient) -> str:
    """Where the owner last wrote, or another fit room, or a new one."""
    joined = dig(await api.call("GET", "joined_rooms"), "joined_rooms")
    if not isinstance(joined, list):
        raise Transient("the homeserver sent no list of rooms; check `homeserver`")
    for room in sorted(map(str, joined), key=lambda room: (room != to.place, room)):
        if not await obstacle(api, room, to.owner):
            return room
    made = await api.call("POST", "createRoom", body={"preset": "private_chat", "name": "agentd"})
    room = required(made, "room_id")
    try:
        state = await api.call("GET", "rooms", room, "state")
        if any(text(event, "type") == "m.room.encryption" for event in rows(state)):
            raise Permanent("the homeserver encrypts every new room, and agentd cannot read those")
        await api.call("POST", "rooms", room, "invite", body={"user_id": to.owner})
    except (Permanent, Transient):
        await api.leave(room)
        raise
    return room


async def answer_invitations(
    api: Api, invitations: Row, owner: str, cursor: Row
) -> tuple[list[str], Row]:
    """Return the rooms joined, and the cursor with its `guests` and what is still `invited`."""
    invited = cursor["invited"] | {
        room: text(event, "sender")
        for room, invitation in invitations.items()
        for event in rows(dig(invitation, "invite_state.events"))
        if invites(event, cursor["me"])
    }
    wanted = [room for room, sender in invited.items() if owner in ("", sender)][-MOST_GUESTS:]
    calls = (api.call("POST", "rooms", room, "join", body={}) for room in wanted)
    outcomes = dict(zip(wanted, await asyncio.gather(*calls, return_exceptions=True), strict=True))
    joined = [room for room in wanted if not isinstance(outcomes[room], BaseException)]
    again = {room: invited[room] for room in wanted if isinstance(outcomes[room], Transient)}
    if owner:
        guests = []
        unwanted = [r for r in cursor["guests"] if await obstacle(api, r, owner) == SHARED]
    else:  # the oldest make way, so that strangers cannot keep the owner out
        guests = list(dict.fromkeys(cursor["guests"] + joined))
        guests, unwanted = guests[-MOST_GUESTS:], guests[:-MOST_GUESTS]
    await api.leave(*unwanted, *[room for room in invited if room not in wanted][:MOST_GUESTS])
    return joined, cursor | {"guests": guests, "invited": again}


def invites(event: Row, me: str) -> bool:
    return _membership(event) == "invite" and text(event, "state_key") == me


def _membership(event: Row) -> str:
    return text(event, "content.membership") if text(event, "type") == "m.room.member" else ""
