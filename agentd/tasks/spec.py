"""A Task as it is written: in JSON, in TOML and by the model."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from agentd.core.errors import Invalid
from agentd.core.fields import Name, SecretRef, Strict, checked_by
from agentd.support.field_help import Rare
from agentd.support.text_fields import Line, Paragraph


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
    usd: float | None = Field(None, gt=0, le=1e6, description="needs approval")
    tokens: int | None = Field(None, gt=0, le=10**12, description="likewise")
    steps: int | None = Field(None, gt=0, le=10**9, description="model calls")
    deadline: Line | None = Field(None, description="local ISO time")


class Code(Strict):
    repo: Line = Field(description="path, shared for writing")
    base: Rare[Line] = Field("", description="first branch")
    setup: Line = Field("", description="shell line")
    toolchains: Rare[list[Line]] = Field([], max_length=20, description="[folders of programs]")
    network: Rare[bool] = Field(False, description="true")
    agent: Rare[Literal["codex", "claude"] | None] = Field(None, description="codex or claude")
    credential: Rare[SecretRef | None] = Field(None, description="its secret:NAME")

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if bool(self.agent) != bool(self.credential):
            raise ValueError("give agent and credential together")
        if "\0" in self.base + self.setup:
            raise ValueError("base and setup hold no NUL")
        return self


class TaskSpec(Strict):
    name: Name = Field(description="letters, digits, -")
    goal: Paragraph = Field(
        min_length=1, description="what to do and tell, with all names, addresses, paths"
    )
    done_when: Line = Field("", description="none for a standing duty")
    constraints: list[Line] = Field([], max_length=50, description="the owner's words, verbatim")
    items: list[Line] = Field([], max_length=10_000, description="a plan of like pieces")
    check: Line = Field("", description="shell line; must pass per $ITEM")
    evaluate: bool = Field(False, description="judge it independently")
    budget: Budget | None = Field(None, description="limits")
    code: Code | None = Field(None, description="for work in git")
    follow_up: Line | None = Field(None, description="wake it regardless: friday 5pm")
    # The model writes these later, with other tools, so they need not weigh on every chat.
    stop_when: SkipJsonSchema[Line] = ""
    protect: SkipJsonSchema[list[Inside]] = Field([], max_length=50)
    depends: SkipJsonSchema[dict[Line, list[Line]]] = {}
    model: SkipJsonSchema[str] = ""
    start: bool = Field(True, description="false: wait for a Loop")
