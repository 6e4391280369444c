"""Tools with which the model does what the owner asks for in chat."""

import inspect
import json
import re
from typing import Any, Literal

from pydantic import Field, model_validator

from agentd import plugins
from agentd.core.effects import Need, Target
from agentd.core.errors import Invalid, Refused
from agentd.core.kinds import Item
from agentd.core.settings import Settings
from agentd.devices import sharing
from agentd.gate import grants
from agentd.gate.queries import pending_approvals
from agentd.gate.rows import Action
from agentd.messaging import routing
from agentd.messaging.life import stages
from agentd.messaging.rows import ChannelState, ChatMessage, Notification
from agentd.models import statement
from agentd.runs import decisions, record, taint
from agentd.shapes import Pause
from agentd.store.db import ALL, Db, Tx
from agentd.support.text import plural
from agentd.tasks import budgets, describe, tasks
from agentd.tasks.code import places, pushing
from agentd.tasks.operations import Stop, pause_task, resume_task, stop_task
from agentd.tasks.queries import unstopped_task
from agentd.tasks.rows import Task
from agentd.tasks.spec import TaskSpec
from agentd.tasks.waits import derive_states
from agentd.tools.loops import own_loop
from agentd.tools.scope import RowTool, Scope
from agentd.watch import drafts, tagged
from agentd.watch.operations import end_loop, pause_loop, resume_loop
from agentd.watch.previewing import by_hand
from agentd.watch.queries import live_loop
from agentd.watch.rows import Loop


class CreateTask(TaskSpec, RowTool):
    """Start work that outlives this chat; no reminders or alerts.

    A Task has your tools, but not this chat.
    """

    tool = "create_task"

    _pushing: tuple[str, ...] = ()
    _can_push: bool = False

    async def assess(self, call: Scope) -> Need:
        asked, terms = [], []
        if self.code:
            self.code = code = places.resolved(self.code)
            sharing.require(call.runtime, sharing.LOCAL, code.repo, "write")
            if code.credential and not code.credential.startswith("secret:"):
                raise Refused('code.credential: name a stored secret, as "secret:NAME"')
            asked.append(f"on the repository {code.repo}")
            terms = places.terms(code, self.name, standing=not (self.done_when or self.items)) + (
                [f"Its check: {self.check}"] if self.check else []
            )
            self._can_push = bool(await pushing.destinations(call.runtime, code.repo))
            terms += [] if self._can_push else [pushing.NOWHERE]
        if self.budget and (self.budget.usd or self.budget.tokens):
            allowance = budgets.limits(self.budget.model_dump(exclude_none=True))
            asked.append(f"with its own budget, on top of the daily cap: {allowance}")
        if not asked:
            return Need("own")
        summary = f"Create Task {self.name} {' '.join(asked)}"
        limits = self.budget.model_dump(exclude_none=True) if self.budget else {}
        warning = budgets.warning(call.runtime.db, call.runtime.settings, limits, self.model)
        detail = "\n".join(filter(None, [*terms, warning, f"Its goal: {self.goal}"]))
        return Need("authority", summary, detail, state="\n".join(terms))

    async def prepare(self, call: Scope) -> None:
        if self.code:
            powers = await pushing.powers(call.runtime, self.code.repo)
            self._pushing = tuple(
                f'If the owner wants it to {power} unasked, request_grant hosts=["{host}"].'
                for host, power in powers.items()
            ) or ("Each push asks the owner." if self._can_push else pushing.NOWHERE,)

    def apply(self, tx: Tx, call: Scope) -> str:
        task = tasks.create(tx, call.runtime.settings, self, by=call.run)
        taint.spread(tx, call.run, task.id)
        tasks.pass_note(tx, call.runtime.settings, task, call.action().comment)
        if self.start:
            then = "Its first Run starts when this turn ends."
        else:
            then = "Nothing wakes it yet, so now give it a Loop."
        return " ".join([f"Created Task {task.name}.", then, *self._pushing])


