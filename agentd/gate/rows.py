"""The rows of authority, and the ledger of actions."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from agentd.core.effects import Effect, Source, TargetKind
from agentd.store.rows import Prose, Row
from agentd.support.text import one_line

Mode = Literal["running", "paused", "killed"]
ApprovalState = Literal["pending", "approved", "denied", "expired", "void"]
ActionState = Literal["intended", "started", "done", "failed", "unknown", "denied", "skipped"]


@dataclass(kw_only=True)
class Agent(Row):
    """The one row of state that belongs to the whole agent."""

    mode: Mode = "running"


@dataclass(kw_only=True)
class Action(Row):
    run: int
    step: int
    task: int | None
    call: str  # the provider's id for it
    tool: str
    arguments: Prose[str]  # JSON as the model wrote it
    key: str
    state: ActionState = "intended"
    effect: Effect | None = None  # known once the gate has seen it
    summary: str = ""
    trace: str | None = None
    attempts: int = 0
    expires: datetime | None = None  # it is useless if it has not started by then
    edited: bool = False  # the owner changed its arguments
    comment: Prose[str] = ""  # what the owner said with their yes
    source: Source = "own"  # of its result
    result: Prose[str] = ""
    warned: bool = False  # its result was `Warned`
    file: str = ""  # the one that it read or wrote, with its Device
    sha256: str = ""  # of that file, as the model then knew it
    unread: int = 0  # how many characters at that file's end the model had yet to see

    @property
    def reaches_outside(self) -> bool:
        """Once it has started. A change that also hands over a secret counts as authority."""
        return self.effect in ("change", "authority")

    @property
    def failure(self) -> str:
        """Why it was not done, in a line."""
        why = self.result.removeprefix("Error: ").removeprefix("Not done: ")
        return one_line(why.partition("\n")[0], 300).rstrip(".")


@dataclass(kw_only=True)
class Approval(Row):
    action: int
    task: int | None
    summary: str
    heading: Prose[str] = ""
    detail: Prose[str]
    brief: Prose[str] = ""
    fingerprint: str
    targets: list[list[str]]  # what "always" would grant
    taint: list[str]  # what its Run had read
    expires: datetime
    remind_at: datetime | None
    state: ApprovalState = "pending"


@dataclass(kw_only=True)
class Grant(Row):
    task: int
    kind: TargetKind
    name: str
    expires: datetime | None = None
    rate: str | None = None
    revoked: bool = False


@dataclass(kw_only=True)
class Rule(Row):
    """One of the owner's standing rules."""

    verdict: Literal["allow", "ask", "deny"]
    when: str


@dataclass(kw_only=True)
class Original(Row):
    action: int
    device: str
    path: str
    before: str  # the sha256 of each content; "" if there was no file
    after: str
    undone: bool = False
    trace: str = ""  # this and the next: how it looks to a Loop (see `Item.trace`)
    trace_before: str = ""
    # For an append, in place of a copy. `before` is then that of the last bytes up to `start`.
    start: int | None = None  # the file's size
    lead: bytes = b""  # a byte order mark, or the end of an unended line
    added: bytes = b""


@dataclass(kw_only=True)
class Adjustment(Row):
    """A setting that an action changed; see `config.preferences`."""

    action: int
    name: str
    tag: str
    before: str
    after: str
