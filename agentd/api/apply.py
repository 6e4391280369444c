"""Routes that make Tasks and Loops match a document, and that write that document."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from pydantic import Field

from agentd import plugins
from agentd.api import views
from agentd.api.routing import Json, route
from agentd.brain import tasks
from agentd.core.effects import Target, TargetKind
from agentd.core.errors import AgentdError, Invalid, Refused
from agentd.core.fields import SECRET_SCHEMES, RateText, Strict, validated
from agentd.core.rows import Loop, Task
from agentd.core.specs import Line, LoopSpec, TaskSpec
from agentd.core.units import parse_time
from agentd.gate import grants
from agentd.runtime import Runtime
from agentd.store.db import Db, Tx
from agentd.watch import drafts, loops, sources

MOST_ENTRIES, CHECKS_AT_ONCE = 1000, 20
TASK_FIELDS = tuple(name for name in TaskSpec.model_fields if name != "start")
ROUNDING = timedelta(seconds=2)  # of a delay, when it is stored as a time
Grants = dict[Target, tuple[datetime | None, str | None]]  # each one's expiry and rate
UNSTORED = "secret:unstored"  # stands for a secret typed in full, until every entry is valid


class Document(Strict):
    task: list[Json] = Field([], max_length=MOST_ENTRIES)
    loop: list[Json] = Field([], max_length=MOST_ENTRIES)
    dry_run: bool = False
    keep_failing: bool = Field(False, description="save a Loop that its first check refuses")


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


@route("POST", "/apply")
async def apply(runtime: Runtime, given: Document) -> Json:
    """All or nothing. A dry run contacts no source."""
    planner = Planner(runtime)
    await planner.read(given)
    task_plans, loop_plans = list(planner.tasks.values()), planner.loops
    if not given.dry_run:
        stowed: list[str] = []
        try:
            await _stow_secrets(runtime, loop_plans, stowed)
            await _take_baselines(runtime, loop_plans, given.keep_failing)
            async with runtime.store.write() as tx:
                for task_plan in task_plans:
                    _write_task(runtime, tx, task_plan)
                for loop_plan in loop_plans:
                    _write_loop(tx, loop_plan)
        except AgentdError:
            for name in stowed:
                await runtime.secrets.delete(name)
            raise
    items = [_outcome("task", plan, plan.is_over) for plan in task_plans]
    for plan in loop_plans:
        items.append(_outcome("loop", plan, not plan.new))
        if not given.dry_run and plan.new:
            items[-1]["loop"] = views.loop(
                runtime, runtime.db, runtime.db.named(Loop, plan.new.name)
            )
    return {"items": items, "next": None}


@route("GET", "/export")
async def export(runtime: Runtime) -> Json:
    """The open Tasks and live Loops, as `POST /apply` takes them."""
    db, hooks = runtime.db, _hooks(runtime)

    def task(row: Task) -> Json:
        given = [
            _filled(target._asdict() | {"expires": expires, "rate": rate})
            for target, (expires, rate) in _held(db, row, runtime.now()).items()
        ]
        fields = _filled(tasks.written(db, row) | {"grants": given})
        woken = any(loop.wakes_task for loop in tasks.loops_of(db, row))
        return fields | ({"start": False} if woken else {})

    live = db.all(Loop, "state != 'ended' ORDER BY name")
    document = {
        "task": [
            task(row) for row in db.all(Task, "outcome IS NULL AND parent IS NULL ORDER BY name")
        ],
        "loop": [_filled(drafts.written(db, row)) for row in live],
    }
    return {table: _shareable(runtime, hooks, rows) for table, rows in document.items()}


class Planner:
    """Checks each entry and compares it with what is stored. Changes nothing."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.db, self.hooks = runtime, runtime.db, _hooks(runtime)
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
        old = self.db.find(Task, "name = ? ORDER BY id DESC", spec.name)
        if not old:
            return TaskPlan(spec, None, targets, [])
        stored = validated(TaskSpec, tasks.written(self.db, old))
        spec = spec.model_copy(update=self._unredacted(spec, stored, TASK_FIELDS))
        # What the entry leaves out stays: the Task may have written its own plan and contract.
        given = (name for name in TASK_FIELDS if name in fields)
        changes = [name for name in given if getattr(spec, name) != getattr(stored, name)]
        if old.outcome:  # work that is done is not done again
            return TaskPlan(
                spec, old if old.outcome == "done" and not changes else None, targets, []
            )
        if targets is not None and targets != _held(self.db, old, self.runtime.now()):
            changes.append("grants")
        return TaskPlan(spec, old, targets, changes)

    def _grants(self, written: list[WrittenGrant]) -> Grants:
        now, wanted = self.runtime.now(), Grants()
        for grant in written:
            expires = self._time(grant.expires, now)
            if grant.expires and not (expires and grant.expires[:4].isdecimal()):
                raise Invalid("write `expires` as a time, such as 2027-04-01T09:00")
            if not expires or expires > now:
                wanted[grants.canonical(Target(grant.kind, grant.name))] = expires, grant.rate
        return wanted

    async def _loop(self, fields: Json, declared: list[Any]) -> LoopPlan:
        spec = validated(LoopSpec, fields)
        old = self.db.find(Loop, "name = ? ORDER BY id DESC", spec.name)
        if (task := self.tasks.get(spec.task or "")) and task.is_over:
            return LoopPlan(spec, old, None, [])
        if old and old.state == "ended":
            if self._is_past(spec.source, old.source) or self._is_past(spec.silence, old.silence):
                return LoopPlan(spec, old, None, [])
            old = None
        if old:
            drafts.changed(self.db, old, {"kind": spec.kind})  # refuses another kind
            spec = await self._as_stored(spec, old)
        masked = spec.options | dict.fromkeys(_typed_secrets(spec), UNSTORED)
        new = self._draft(spec.model_copy(update={"options": masked}), old, spec.task in declared)
        if task and task.old:
            new.task = task.old.id
        changes = [f for f in LoopSpec.model_fields if old and getattr(new, f) != getattr(old, f)]
        if old and task and not task.old and "task" not in changes:
            changes.append("task")
        return LoopPlan(spec, old, new, changes)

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
        spec = spec.model_copy(
            update=self._unredacted(spec, old, ("source", "when", "ask", "options"))
        )
        same: Json = {"options": dict(spec.options)}
        for option in _typed_secrets(spec):
            with suppress(AgentdError):
                stored = old.options.get(option)
                if stored and await self.runtime.secrets.resolve(stored) == spec.options[option]:
                    same["options"][option] = stored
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
        shown = _shareable(self.runtime, self.hooks, stored)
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


