"""A document of Tasks and Loops, and what became of each."""

from typing import NotRequired

from pydantic import Field

from agentd.core.fields import Name, Strict
from agentd.shapes import Json, TypedDict
from agentd.watch import views

MOST_ENTRIES = 1000


class Document(Strict):
    task: list[Json] = Field([], max_length=MOST_ENTRIES)
    loop: list[Json] = Field([], max_length=MOST_ENTRIES)
    dry_run: bool = False
    keep_failing: bool = Field(False, description="save a Loop that its first check refuses")
    prune: bool = Field(False, description="end the Tasks and Loops that it does not name")
    keep: list[Name] = Field([], max_length=100_000, description="Loops that `prune` leaves")


class AppliedView(TypedDict):
    table: str
    name: str
    result: str
    changes: list[str]
    reason: NotRequired[str]  # why one that the document does not name is kept
    loop: NotRequired[views.LoopView]
    sample: NotRequired[views.SampleView]
