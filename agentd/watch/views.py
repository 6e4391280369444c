"""Loops and events as programs see them."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, cast, get_type_hints

from agentd.core.settings import Settings
from agentd.shapes import RowView, TypedDict, copied
from agentd.store.db import Db
from agentd.tasks import describe
from agentd.tasks.waits import condition
from agentd.watch import drafts, wakes
from agentd.watch.event_queries import count_undelivered
from agentd.watch.previewing import previews, samples
from agentd.watch.rows import Event, EventState, Loop, LoopState
from agentd.watch.spec import FIELDS

HookUrl = Callable[[str], str]
# The written fields, as the row types them, but with a Task's name in place of its id.
_types = {name: hint for name, hint in get_type_hints(Loop).items() if name in FIELDS}
Written = TypedDict("Written", _types | {"task": str | None})  # type: ignore[misc]


class LoopView(RowView, Written):
    state: LoopState
    last_check: datetime | None
    next_check: datetime | None
    resume_at: datetime | None
    feed_title: str  # what a feed calls itself, once it has been read
    current: str
    holds: bool
    value: Any
    lowest: float | None
    highest: float | None
    proposal: str  # a repair that waits for the owner
    fired: int
    progress: str
    silent_at: datetime | None
    deadline: datetime | None  # the same, unless a pause or a fault keeps it from firing then
    error: str | None
    url: str | None
    waits_for: str
    summary: str
    undelivered: int
    held_until: datetime | None


def loop(db: Db, settings: Settings, now: datetime, hook_url: HookUrl, row: Loop) -> LoopView:
    waiting = count_undelivered(db, row.id)
    return {
        **copied(LoopView, row),
        **cast(Written, drafts.written(db, row)),
        "feed_title": (row.checkpoint or {}).get("title", "") if row.kind == "feed" else "",
        "silent_at": row.silent_at,
        "deadline": row.deadline,
        "error": row.error or None,
        "url": row.hook and hook_url(row.hook),
        "progress": "; ".join(describe.progress(db, settings, row)),
        "waits_for": condition(row),
        "summary": describe.loop(db, settings, row),
        "undelivered": waiting,
        "held_until": wakes.returns(db, row, now) if waiting else None,
    }


class EventFields(TypedDict):
    loop: str | None
    key: str | None
    time: datetime
    title: str
    text: str
    url: str
    author: str
    data: Any
    state: EventState
    reason: str
    note: str
    undecided: bool


class EventView(RowView, EventFields):
    loop_id: int  # its name may since have gone to another Loop


def event(db: Db, row: Event) -> EventView:
    return {
        **copied(EventView, row),
        "loop": db.name_of(Loop, row.loop),
        "loop_id": row.loop,
        "undecided": row.unjudged,
    }


class UnsavedEventView(EventFields):
    id: int | None
    created: datetime | None


class MonthlyView(TypedDict):
    events: int
    wakes: int
    tokens: int
    usd: float | None


class ChoiceView(TypedDict):
    options: dict[str, str]
    value: Any
    words: str


class SampleView(TypedDict):
    alert: str | None
    note: str
    made_up: bool  # the alert is of no real item
    holds: bool  # the condition is true already, so no alert comes until it turns true anew
    dates: list[datetime]
    choices: list[ChoiceView]  # where the value that was read is a guess
    doubt: list[str]  # the same as lines, and any warning


def sample(row: samples.Sample) -> SampleView:
    return {
        "alert": row.alert or None,
        "note": row.note,
        "made_up": row.is_made_up,
        "holds": row.holds,
        "dates": row.dates,
        "choices": [copied(ChoiceView, choice) for choice in row.choices],
        "doubt": row.doubt,
    }


class FindingsView(TypedDict):
    items: list[UnsavedEventView]
    next: None
    summary: str
    monthly: MonthlyView | None
    sample: SampleView


class PreviewView(FindingsView):
    title: str  # what a feed or a page calls itself


def findings(name: str, found: previews.Preview, shown: samples.Sample) -> FindingsView:
    return {
        "items": [
            {
                **copied(UnsavedEventView, row),
                "id": None,
                "created": None,
                "loop": name,
                "undecided": row.unjudged,
            }
            for row in found.events
        ],
        "next": None,
        "summary": found.summary,
        "monthly": copied(MonthlyView, found.monthly) if found.monthly else None,
        "sample": sample(shown),
    }
