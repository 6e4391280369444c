"""A Loop in words for someone who has never met a filter or a duration such as 15m."""

import json
import math
import re
from dataclasses import replace

from agentd.core.settings import Settings
from agentd.messaging.queries import open_alerts_of
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.support.text import plural
from agentd.support.units import spell_duration
from agentd.tasks.waits import condition
from agentd.watch.conditions import filters, reasons
from agentd.watch.event_queries import count_undelivered
from agentd.watch.queries import has_fault
from agentd.watch.rows import Event, Loop
from agentd.watch.spec import BUILT_IN
from agentd.watch.values.times import localised

WORD_MATCHING = (
    "Case does not matter. A short word also finds itself with -s or -es. One of six letters or "
    "more finds all that begin with it: “librar” finds “library” and “libraries”."
)
ITEMS = {
    "a": "Links",
    "h2, h3": "Headings",
    "article": "Articles",
    "li": "Entries of a list",
    "tr": "Rows of a table",
}
PART, RENDER = "Part of the page", "The page needs a browser to show its content"
# Whole phrases, since the same word in backticks may be the name of a command.
_LABELLED = {
    r"set `render`": f"tick “{RENDER}”",
    r"turn `render` off": f"untick “{RENDER}”",
    r"`render` needs": "showing a page in a browser needs",
    r"`select` the words": f"set “{PART}” to the words",
    r"\b(set|check|simplify|narrow|give|without|often)(?: the option)? `select`": rf"\1 “{PART}”",
}
_EXAMPLE = (
    "an example that came with agentd, and may be ended: it tells you what is sent to its address"
)


def glance(db: Db, settings: Settings, loop: Loop) -> Json:
    return {
        "standing": standing(db, loop),
        "watches": watches(loop),
        "current": current(settings, loop),
    }


def current(settings: Settings, loop: Loop) -> str:
    """What its source shows now. A page's advice names options, which the form does not."""
    if loop.kind == "page" and re.match(r"Nothing matches .* check `", loop.current):
        return (
            "Nothing of that sort is on the page now. If there should be, press Edit and pick "
            "another part, or say that the page needs a browser."
        )
    return localised(settings, loop.current)


def standing(db: Db, loop: Loop) -> tuple[str, str]:
    """Its state at a glance, and the state whose colour that has."""
    if loop.state == "paused" and loop.resume_at:
        return "Snoozed", "paused"
    if loop.state != "active":
        return "Stopped" if loop.given_up else loop.state.capitalize(), loop.state
    if loop.kind == "probe" and loop.value in ("down", "expiring"):
        return loop.value.capitalize(), "failing" if loop.value == "down" else "degraded"
    if loop.repeats_silence and loop.silent:
        return "Silent", "failing"
    if loop.states and has_fault(db, loop.id):
        return "Failed", "failing"
    return "Up" if loop.kind == "probe" else "Active", "active"


def losses(db: Db, loop: Loop) -> str:
    """A warning of what would never be told if it were ended now."""
    snoozed = sum(alert.life == "snoozed" for alert in open_alerts_of(db, loop.id))
    counts = {"held event": count_undelivered(db, loop.id), "snoozed alert": snoozed}
    lost = " and ".join(plural(count, noun) for noun, count in counts.items() if count)
    return lost and f" {lost} of {loop.name} will be dropped, and never sent."


def watches(loop: Loop) -> str:
    """What it waits for. A filter that is more than simple comparisons is only mentioned."""
    source = "messages sent to its address" if loop.kind == "webhook" else loop.watching
    if loop.kind == "page" and (each := loop.options.get("each")):
        source = f"new {ITEMS.get(each, 'items').lower()} on {loop.source}"
    plain = replace(
        loop,
        watching=re.sub(r"https?://(www\.)?", "", source),
        lasting=loop.lasting and spell_duration(loop.lasting),
        silence=None if loop.repeats_silence else loop.silence,
    )
    words = condition(plain, exact=False)
    if (loop.name, loop.kind, words) == (
        BUILT_IN["name"],
        BUILT_IN["kind"],
        source,
    ) and not loop.silence:
        return _EXAMPLE
    brief, wanted = filters.in_brief(loop.when), loop.when and reasons.wanted(loop.when)
    if brief == "filtered" or reasons.UNWORDED not in wanted:
        words = words.replace(f"({brief})", f"if {wanted}")
    if not loop.repeats_silence:
        return words
    due = loop.silence_words or f"at least every {spell_duration(loop.silence or '')}"
    late = f" (or {spell_duration(loop.grace)} late)" if loop.grace else ""
    return f"{words}, expected {due}{late}"


def reason(event: Json) -> str:
    """Why an event stands as it does, as Why words it."""
    parts = {name: event[name] for name in (*filters.TEXTS, "time", "data")}
    parts["key"] = parts["key"] or ""
    return reasons.in_words(event["reason"], Event(loop=0, **parts))


def with_labels(advice: str) -> str:
    """Advice about a page's options, by what the Loop's form calls them."""
    for pattern, words in _LABELLED.items():
        advice = re.sub(pattern, words, advice)
    return advice


def number(value: float) -> str:
    return f"{value:,.12g}"


def percent(share: float | None) -> str:
    """Rounded down, so that only a flawless time reads as 100%."""
    return "–" if share is None else f"{math.floor(round(share * 10_000, 6)) / 100:g}%"


def fields(data: object, path: str = "") -> list[tuple[str, str]]:
    """Each value in nested data, with the way to it. Empty ones are left out."""
    if data in (None, "", [], {}):
        return []
    if not isinstance(data, dict | list):
        return [(path, data if isinstance(data, str) else json.dumps(data))]
    parts = data.items() if isinstance(data, dict) else enumerate(data, 1)
    return [
        field
        for key, part in parts
        for field in fields(part, f"{path} › {key}" if path else str(key))
    ]
