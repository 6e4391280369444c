"""Which rooms the agent joins, and in which it talks with the owner."""

import asyncio

from agentd.core.channels import Recipient
from agentd.core.errors import Permanent, Transient
from connectors.channels.matrix.api import Api, Json, Rejected, as_dict

MOST_GUESTS = 5  # rooms joined for strangers before pairing, and invitations taken in one poll
ENCRYPTED = (
    "I cannot read an encrypted room. Create a private room with encryption off, "
    "invite me, and write there."
)
SHARED = "I do not listen in a room that others can read. Write in a private room with only me."


async def obstacle(api: Api, room: str, owner: str) -> str:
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


async def room_for(api: Api, to: Recipient) -> str:
    """Where the owner last wrote, or another fit room, or a new one."""
    joined: list[str] = (await api.call("GET", "joined_rooms"))["joined_rooms"]
    for room in sorted(joined, key=lambda room: (room != to.place, room)):
        if not await obstacle(api, room, to.owner):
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


async def answer_invitations(
    api: Api, invitations: Json, owner: str, cursor: Json
) -> tuple[list[str], Json]:
    """Return the rooms joined, and the cursor with its `guests` and what is still `invited`."""
    invited = cursor["invited"] | {
        room: event.get("sender")
        for room, invitation in invitations.items()
        for event in invitation.get("invite_state", {}).get("events", ())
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


def invites(event: Json, me: str) -> bool:
    about_me = event.get("type") == "m.room.member" and event.get("state_key") == me
    return about_me and as_dict(event.get("content")).get("membership") == "invite"
