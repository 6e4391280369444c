"""The rows of Runs."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from agentd.store.rows import Prose, Row

EndedAs = Literal[
    "replied",
    "commanded",
    "rested",
    "handed_over",
    "cut_short",
    "stopped",
    "submitted",
    "passed",
    "rejected",
    "done",
]


@dataclass(kw_only=True)
class Run(Row):
    task: int | None  # None: a turn of the conversation, or a Loop's `do`
    wake: Prose[str]  # why it started, for the model
    message: int | None = None  # the owner's message that it answers
    loop: int | None = None  # the Loop whose `do` it carries out, with no model
    after: int | None = None  # the Run that is still setting its Task up
    state: Literal["ready", "parked", "ended"] = "ready"
    due: datetime | None = None  # when a ready Run may go on; None: once its model works again
    delay: Prose[str] = ""  # why it is not going on now
    device: str = ""  # the offline Device for which it is parked
    over_budget: bool = False  # it is parked until its Task's budget, or a parent's, is extended
    timed: bool = False  # the time that its Task waited for started it
    failures: int = 0
    overflows: int = 0
    seconds: float = 0
    taint: list[str] = field(default_factory=list)  # the outside text that it has read
    role: str = "main"
    window: int = 0  # in tokens, once an overflow has shown that the settings say too much
    since: int | None = None  # the first of the Runs whose work it has taken over
    resumes: int | None = None  # the Run that asked or waited for what started this one
    earlier: list[int] = field(default_factory=list)  # events, if several Runs may be the one
    handoffs: int = 0  # how many its events, or its work without a plan, have been through
    shown: int = 0  # the model has seen its events up to this one
    stranded: bool = False  # it was cut short, and no other Run has taken its work over
    held: str = ""  # for an evaluator's Run: what a pass releases
    final: bool = False  # for an evaluator's Run: it judges the end, and not the way there
    briefing: str = ""  # the plain list, sent if the model sends nothing
    branch: str = ""  # of the incident that it works on, for a standing Task on a repository
    ended_as: EndedAs | None = None
    ending: Prose[str] = ""  # the same in words


@dataclass(kw_only=True)
class Step(Row):
    """One reply of the model, kept whole so that a Run resumes and never starts over."""

    run: int
    text: Prose[str]
    extra: dict[str, Any]
    nudge: str = ""  # what the daemon said back


@dataclass(frozen=True)
class Opening:
    """How a Run's request begins. It is kept, so that the request only grows."""

    system: str
    messages: list[list[str]]  # role and text
    tools: list[str]
    facts: dict[str, str]  # hashes of what the model was told and may change, by label
    time: float  # when it was last told the time
    shown: int  # the last of the Run's events that it holds
    first: int = 0  # the steps before this one are only listed
    result_limit: int = 0  # in characters, for the results of the step `first`
    news: dict[str, str] = field(default_factory=dict)  # by the step that it follows
    briefed: int = 0  # how many characters it holds of the Run's briefing
    photos: int = 0  # how many it shows of those that came with the owner's message
