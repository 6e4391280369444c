"""How an alert's life changes. The open alerts of one Loop are answered together."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from agentd.core.errors import Conflict
from agentd.core.messages import Message
from agentd.gate.rows import Action
from agentd.messaging.faults.queries import still_failing
from agentd.messaging.queries import (
    alarm_keyed,
    open_alerts,
    open_alerts_of,
    unsent_reminders_of,
    weigh_held_of,
)
from agentd.messaging.rows import ChannelState, Life, Notification
from agentd.runs.rows import Run
from agentd.store.db import ALL, Db, Tx
from agentd.support.text import one_line
from agentd.support.units import require_future
from agentd.watch.event_queries import Firing, firings_behind, has_good_news, recovery_after
from agentd.watch.queries import state_of
from agentd.watch.rows import Loop

MOST_OPEN = 20  # of one Loop
LONGEST_HEADLINE = 100
SEEN = "Acknowledged"


def begin(tx: Tx, alert: Notification, *loops: Loop) -> None:
    """It waits for an answer if it tells that one of these fired, and that one has `remind`."""
    reminding = (each for each in loops if each.remind and firings_behind(tx, alert.id, each.id))
    if not (loop := next(reminding, None)):
        return
    tx.set(alert, life="firing", loop=loop.id)
    firing = [each for each in open_alerts_of(tx, loop.id) if each.life == "firing"]
    for oldest in firing[:-MOST_OPEN]:
        _move(tx, oldest, "resolved", "newer alerts of its Loop took its place")


def reached(tx: Tx, message: Notification, channel: str) -> None:
    """It has arrived there, so whoever is there is owed word of how it ends."""
    if not (message.life or message.is_reminder):
        return
    alerts = answered(tx, message) if message.is_reminder else [tx.get(Notification, message.id)]
    for alert in alerts:
        if alert.is_open and channel not in alert.reached:
            tx.set(alert, reached=[*alert.reached, channel])


def meant(db: Db, message: Notification) -> Notification:
    """The notification that a message is, repeats, or says more about."""
    return db.maybe(Notification, message.follows) or message


def names(db: Db, alert: Notification) -> list[str]:
    """What the owner may call it: by its Loop, or by any of an incident's that still fail."""
    if name := db.name_of(Loop, alert.loop):
        return [name]
    return [loop.name for loop in still_failing(db, alert.id)] or [str(alert.id)]


def is_alert(notification: Notification) -> bool:
    return notification.kind in ("news", "health")


def headline(alert: Notification) -> str:
    """Its title, or its first line if it has none."""
    return _shortened(alert.message.title or alert.text.strip().partition("\n")[0])


def excerpt(alert: Notification) -> str:
    """Enough to tell it from others of the same title."""
    return _shortened(" · ".join(filter(str.strip, alert.text.splitlines())))


def _shortened(text: str) -> str:
    line = one_line(text, LONGEST_HEADLINE + 2)
    if len(line) <= LONGEST_HEADLINE:
        return line
    whole_words = line[:LONGEST_HEADLINE].rpartition(" ")[0].rstrip(" ·")
    is_enough = len(whole_words) > LONGEST_HEADLINE // 4  # some scripts have no spaces
    return f"{whole_words if is_enough else line[: LONGEST_HEADLINE - 1]}…"


def for_guest(told: Notification) -> Message:
    """A guest does not learn what the other channels are called."""
    names_channel = told.kind == "reply" and told.message.title.startswith(f"{SEEN} on ")
    return replace(told.message, title=SEEN) if names_channel else told.message


def waiting(db: Db, most: int = ALL) -> dict[str, Notification]:
    """The latest open alert of each Loop, by its name. One that has no Loop goes by its id."""
    return {db.name_of(Loop, each.loop) or str(each.id): each for each in open_alerts(db, most)}


def acknowledge(
    tx: Tx, message: Notification, by: ChannelState | None = None, how: str = ""
) -> None:
    """`how` is what the owner answered, if that was more than that they have seen it."""
    alerts = [each for each in answered(tx, message) if each.life in (None, "firing", "snoozed")]
    waited = [each for each in alerts if each.is_open]
    for alert in alerts:
        _move(tx, alert, "acknowledged", f"on {by.name}" if by else "")
        tx.set(alert, answer=how)
    told = list(dict.fromkeys(name for alert in waited for name in alert.reached))
    # The one channel that was told is not worth a message about what the owner did themselves.
    if len(told) > 1 or by:
        title = f"{SEEN} on {by.name}" if by else SEEN
        _inform(tx, waited, title, [name for name in told if not (by and name == by.name)])


def snooze(tx: Tx, message: Notification, until: datetime) -> None:
    require_future(until, tx.now)
    alerts = [each for each in answered(tx, message) if not why_over(tx, each)]
    if not alerts:
        raise Conflict("that is over already, so there is nothing to snooze")
    for alert in alerts:
        _move(tx, alert, "snoozed", "", until)


def wake(tx: Tx, alert: Notification, reminds: bool) -> None:
    """Its snooze is over."""
    tx.set(alert, "snooze over", life="firing" if reminds else None, snoozed_until=None, read=None)
    tx.set(alert, returned=tx.now)