def _require_first(entries: list[Json], index: int) -> None:
    name = entries[index].get("name")
    if name and any(earlier.get("name") == name for earlier in entries[:index]):
        raise Invalid("name: an earlier entry has it too; rename one of them")


def _typed_secrets(spec: LoopSpec) -> list[str]:
    values = {option: spec.options.get(option) for option in plugins.kind(spec.kind).secrets}
    return [
        o
        for o, v in values.items()
        if v and isinstance(v, str) and not v.startswith(SECRET_SCHEMES)
    ]


async def _stow_secrets(runtime: Runtime, plans: list[LoopPlan], stowed: list[str]) -> None:
    for plan in plans:
        if plan.new and (typed := _typed_secrets(plan.spec)):
            plan.new.options = (await drafts.stow_secrets(runtime, plan.spec)).options
            stowed += [plan.new.options[option].removeprefix("secret:") for option in typed]


async def _take_baselines(runtime: Runtime, plans: list[LoopPlan], keep_failing: bool) -> None:
    turns = asyncio.Semaphore(CHECKS_AT_ONCE)

    async def take(plan: LoopPlan) -> None:
        if plan.new and (not plan.old or loops.moves(plan.old, plan.new)):
            async with turns:
                plan.first = await sources.check(runtime, plan.new)

    await asyncio.gather(*map(take, plans))
    problems = Problems()
    for index, plan in enumerate(plans):
        with problems.at("loop", index):
            if isinstance(plan.first, Invalid | Refused) and not keep_failing:
                raise plan.first
    problems.refuse()


def _write_task(runtime: Runtime, tx: Tx, plan: TaskPlan) -> None:
    if plan.is_over:
        return
    if not plan.old:
        task = tasks.create(runtime, tx, TaskSpec(**plan.spec.model_dump(exclude={"grants"})))
    else:
        task = drafts.open_task(tx, plan.spec.name)
        if fields := plan.spec.model_dump(include=set(plan.changes) - {"grants"}):
            tasks.amend(runtime, tx, task, fields)
    if plan.targets is not None and plan.targets != (held := _held(tx, task, tx.now)):
        for grant in grants.of(tx, task.id):
            if Target(grant.kind, grant.name) not in plan.targets:
                grants.revoke(tx, grant)
        for target, terms in plan.targets.items():
            if held.get(target) != terms:
                grants.give(tx, task, target, *terms)


def _held(db: Db, task: Task, now: datetime) -> Grants:
    live = (g for g in grants.of(db, task.id) if not g.expires or g.expires > now)
    return {Target(grant.kind, grant.name): (grant.expires, grant.rate) for grant in live}


def _write_loop(tx: Tx, plan: LoopPlan) -> None:
    if not plan.new:
        return
    if plan.spec.task:
        plan.new.task = drafts.open_task(tx, plan.spec.task).id
    if not plan.old:
        assert plan.first
        loops.create(tx, plan.new, plan.first)
    elif plan.changes:
        loops.change(tx, tx.get(Loop, plan.old.id), plan.new, plan.first)


def _outcome(table: str, plan: TaskPlan | LoopPlan, is_over: bool) -> Json:
    did = "created" if not plan.old else "updated" if plan.changes else "unchanged"
    result = "finished" if is_over else did
    return {"table": table, "name": plan.spec.name, "result": result, "changes": plan.changes}


def _filled(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def _hooks(runtime: Runtime) -> list[str]:
    live = runtime.db.all(Loop, "hook IS NOT NULL AND state != 'ended'")
    return [loop.hook for loop in live if loop.hook]


def _shareable(runtime: Runtime, hooks: list[str], value: Any) -> Any:
    """Without the secrets and webhook URLs that were pasted into its text."""
    if isinstance(value, dict):
        return {key: _shareable(runtime, hooks, each) for key, each in value.items()}
    if isinstance(value, list):
        return [_shareable(runtime, hooks, each) for each in value]
    if not isinstance(value, str):
        return value
    for hook in hooks:
        value = value.replace(hook, "[secret]")
    return runtime.secrets.scrub(value)