class TellTask(RowTool):
    """Pass a Task the owner's message."""

    tool = "tell_task"

    name: str = Field(description="the Task")
    words: str = Field("", description="only its part, verbatim")
    once: bool = Field(False, description="not for later Runs")

    def apply(self, tx: Tx, call: Scope) -> str:
        # The words come from the row, so the model cannot put any in the owner's mouth.
        task, said = tx.named(Task, self.name), tx.get(ChatMessage, call.run.message or 0)
        words = _part_of(said.text, self.words) if self.words.strip() else said.text
        if words != said.text:  # the model chose where to cut, and a cut can change the sense
            taint.spread(tx, call.run, task.id)
        if len(task.questions) == 1 and not said.about:  # the conversation keeps the question too
            tx.set(said, about=task.questions[0]["asked"] or None)
        about = tx.maybe(Notification, said.about)
        tasks.tell(tx, call.runtime.settings, task, words, self.once, about)
        if task.paused:
            return "Passed on, but the Task is paused: it acts only once it is resumed."
        return "Passed on. It will work on that by itself."


class Control(RowTool):
    """Pause (with `until`: snooze), resume or end a Loop or Task. fire runs a schedule
    now, or tests an alert. follow_up moves a Task's to `until`, or "none".

    undo: a file, draft, event or setting; name its words, or "last".
    """

    tool = "control"

    name: str = Field(description="Loop or Task")
    action: Literal[
        "pause", "resume", "end", "fire", "follow_up", "acknowledge", "withdraw", "undo"
    ] = Field(description="end is for good")
    what: Literal["loop", "task", "tag"] | None = Field(None, description="tag: its Loops")
    until: str | None = Field(None, description="friday 5pm, in 2h")

    _items: list[Item]

    @model_validator(mode="before")
    @classmethod
    def _undo_the_last(cls, given: Any) -> Any:
        is_undo = isinstance(given, dict) and given.get("action") == "undo"
        return {"name": "last"} | given if is_undo else given

    async def assess(self, call: Scope) -> Need:
        db = call.runtime.db
        if self.action == "undo":  # `runs.undoing` takes every other way here
            raise Invalid("an undo cannot be edited; deny it, and say which change you mean")
        if self.action in ("acknowledge", "withdraw"):  # neither lets anything happen
            if call.task:
                raise Refused(f"only the owner's chat may {self.action}")
            return Need("own", f"{self.action.capitalize()} {self.name}")
        if self.what == "tag":
            return self._assess_tag(call)
        if self.action == "follow_up":
            if not self.until or self.what == "loop":
                raise Invalid('follow_up: name a Task, and give `until` a time or "none"')
            self.what = "task"
        elif self.until and self.action != "pause":
            raise Invalid("until: only a pause takes it")
        self.what = "loop" if self.action == "fire" else self.what or self._bearer(db)
        summary = (
            f"{self.action.replace('_', ' ').capitalize()} {self.what.capitalize()} {self.name}"
        )
        row = db.named(Loop, self.name) if self.what == "loop" else db.named(Task, self.name)
        if isinstance(row, Loop) and self.action == "fire":
            now = "Run Loop {} now" if by_hand.runs_now(row) else "Send a test alert of Loop {}"
            summary = now.format(row.name)
        resumes = self.action == "resume" or (
            self.action == "pause" and self.until and row.state == "paused"
        )
        grave = resumes or self.action == "fire" or (self.what, self.action) == ("task", "end")
        if call.task and (grave or self.what == "task"):
            raise Refused("a Task may only pause or end its own Loops")
        if isinstance(row, Loop) and self.action == "fire" and _only_tells_owner(call, row):
            return Need("own", summary)
        return Need("authority" if grave and self._is_suspect(call) else "own", summary)

    def _assess_tag(self, call: Scope) -> Need:
        if call.task:
            raise Refused("a Task may only pause or end its own Loops, by name")
        if self.action not in ("pause", "resume", "end"):
            raise Invalid("action: a tag takes pause, resume or end")
        if self.until and self.action != "pause":
            raise Invalid("until: only a pause takes it")
        names = [loop.name for loop in tagged.chosen(call.runtime.db, self.name)]
        summary = f"{self.action.capitalize()} {plural(len(names), 'Loop')} tagged {self.name}"
        if self.action == "end" or self._is_suspect(call):  # one call reaches hundreds
            return Need("authority", summary, ", ".join(names), state=" ".join(names))
        return Need("own", summary)

    def _is_suspect(self, call: Scope) -> bool:
        """The wish may be a stranger's, unless the owner named it."""
        if not call.run.taint:
            return False
        said = call.runtime.db.get(ChatMessage, call.run.message or 0).text
        return not (_words(self.name) and _words(self.name) <= _words(said))

    async def prepare(self, call: Scope) -> None:
        if self.action == "fire":
            self._items = await by_hand.prepare(
                call.runtime, call.runtime.db.named(Loop, self.name)
            )

    def apply(self, tx: Tx, call: Scope) -> str:
        settings, pause = call.runtime.settings, Pause(until=self.until)
        if self.action == "acknowledge":
            return self._acknowledge(tx, call)
        if self.action == "withdraw":
            return self._withdraw(tx)
        if self.what == "tag":
            return self._apply_to_tag(tx, settings, pause)
        if self.action == "fire":
            by_hand.fire(call.runtime, tx, loop := tx.named(Loop, self.name), self._items)
            return (
                "It runs now." if by_hand.runs_now(loop) else "A test alert was sent; no `do` ran."
            )
        if self.what == "loop":
            own_loop(tx, call, self.name)
            if self.action == "pause":
                loop = pause_loop(tx, settings, self.name, pause)
            else:
                loop = (resume_loop if self.action == "resume" else end_loop)(tx, self.name)
            taint.quote(tx, call.run, loop)
            return describe.loop(tx, settings, loop)
        task = tx.named(Task, self.name)
        if task.taint and task.state == "needs_review":  # its receipt quotes what it asks
            taint.add(tx, call.run, [f"what Task {task.name} waits for"])
        if self.action == "pause":
            pause_task(tx, settings, self.name, pause)
        elif self.action == "resume":
            resume_task(tx, self.name)
        elif self.action == "follow_up":
            tasks.set_follow_up(tx, settings, task, self.until)
        else:
            stop_task(tx, self.name, Stop())
        derive_states(tx)
        return describe.task(tx, settings, tx.get(Task, task.id))

    def _acknowledge(self, tx: Tx, call: Scope) -> str:
        waiting = stages.waiting(tx)
        if self.name not in waiting:
            raise Invalid(f"name: the alerts that wait are of {', '.join(waiting) or 'no Loop'}")
        alert, said = waiting[self.name], tx.get(ChatMessage, call.run.message or 0)
        stages.acknowledge(tx, alert, tx.maybe(ChannelState, said.channel))
        return f"The alert{f' of Loop {self.name}' * bool(alert.loop)} is acknowledged."

    def _withdraw(self, tx: Tx) -> str:
        pending = {str(each.id): each for each in pending_approvals(tx, ALL)}
        if not (approval := pending.get(self.name)):
            raise Invalid("name: no open approval has that number; it may be decided already")
        why = "it was taken back in chat\nThe owner's new wish is seen to there. Do not try again"
        decisions.withdraw(tx, tx.get(Action, approval.action), why)
        return f"Withdrawn: {approval.summary}"

    def _apply_to_tag(self, tx: Tx, settings: Settings, pause: Pause) -> str:
        if self.action == "pause":
            found = tagged.pause_tag(tx, settings, self.name, pause)
            until = found[0].resume_at
            done = f"snoozed until {settings.local(until)}" if until else "paused"
        elif self.action == "resume":
            found, done = tagged.resume_tag(tx, self.name), "resumed"
        else:
            found, done = tagged.end_tag(tx, self.name), "ended"
        return f"{plural(len(found), 'Loop')} tagged {self.name}: {done}."

    def _bearer(self, db: Db) -> Literal["loop", "task"]:
        if not unstopped_task(db, self.name):
            return "loop"
        if live_loop(db, self.name):
            raise Invalid('what: a Loop and a Task have this name; write "loop" or "task"')
        return "task"


