"""The tools with which a Task keeps its plan and claims that work is done. The daemon checks."""

import json
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from pydantic import Field

from agentd.core.effects import Need
from agentd.core.errors import Conflict, Invalid, Refused
from agentd.core.tools import Warned
from agentd.gate.queries import pending_approvals_of
from agentd.runs import endings, lifecycle, taint
from agentd.runs.queries import count_rejections, ready_runs
from agentd.runs.rows import Run
from agentd.store.db import Db, Tx
from agentd.support.text import one_line, printable
from agentd.support.text_fields import Line, Paragraph
from agentd.tasks import evaluation, plans, questions, tasks
from agentd.tasks.code import accounts, commits
from agentd.tasks.queries import begun_items, items_of, open_children
from agentd.tasks.rows import PlanItem, Task
from agentd.tasks.spec import Inside
from agentd.tools.commands import require_shell, run_in_workspace
from agentd.tools.scope import RowTool, Scope

MOST_OUTPUT = 2000  # characters, from the end of a failed check's output


class UpdateTask(RowTool):
    """Keep what later Runs need. next_step, blocker and notes replace the old."""

    tool = "update_task"

    next_step: Line | None = Field(None, description="one line")
    blocker: Line | None = Field(None, description='what is in the way; "" clears it')
    notes: Paragraph | None = Field(None, description="all worth keeping")
    follow_up: Line = Field("", description='a time to wake you, whatever comes first; or "none"')
    add_items: list[Line] = Field([], max_length=plans.MOST_ITEMS, description="plan titles")
    depends: dict[Line, list[Line]] = Field({}, description="item to those it needs")
    settled: list[Line] = Field([], description="questions to close, quoted")

    def apply(self, tx: Tx, call: Scope) -> str:
        task = call.fresh_task(tx)
        if (self.next_step, self.blocker, self.notes) != (None, None, None):
            tx.set(
                task,
                "updated",
                next_step=task.next_step if self.next_step is None else printable(self.next_step),
                blocker=task.blocker if self.blocker is None else printable(self.blocker),
                notes=task.notes if self.notes is None else printable(self.notes),
            )
        if self.settled:
            questions.settle(tx, task, self.settled, call.run)
        plans.add(tx, task, self.add_items, self.depends)
        if self.follow_up:
            tasks.set_follow_up(tx, settings := call.runtime.settings, task, self.follow_up)
            when = settings.local(task.follow_up) if task.follow_up else "none"
            return f"Saved. Follow-up: {when}."
        return "Saved."


class SetContract(RowTool):
    """Write down what counts as done and when to stop. Only the owner can take any of it back."""

    tool = "set_contract"

    done_when: Line = Field("", description="what counts as done")
    stop_when: Line = Field("", description="when to stop and ask")
    check: Line = Field("", description="a shell line that must pass for an item, named in $ITEM")
    constraints: list[Line] = Field([], max_length=20, description="limits to add")
    protect: list[Inside] = Field([], max_length=50, description="files that the check relies on")

    def apply(self, tx: Tx, call: Scope) -> str:
        task = call.fresh_task(tx)
        require_shell(tx, task, self.check)
        given = self.model_dump(include={"done_when", "stop_when", "check"}, exclude_defaults=True)
        for name, text in given.items():
            if getattr(task, name) not in ("", text):
                raise Refused(f"{name} is set, and only the owner can change it")
        if missing := [name for name in self.protect if not (call.workspace / name).exists()]:
            raise Invalid(f"protect: {missing[0]} is not in the workspace; write it first")
        tx.set(
            task,
            "contract written",
            done_when=task.done_when or self.done_when,
            stop_when=task.stop_when or self.stop_when,
            check=task.check or self.check,
            constraints=[*dict.fromkeys(task.constraints + self.constraints)],
            protect=[*dict.fromkeys(task.protect + self.protect)],
        )
        return "Saved."


