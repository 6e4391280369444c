"""What applying a document would change. Nothing here writes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field

from agentd.core.effects import Target, TargetKind
from agentd.core.errors import AgentdError, Invalid
from agentd.core.fields import RateText, Strict, validated
from agentd.core.kinds import Item
from agentd.documents.exporting import Grants, held_grants, shareable
from agentd.documents.views import Document
from agentd.gate import grants
from agentd.runtime import Runtime
from agentd.secrets import entrusting
from agentd.shapes import Json
from agentd.support.text_fields import Line
from agentd.support.units import is_date, parse_time
from agentd.tasks import tasks
from agentd.tasks.rows import Task
from agentd.tasks.spec import TaskSpec
from agentd.watch import drafts, loops, sources
from agentd.watch.conditions import firing
from agentd.watch.queries import live_hooks
from agentd.watch.rows import Loop
from agentd.watch.spec import FIELDS, LoopSpec

TASK_FIELDS = tuple(name for name in TaskSpec.model_fields if name not in ("start", "follow_up"))
ROUNDING = timedelta(seconds=2)  # of a delay, when it is stored as a time


class WrittenGrant(Strict):
    kind: TargetKind
    name: Line
    expires: Line | None = None
    rate: RateText | None = None


class WrittenTask(TaskSpec):
    grants: list[WrittenGrant] | None = Field(None, max_length=100)


@dataclass
class TaskPlan:
    spec: WrittenTask
    old: Task | None
    targets: Grants | None
    changes: list[str]

    @property
    def is_over(self) -> bool:
        return bool(self.old and self.old.outcome)


@dataclass
class LoopPlan:
    spec: LoopSpec
    old: Loop | None
    new: Loop | None  # None: it has run its course, and stays ended
    changes: list[str]
    first: loops.Baseline | None = None
    items: Sequence[Item] = ()  # what its source holds now


class Problems(list[str]):
    """Every entry's mistake, each starting a line with its place: `loop.0: `."""

    @contextmanager
    def at(self, table: str, index: int) -> Iterator[None]:
        try:
            yield
        except AgentdError as error:
            self.append(f"{table}.{index}: {error}")

    def refuse(self) -> None:
        if self:
            raise Invalid("\n".join(self[:20]))


