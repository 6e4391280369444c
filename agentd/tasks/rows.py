"""The rows of Tasks and their plans."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict

from agentd.store.rows import Prose, Row

TaskState = Literal["working", "waiting", "monitoring", "needs_review", "paused", "stopped"]
Outcome = Literal["done", "cancelled", "failed"]
LARGE = 20  # items


class Direction(TypedDict):
    """What the owner has said to a Task."""

    text: str
    date: str
    once: bool  # it was for one Run, and is not in the record
    question: NotRequired[str]  # the Task's own words, which it answers
    asked: NotRequired[int]  # the notification that held them
    run: NotRequired[int]  # the Run that is to tell which question it answers


class Question(TypedDict):
    """What a Task has asked the owner."""

    text: str
    asked: int  # the notification that holds it


def worded(direction: Direction) -> str:
    """The question is quoted, since a model wrote it and it must not pass for the owner's."""
    if "question" not in direction:
        return direction["text"]
    question = json.dumps(direction["question"], ensure_ascii=False)
    return f"{direction['text']} (in reply to the Task's {question})"


@dataclass(kw_only=True)
class Task(Row):
    name: str
    goal: str
    done_when: str = ""
    constraints: list[str] = field(default_factory=list)
    check: str = ""
    stop_when: str = ""
    protect: list[str] = field(default_factory=list)  # paths in its workspace that it cannot change
    evaluate: bool = False
    code: dict[str, Any] = field(default_factory=dict)  # see `spec.Code`
    git: dict[str, Any] = field(
        default_factory=dict
    )  # how its work tree stands; see `code.commits`
    per_incident: bool = False  # as a standing duty it has a branch for each; see `code.incidents`
    branches: dict[str, Any] = field(default_factory=dict)  # the `git` of its other incidents
    model: str = ""  # a [models] table to use in place of its role's
    progress: dict[str, int] = field(default_factory=dict)  # how many items are in each state
    shifts: int = 0
    budget: dict[str, Any] = field(default_factory=dict)
    allowance: bool = False  # the owner set or approved its budget
    deadline: datetime | None = None
    overdue: bool = False
    usd: float = 0  # this, tokens and steps: what it and its children have used
    tokens: int = 0
    unpriced: int = 0  # those of the tokens that have no known price
    steps: int = 0
    parent: int | None = None
    awaits: list[int] = field(default_factory=list)  # the Tasks whose end starts its next Run
    after: list[int] = field(default_factory=list)  # the siblings that must be done before it
    only: dict[str, list[str]] = field(default_factory=dict)  # see `gate.bounds`
    result: dict[str, Any] = field(default_factory=dict)
    by_owner: bool = False  # the owner wrote it, not the model
    set_up_by: int | None = None  # the Run that made it without starting it, until that ends
    directions: Prose[list[Direction]] = field(default_factory=list)
    taint: list[str] = field(default_factory=list)  # the outside text behind its record
    next_step: str = ""
    blocker: str = ""
    notes: str = ""
    questions: list[Question] = field(default_factory=list)  # the open ones, oldest first
    trouble: Prose[str] = ""  # why the daemon cut its last Run short
    wake_at: datetime | None = None
    wait_reason: str = ""
    follow_up: datetime | None = None  # it is woken then, whatever comes before
    follow_up_said: str = ""  # as it was created or last applied, so that a file arms it once
    paused: bool = False
    resume_at: datetime | None = None
    outcome: Outcome | None = None
    summary: str = ""
    state: TaskState = "needs_review"  # derived: see `state.derive`

    def belongs_to(self) -> int:
        return self.id

    def open_question(self, notification: int) -> Question | None:
        return next((each for each in self.questions if each["asked"] == notification), None)

    @property
    def role(self) -> str:
        """Long work is planned first, and then done by the worker."""
        large = sum(self.progress.values()) >= LARGE or bool(self.shifts) or self.allowance
        if large and not (self.done_when or self.check):
            return "planner"
        return "worker" if large or self.parent or self.progress else "main"


@dataclass(kw_only=True)
class PlanItem(Row):
    task: int
    title: str
    state: Literal["pending", "done", "stuck"] = "pending"
    note: str = ""
    checks: int = 0  # that failed
    check: str = ""  # the one that it passed
