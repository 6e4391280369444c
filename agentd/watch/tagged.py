"""The operations on all the Loops that have a tag. Each changes all of them, or none."""

import asyncio

from pydantic import Field

from agentd.core.errors import AgentdError, Invalid, NotFound
from agentd.core.fields import Strict
from agentd.core.settings import Settings
from agentd.operation import operation
from agentd.runtime import Runtime
from agentd.shapes import Json, Pause, TypedDict
from agentd.store.db import Db, Tx
from agentd.support.tags import as_tag
from agentd.support.text import one_line
from agentd.watch import drafts, loops, views
from agentd.watch.previewing import trials
from agentd.watch.queries import loops_tagged, tag_counts
from agentd.watch.rows import Loop
from agentd.watch.spec import Tags

TRIALS_AT_ONCE = 20


class TagChanges(Strict):
    changes: Json = Field({}, description="written fields, but for source, options and tags")
    add_tags: Tags = []
    remove_tags: Tags = []


class TagView(TypedDict):
    tag: str
    loops: int


def chosen(db: Db, tag: str) -> list[Loop]:
    """A tag that no Loop has is a slip, and must not pass for work done."""
    if found := loops_tagged(db, as_tag(tag)):
        return found
    tags = one_line(", ".join(tag_counts(db)), 500) or "none"
    raise NotFound(f"no Loop has the tag {one_line(tag)!r}; the tags in use: {tags}")


@operation("GET", "/tags", "List the tags of live Loops")
def list_tags(db: Db) -> list[TagView]:
    return [{"tag": tag, "loops": count} for tag, count in tag_counts(db).items()]


@operation("POST", "/tags/{tag}/pause", "Pause or snooze a tag's Loops", views.loop)
def pause_tag(tx: Tx, settings: Settings, tag: str, given: Pause) -> list[Loop]:
    for loop in (found := chosen(tx, tag)):
        loops.pause(tx, loop, given.time(settings, tx.now))
    return found


@operation("POST", "/tags/{tag}/resume", "Resume a tag's Loops", views.loop)
def resume_tag(tx: Tx, tag: str) -> list[Loop]:
    for loop in (found := chosen(tx, tag)):
        if loop.state != "active":
            loops.resume(tx, loop)
    return found


@operation("DELETE", "/tags/{tag}/loops", "End a tag's Loops", views.loop)
def end_tag(tx: Tx, tag: str) -> list[Loop]:
    for loop in (found := chosen(tx, tag)):
        loops.end(tx, loop)
    return found


@operation("PATCH", "/tags/{tag}/loops", "Change the fields of a tag's Loops", views.loop)
async def change_tag(runtime: Runtime, tag: str, given: TagChanges) -> list[Loop]:
    return await change_all(runtime, chosen(runtime.db, tag), given)


async def change_all(runtime: Runtime, olds: list[Loop], given: TagChanges) -> list[Loop]:
    if "tags" in given.changes:
        raise Invalid("tags: that would take each Loop's other tags; use add_tags or remove_tags")
    if own := given.changes.keys() & {"name", "source", "options"}:
        raise Invalid(f"{min(own)}: each Loop has its own; change them one by one")
    turns = asyncio.Semaphore(TRIALS_AT_ONCE)

    async def tried(old: Loop) -> Loop | AgentdError:
        tags = [each for each in old.tags if each not in given.remove_tags] + given.add_tags
        try:
            spec = drafts.changed(runtime.db, old, given.changes | {"tags": tags})
            new = drafts.draft(runtime, spec, old)
            async with turns:
                await trials.of(runtime, new, old)
        except AgentdError as error:
            return error
        return new

    outcomes = await asyncio.gather(*map(tried, olds))
    async with runtime.store.write() as tx:
        for old, new in zip(olds, outcomes, strict=True):
            try:
                if isinstance(new, AgentdError):
                    raise new
                loops.change(tx, tx.get(Loop, old.id), new, None)
            except AgentdError as error:
                raise Invalid(f"Loop {old.name}: {error}. No Loop was changed") from None
    return [runtime.db.get(Loop, old.id) for old in olds]