class Planner:
    """Checks each entry and compares it with what is stored."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.db, self.hooks = runtime, runtime.db, live_hooks(runtime.db)
        self.tasks: dict[str, TaskPlan] = {}
        self.loops: list[LoopPlan] = []

    async def read(self, document: Document) -> None:
        problems = Problems()
        for index, fields in enumerate(document.task):
            with problems.at("task", index):
                _require_first(document.task, index)
                plan = self._task(fields)
                self.tasks[plan.spec.name] = plan
        declared = [fields.get("name") for fields in document.task]
        for index, fields in enumerate(document.loop):
            with problems.at("loop", index):
                _require_first(document.loop, index)
                self.loops.append(await self._loop(fields, declared))
        problems.refuse()

    def _task(self, fields: Json) -> TaskPlan:
        spec, targets = validated(WrittenTask, fields), None
        if spec.grants is not None:
            try:
                targets = self._grants(spec.grants)
            except AgentdError as error:
                raise Invalid(f"grants: {error}") from None
        old = self.db.last_named(Task, spec.name)
        has_follow_up = "follow_up" in fields and self._sets_follow_up(spec.follow_up, old)
        if not old:
            return TaskPlan(spec, None, targets, [])
        stored = validated(TaskSpec, tasks.written(self.db, old))
        spec = spec.model_copy(update=self._unredacted(spec, stored, TASK_FIELDS))
        # What the entry leaves out stays: the Task may have written its own plan and contract.
        given = (name for name in TASK_FIELDS if name in fields)
        changes = [name for name in given if getattr(spec, name) != getattr(stored, name)]
        changes += ["follow_up"] * has_follow_up
        if old.outcome:  # work that is done is not done again
            return TaskPlan(
                spec, old if old.outcome == "done" and not changes else None, targets, []
            )
        if targets is not None and targets != held_grants(self.db, old, self.runtime.now()):
            changes.append("grants")
        return TaskPlan(spec, old, targets, changes)

    def _sets_follow_up(self, text: str | None, old: Task | None) -> bool:
        """Only words that are new do: it may have fired since, or have been moved."""
        settings, now = self.runtime.settings, self.runtime.now()
        if old and old.outcome in (None, "done"):
            moment = self._time(text, now)
            is_past = moment and moment <= now and is_date(text or "")  # from an older export
            if (text or "") == old.follow_up_said or is_past:
                return False
            return tasks.follow_up_time(settings, now, text) != old.follow_up
        return bool(tasks.follow_up_time(settings, now, text))

    def _grants(self, written: list[WrittenGrant]) -> Grants:
        now, wanted = self.runtime.now(), Grants()
        for grant in written:
            expires = self._time(grant.expires, now)
            if grant.expires and not (expires and is_date(grant.expires)):
                raise Invalid("write `expires` as a time, such as 2027-04-01T09:00")
            if not expires or expires > now:
                wanted[grants.canonical(Target(grant.kind, grant.name))] = expires, grant.rate
        return wanted

    async def _loop(self, fields: Json, declared: list[Any]) -> LoopPlan:
        spec = validated(LoopSpec, fields)
        old = self.db.last_named(Loop, spec.name)
        if old and old.name != spec.name:  # or there would be two of it
            raise Invalid(f"name: Loop {spec.name} was renamed; write {old.name}, or a new name")
        if (task := self.tasks.get(spec.task or "")) and task.is_over:
            return LoopPlan(spec, old, None, [])
        if old and old.state == "ended":
            same = _as_said(spec, old) if spec.options == old.options else spec
            if self._has_had_its_time(same, old):
                return LoopPlan(spec, old, None, [])
            if firing.is_spent(old) and not self._differs(same, old):
                return LoopPlan(spec, old, None, [])
            old = None
        if old:
            drafts.changed(self.db, old, {"kind": spec.kind})  # refuses another kind
            spec = await self._as_stored(spec, old)
        masked = _masked(spec)
        new = self._draft(masked, old, spec.task in declared)
        if task and task.old:
            new.task = task.old.id
        changes = [f for f in FIELDS if old and getattr(new, f) != getattr(old, f)]
        if old and task and not task.old and "task" not in changes:
            changes.append("task")
        return LoopPlan(spec, old, new, changes)

    def _has_had_its_time(self, spec: LoopSpec, old: Loop) -> bool:
        if self._is_past(spec.source, old.source) or self._is_past(spec.silence, old.silence):
            return True
        if old.silent and not old.repeats_silence and not self._differs(spec, old):
            return spec.silence == old.silence  # what it waited for came in time
        if (spec.kind, spec.source) != ("schedule", old.source) or old.kind != "schedule":
            return False
        from agentd.support.schedules.reading import read

        zone = ZoneInfo(old.options.get("timezone") or self.runtime.settings.timezone)
        return not read(old.source, old.since, zone).after(self.runtime.now())

    def _differs(self, spec: LoopSpec, old: Loop) -> bool:
        """In what it waits for. "Tell me once" is not armed again by the same file."""
        masked = _masked(spec)
        new = self._draft(masked, None, bool(spec.task))
        names = ("kind", "source", "when", "ask", "mentions", "count", "lasting", "times")
        return any(getattr(new, name) != getattr(old, name) for name in names)

    def _draft(self, spec: LoopSpec, old: Loop | None, task_is_declared: bool) -> Loop:
        if not (spec.task and task_is_declared):
            return drafts.draft(self.runtime, spec, old)
        # Its Task may have no row yet.
        alone = drafts.draft(
            self.runtime, spec.model_copy(update={"task": None, "then": None}), old
        )
        return replace(alone, then=spec.then or ("wake" if alone.then == "notify" else alone.then))

    async def _as_stored(self, spec: LoopSpec, old: Loop) -> LoopSpec:
        """Where the entry only spells a stored value another way, take the stored one."""
        spec = _as_said(spec.model_copy(update=self._unredacted(spec, old, FIELDS)), old)
        stored_as = {}
        for reference in sources.kind_of(old).references() if drafts.typed_secrets(spec) else ():
            with suppress(AgentdError):
                stored_as[await self.runtime.secrets.resolve(reference)] = reference
        spec = drafts.with_secrets(spec, lambda value: stored_as.get(value, value))
        same: Json = {}
        for name in ("source", "silence"):
            # A delay such as "in 20m" counts from when it was first applied.
            written, stored = (self._time(getattr(each, name), old.since) for each in (spec, old))
            is_delay = (getattr(spec, name) or "").strip().lower().startswith("in ")
            if not (written and stored) or ("timezone" in spec.options and not is_delay):
                continue  # no time, or one that only its kind can read
            if written == stored or (is_delay and abs(written - stored) < ROUNDING):
                same[name] = getattr(old, name)
        return spec.model_copy(update=same)

    def _unredacted(self, spec: Strict, old: TaskSpec | Loop, names: tuple[str, ...]) -> Json:
        """The stored values that the entry gives as an export would."""
        stored = {name: getattr(old, name) for name in names}
        shown = shareable(self.runtime.secrets.scrub, self.hooks, stored)
        return {name: stored[name] for name in names if getattr(spec, name) == shown[name]}

    def _is_past(self, written: str | None, stored: str | None) -> bool:
        now = self.runtime.now()
        moment = self._time(written, now)
        return bool(moment and moment <= now and moment == self._time(stored, now))

    def _time(self, text: str | None, since: datetime) -> datetime | None:
        try:
            return parse_time(text or "", since, self.runtime.settings.zone)
        except Invalid:
            return None


def _masked(spec: LoopSpec) -> LoopSpec:
    """With a reference to nothing for each secret typed in full, until every entry is valid."""
    entrusting.typed(unstored := f"secret:unstored-{os.urandom(8).hex()}")
    return drafts.with_secrets(spec, lambda _: unstored)


def _as_said(spec: LoopSpec, old: Loop) -> LoopSpec:
    """With the times that its words meant when they were first applied."""
    same = {name for name, words in old.said.items() if getattr(spec, name) == words}
    if spec.options.get("timezone") != old.options.get("timezone"):
        same.discard("source")
    if old.state == "ended":  # a delay starts again
        same = {name for name in same if not old.said[name].lower().startswith("in ")}
    return spec.model_copy(update={name: getattr(old, name) for name in same})


def _require_first(entries: list[Json], index: int) -> None:
    name = entries[index].get("name")
    if name and any(earlier.get("name") == name for earlier in entries[:index]):
        raise Invalid("name: an earlier entry has it too; rename one of them")
