"""Loops and Tasks as they are written: in JSON, in TOML and by the model."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator
from pydantic.json_schema import SkipJsonSchema

from agentd.core.errors import Invalid
from agentd.core.fields import Duration, Name, RateText, SecretRef, Strict, checked_by
from agentd.core.rows import Then

Line = Annotated[str, Field(max_length=2000)]
Paragraph = Annotated[str, Field(max_length=8000)]


class LoopSpec(Strict):
    name: Name
    kind: str
    source: str | None = Field(None, max_length=20_000)
    when: Line | None = Field(None, description="CEL over event.title, text, url, author, data")
    ask: Line | None = Field(None, description="yes/no question, for what CEL cannot tell")
    then: Then | None = Field(None, description="default: wake with a task, else notify")
    task: Name | None = None
    every: Duration | None = Field(None, description="polling interval: 5m, 2h")
    wakes: RateText | None = Field(None, description="most wakes; default 6/h")
    batch: Duration | None = None
    urgent: bool = False
    silence: Line | None = Field(None, description="fire if nothing comes for 26h, or by a time")
    options: dict[str, Any] = {}


def _inside(path: str) -> None:
    if (
        not path.strip("./")
        or path.startswith(("/", "~"))
        or ".." in path.split("/")
        or "\0" in path
    ):
        raise Invalid("name a file or folder inside the workspace, by its relative path")
    if any(len(name.encode(errors="replace")) > 255 for name in path.split("/")):
        raise Invalid("a file's name has at most 255 bytes")


Inside = Annotated[Line, checked_by(_inside)]


class Budget(Strict):
    usd: float | None = Field(None, gt=0, le=1e6)
    tokens: int | None = Field(None, gt=0, le=10**12)
    steps: int | None = Field(None, gt=0, le=10**9)
    deadline: Line | None = None


class Code(Strict):
    repo: Line
    base: Line = ""
    setup: Line = ""
    toolchains: list[Line] = Field([], max_length=20)
    network: bool = False
    agent: Literal["codex", "claude"] | None = None
    credential: SecretRef | None = None

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if bool(self.agent) != bool(self.credential):
            raise ValueError("give agent and credential together")
        if "\0" in self.base + self.setup:
            raise ValueError("base and setup hold no NUL")
        return self


_BRIEF = WithJsonSchema({"type": "object"})  # a list of keys costs fewer tokens than their schema


class TaskSpec(Strict):
    name: Name
    goal: Paragraph = Field(min_length=1)
    done_when: Line = ""
    constraints: list[Line] = Field([], max_length=50, description="the owner's words, verbatim")
    items: list[Line] = Field([], max_length=10_000)
    check: Line = Field("", description="shell line that must pass for each $ITEM")
    evaluate: bool = Field(False, description="judge independently")
    budget: Annotated[Budget | None, _BRIEF] = Field(
        None, description="{usd, tokens, steps, deadline}"
    )
    code: Annotated[Code | None, _BRIEF] = Field(
        None, description="{repo, base, setup, toolchains, network, agent, credential}"
    )
    # The model writes these later, with other tools, so they need not weigh on every chat.
    stop_when: SkipJsonSchema[Line] = ""
    protect: SkipJsonSchema[list[Inside]] = Field([], max_length=50)
    depends: SkipJsonSchema[dict[Line, list[Line]]] = {}
    model: SkipJsonSchema[str] = ""
    start: bool = Field(True, description="false: wait for a Loop that you create next")