class Show(RowTool):
    """List Loops, Tasks and costs, or show one, or a kind's options."""

    tool = "show"
    result_source = "outside"

    what: Literal["all", "loop", "task", "kind"] = Field("all", description="default all")
    name: str = Field("", description="of that one")

    async def assess(self, call: Scope) -> Need:
        return Need("read")

    def apply(self, tx: Tx, call: Scope) -> str:
        settings = call.runtime.settings
        if self.what == "kind":
            return _kind(self.name)
        if self.what == "all" or not self.name:
            costs = statement.of_all(tx, settings, tx.now, call.run.id)
            return f"{describe.overview(tx, settings)}\n{costs}"
        cost = statement.of_one(tx, settings, tx.now, self.what, self.name)
        if self.what == "loop":
            loop = tx.named(Loop, self.name)
            fields = json.dumps(drafts.written(tx, loop))
            return f"{describe.loop(tx, settings, loop)} {cost}\n{fields}"
        task = tx.named(Task, self.name)
        return f"{describe.task(tx, settings, task)} {cost}\n{record.of_task(tx, settings, task)}"


class RequestGrant(RowTool):
    """Ask the owner once to let a Task use these freely."""

    tool = "request_grant"

    task: str = Field(description="its name")
    folders: list[str] = Field([], max_length=20, description="to write in")
    sites: list[str] = Field([], max_length=20, description="hosts to read")
    hosts: list[str] = Field([], max_length=20, description="to POST to")
    recipients: list[str] = Field([], max_length=20, description="to mail")
    mailboxes: list[str] = Field([], max_length=20, description="accounts to draft and file in")
    calendars: list[str] = Field([], max_length=20, description="to change")
    commands: list[str] = Field([], max_length=20, description="exact lines")
    tools: list[str] = Field([], max_length=20, description="MCP server/name")

    _asked: tuple[Target, ...] = ()  # only what the owner saw is given

    async def assess(self, call: Scope) -> Need:
        db = call.runtime.db
        task, targets = self._task(db, call), self._targets()
        for folder in (name for name in self.folders if name.startswith(("/", "~"))):
            sharing.require(call.runtime, sharing.LOCAL, folder, "write")
        if unknown := set(self.mailboxes) - call.runtime.settings.mail.keys():
            raise Invalid(f"mailboxes: {unknown.pop()!r} is not the name of a mail account")
        if unknown := set(self.calendars) - (known := call.runtime.settings.calendars).keys():
            raise Invalid(f"calendars: {unknown.pop()!r} is not one of: {', '.join(known)}")
        if grants.cover(db, task.id, targets):
            return Need("own")
        self._asked = targets
        summary = (
            f"Let Task {task.name} {' and '.join(map(grants.wording, targets))} without asking"
        )
        powers = await pushing.powers(call.runtime, task.code["repo"]) if task.code else {}
        lines = [f"It can then {powers[host]}." for host in powers if ("host", host) in targets]
        detail = "\n".join([*lines, f"Its goal: {task.goal}"])
        return Need("authority", summary, detail, targets, state=str(task.id))

    def apply(self, tx: Tx, call: Scope) -> str:
        task = self._task(tx, call)
        for target in self._asked:
            if not grants.cover(tx, task.id, [target]):
                grants.give(tx, task, target)
        if not call.task:  # one that asked for itself reads the note with this result
            tasks.pass_note(tx, call.runtime.settings, task, call.action().comment)
        return "Granted."

    def _task(self, db: Db, call: Scope) -> Task:
        if call.task and call.task.name != self.task:
            raise Refused(f"a Task may ask only for itself: {call.task.name}")
        if (task := drafts.open_task(db, self.task)).parent:
            raise Refused("a child Task has its parent's grants; ask for the parent")
        return task

    def _targets(self) -> tuple[Target, ...]:
        targets = [
            *(Target("folder", name) for name in self.folders),
            *(Target("tool", name) for name in self.tools),
            *(Target("site", name) for name in self.sites),
            *(Target("command", name) for name in self.commands),
            *(Target("host", name) for name in self.hosts),
            *(Target("recipient", name) for name in self.recipients),
            *(Target("mailbox", name) for name in self.mailboxes),
            *(Target("calendar", name) for name in self.calendars),
        ]
        if not targets:
            raise Invalid("name at least one thing to grant")
        return tuple(map(grants.canonical, targets))


def _only_tells_owner(call: Scope, loop: Loop) -> bool:
    """A reminder or a briefing. A Task may write the briefing up, unless it holds grants."""
    if not by_hand.runs_now(loop) or loop.do or routing.guests_of(call.runtime.settings, loop):
        return False
    if loop.then == "brief":
        return not (loop.task and grants.of(call.runtime.db, loop.task))
    return not loop.task


def _part_of(message: str, words: str) -> str:
    """As the owner wrote it. Case and spacing may differ, but no word or path may be cut."""
    passage = r"\s+".join(map(re.escape, words.split()))
    # Only ASCII, since some scripts put no space between words.
    whole = rf"(?<![A-Za-z0-9/@]){passage}(?![A-Za-z0-9/@]|[.,:'\u2019-][A-Za-z0-9])"
    if not (found := re.search(whole, message, re.IGNORECASE)):
        raise Invalid(
            "words: copy one unbroken passage of the owner's current message, in whole words; "
            "call again for a second passage"
        )
    return found[0]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


def _kind(name: str) -> str:
    kind = plugins.kind(name)
    options = json.dumps(kind.model_json_schema()["properties"], ensure_ascii=False)
    return f"{inspect.cleandoc(kind.__doc__ or '')}\nOptions: {options}"
