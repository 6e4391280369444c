"""The controls of Loops that say what they found, and those for several Loops at once."""

from agentd.console import loop_words
from agentd.console.routes import LONGEST_LIST, Ask, Form, Part, action
from agentd.core.errors import Invalid
from agentd.core.fields import validated
from agentd.core.settings import Settings
from agentd.runtime import Runtime
from agentd.shapes import Json, Pause
from agentd.store.db import Db
from agentd.watch import operations, tagged
from agentd.watch.previewing.by_hand import runs_now
from agentd.watch.rows import Loop


@action("/loops/{name}/check", uses=[operations.poll_loop])
async def check(db: Db, settings: Settings, ask: Ask, name: str) -> Part:
    before = db.last_entry
    watch = await ask(operations.poll_loop, name=name)
    latest = await ask(operations.list_events, loop=f"#{watch['id']}", limit=LONGEST_LIST + 1)
    new = [each for each in latest["items"] if each["id"] > before]
    loop = db.get(Loop, watch["id"])
    shown = {**watch, "current": loop_words.current(settings, loop)}
    _, colour = loop_words.standing(db, loop)
    return Part(
        "loops/checked", {"watch": shown, "colour": colour, "new": new, "most": LONGEST_LIST}
    )


@action("/loops/{name}/fire", uses=[operations.fire_loop])
async def fire(db: Db, ask: Ask, name: str) -> Part:
    watch = await ask(operations.fire_loop, name=name)
    return Part("loops/fired", {"watch": watch, "ran": runs_now(db.get(Loop, watch["id"]))})


@action("/loops/{name}/try", uses=[operations.try_loop])
async def rehearse(ask: Ask, form: Form, name: str) -> Part:
    found = await ask(operations.try_loop, name=name, sample=form.get("sample", "").strip())
    return Part("loops/tried", {"found": found})


@action("/loops/{name}/replay", uses=[operations.replay_loop])
async def replay(ask: Ask, form: Form, name: str) -> Part:
    rules: Json = {field: form[field].strip() or None for field in ("when", "ask") if field in form}
    mentions = [line for line in form.get("mentions", "").splitlines() if line.strip()]
    found = await ask(operations.replay_loop, name=name, mentions=mentions, **rules)
    return Part("loops/replayed", {"events": found["items"]})


@action(
    "/loops/several", uses=[tagged.pause_tag, tagged.resume_tag, tagged.end_tag, tagged.change_tag]
)
async def several(runtime: Runtime, form: Form) -> None:
    """For those that are ticked, or all that have a tag. It changes all of them, or none."""
    db, deed = runtime.db, form.get("deed", "")
    if tag := form.get("tag"):
        chosen = tagged.chosen(db, tag)
    elif not (chosen := [db.named(Loop, f"#{id}") for id in form.getall("loop", [])]):
        raise Invalid("tick the Loops that this is for")
    if deed in ("add_tags", "remove_tags", "every"):
        await tagged.change_all(runtime, chosen, _changes(deed, form, chosen))
        return
    pause = Pause(until=_filled(form, "until", "choose a time") if deed == "snooze" else None)
    async with runtime.store.write() as tx:
        for loop in chosen:
            if deed in ("pause", "snooze"):
                operations.pause_loop(tx, runtime.settings, f"#{loop.id}", pause)
            elif deed == "end":
                operations.end_loop(tx, f"#{loop.id}")
            elif deed != "resume":
                raise Invalid("choose what to do with them")
            elif loop.state != "active":
                operations.resume_loop(tx, f"#{loop.id}")


def _changes(deed: str, form: Form, chosen: list[Loop]) -> tagged.TagChanges:
    if deed != "every":
        return validated(tagged.TagChanges, {deed: [_filled(form, "tags", "write a tag")]})
    if unchecked := [loop.name for loop in chosen if not loop.every]:
        names = ", ".join(unchecked)
        raise Invalid(f"these are not checked at intervals: {names}. No Loop was changed")
    return tagged.TagChanges(changes={"every": _filled(form, "every", "choose how often")})


def _filled(form: Form, field: str, advice: str) -> str:
    if not (text := form.get(field, "").strip()):
        raise Invalid(advice)
    return text
