"""The message that a Loop sends for its events: its `say`, or else what its kind makes of them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from agentd import plugins
from agentd.core.errors import AgentdError, Invalid
from agentd.core.kinds import Item, Kind
from agentd.core.messages import Fact, Message
from agentd.core.settings import Settings
from agentd.messaging import phone
from agentd.support.text import clip, one_line, plural, printable, texts_in
from agentd.tasks.waits import condition
from agentd.watch.conditions import filters
from agentd.watch.previewing import naming
from agentd.watch.rows import SILENCE, Event, Loop
from agentd.watch.spec import Do
from agentd.watch.values.times import localised

log = logging.getLogger(__name__)
LISTED = 10
MOST_SAID = 100  # events that a template is given
MOST_FACTS = 5
LONGEST, LONGEST_TITLE, LONGEST_TEXT, LONGEST_DETAILS = 4000, 200, 400, 3000
FIELDS = ("title", "text", "url", "author", "key", "time", "data", "note", "cleared")
_LINK = re.compile(r"(?i)https?://\S+")
_STEPS = {"http_request": "call a web address", "publish": "publish by MQTT"}  # others are plain


def message(
    settings: Settings, loop: Loop, events: Sequence[Event], count: int, lenient: bool = False
) -> Message:
    """`events` are some of `count`. A template that fails must not cost the alert."""
    usual = _of_one(loop, events[0]) if count == 1 else _of_many(loop, events, count)
    if not plugins.traits(loop.kind).told_by_title:  # it tells of data, and quotes no prose
        title, plain = (localised(settings, each) for each in (usual.title, usual.plain))
        usual = replace(usual, title=title, plain=plain)
    facts = [Fact(name, localised(settings, value)) for name, value in usual.facts]
    usual = replace(usual, facts=facts)
    if loop.do and any(event.fired for event in events):  # it is written before the calls end
        steps = ", then ".join(map(_step, loop.do))
        usual = with_line(usual, f"Started by agentd itself: {steps}.")
    try:
        words = said(settings, loop, events, count, lenient) if loop.say else ""
    except AgentdError as error:
        return usual if lenient else with_line(usual, f"(Its own text failed: {error}.)")
    if not words:
        return usual
    return Message(plain=words, link=usual.link * (not _LINK.search(words)), details=usual.details)


def text(alert: Message) -> str:
    """A `say`, which has no title, is the whole text. Its link is for the channel to show."""
    return alert.text if alert.title else alert.plain


def with_line(alert: Message, line: str) -> Message:
    return replace(alert, plain=_lines(alert.plain, line))


def _step(step: Do) -> str:
    """With no URL, path or command, which may hold a secret: a guest may get the alert."""
    given = step["arguments"]
    words = _STEPS.get(step["tool"]) or step["tool"].replace("_", " ")
    if step["tool"] == "send_email" and "forward" in given:
        words = "forward the mail"
    how = f" ({given['action']})" if "action" in given else ""
    to = ", ".join(texts_in(given.get("to")))
    return one_line(f"{words}{how}{to and ' to '}{to}")


def _of_one(loop: Loop, event: Event) -> Message:
    told = _told(loop, event)
    facts = [*told.facts]
    if loop.ask and not loop.about:
        facts.append(Fact("You asked", one_line(loop.ask)))
    if event.why and event.fired:
        facts.append(Fact("Why", event.why))
    what = "" if told.title in (loop.name, loop.about) else told.title
    # The `about` of a silence may name what should happen, or that it did not.
    is_aside = (
        loop.about and loop.silence and (event.fault or event.note or event.subject == SILENCE)
    )
    if is_aside:
        facts.append(Fact("About", loop.about or ""))
    if loop.say and not loop.about and event.note and not event.fired:
        title, what = f"All clear: {loop.name}", _lines(event.note.capitalize(), what)
    elif loop.kind == "schedule" and not loop.about and naming.only_repeats(loop.name, what):
        title, what = headline(event, what), ""
    elif is_aside or not loop.about:
        title, what = ": ".join(filter(None, [loop.name, headline(event, what)])), ""
    elif event.note and not event.fired:
        title = f"All clear: {loop.name}"
        was = f"{event.note.capitalize()}. It was: {loop.about}"
        what = _lines(was, headline(replace(event, note=""), what))
    else:
        title, what = loop.about, headline(event, what)
    plain = _lines(what, told.plain)
    return Message(title, "", plain, facts, told.link, _details(loop, told.details))


def _of_many(loop: Loop, events: Sequence[Event], count: int) -> Message:
    before, shown, after = _listed(loop, events, count)
    told = [_told(loop, event) for event in shown]
    link = told[0].link if len({each.link for each in told}) == 1 else ""
    lines = (
        f"{number}. {_line(loop, event, each)} {'' if link else each.link}".rstrip()
        for number, (event, each) in enumerate(zip(shown, told, strict=True), 1)
    )
    title = f"{loop.name}: {plural(count, 'new event')}"
    if loop.about:  # which must not come first, since the last of them may say that it is over
        title = f"{plural(count, 'update')}: {loop.about}"
    raw = (f"{n}. {clip(each.details, 250)}" for n, each in enumerate(told, 1) if each.details)
    plain, details = _lines(before, *lines, after), _details(loop, _lines(*raw))
    return Message(title, plain=plain, link=link, details=details)


def _line(loop: Loop, event: Event, told: Message) -> str:
    is_enough = told.title and plugins.traits(loop.kind).told_by_title
    more = "" if is_enough else _in_a_line(told)
    line = ": ".join(filter(None, [headline(event, told.title), more])) or "(no title)"
    return f"{line} — {event.why}" if event.why and event.fired else line


def _in_a_line(told: Message) -> str:
    facts = ", ".join(f"{name}: {value}" for name, value in told.facts)
    return one_line("; ".join(filter(None, [*told.plain.splitlines(), facts])))


def _details(loop: Loop, raw: str) -> str:
    return clip(f"Loop {loop.name} waits for {condition(loop)}\n\n{raw}".strip(), LONGEST_DETAILS)


def _told(loop: Loop, event: Event) -> Message:
    """One event in its kind's words, cut to what a phone can show, and with nothing twice."""
    told = _worded(loop, event)
    title, whole = one_line(told.title, LONGEST_TITLE), _lines(told.body, told.plain)
    lines = [line.rstrip() for line in printable(whole[: LONGEST * 2]).splitlines() if line.strip()]
    first = one_line(lines[0], LONGEST) if lines else ""
    if lines and title.casefold() == f"{loop.name} changed".casefold():
        title = ""
    elif not loop.about and title.casefold().startswith(f"{loop.name}: ".casefold()):
        title = title.partition(": ")[2]  # the alert begins with that name already
    elif loop.kind == "page" and loop.about:  # which may be the page's own title
        title = title.removeprefix(f"{loop.about}: ")
    if first == title or title.endswith(f": {first}"):
        del lines[:1]
    elif title.endswith("…") and first.startswith(title[:-1]):
        title = ""
    elif not title and len(first) <= LONGEST_TITLE:
        title, lines = first, lines[1:]
    words = _lines(*lines)
    plain = clip(words, LONGEST if plugins.is_punctual(loop.kind, loop.options) else LONGEST_TEXT)
    is_cut = plain != words or len(told.title) > LONGEST_TITLE
    return Message(
        title,
        plain=plain,
        facts=_foremost(loop, told.facts),
        link=told.link if _LINK.fullmatch(told.link) else "",
        details=printable(told.details[:LONGEST]) or (_lines(event.title, event.text) * is_cut),
    )


