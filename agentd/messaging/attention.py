"""Whether to interrupt the owner now or later. Only a request that is moot is never sent."""

from datetime import datetime, time, timedelta

from agentd.config.attention import parse_hour, parse_hours
from agentd.core.settings import Settings
from agentd.gate.rows import Approval
from agentd.messaging import alarms
from agentd.messaging.faults import misses
from agentd.messaging.queries import count_interruptions, snooze_of, waiting_about
from agentd.messaging.rows import Notification
from agentd.store.db import Db, Tx

MORNING = time(8)


def sort(tx: Tx, settings: Settings, notification: Notification) -> bool:
    """Say whether it goes now. If not, it is held or collapsed."""
    tx.cause = notification.id
    if notification.approval and tx.get(Approval, notification.approval).state != "pending":
        tx.set(notification, "collapsed", "it was decided meanwhile", state="collapsed")
        return False
    if notification.state == "held" and notification.alarm != misses.KEY:  # which only gathered
        return True
    why, due = _hold(tx, settings, notification)
    if why:
        tx.set(notification, "held", why, state="held", due=due)
    return not why


def _hold(tx: Tx, settings: Settings, notification: Notification) -> tuple[str, datetime]:
    wishes, now = settings.attention, tx.now.astimezone(settings.zone)
    why, due = "", now
    today = datetime.combine(now, time(), now.tzinfo), _next(now, time())
    if notification.is_pressing or notification.is_reminder:  # which has waited out quiet hours
        return why, due
    if notification.recovery and _joins_its_fault(tx, notification):
        return why, due
    can_wait = notification.kind == "news" and not notification.incident
    if can_wait and wishes.digest:
        why, due = "for the digest", min(_next(now, parse_hour(hour)) for hour in wishes.digest)
    elif can_wait and count_interruptions(tx, *today) >= wishes.daily_interruptions:
        why, due = "today's interruptions are used up", _next(_next(now, time()), MORNING)
        text = (
            f"That was today's {wishes.daily_interruptions} interruptions. News that is not "
            "urgent now waits for the morning; `agentd notifications` shows it."
        )
        alarms.sound(tx, "interruptions", text, expires=_next(now, time()))
    if notification.kind == "news" and (end := snooze_of(tx, notification.loop)) and end > due:
        why, due = "its Loop's alerts are snoozed", end
    if (end := past_quiet_hours(settings, due)) != due:
        why, due = why or "quiet hours", end
    return why, due


def _joins_its_fault(db: Db, recovery: Notification) -> bool:
    """That is on its way, but no channel has taken it yet."""
    earlier = [each for each in waiting_about(db, recovery.alarm) if each.id < recovery.id]
    return bool(earlier) and earlier[-1].state == "sending"


def past_quiet_hours(settings: Settings, moment: datetime) -> datetime:
    """The moment itself, unless it is in them."""
    if not (hours := settings.attention.quiet_hours):
        return moment
    start, end = (_next(moment.astimezone(settings.zone), hour) for hour in parse_hours(hours))
    return end if end < start else moment


def _next(after: datetime, hour: time) -> datetime:
    today = datetime.combine(after, hour, after.tzinfo)
    return today if today > after else today + timedelta(days=1)
