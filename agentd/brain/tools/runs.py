"""A Task's tools for its own record, and the three ways to end a Run."""

from pydantic import Field

from agentd.brain import endings, tasks
from agentd.core.errors import Conflict, Invalid
from agentd.core.rows import Approval, Loop, Notification, Run, Task
from agentd.core.specs import Line, Paragraph
from agentd.core.text import one_line, printable
from agentd.core.units import parse_time
from agentd.gate.scope import RowTool, Scope
from agentd.store.db import Tx
from agentd.watch.dispatcher import pressing


class UpdateTask(RowTool):
    """Keep what later Runs need. A field that you give replaces the old one."""

    tool = "update_task"

    next_step: Line | None = None
    blocker: Line | None = None
    notes: Paragraph | None = None
    add_items: list[Line] = Field([], max_length=10_000)

    def apply(self, tx: Tx, call: Scope) -> str:
        task = _task(tx, call)
        texts = self.model_dump(exclude={"add_items"}, exclude_none=True)
        items = list(dict.fromkeys([*task.items, *self.add_items]))
        tx.set(task, "updated", items=items, **{name: printable(t) for name, t in texts.items()})
        return "Saved."


class Notify(RowTool):
    """Send the owner a message. urgent: it cannot wait until morning."""

    tool = "notify"

    text: Paragraph = Field(min_length=1)
    urgent: bool = False

    def apply(self, tx: Tx, call: Scope) -> str:
        woke = tx.all(Loop, "id IN (SELECT loop FROM event WHERE delivery = ?)", call.run.id)
        urgent = self.urgent or any(map(pressing, woke))
        tx.add(Notification(text=printable(self.text), urgent=urgent, task=call.run.task))
        return "Sent."


class Wait(RowTool):
    """End this Run. The Task's Loops wake it again, and so does `until`."""

    tool = "wait"

    reason: Line
    until: str | None = Field(None, description="local ISO time, or a delay: in 2h")

    def apply(self, tx: Tx, call: Scope) -> str:
        task, runtime = _task(tx, call), call.runtime
        if self.until:
            until = parse_time(self.until, tx.now, runtime.settings.zone)
            if until <= call.run.created:
                raise Invalid(f"until: that time has passed; it is {runtime.local(tx.now)}")
            tx.set(task, wake_at=until, wait_reason=one_line(self.reason))
        elif not tasks.will_wake(tx, task):
            raise Invalid("nothing would wake this Task; give `until`, or create a Loop first")
        _end(tx, call, f"waits: {one_line(self.reason)}")
        return "Waiting."


class AskUser(RowTool):
    """Ask the owner, and end this Run. Their answer wakes the Task."""

    tool = "ask_user"

    question: Line = Field(min_length=1)

    def apply(self, tx: Tx, call: Scope) -> str:
        task, question = _task(tx, call), printable(self.question)
        if question != task.question:
            how = f"Answer in chat, or with `agentd task tell {task.name} TEXT`."
            text = f"Task {task.name} asks: {question}\n{how}"
            tx.add(Notification(text=text, kind="decision", task=task.id))
            tx.set(task, "asked the owner", question=question)
        _end(tx, call, "asked the owner")
        return "Asked."


class Finish(RowTool):
    """The goal is met: end the Task and its Loops. The owner gets the summary."""

    tool = "finish"

    summary: Paragraph

    def apply(self, tx: Tx, call: Scope) -> str:
        task = _task(tx, call)
        if pending := tx.find(Approval, "task = ? AND state = 'pending'", task.id):
            raise Conflict(f"the owner has yet to decide this, so wait: {pending.summary}")
        if tx.count(Run, "task = ? AND state = 'ready' AND id != ?", task.id, call.run.id):
            raise Conflict("another Run of this Task is in line, so wait; that one can finish")
        tasks.stop(tx, task, "done", self.summary)
        tx.add(Notification(text=f"Task {task.name} is done: {task.summary}", task=task.id))
        return "Finished."


def _task(tx: Tx, call: Scope) -> Task:
    return tx.get(Task, call.run.task or 0)


def _end(tx: Tx, call: Scope, ending: str) -> None:
    endings.end(tx, tx.get(Run, call.run.id), ending)
    tx.set(_task(tx, call), trouble="")
