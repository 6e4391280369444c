"""A failure is reported once, and so is the recovery."""

from datetime import datetime

from agentd.core.rows import Alarm, Notification
from agentd.store.db import Tx


def sound(tx: Tx, key: str, text: str, expires: datetime | None = None) -> None:
    if alarm := tx.find(Alarm, "key = ?", key):
        tx.set(alarm, text=text)
    else:
        alarm = tx.add(Alarm(key=key, text=text, expires=expires), text)
        tx.add(Notification(text=text, kind="health"), cause=alarm.id)


def clear(tx: Tx, key: str, text: str = "") -> bool:
    """End the alarm if it is on, and tell the owner `text` if there is any."""
    if alarm := tx.find(Alarm, "key = ?", key):
        tx.remove(alarm, "cleared")
        if text:
            tx.add(Notification(text=text, kind="health"), cause=alarm.id)
    return alarm is not None