def resolve(tx: Tx, alert: Notification, why: str) -> None:
    """Those who heard of it only through `escalate` get no all-clear from its Loop."""
    ending = _ending(tx, alert, why)
    _move(tx, alert, "resolved", why)
    loop = tx.maybe(Loop, alert.loop)
    if loop and not open_alerts_of(tx, loop.id):
        joined = [name for name in alert.reached if name in loop.escalate and name not in alert.to]
        _inform(tx, [alert], "No longer needs you", joined, ending)
    elif alert.incident and alert.reminded:
        joined = [name for name in alert.reached[1:] if name not in alert.to]
        _inform(tx, [alert], "No longer needs you", joined, ending)


def _ending(db: Db, alert: Notification, why: str) -> str:
    """How things stand now. An alert may be closed though what it told of goes on."""
    if not why_over(db, alert):
        return f"It is no longer followed, since {why}."
    if alert.incident:
        return "It is well again."
    loop = alert.loop or 0
    faults = (each for each in firings_behind(db, alert.id, loop) if each.fault)
    ends = (recovery_after(db, loop, each) for each in faults if not each.is_silence)
    return next((one_line(end.title) for end in ends if end), "It is over.")


def left_waiting(alert: Notification | None, loop: Loop) -> list[str]:
    """Those who joined an alert by `escalate` and, since it was acknowledged, will not hear from
    `resolve`. They get its all-clear."""
    if not alert or alert.life != "acknowledged":
        return []
    return [name for name in alert.reached if name in loop.escalate]


def review(tx: Tx, loop: Loop) -> None:
    """Good news has come, which may be the end of what an open alert tells of."""
    for alert in open_alerts_of(tx, loop.id):
        if why := why_over(tx, alert):
            resolve(tx, alert, why)


def close(tx: Tx, loop: Loop) -> None:
    """The Loop is ended. If a Task did that, the owner has yet to see what it found."""
    cause = tx.maybe(Action, tx.cause) or tx.maybe(Run, tx.cause)
    if not (cause and cause.task):
        for alert in open_alerts_of(tx, loop.id):
            resolve(tx, alert, "its Loop was ended")


def why_over(db: Db, alert: Notification) -> str:
    """Nothing while any of what it tells of stands. A single event stands until it is seen."""
    if alert.life == "resolved":
        return "it was resolved"
    if alert.incident:
        return "" if still_failing(db, alert.id) else "its Loops are well again"
    if alert.kind == "health":
        is_cleared = alert.alarm and not alarm_keyed(db, alert.alarm)
        return "its fault has cleared" if is_cleared else ""
    if not (loop := db.maybe(Loop, alert.loop)):
        return ""
    firings = firings_behind(db, alert.id, loop.id)
    if not firings or any(_stands(db, loop, each) for each in firings):
        return ""
    return "the silence has ended" if firings[0].is_silence else "its state has ended"


def _stands(db: Db, loop: Loop, firing: Firing) -> bool:
    if firing.is_silence:
        return loop.silent
    if firing.matter and has_good_news(db, loop.id, firing.matter, after=firing.event):
        return False
    if not (firing.fault or (loop.has_state and loop.is_choosy)):
        return True
    if loop.state == "ended":  # it has forgotten its states, but with `clears` it saw their end
        return not loop.clears
    state = state_of(db, loop.id, firing.subject, firing.fault)
    return bool(state and state.since <= firing.time)


def answered(db: Db, message: Notification) -> list[Notification]:
    """Its alert, and the open ones of that Loop which went the same way before the message."""
    alert = meant(db, message)
    if not is_alert(alert):
        what = "a reply" if alert.kind == "reply" else "a request for your decision"
        raise Conflict(f"that is {what}, and only an alert is acknowledged or snoozed")
    of_loop = open_alerts_of(db, alert.loop) if alert.kind == "news" else []
    others = [each for each in of_loop if each.to == alert.to]
    before = message.id if message.kind == "news" else alert.id
    earlier = [each for each in others if each.sent and alert.id != each.id < before]
    return [*(each for each in earlier if each.snoozed_until in (None, alert.snoozed_until)), alert]


def _move(
    tx: Tx, alert: Notification, life: Life, detail: str, until: datetime | None = None
) -> None:
    if alert.snoozed_until and alert.loop:  # its Loop's later alerts have waited for that time
        weigh_held_of(tx, alert.loop)
    tx.set(alert, life, detail, life=life, snoozed_until=until)
    if life != "resolved" and not alert.read:  # the owner has answered it
        tx.set(alert, read=tx.now)
    for reminder in unsent_reminders_of(tx, alert.id):
        tx.set(reminder, "collapsed", f"its alert was {life}", state="collapsed")


def _inform(
    tx: Tx, alerts: Sequence[Notification], title: str, to: list[str], ending: str = ""
) -> None:
    """At once, since they may be on their way, and with no sound."""
    if alerts and to:
        was = headline(alerts[-1])
        plain = f"{ending}\nIt was: {was}" if ending else was
        message = Message(title=title, plain=plain, priority="low")
        tx.add(Notification.of(message, kind="reply", to=to), cause=alerts[-1].id)
