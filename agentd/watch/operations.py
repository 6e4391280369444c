"""The operations on Loops and their events."""

import secrets
from typing import NotRequired, cast

from pydantic import Field

from agentd.core.errors import AgentdError, Conflict, Invalid
from agentd.core.fields import Strict
from agentd.core.kinds import Checkpoint, Found
from agentd.core.settings import Settings
from agentd.operation import call, operation
from agentd.runtime import Runtime
from agentd.shapes import Changes, Page, Pause
from agentd.store.db import Db, Tx
from agentd.support.text_fields import Line
from agentd.watch import drafts, loops, sources, views
from agentd.watch.event_queries import search_events
from agentd.watch.poller import Poller
from agentd.watch.previewing import by_hand, mistakes, previews, rehearsal, samples, trials
from agentd.watch.queries import loops_page
from agentd.watch.rows import Event, EventState, Loop, LoopState
from agentd.watch.spec import LoopSpec, Mention, Tag


class LoopQuery(Page):
    state: LoopState | None = None
    all: bool = Field(False, description="also those that have ended")
    tag: Tag | None = None
    search: str = Field("", max_length=200, description="words in its name, purpose or source")
    troubled: bool = Field(False, description="only those that fail, or find a failure or silence")


class NewLoop(LoopSpec):
    preview: bool = Field(False, description="add what `POST /preview` would answer")


class Preview(LoopSpec):
    limit: int = Field(100, ge=1, le=1000)


class Replay(Strict):
    mentions: list[Mention] | None = Field(None, max_length=200)
    when: Line | None = None
    ask: Line | None = None
    limit: int = Field(100, ge=1, le=1000)


class Rehearsal(Strict):
    sample: str = Field(
        "",
        max_length=20_000,
        description="a webhook's body, the next value, or a title; default: what its source holds",
    )
    limit: int = Field(100, ge=1, le=1000)


class OfLoop(Page):
    loop: str | None = None

    def loop_id(self, db: Db) -> int | None:
        return db.named(Loop, self.loop).id if self.loop else None


class EventQuery(OfLoop):
    state: EventState | None = None
    search: str = Field("", max_length=200, description="words that the event must hold")


class SavedLoopView(views.LoopView):
    sample: views.SampleView


class CreatedLoopView(SavedLoopView):
    preview: NotRequired[views.FindingsView]


class ReplayedEventView(views.EventView):
    was: EventState


@operation("GET", "/loops", "List Loops", views.loop)
def list_loops(db: Db, given: LoopQuery) -> list[Loop]:
    ended = given.all or bool(given.state)
    return loops_page(db, given.span, given.state, ended, given.tag, given.search, given.troubled)


@operation("POST", "/loops", "Create a Loop", status=201)
async def create_loop(runtime: Runtime, given: NewLoop) -> CreatedLoopView:
    loops.require_free_name(runtime.db, given.name)
    async with drafts.secrets_stowed(runtime.secrets, given) as spec:
        loop = drafts.draft(runtime, spec)
        first, items = await trials.of(runtime, loop)
        async with runtime.store.write() as tx:
            loops.create(tx, loop, first or Found())
    found = await previews.of_new(runtime, loop, items) if given.preview else None
    sample = samples.of(runtime, loop, items, found.events if found else ())
    view = _saved(runtime, loop, sample)
    if found:
        return {**view, "preview": views.findings(loop.name, found, sample)}
    return cast(CreatedLoopView, view)


def _saved(runtime: Runtime, loop: Loop, sample: samples.Sample) -> SavedLoopView:
    view = call(runtime, views.loop, row=runtime.db.get(Loop, loop.id))
    return {**view, "sample": views.sample(sample)}


@operation("GET", "/loops/{name}", "Show a Loop", views.loop)
def get_loop(db: Db, name: str) -> Loop:
    return db.named(Loop, name)


@operation("PATCH", "/loops/{name}", "Change a Loop's fields; `options` is replaced whole")
async def change_loop(runtime: Runtime, name: str, given: Changes) -> SavedLoopView:
    old = runtime.db.named(Loop, name)
    changed = drafts.changed(runtime.db, old, given.root)
    async with drafts.secrets_stowed(runtime.secrets, changed) as spec:
        new = drafts.draft(runtime, spec, old)
        first, items = await trials.of(runtime, new, old)
        async with runtime.store.write() as tx:
            loops.change(tx, loop := tx.get(Loop, old.id), new, first)
    return _saved(runtime, loop, samples.of(runtime, loop, items))


@operation("DELETE", "/loops/{name}", "End a Loop, and keep its history", views.loop)
def end_loop(tx: Tx, name: str) -> Loop:
    loops.end(tx, loop := tx.named(Loop, name))
    return loop