class FinishItem(RowTool):
    """Settle an item. It is done only if the Task's check then passes."""

    tool = "finish_item"

    item: Line = Field(description="its title")
    outcome: Literal["done", "stuck"] = Field("done", description="default done")
    note: Line = Field("", description="for stuck: why")

    _item: PlanItem
    _failure: str = ""

    async def assess(self, call: Scope) -> Need:
        self._item = plans.workable(call.runtime.db, call.fresh_task(), self.item)
        if self.outcome == "stuck" and not self.note.strip():
            raise Invalid("note: say why it is stuck")
        if call.task and call.task.code:
            _require_turn(call.runtime.db, call.task, self._item)
        return Need("own", f"Finish the item {self._item.title}")

    async def prepare(self, call: Scope) -> None:
        if self.outcome == "done":
            self._failure = await _verify(call, self._item)
        last_try = self._failure and self._item.checks + 1 >= plans.MOST_CHECKS
        if (task := call.fresh_task()).code and (self.outcome == "stuck" or last_try):
            await commits.set_aside(call.runtime, task, self._item)

    def apply(self, tx: Tx, call: Scope) -> str:
        task = call.fresh_task(tx)
        item, said = plans.workable(tx, task, self.item), self.outcome.capitalize()
        if self.outcome == "stuck":
            plans.give_up(tx, item, self.note)
        elif not self._failure:
            plans.complete(tx, task, item, self.note)
        else:
            taint.add(tx, call.run, ["the output of the Task's check"])
            tx.set(item, "its check failed", checks=item.checks + 1)
            said = f"Not done: the check failed ({item.checks} of {plans.MOST_CHECKS})"
            if item.checks < plans.MOST_CHECKS:
                return Warned(f"{said}.\n{self._failure}")
            status, _, output = self._failure.partition("\n")
            plans.give_up(
                tx, item, f"its check failed {item.checks} times: {status} {output[-300:]}"
            )
            said += ", so the item is stuck"
        tally = plans.wording(plans.progress(call.fresh_task(tx)))
        result = f"{said}. {tally}. {plans.upcoming(tx, task)}"
        return Warned(result) if self._failure else result


class Finish(RowTool):
    """The goal is met: end the Task and its Loops. The owner gets the summary."""

    tool = "finish"

    summary: Paragraph = Field(description="the outcome itself, in words that stand alone")
    result: dict[str, Any] = Field({}, description="data for a parent Task")

    async def assess(self, call: Scope) -> Need:
        _require_nothing_open(call.runtime.db, call.fresh_task(), call.run)
        if len(json.dumps(self.result)) > 8000:
            raise Invalid("result: keep it under 8,000 characters, and put the rest in a file")
        if plans.progress(call.fresh_task()).total():  # or finishing commits them
            await require_committed(call)
        return Need("own")

    async def prepare(self, call: Scope) -> None:
        task = call.fresh_task()
        failure = "" if plans.progress(task).total() else await _verify(call, None)
        if not (failure or evaluation.applies(call.runtime.settings, task)):
            failure = await _merge(call)
        if failure:
            async with call.runtime.store.write(call.run.id) as tx:
                taint.add(tx, call.run, ["the output of the Task's check"])
            raise Conflict(f"the Task's check fails, so it is not done.\n{failure}")

    def apply(self, tx: Tx, call: Scope) -> str:
        task = call.fresh_task(tx)
        _require_nothing_open(tx, task, call.run)
        tx.set(task, result=self.result)
        if not evaluation.applies(call.runtime.settings, task):
            tasks.complete(tx, task, self.summary)
            return "Finished."
        lifecycle.end(tx, tx.get(Run, call.run.id), "submitted", "sent to the evaluator")
        evaluation.start(tx, task, self.summary, final=True)
        return "The evaluator will look at it."


