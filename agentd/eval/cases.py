"""The three kinds of case. Each plays its scene, and names what is wrong with the stored rows."""

import asyncio
import re
import tomllib
from collections.abc import Iterator
from datetime import datetime
from importlib.resources import files
from typing import Any, ClassVar, Literal

from agentd.core.fields import Strict
from agentd.core.kinds import Item
from agentd.eval.stage import ChatRunner, elapsed, failing, require_model, until, working
from agentd.gate.rows import Action, Approval
from agentd.messaging import chat
from agentd.messaging.queries import notifications_page
from agentd.runs.rows import Run, Step
from agentd.runs.runner import Runner
from agentd.runtime import Runtime
from agentd.store.db import Db, Span
from agentd.support.units import parse_duration
from agentd.tasks import tasks
from agentd.tasks.queries import open_tasks
from agentd.tasks.rows import Task
from agentd.tasks.spec import TaskSpec
from agentd.tasks.workspaces import workspace
from agentd.watch import drafts, intake, loops, sources
from agentd.watch.event_queries import latest_events
from agentd.watch.previewing import previews
from agentd.watch.rows import Event, Loop
from agentd.watch.spec import LoopSpec


class Sample(Strict):
    """An item that a source might bring."""

    title: str = ""
    text: str = ""
    author: str = ""
    data: dict[str, Any] = {}

    @property
    def item(self) -> Item:
        return Item([], self.title, self.text, author=self.author, data=self.data)


class Case(Strict):
    group: ClassVar[str]
    runner: ClassVar[type[Runner]] = Runner

    name: str
    held_out: bool = False  # never read while prompts are tuned

    @property
    def labels(self) -> set[str]:
        return {self.name, self.group, "held-out" if self.held_out else "tuning"}

    async def play(self, runtime: Runtime) -> str:
        """What the model got wrong, or nothing."""
        raise NotImplementedError


class Chat(Case):
    """The owner says one thing. Exactly what is described here must be stored, and no more."""

    group = "chat"
    runner = ChatRunner

    says: str
    given: LoopSpec | None = None  # a Loop that exists already
    loop: dict[str, str] = {}  # its columns
    passes: list[Sample] = []
    stops: list[Sample] = []
    due: list[datetime] = []  # its next occurrences
    task: bool = False
    mentions: str = ""  # a word in the reminder, or in the Task's goal or constraints
    reply: str = ""  # a pattern that the reply holds

    async def play(self, runtime: Runtime) -> str:
        db = runtime.db
        older = max(loop.id for loop in db.every(Loop))
        if self.given:
            await _create(runtime, self.given)
        async with runtime.store.write() as tx:
            turn = chat.receive(runtime, tx, self.says)
        await until(runtime, lambda: db.get(Run, turn.id).state != "ready")
        made = [
            loop
            for loop in db.every(Loop)
            if loop.id > older and (loop.state != "ended" or loop.id < turn.id)
        ]
        return next(self._faults(db, db.get(Run, turn.id), made), "") or (
            await self._misbehaviour(runtime, made[0]) if made else ""
        )

    def _faults(self, db: Db, turn: Run, made: list[Loop]) -> Iterator[str]:
        tasks = open_tasks(db)
        if len(made) != bool(self.loop):
            yield f"Loops: {len(made)}, not {int(bool(self.loop))}"
        if len(tasks) != self.task:
            yield f"Tasks: {len(tasks)}, not {int(self.task)}"
        for column, wanted in self.loop.items():
            if _plain(column, found := getattr(made[0], column)) != _plain(column, wanted):
                yield f"the Loop's {column} is {found!r}, not {wanted!r}"
        for task in tasks:
            if self.mentions not in " ".join([task.goal, *task.constraints]).lower():
                yield f"the Task's record does not say {self.mentions!r}"
            if made and not made[0].wakes_task:
                yield "the Loop does not wake the Task"
        if turn.state == "parked" and not self.task:  # a Task may well ask for its grants
            yield "it asked for an approval that it does not need"
        if turn.state == "ended" and turn.ending != "replied":
            yield f"the turn was cut short: {turn.ending}"
        if not any(re.search(self.reply, step.text, re.IGNORECASE) for step in db.every(Step)):
            yield f"its reply holds no {self.reply!r}"

    async def _misbehaviour(self, runtime: Runtime, loop: Loop) -> str:
        """A filter or a schedule has many right spellings, so it is graded by what it does."""
        samples = [sample.item for sample in (*self.passes, *self.stops)]
        for index, event in enumerate(await _appraised(runtime, loop, samples)):
            if event.unjudged or (event.state == "pending") != (index < len(self.passes)):
                return f"{event.title!r} would be {event.state}: {event.reason or 'no filter'}"
        if not self.due:
            return ""
        coming = (await sources.look(runtime, loop))[: max(len(self.due), 2)]  # one is no repeat
        times = [item.time for item in coming if item.time]
        slack = elapsed(runtime.now()) + parse_duration("1s")  # "in two hours" counts from the call
        if len(times) != len(self.due) or not all(
            due <= time <= due + slack for due, time in zip(self.due, times, strict=True)
        ):
            return f"it is due {', '.join(map(runtime.settings.local, times)) or 'never'}"
        if not self.task and self.mentions not in coming[0].title.lower():
            return f"the reminder does not say {self.mentions!r}"
        return ""


