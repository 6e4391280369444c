"""Loops and Tasks as they are written: in JSON, in TOML and by the model."""

from typing import Annotated, Any

from pydantic import Field

from agentd.core.fields import Duration, Name, RateText, Strict
from agentd.core.rows import Then

Line = Annotated[str, Field(max_length=2000)]
Paragraph = Annotated[str, Field(max_length=8000)]


class LoopSpec(Strict):
    name: Name
    kind: str
    source: str | None = Field(None, max_length=20_000)
    when: Line | None = Field(None, description="CEL filter; free")
    ask: Line | None = Field(None, description="yes/no question, for what CEL cannot tell")
    then: Then | None = Field(None, description="default: wake with a task, else notify")
    task: Name | None = None
    every: Duration | None = Field(None, description="polling interval: 5m, 2h")
    wakes: RateText | None = Field(None, description="most wakes; default 6/h")
    batch: Duration | None = None
    urgent: bool = False
    silence: Line | None = Field(None, description="fire if nothing comes for 26h, or by a time")
    options: dict[str, Any] = {}


class TaskSpec(Strict):
    name: Name
    goal: Paragraph = Field(min_length=1)
    done_when: Line = ""
    constraints: list[Line] = Field([], max_length=50, description="the owner's words, verbatim")
    items: list[Line] = Field([], max_length=10_000)
    check: Line = ""
    start: bool = Field(True, description="false: wait for a Loop that you create next")