def _worded(loop: Loop, event: Event) -> Message:
    lead, title, data = "", event.title, event.data
    if event.subject == SILENCE and isinstance(event.data, dict) and "silent" in event.data:
        if event.data["silent"]:  # its first line says what the details do
            why = phone.fitted(Message(plain=title))
            return Message(why.plain, plain=event.text.partition("\n")[2], details=why.details)
        lead, _, title = title.partition(": ")  # what came, after what that means for the silence
        data = {name: value for name, value in data.items() if name != "silent"}
    item = Item([], title, event.text, event.url, event.author, event.time, data)
    try:
        told = plugins.traits(loop.kind).as_message(item)
    except Exception:  # a plug-in's fault must not cost the alert
        log.exception("the kind %s cannot word an event", loop.kind)
        told = Kind.as_message(item)
    if lead and not (data or told.plain or told.title in title):  # a bare call has nothing to add
        told = replace(told, title="")
    if lead and not told.title:
        first, _, rest = told.plain.partition("\n")
        told = replace(told, title=first, plain=rest)
    return replace(told, title=": ".join(filter(None, [lead, told.title])))


def _foremost(loop: Loop, facts: Sequence[Fact]) -> list[Fact]:
    """Those that the filter names come first, since they are why it fired."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name).casefold()

    named = tuple(letters(str(path[-1])) for path in filters.paths(loop.when)) if facts else ()
    first = sorted(facts, key=lambda fact: not letters(fact.name).endswith(named))[:MOST_FACTS]
    return [Fact(one_line(name, 60), one_line(value, 120)) for name, value in first]


def gist(loop: Loop, event: Event) -> str:
    """What happened, in one line."""
    told = _told(loop, event)
    return told.title or _in_a_line(told) or "(no title)"


def in_brief(loop: Loop, event: Event) -> str:
    """Its gist, and of a value also how that changed."""
    told = _told(loop, event)
    if loop.reading and told.title and (more := _in_a_line(told)):
        return f"{told.title}{';' if '→' in told.title else ':'} {more}"
    return gist(loop, event)


def quoted(loop: Loop, event: Event) -> str:
    """For a sentence that names it to the owner."""
    return f'"{one_line(gist(loop, event), 80)}"'


def headline(event: Event, title: str) -> str:
    """`title`, with who it is from and how long it has held."""
    if event.note and not event.fired:
        title = _over(event, title)
    asides = ", ".join(filter(None, [event.author, event.note if event.fired else ""]))
    return f"{title} ({asides})" if title and asides else title or asides


def _over(event: Event, what: str) -> str:
    """The note comes first, since `what` alone may read like bad news."""
    return ": ".join(filter(None, [event.note.capitalize(), what]))


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def follows_state(loop: Loop, event: Event) -> bool:
    """Its last word is taken for how things stand."""
    is_a_state = event.fault or event.note or event.subject == SILENCE
    return bool(loop.reading or loop.has_state or is_a_state)


def _listed(loop: Loop, events: Sequence[Event], count: int) -> tuple[str, Sequence[Event], str]:
    """The first few, or of a value or a state the last few, between words for the others."""
    if count > LISTED and follows_state(loop, events[-1]):
        return f"({count - LISTED:,} earlier are left out)", events[-LISTED:], ""
    return "", events[:LISTED], _more(count - LISTED)


def _more(count: int) -> str:
    return f"and {count:,} more, on the Loop's page in the console" if count > 0 else ""


def holding(settings: Settings, loop: Loop, last: Event, until: datetime, task: str | None) -> str:
    why = "keeps changing" if follows_state(loop, last) else "keeps firing"
    held = f"its events for Task {task}" if task else "its alerts"
    latest = headline(last, gist(loop, last))
    then = "You will hear then how it stands." if follows_state(loop, last) else "None is lost."
    return (
        f"{loop.name} {why}, so {held} are held until {settings.local(until)}. "
        f"{'The Task gets all of them then.' if task else then}\nLatest: {latest}"
    )


def said(
    settings: Settings, loop: Loop, events: Sequence[Event], count: int, lenient: bool = False
) -> str:
    """Raises if the template fails. Nothing if it is not meant for these events."""
    from agentd.watch import templates

    def render(batch: Sequence[Event]) -> str:
        filled = templates.fill(loop.say or "", variables(settings, loop, batch), lenient)
        return clip(printable(filled.joined(templates.shown)).strip(), LONGEST)

    names = templates.names_in(loop.say or "")
    if "event.cleared" not in names and not all(event.fired for event in events):
        return ""  # "The door is open" must not announce that it has closed
    if "events" in names or loop.count:
        before, lines, after = "", [render(events)], _more(count - len(events))
    else:  # it speaks of one event, and the others would be lost
        before, shown, after = _listed(loop, events, count)
        lines = [render([event]) for event in shown]
    return clip("\n".join(filter(None, [before, *lines, after])), LONGEST) if any(lines) else ""


def check(field: str, template: str) -> None:
    """Raise `Invalid` for a mistake that shows without an event."""
    from agentd.watch import templates

    try:
        names = templates.names_in(template)
    except Invalid as error:
        raise Invalid(f"{field}: {error}") from None
    if unknown := names - templates.NAMES - {f"event.{name}" for name in (*FIELDS, "get")}:
        raise Invalid(f"{field}: there is no {min(unknown)}; an event has {', '.join(FIELDS)}")


def variables(settings: Settings, loop: Loop, events: Sequence[Event]) -> dict[str, Any]:
    def fields(event: Event) -> dict[str, Any]:
        own = {"time": event.time.astimezone(settings.zone), "cleared": not event.fired}
        return {name: getattr(event, name) for name in FIELDS if name not in own} | own

    shown = [*map(fields, events)]
    about = {"name": loop.name, "kind": loop.kind, "source": loop.source, "value": loop.value}
    return {"event": shown[-1], "events": shown, "loop": about}