@operation("POST", "/loops/{name}/pause", "Pause or snooze a Loop", views.loop)
def pause_loop(tx: Tx, settings: Settings, name: str, given: Pause) -> Loop:
    loops.pause(tx, loop := tx.named(Loop, name), given.time(settings, tx.now))
    return loop


@operation(
    "POST",
    "/loops/{name}/resume",
    "Resume a Loop after a pause or a failure",
    views.loop,
)
def resume_loop(tx: Tx, name: str) -> Loop:
    loops.resume(tx, loop := tx.named(Loop, name))
    return loop


@operation(
    "POST",
    "/loops/{name}/poll",
    "Check now; answers once the events are stored",
    views.loop,
)
async def poll_loop(runtime: Runtime, name: str) -> Loop:
    await runtime.worker(Poller).poll(runtime.db.named(Loop, name))
    return runtime.db.named(Loop, name)


@operation("POST", "/loops/{name}/release", "Deliver what a Loop's budget holds back", views.loop)
def release_loop(tx: Tx, name: str) -> Loop:
    """Its budget of wakes starts anew."""
    loops.release(tx, loop := tx.named(Loop, name))
    return loop


@operation("POST", "/loops/{name}/rotate", "Replace a Loop's webhook URL", views.loop)
def rotate_loop(tx: Tx, name: str) -> Loop:
    """The old URL stops working at once."""
    loop = tx.named(Loop, name)
    if not loop.hook:
        raise Invalid(f"Loop {name} takes no webhooks, so it has no URL to replace")
    if loop.state == "ended":
        raise Conflict(f"Loop {name} has ended, and its URL with it")
    tx.set(loop, loops.NEW_URL, hook=secrets.token_urlsafe(24))
    return loop


@operation("POST", "/preview", "List what a source holds now, and save nothing")
async def preview(runtime: Runtime, given: Preview) -> views.PreviewView:
    async with drafts.secrets_stowed(runtime.secrets, given, keep=False) as spec:
        loop = drafts.draft(runtime, spec)
        if isinstance(first := await sources.check(runtime, loop, given.limit), AgentdError):
            raise first
        _, items = await trials.after(runtime, loop, None, first)
        found = await previews.of_items(runtime, loop, items[: given.limit])
    sample = samples.of(runtime, loop, items, found.events)
    return {**views.findings(given.name, found, sample), "title": _title(loop, first.checkpoint)}


def _title(loop: Loop, checkpoint: Checkpoint) -> str:
    told = {"feed": checkpoint, "page": checkpoint.get("reading")}.get(loop.kind) or {}
    return str(told.get("title") or "")


@operation(
    "POST",
    "/loops/{name}/fire",
    "Run a schedule or briefing now, or send any other Loop's alert as a test",
)
async def fire_loop(runtime: Runtime, name: str) -> SavedLoopView:
    loop = runtime.db.named(Loop, name)
    items = await by_hand.prepare(runtime, loop)
    async with runtime.store.write() as tx:
        sample = by_hand.fire(runtime, tx, tx.get(Loop, loop.id), items)
    return _saved(runtime, loop, sample)


@operation("POST", "/loops/{name}/try", "Try a Loop on its source or a sample, and send nothing")
async def try_loop(runtime: Runtime, name: str, given: Rehearsal) -> views.FindingsView:
    loop = runtime.db.named(Loop, name)
    if given.sample:
        items = await rehearsal.supposed(runtime, loop, given.sample)
    else:
        items = await rehearsal.present(runtime, loop)
    found = await previews.of_items(runtime, loop, items[: given.limit])
    return views.findings(loop.name, found, samples.of(runtime, loop, items, found.events))


@operation("POST", "/loops/{name}/test", "Replay stored events under other rules")
async def replay_loop(runtime: Runtime, name: str, given: Replay) -> list[ReplayedEventView]:
    """What the stored events would come to under another filter or question. Saves nothing."""
    db, loop = runtime.db, runtime.db.named(Loop, name)
    changes = given.model_dump(exclude={"limit"}, exclude_unset=True)
    changed = drafts.draft(runtime, drafts.changed(db, loop, changes), loop)
    mistakes.refuse_wildcards([each for each in changed.mentions if each not in loop.mentions])
    pairs = await previews.replay(runtime, loop, changed, given.limit)
    return [{**views.event(db, new), "was": old.state} for old, new in pairs]


@operation("GET", "/events", "List events", views.event)
async def list_events(db: Db, given: EventQuery) -> list[Event]:
    loop = given.loop_id(db)
    return await search_events(db, given.span, given.search, loop=loop, state=given.state)


@operation("GET", "/events/{id}", "Show an event", views.event)
def get_event(db: Db, id: int) -> Event:
    return db.get(Event, id)
