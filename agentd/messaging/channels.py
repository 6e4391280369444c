"""What is stored about each channel: who its owner is, and whether it works."""

import hashlib
import hmac
import re
import secrets
from datetime import datetime, timedelta
from fnmatch import fnmatch
from typing import Literal

from agentd import plugins
from agentd.core.channels import Channel, Recipient
from agentd.core.errors import AgentdError, Invalid, NotFound, Transient
from agentd.core.messages import Message
from agentd.core.settings import Settings
from agentd.messaging import alarms, routing
from agentd.messaging.queries import alarm_keyed, channel_named
from agentd.messaging.retries import Backoff
from agentd.messaging.rows import ChannelState, Notification
from agentd.store.db import Db, Tx
from agentd.support.text import one_line

Way = Literal["send", "receive"]
WAYS: tuple[Way, ...] = ("send", "receive")
BACKOFF = Backoff(timedelta(seconds=2), timedelta(minutes=5))
# Even a lasting failure is tried again, since the owner may fix it from their phone.
SELDOM = Backoff(BACKOFF.longest, BACKOFF.longest)
CODE_LIFETIME = timedelta(minutes=15)
_CODE_LETTERS, _CODE_LENGTH = "ABCDEFGHJKMNPQRSTUVWXYZ23456789", 10  # too many to guess in time


def register(tx: Tx, settings: Settings) -> None:
    """Give each configured channel a row, and a fresh try."""
    for name, table in settings.channels.items():
        if channel := channel_named(tx, name, table["kind"]):
            tx.set(channel, send_at=None, receive_at=None)
        else:
            tx.add(ChannelState(name=name, kind=table["kind"]))


def configured(db: Db, settings: Settings) -> list[ChannelState]:
    """In the order of config.toml, which is the order of preference."""
    tables = settings.channels.items()
    found = (channel_named(db, name, table["kind"]) for name, table in tables)
    return [channel for channel in found if channel]


def named(db: Db, settings: Settings, name: str) -> ChannelState:
    if channel := next(
        (channel for channel in configured(db, settings) if channel.name == name), None
    ):
        return channel
    raise NotFound(f"there is no channel {name!r}; add [channels.{name}] to config.toml")


def connector(settings: Settings, channel: ChannelState) -> Channel:
    return plugins.channel(settings.channels[channel.name])


def recipient(settings: Settings, channel: ChannelState) -> Recipient | None:
    """None until the channel is paired."""
    made = connector(settings, channel)
    owner = str(made.owner or channel.owner)
    if made.listens and not owner:
        return None
    return Recipient(owner, channel.place if channel.heard == owner else "")


def answer(settings: Settings, channel: ChannelState, said: Message) -> Notification:
    """For whoever is on that channel. A guest's must be named, or the owner would get it."""
    to = routing.guests(settings, [channel.name])
    return Notification.of(said, kind="reply", channel=channel.id, to=to)


def test(tx: Tx, settings: Settings, channel: ChannelState) -> Notification:
    tx.set(channel, send_at=None)
    message = answer(settings, channel, Message(plain="agentd can reach you here."))
    message.to = [channel.name]  # a reply that names its channel goes to no other
    return tx.add(message)


def invite(tx: Tx, settings: Settings, channel: ChannelState) -> str:
    made = connector(settings, channel)
    if made.owner or not made.listens:
        raise Invalid(
            f"{channel.name} needs no pairing: it only sends, or config.toml names its owner"
        )
    code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(_CODE_LENGTH))
    tx.set(channel, "invited", code=_hashed(code), code_expires=tx.now + CODE_LIFETIME)
    return code


def holds_code(tx: Tx, channel: ChannelState, text: str) -> bool:
    match = re.fullmatch(r"(?:/\w+\s+)?([A-Za-z0-9]+)", text.strip())
    fresh = channel.code_expires and tx.now < channel.code_expires
    return bool(match and fresh and hmac.compare_digest(_hashed(match[1].upper()), channel.code))


def worked(tx: Tx, channel: ChannelState, way: Way) -> None:
    if _failures(channel, way):
        tx.note(channel, f"it can {way} again")
        ending, text = outage_alarms(channel, way), recovery(channel, way)
        # The receiver must still learn that it has been away, so its count is its own to end.
        for each in WAYS if way == "receive" and _is_cut_off(channel) else [way]:
            _set_health(tx, channel, each, 0, "", None)
        for alarm in ending:
            alarms.clear(tx, alarm, text)
    if way == "send":
        text = f"Channel {channel.name} gets what is meant for it again."
        alarms.clear(tx, alarms.of_route(channel.name), text)


def recovery(channel: ChannelState, way: Way) -> str:
    return f"Channel {channel.name} can {way} again."


def outage_alarms(channel: ChannelState, way: Way) -> list[str]:
    """The keys under which its present failure may have been told."""
    return [alarms.of_channel(channel.id, w) for w in (WAYS if _is_cut_off(channel) else [way])]


def _is_cut_off(channel: ChannelState) -> bool:
    """Both ways fail for one cause, which is one outage."""
    return bool(channel.send_error) and channel.send_error == channel.receive_error


def is_down(channel: ChannelState) -> bool:
    """It cannot send, and others step in."""
    return channel.send_failures >= BACKOFF.tell_after


def is_notice(notification: Notification) -> bool:
    """Whether it is about a channel's health."""
    return fnmatch(notification.alarm, alarms.of_channel("*", "*"))


def failed(
    tx: Tx,
    channel: ChannelState,
    way: Way,
    error: AgentdError,
    quietly: bool = False,
    urgent: bool = False,
) -> None:
    message = one_line(tx.scrubbed(str(error)), 300)
    failures, backoff = _failures(channel, way) + 1, BACKOFF
    if failures == 1:
        tx.note(channel, f"it cannot {way}", message)
    if not isinstance(error, Transient):
        backoff = SELDOM
        failures = max(failures, backoff.tell_after)  # told at once, and other channels step in
    _set_health(tx, channel, way, failures, message, None)
    sounding = (key for key in outage_alarms(channel, way) if alarm_keyed(tx, key) and not urgent)
    alarm = next(sounding, alarms.of_channel(channel.id, way))
    what = " or ".join(WAYS) if _is_cut_off(channel) else way
    text = f"Channel {channel.name} cannot {what}: {message}. It keeps trying."
    said = Message(plain=text, priority="urgent" if urgent else "normal")
    again = backoff.failed(tx, alarm, failures, error, said, quietly)
    _set_health(tx, channel, way, failures, message, again)


def _failures(channel: ChannelState, way: Way) -> int:
    return channel.send_failures if way == "send" else channel.receive_failures


def _set_health(
    tx: Tx, channel: ChannelState, way: Way, failures: int, error: str, again: datetime | None
) -> None:
    if way == "send":
        tx.set(channel, send_failures=failures, send_error=error, send_at=again)
    else:
        tx.set(channel, receive_failures=failures, receive_error=error, receive_at=again)


def _hashed(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()