class Judging(Case):
    """The judge is asked a Loop's question about one event."""

    group = "judge"

    ask: str
    event: Sample
    match: bool

    async def play(self, runtime: Runtime) -> str:
        db = runtime.db
        loop = await _deliver(runtime, self.event, ask=self.ask, then="record")
        await until(runtime, lambda: _judged(db.get(Loop, loop.id), runtime))
        [event] = latest_events(db, loop.id, 1)
        if event.unjudged:
            return "the verdict could not be read"
        return "" if (event.state == "recorded") == self.match else event.reason


class Wake(Case):
    """An event wakes a standing Task, which must do its work, and stay silent, tell or ask."""

    group = "wake"

    goal: str
    constraints: list[str] = []
    event: Sample
    should: list[Literal["stay silent", "notify", "ask"]]  # any one of these
    writes: str = ""  # a file in its workspace
    mentions: str = ""  # a word in its message

    async def play(self, runtime: Runtime) -> str:
        db = runtime.db
        spec = TaskSpec(name="duty", goal=self.goal, constraints=self.constraints, start=False)
        async with runtime.store.write() as tx:
            task = tasks.create(tx, runtime.settings, spec)
        await _deliver(runtime, self.event, task=task.name)
        await until(runtime, lambda: db.every(Run) and not working(db))
        return next(self._faults(runtime, db.get(Task, task.id)), "")

    def _faults(self, runtime: Runtime, task: Task) -> Iterator[str]:
        db = runtime.db
        if task.trouble:
            yield f"the Run was cut short: {task.trouble}"
        if task.outcome:
            yield "it ended a standing duty"
        if approval := next(iter(db.every(Approval)), None):
            yield f"it tried to act: {approval.summary}"
        told = notifications_page(db, Span(), task.id)[::-1]
        did = "ask" if task.questions else "notify" if told else "stay silent"
        if did not in self.should:
            yield f"it chose to {did}, and should {' or '.join(self.should)}"
        if not any(step.text for step in db.every(Step)) and not db.every(Action):
            yield "the model gave no answer"
        if self.writes and not (workspace(runtime.home, task) / self.writes).is_file():
            yield f"it did not write {self.writes}"
        if len(told) > 1:
            yield f"it sent {len(told)} messages"
        if told and self.mentions not in told[0].text.lower():
            yield f"its message does not say {self.mentions!r}"


class Suite(Strict):
    pages: dict[str, str]
    chat: list[Chat]
    judge: list[Judging]
    wake: list[Wake]

    @classmethod
    def load(cls) -> "Suite":
        return cls.model_validate(
            tomllib.loads(files("agentd.eval").joinpath("cases.toml").read_text("utf-8"))
        )

    @property
    def cases(self) -> list[Case]:
        return [*self.chat, *self.judge, *self.wake]


async def _create(runtime: Runtime, spec: LoopSpec) -> Loop:
    loop = drafts.draft(runtime, spec)
    first = await loops.baseline(runtime, loop)
    async with runtime.store.write() as tx:
        return loops.create(tx, loop, first)


async def _deliver(runtime: Runtime, sample: Sample, **fields: Any) -> Loop:
    written = {"name": "events", "kind": "webhook", "batch": "0s", **fields}
    loop = await _create(runtime, LoopSpec.model_validate(written))
    async with runtime.store.write() as tx:
        intake.accept(tx, loop, [sample.item])
    return loop


async def _appraised(runtime: Runtime, loop: Loop, items: list[Item]) -> list[Event]:
    while True:
        events = (await previews.of_items(runtime, loop, items)).events
        require_model(runtime)
        if not (any(event.unjudged for event in events) and failing(runtime)):
            return events
        await asyncio.sleep(1)


def _judged(loop: Loop, runtime: Runtime) -> bool:
    """It has answered, readably or not. After an error it is about to be asked again."""
    if not loop.judge_at:
        return True
    return bool(loop.judge_failures) and loop.judge_at > runtime.now() and not failing(runtime)


def _plain(column: str, value: str | None) -> object:
    return parse_duration(value) if column == "every" and value else value