class GiveVerdict(RowTool):
    """Give your verdict, and end."""

    tool = "verdict"

    passed: bool = Field(description="the evidence shows all of it")
    missing: Line = Field("", description="what the evidence does not show")

    async def assess(self, call: Scope) -> Need:
        if not (self.passed or self.missing.strip()):
            raise Invalid("missing: say what the worker must still do")
        return Need("read", "Pass" if self.passed else f"Reject: {self.missing}")

    async def prepare(self, call: Scope) -> None:
        if self.passed and call.run.final and (failure := await _merge(call)):
            self.passed, self.missing = False, failure
            async with call.runtime.store.write(call.run.id) as tx:
                taint.add(tx, call.run, ["the output of the Task's check"])

    def apply(self, tx: Tx, call: Scope) -> str:
        task, run = call.fresh_task(tx), tx.get(Run, call.run.id)
        missing, final = one_line(self.missing, 2000), run.final
        if self.passed:
            lifecycle.end(tx, run, "passed")
            if not final:
                tx.set(lifecycle.start(tx, task, run.held), since=run.since)
            elif plans.progress(task)["pending"]:
                lifecycle.start(tx, task, "The owner has added items.")
            elif not ready_runs(tx, task.id):  # or there is news
                tasks.complete(tx, task, run.held, "The evaluator passed it.")
        elif final and count_rejections(tx, task.id) + 1 < evaluation.MOST_REJECTIONS:
            lifecycle.end(tx, run, "rejected")
            lifecycle.start(tx, task, f"The evaluator finds the Task not done: {missing}")
        else:
            finding = "still finds it not done" if final else "finds it drifting from its goal"
            endings.cut_short(call.runtime, tx, run, f"the evaluator {finding}: {missing}")
        return "Recorded."


async def _verify(call: Scope, item: PlanItem | None) -> str:
    """Check an item, or with None the whole Task. Code that passes is committed."""
    task, check = call.fresh_task(), partial(_check, call, item.title if item else "")
    title = item.title if item else one_line(task.goal, 72)
    return await (commits.commit(call.runtime, task, title, check, item) if task.code else check())


async def _check(call: Scope, item: str) -> str:
    """Run the Task's check, if it has one. Return how it failed, or nothing."""
    task = call.fresh_task()
    if not task.check:
        return ""
    ended = await run_in_workspace(call.runtime, task, task.check, {"ITEM": item})
    output = call.runtime.secrets.scrub(ended.output).strip()[-MOST_OUTPUT:]
    return f"Exit status {ended.status}.\n{output}" if ended.status else ""


async def _merge(call: Scope) -> str:
    """Put a child's code on its parent's branch. Return why it cannot go there, or nothing."""
    task = call.fresh_task()
    verify = partial(check_all, call)
    return await commits.merge(call.runtime, task, verify) if task.code and task.parent else ""


async def check_all(call: Scope) -> str:
    """Run the check for each done item, or once if there is no plan."""
    task = call.fresh_task()
    # A standing Task's items may be those of another incident.
    items = [] if "branch" in task.git else items_of(call.runtime.db, task.id)
    for title in [item.title for item in items if item.state == "done"] if items else [""]:
        if failure := await _check(call, title):
            return f"The check fails on the result{title and f', for {title}'}. {failure}"
    return ""


async def require_committed(call: Scope) -> None:
    """The model hears of uncommitted changes before the owner does."""
    if not (await commits.survey(call.runtime, call.fresh_task())).git.get("uncommitted"):
        return
    async with call.runtime.store.write(call.run.id) as tx:
        warning = accounts.warning(tx, call.fresh_task(tx), call.run, call.action(tx).step)
    if warning:
        raise Conflict(f"not done, because {warning}")


def _require_turn(db: Db, task: Task, item: PlanItem) -> None:
    """The changes of an item that failed its check must not enter another item's commit."""
    waiting = []
    for other in begun_items(db, task):
        with suppress(Conflict):  # it has come to need another item first
            waiting.append(plans.workable(db, task, other.title).title)
    if waiting and item.title not in waiting:
        raise Conflict(f"the files hold the changes for {waiting[0]}; settle that item first")


def _require_nothing_open(db: Db, task: Task, run: Run) -> None:
    if pending := pending_approvals_of(db, task.id):
        raise Conflict(f"the owner has yet to decide this, so wait: {pending[0].summary}")
    if any(other.id != run.id for other in ready_runs(db, task.id)):
        raise Conflict("another Run of this Task is in line, so wait; that one can finish")
    if children := open_children(db, task):
        raise Conflict(f"child Task {children[0].name} is still open, so wait")
    if left := plans.progress(task)["pending"]:
        raise Conflict(f"{left:,} items are pending; settle each. {plans.upcoming(db, task)}")
