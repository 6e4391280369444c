"""A failure is reported once, and so is the recovery, unless `faults` holds or groups them."""

from datetime import datetime
from typing import NamedTuple

from agentd.core.messages import Message
from agentd.messaging import phone
from agentd.messaging.faults import damping, incidents
from agentd.messaging.faults.rows import Flap
from agentd.messaging.queries import alarm_keyed
from agentd.messaging.rows import Alarm, Notification
from agentd.store.db import Tx
from agentd.tasks.rows import Task
from agentd.watch.rows import Loop


class OfLoop(NamedTuple):
    """The key of a Loop's alarm. Its messages are the Loop's, and as urgent."""

    part: str
    loop: Loop

    def __str__(self) -> str:
        return f"{self.part}:{self.loop.id}"


Key = str | OfLoop


def of_loop(loop: Loop) -> Key:
    return OfLoop("loop", loop)


def of_judge(loop: Loop) -> Key:
    return OfLoop("judge", loop)


def of_filter(loop: Loop) -> Key:
    return OfLoop("filter", loop)


def of_unread(loop: Loop) -> Key:
    return OfLoop("unread", loop)


def of_states(loop: Loop) -> Key:
    return OfLoop("states", loop)


def of_links(loop: Loop) -> Key:
    return OfLoop("links", loop)


def of_drops(loop: Loop) -> Key:
    return OfLoop("drops", loop)


def of_do(loop: Loop) -> Key:
    return OfLoop("do", loop)


def of_wakes(loop: Loop) -> Key:
    return OfLoop("wakes", loop)


def of_task(task: Task) -> str:
    return f"task:{task.id}"


def of_model(name: str) -> str:
    return f"model:{name}"


def of_plugin(name: str) -> str:
    return f"plugin:{name}"


def of_channel(channel: int | str, way: str) -> str:
    return f"channel:{channel}:{way}"


def of_route(channel: str) -> str:
    return f"route:{channel}"


def is_warning(alarm: Alarm) -> bool:
    """It is of one Loop or Task, whose id ends its key, or of a limit that lifts by itself."""
    part, _, subject = alarm.key.partition(":")
    is_named = part in ("model", "plugin", "route")  # and a name may be a number
    return bool(alarm.expires) or (subject.isdecimal() and not is_named)


def sound(
    tx: Tx,
    key: Key,
    said: str | Message,
    expires: datetime | None = None,
    lasting: bool = False,
    unsteady: bool = False,
) -> None:
    """The owner is told once, and once more if what was to pass by itself turns out `lasting`.

    What is `lasting` is never damped, and what is `unsteady` is from the start.
    """
    name, message, loop = str(key), _message(said), _loop(key)
    alarm, text = alarm_keyed(tx, name), _in_full(message)
    if alarm and (alarm.lasting or not lasting):
        tx.set(alarm, text=text)
        return
    if alarm:
        tx.remove(alarm, "cleared")
    alarm = tx.add(
        Alarm(key=name, text=text, expires=expires, lasting=lasting), "raised", detail=text
    )
    is_grouped = loop and _is_grouped(tx, loop, alarm)
    if is_grouped or lasting:
        damping.forget(tx, name)
    if is_grouped:
        return
    verdict = "tell" if lasting else damping.failed(tx, name, loop, unsteady)
    if verdict != "hold":
        told = damping.as_flapping(message) if verdict == "flapping" else message
        tx.add(notice(key, told), cause=alarm.id)
    _keep_for_later(tx, key, message)


def clear(tx: Tx, key: Key, said: str | Message = "") -> bool:
    """End the alarm if it is on, and tell the owner what is `said`.

    With nothing said, it has not recovered but no longer matters.
    """
    name, alarm = str(key), alarm_keyed(tx, str(key))
    if alarm:
        tx.remove(alarm, "cleared")
    if not said:
        incidents.drop(tx, name)
        damping.forget(tx, name)
    elif _loop(key) and incidents.recovered(tx, name):
        damping.forget(tx, name)
    elif alarm:
        if alarm.lasting or damping.recovered(tx, name, alarm.created, _loop(key)) == "tell":
            tx.add(notice(key, said, recovery=True), cause=alarm.id)
        _keep_for_later(tx, key, _message(said))
    return alarm is not None


def expire(tx: Tx, alarm: Alarm) -> None:
    tx.remove(alarm, "expired")
    incidents.drop(tx, alarm.key)


def settle(tx: Tx, flap: Flap) -> None:
    """Tell how a flapping alarm has come to stand."""
    if flap.damped and flap.untold:
        last = Notification(text="", parts=flap.untold).message
        loop = tx.maybe(Loop, flap.loop)
        key = OfLoop(flap.key.partition(":")[0], loop) if loop else flap.key
        tx.add(notice(key, damping.as_settled(last, flap, tx.now), recovery=not flap.failing))
    damping.lapse(tx, flap)


def notice(key: Key, said: str | Message, recovery: bool = False) -> Notification:
    told = Notification.of(phone.fitted(said), kind="health", alarm=str(key), recovery=recovery)
    if loop := _loop(key):
        told.loop, told.urgent = loop.id, loop.urgent
    return told


def _is_grouped(tx: Tx, loop: Loop, alarm: Alarm) -> bool:
    if loop.proposal:  # which the owner answers under its own message
        incidents.drop(tx, alarm.key)
        return False
    text = phone.of_alarm(alarm.text)
    fault = incidents.suspected(tx, loop, alarm.key, text, tx.now, is_alert=False)
    return incidents.failed(tx, fault, text, has_own_words=alarm.lasting)


def _keep_for_later(tx: Tx, key: Key, message: Message) -> None:
    if flap := damping.damped(tx, str(key)):
        tx.set(flap, untold=Notification.of(message).parts)


def _in_full(message: Message) -> str:
    """An alarm's text, which the command line shows. It keeps its commands and its details."""
    return f"{message.text}\n\n{message.details}".strip()


def _message(said: str | Message) -> Message:
    return Message(plain=said) if isinstance(said, str) else said


def _loop(key: Key) -> Loop | None:
    return key.loop if isinstance(key, OfLoop) else None
