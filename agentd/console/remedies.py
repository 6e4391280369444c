"""The buttons that a message has in a chat app, as controls, for as long as they are of use."""

from typing import NamedTuple

from agentd.core.messages import Message
from agentd.devices.rows import Device
from agentd.gate.queries import current_mode
from agentd.gate.rows import Action
from agentd.messaging import alarms, phone
from agentd.messaging.life import stages
from agentd.messaging.queries import alarm_keyed
from agentd.messaging.rows import Notification
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.tasks import budgets
from agentd.tasks.rows import Task
from agentd.watch.event_queries import count_undelivered
from agentd.watch.rows import Loop


class Control(NamedTuple):
    path: str  # of an operation
    values: Json | None = None
    confirm: str = ""


def of(db: Db, told: Notification) -> dict[str, Control]:
    """By their labels."""
    loop = db.maybe(Loop, told.loop)
    loop = loop if loop and loop.state != "ended" else None
    found = {label: _control(db, told, loop, word) for label, word in told.message.buttons}
    if loop and told.alarm == str(alarms.of_wakes(loop)) and count_undelivered(db, loop.id):
        found["Release them now"] = Control(f"/loops/%23{loop.id}/release")
    return {label: control for label, control in found.items() if control}


def has_passed(db: Db, told: Notification) -> bool:
    """It tells of a fault of agentd's own, and that is over."""
    if told.kind != "health" or told.recovery:
        return False
    loop = db.maybe(Loop, told.loop)
    if loop and told.alarm == str(alarms.of_wakes(loop)):  # a hold raises no alarm
        return not count_undelivered(db, loop.id)
    alarm = alarm_keyed(db, told.alarm)
    if alarm and alarm.expires and alarm.id > told.id:  # a cap that is reached again is told again
        return True
    return bool(stages.why_over(db, told))


def worded(db: Db, told: Notification) -> Message:
    """Its advice lasts as long as its controls do."""
    said = phone.for_console(told)
    return phone.without_advice(said) if has_passed(db, told) else said


def _control(db: Db, told: Notification, loop: Loop | None, word: str) -> Control | None:
    match word.split():
        # Only the repair that this message proposed, and no later one.
        case ["/repair", _] if loop and loop.proposal and loop.proposal in told.text:
            return Control(f"/loops/%23{loop.id}/repair")
        case ["/resume", _] if loop and loop.given_up:
            return Control(f"/loops/%23{loop.id}/resume")
        case ["/resume"] if current_mode(db) != "running":
            return Control("/resume")
        case ["/extend"] if told.alarm and not has_passed(db, told):
            return Control("/budget/extend")
        case ["/continue" | "/more" | "/cancel" as command, id]:
            return _of_task(db, db.maybe(Task, int(id)), command)
        case ["/settle", id, outcome] if (
            act := db.maybe(Action, int(id))
        ) and act.state == "unknown":
            return Control(f"/actions/{id}/settle", {"outcome": outcome})
        case ["/unjoin", id] if device := db.maybe(Device, int(id)):
            return Control(f"/devices/{device.name}/remove", confirm=f"Remove {device.name}?")
    return None


def _of_task(db: Db, task: Task | None, command: str) -> Control | None:
    if not task or task.state != "needs_review":
        return None
    path = f"/tasks/%23{task.id}"
    if command == "/cancel":
        return Control(f"{path}/stop", confirm="Stop this Task for good, and end its Loops?")
    if command == "/continue":
        return Control(f"{path}/resume")
    more = {"deadline": "1d"} if task.overdue else None
    return Control(f"{path}/extend", more) if budgets.is_reached(db, task) else None
