"""A Task's tools for speaking to the owner, and for ending a Run while the Task goes on."""

from pydantic import Field

from agentd.core.effects import Need
from agentd.core.errors import Invalid
from agentd.messaging import routing
from agentd.messaging.life import stages
from agentd.messaging.rows import Notification
from agentd.runs import endings
from agentd.runs.rows import Run
from agentd.store.db import Tx
from agentd.support.text import one_line, printable
from agentd.support.text_fields import Line, Paragraph
from agentd.support.units import parse_time
from agentd.tasks import notices, questions, tasks
from agentd.tasks.code import accounts
from agentd.tasks.queries import open_children, unfinished_among
from agentd.tasks.rows import Question
from agentd.tools.children import child
from agentd.tools.plans import require_committed
from agentd.tools.scope import RowTool, Scope
from agentd.watch.dispatcher import pressing
from agentd.watch.queries import loops_behind


class Notify(RowTool):
    """Send the owner a message. urgent: it cannot wait until morning."""

    tool = "notify"

    text: Paragraph = Field(min_length=1, description="Markdown that stands alone, for a phone")
    urgent: bool = Field(False, description="passes quiet hours and digests")

    async def assess(self, call: Scope) -> Need:
        await require_committed(call)
        return Need("own")

    def apply(self, tx: Tx, call: Scope) -> str:
        woke = loops_behind(tx, call.run.id)
        urgent = self.urgent or any(map(pressing, woke)) or bool(call.run.briefing)
        to = routing.of_run(tx, call.runtime.settings, call.run, urgent)
        task = call.fresh_task(tx)
        for_guests = any(routing.guests_of(call.runtime.settings, loop) for loop in woke)
        is_bare = for_guests or accounts.reports_at_its_end(task)
        code = "" if is_bare else accounts.tell(tx, task, call.run.id)
        told = Notification.of(
            notices.saying("", self.text, code), urgent=urgent, task=call.run.task, to=to
        )
        stages.begin(tx, tx.add(told), *woke)
        return f"Sent, with this below it: {code}" if code else "Sent."


class Wait(RowTool):
    """End this Run. The Task's Loops wake it again, and so does `until`."""

    tool = "wait"

    reason: Line = Field(
        "what comes next", description="what for; you are told it again when `until` wakes you"
    )
    until: str | None = Field(None, description="a local time (friday 5pm), or: in 2h")
    children: list[str] | None = Field(None, description="wake when these have ended; default all")

    async def assess(self, call: Scope) -> Need:
        if not open_children(call.runtime.db, call.fresh_task()):
            await require_committed(call)
        return Need("own")

    def apply(self, tx: Tx, call: Scope) -> str:
        task, runtime = call.fresh_task(tx), call.runtime
        awaited = open_children(tx, task)
        if self.children:
            awaited = unfinished_among(tx, [child(tx, task, name).id for name in self.children])
            if not awaited:
                raise Invalid("children: those have ended; the record has their results")
        awaited += unfinished_among(tx, task.after)  # the owner may have woken it before its turn
        tx.set(task, awaits=[each.id for each in awaited])
        if self.until:
            until = parse_time(self.until, tx.now, runtime.settings.zone)
            if until <= call.run.created:
                raise Invalid(
                    f"until: that time has passed; it is {runtime.settings.local(tx.now)}"
                )
            tx.set(task, wake_at=until, wait_reason=one_line(self.reason))
            tx.note(task, tasks.WAITS, runtime.settings.local(until))
        elif not tasks.will_wake(tx, task):
            raise Invalid("nothing would wake this Task; give `until`, or create a Loop first")
        endings.rest(tx, tx.get(Run, call.run.id), f"waits: {one_line(self.reason)}")
        return "Waiting."


class AskUser(RowTool):
    """Ask the owner, and end this Run. Their answer wakes the Task."""

    tool = "ask_user"

    question: Line = Field(min_length=1, description="with what they need to decide")

    async def assess(self, call: Scope) -> Need:
        await require_committed(call)
        return Need("own")

    def apply(self, tx: Tx, call: Scope) -> str:
        task, question = call.fresh_task(tx), printable(self.question)
        if questions.is_new(tx, task, question, call.run):
            how = "Reply to this, or answer in chat."
            if task.git.get("uncommitted") or "branch" in task.git:
                how = f"{accounts.tell(tx, task, call.run.id)}\n{how}".strip()
            message = notices.saying(f"Task {task.name} asks:", question, how)
            asked = tx.add(Notification.of(message, kind="decision", task=task.id))
            new = Question(text=question, asked=asked.id)
            tx.set(task, "asked the owner", questions=[*task.questions, new])
        endings.rest(tx, tx.get(Run, call.run.id), "asked the owner")
        return "Asked."
