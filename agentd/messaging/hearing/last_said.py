"""Which message a short reply means, when it is not given as a reply to one."""

from datetime import timedelta
from itertools import takewhile

from agentd.gate.queries import pending_approvals
from agentd.gate.rows import Action, Approval
from agentd.messaging.life import stages
from agentd.messaging.queries import (
    latest_posts,
    notifications_page,
    open_alerts,
    owner_wrote_after,
)
from agentd.messaging.rows import ChannelState, ChatMessage, Notification, Post
from agentd.store.db import ALL, Db, Span
from agentd.watch.event_queries import events_behind

TYPING = timedelta(minutes=1)  # a message may come while the owner answers the one before
MOST_POSTS = 20


def on(db: Db, channel: ChannelState) -> Post | None:
    """The last thing said on it, if the agent said it."""
    posts = latest_posts(db, channel.id, 1)
    return next((post for post in posts if not owner_wrote_after(db, channel.id, post.id)), None)


def is_crowded(db: Db, channel: ChannelState, alert: Notification) -> bool:
    """Whether an alert about something else came just before this one, with no talk between."""
    last, *before = latest_posts(db, channel.id, MOST_POSTS)
    if db.get(Notification, last.notification).kind == "reply":  # they have named it since
        return False
    recent = (post for post in before if last.created - post.created < TYPING)
    told = (db.get(Notification, post.notification) for post in recent)
    since_talk = takewhile(lambda each: not (each.kind == "reply" and each.channel), told)
    others = (stages.meant(db, each) for each in since_talk if each.kind != "reply")
    return any(_topic(other) != _topic(alert) and _stands(db, other) for other in others)


def _stands(db: Db, told: Notification) -> bool:
    """It is an alert that is neither answered nor over, and no all-clear."""
    if not stages.is_alert(told) or told.life not in (None, "firing") or told.recovery:
        return False
    events = events_behind(db, told.id)
    is_all_clear = events and not any(event.fired for event in events)
    return not (is_all_clear or stages.why_over(db, told))


def unanswered(db: Db, channel: ChannelState) -> list[Notification]:
    """The firing alerts that it was told of: the latest of each Loop."""
    firing = (alert for alert in open_alerts(db) if alert.life == "firing")
    told = (a for a in firing if channel.name in a.reached)
    return list({_topic(alert): alert for alert in told}.values())


def approval_in_chat(db: Db, shows_alerts: bool) -> Approval | None:
    """The open approval that is the last thing in the terminal's or the console's chat."""
    told = notifications_page(db, Span(1), replies=False) if shows_alerts else []
    said: list[ChatMessage | Notification] = [*db.newest(ChatMessage, Span(1)), *told]
    last = max(said, key=lambda row: row.id, default=None)

    def is_last(approval: Approval) -> bool:
        if isinstance(last, ChatMessage):
            return last.id > approval.id and last.run == db.get(Action, approval.action).run
        return last is not None and last.approval == approval.id

    return next(filter(is_last, pending_approvals(db, ALL)), None)


def _topic(alert: Notification) -> int:
    return alert.loop or alert.id
