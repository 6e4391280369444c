"""The alert that a Loop would send, and the refusal of one that could never send any."""

import asyncio
import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from agentd import plugins
from agentd.core.errors import AgentdError, Invalid, NotFound, Refused, TooLarge, Transient
from agentd.core.kinds import Choice, Found, Item
from agentd.core.settings import Settings
from agentd.devices import sharing
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.support.text import one_line, texts_in
from agentd.support.units import parse_duration, parse_rate, show_duration
from agentd.tools import unattended
from agentd.tools.scope import Scope
from agentd.watch import alerts, intake, silence, sources
from agentd.watch.conditions import matching, readings
from agentd.watch.doing import calls
from agentd.watch.event_queries import latest_events
from agentd.watch.previewing import made_up, mistakes
from agentd.watch.rows import Event, Loop
from agentd.watch.spec import parse_count

NOTE, GIST = "Sample", "Sample in short"  # in the journal
MOST_TRIED, MOST_DATES = 200, 3
DEADLINE = 20  # seconds, for a look that only illustrates
# A change of any other field leaves what fires, and what is said, as it was.
BEARING = frozenset(("when", "mentions", "open", "ask", "say", "do", "lasting", "clears"))
_PLAIN_NOTE = re.compile(
    r"[^(]*(\((if the judge says yes|as things are now"
    r"|from an (earlier event|item that (is there now|matches already[^)]*)))\))?"
)
_MADE_UP = "This example is made up, not a real item. "
_UNTRIED = "No item that passes its filter is known yet."
_TOO_OLD = ", and so will not fire"
_KEY_IN_QUERY = re.compile(
    r"(?i)[?&]([\w-]{0,30}(?:key|token|secret|passw(?:or)?d|auth|signature|appid))=[^&#]{8}"
)


class Sample(NamedTuple):
    alert: str  # nothing if the Loop only records, or sends a briefing
    note: str  # where it comes from
    dates: list[datetime]  # at which it will next fire, where those are known
    choices: Sequence[Choice] = ()
    warning: str = ""
    holds: bool = False  # the condition is true of the present reading, which is no news

    @property
    def has_caveat(self) -> bool:
        """Its note says more than where it comes from."""
        return not _PLAIN_NOTE.fullmatch(self.note)

    @property
    def is_made_up(self) -> bool:
        return _MADE_UP in self.note

    @property
    def doubt(self) -> list[str]:
        lead = "The value is a guess. If it is wrong, set the option for the right one:"
        guess = [lead, *map(_offer, self.choices)] if self.choices else []
        return [*guess, *filter(None, [self.warning])]

    def gist(self, about: str | None) -> str:
        """For a receipt's one line: how the alert begins, and whatever may keep it from coming."""
        first, _, rest = self.alert.strip().partition("\n")
        quoted = rest if first == about and rest else first  # its `about` alone is no example
        said = first and f'{self.note}: "{one_line(quoted, 160)}".'
        if first == about and self.note.startswith(_UNTRIED):
            said = _UNTRIED
        elif first == about and not self.has_caveat:
            said = "What matches already will not fire." if _TOO_OLD in self.note else ""
        guess = "The value is a guess; the details list the others." if self.choices else ""
        return " ".join(filter(None, [said, guess, self.warning]))

    def lines(self, settings: Settings) -> list[str]:
        """For a receipt, whose first line names the next date already."""
        dates = "; ".join(map(settings.local, self.dates[1:]))
        alert = self.alert and f"{self.note}:\n{self.alert}"
        lines = (dates and f"After that: {dates}.", alert, "\n".join(self.doubt))
        return [*filter(None, lines)]


def choices_in(items: Sequence[Item]) -> Sequence[Choice]:
    return items[0].choices if items else ()


def _offer(choice: Choice) -> str:
    options = " ".join(f"{name}={value}" for name, value in choice.options.items())
    return one_line(f'"{choice.words}": {options}', 400)


async def holdings(runtime: Runtime, loop: Loop, first: Found | AgentdError | None) -> list[Item]:
    """What its source holds now, as far as that can be told. `first` is a check just made."""
    if isinstance(first, AgentdError):
        return []
    if first and (first.items or not plugins.is_punctual(loop.kind, loop.options)):
        return [*first.items]
    if (reading := readings.as_item(loop)) and reading.unchanged is not None:
        return [reading]
    if plugins.traits(loop.kind).punctual and not plugins.is_punctual(loop.kind, loop.options):
        return []  # a look shows a calendar's appointments, and not its changes
    with contextlib.suppress(AgentdError, TimeoutError):
        async with asyncio.timeout(DEADLINE):
            return [*await sources.look(runtime, loop)]
    return []


async def vet(runtime: Runtime, loop: Loop, items: Sequence[Item]) -> None:
    """Raise unless its filter can be true of `items`, and its templates and calls can work."""
    events, example = _events(runtime, loop, items), _example(runtime, loop)
    try:
        mistakes.refuse(runtime.db, loop, events, example)
    except Invalid as error:
        offers = "; ".join(map(_offer, choices_in(items)))
        raise Invalid(f"{error} The page shows {offers}") if offers else error from None
    if loop.has_state and not (loop.is_choosy or loop.hook or (example and example.fault)):
        field = "lasting" if loop.lasting else "clears"
        raise Invalid(f"{field}: nothing would ever end the state; add `mentions` or `when`")
    if not (loop.say or loop.do):
        return
    # Where no item says what there will be, a missing value is no mistake. Nor has silence any.
    # The example of a message cannot know what its `value` will hold.
    telling = [example] if example and "value" not in example.data else []
    known = [] if loop.silence else [*events[:5], *telling]
    errors: list[AgentdError] = []
    for event in known or [example or _blank(runtime, loop)]:
        try:
            await _try_out(runtime, loop, _fired(loop, event), lenient=not known)
        except Invalid as error:
            errors.append(error)
        else:
            return
    raise errors[0]


async def _try_out(runtime: Runtime, loop: Loop, event: Event, lenient: bool) -> None:
    settings = runtime.settings
    with _naming("say"):
        if loop.say:
            alerts.said(settings, loop, [event], 1, lenient)
    for index, step in enumerate(loop.do):
        with _naming(f"do.{index}"):
            tool = calls.parsed(settings, loop, step, event, lenient)
            # Its mail may be made up, and a file to read may not be there yet.
            fields = type(tool).model_fields
            later = {n: fields[n] for n, how in tool.fills.items() if how in ("forward", "file")}
            for path in texts_in([getattr(tool, n) for n in later if tool.fills[n] == "file"]):
                if path.startswith(("/", "~")):
                    sharing.require(runtime, sharing.LOCAL, path, "read")
            if "handle" in tool.fills.values():
                device = getattr(tool, "device", sharing.LOCAL)
                for folder in (getattr(tool, n) for n, how in tool.fills.items() if how == "path"):
                    if str(folder).startswith(("/", "~")):
                        sharing.require(runtime, device, folder, "write")
                continue
            tool = tool.model_copy(update={name: field.default for name, field in later.items()})
            services = runtime.services(unattended.fixed_hosts(type(tool), step["arguments"]))
            run = Run(task=None, loop=loop.id or -1, role="do", wake="")
            with contextlib.suppress(Transient):  # its target may be away just now
                await tool.assess(Scope(services, "", runtime, run, None))


@contextlib.contextmanager
def _naming(field: str) -> Iterator[None]:
    try:
        yield
    except (Invalid, NotFound, Refused, TooLarge) as error:
        raise Invalid(f"{field}: {error}") from None


def of(runtime: Runtime, loop: Loop, items: Sequence[Item], judged: Sequence[Event] = ()) -> Sample:
    """`judged` are events from a preview, whose links and question have been tried too."""
    now, is_timed = runtime.now(), plugins.is_punctual(loop.kind, loop.options)
    events = _events(runtime, loop, items)
    matches = [e for e in events if matching.test(runtime.db, loop, e).result == "match"]
    coming = sorted(e.time for e in matches if e.time >= now) if is_timed else []
    dates = coming[:MOST_DATES]
    holds = bool((loop.when or loop.mentions) and not loop.lasting and _is_reading(matches))
    if loop.then == "brief" or (loop.then == "record" and not loop.silence):
        return Sample("", "", dates, choices_in(items), _warning(runtime, loop), holds)
    source: str | None
    if loop.then == "record":
        event, source, is_real = silence.alert(runtime.db, loop, now), "", True
    elif loop.ask or loop.open:
        event, source, is_real = _pick(runtime, loop, events, [e for e in judged if passed(e)])
    else:
        event, source, is_real = _pick(runtime, loop, events, matches)
    most = parse_count(loop.count or 1)[0] if loop.then != "record" else 1
    batch = [_fired(loop, event)] * min(most, alerts.LISTED)
    alert = alerts.text(alerts.message(runtime.settings, loop, batch, most, lenient=True))
    note = ("" if is_real else _MADE_UP) + (
        "Its Task would get" if loop.wakes_task else "It would say"
    )
    note = f"{_UNTRIED} {note}" if source is None else note + source
    rate = parse_rate(loop.wakes)
    if any(b - a < rate.per for a, b in zip(coming, coming[rate.most :], strict=False)):
        note += f" (but no more than {loop.wakes}, unless you raise `wakes`)"
    return Sample(alert, note, dates, choices_in(items), _warning(runtime, loop), holds)


def _is_reading(events: Sequence[Event]) -> bool:
    return any(isinstance(e.data, dict) and "new" in e.data for e in events[:1])


def blind_spot(runtime: Runtime, loop: Loop) -> str:
    return sources.kind_of(loop).blind_spot(sources.context_of(runtime, loop))


def _warning(runtime: Runtime, loop: Loop) -> str:
    return " ".join(
        filter(None, [_exposed_key(loop), *calls.doubts(loop), blind_spot(runtime, loop)])
    )


def _exposed_key(loop: Loop) -> str:
    if not (loop.source.lower().startswith("http") and (key := _KEY_IN_QUERY.search(loop.source))):
        return ""
    return (
        f"`{key[1]}` in the address looks like a key, and will show in alerts, exports and "
        "requests to the model. If the service takes it as a header, move it to `headers`."
    )


def passed(event: Event) -> bool:
    return event.state in ("pending", "recorded") and not event.unjudged


def _pick(
    runtime: Runtime, loop: Loop, events: list[Event], matches: list[Event]
) -> tuple[Event, str | None, bool]:
    """The event to show, words for where it comes from, and whether it is real.

    The words are None if the event would not pass the filter.
    """
    db, is_choosy = runtime.db, loop.is_choosy
    is_reading = _is_reading(events)
    if matches and plugins.is_punctual(loop.kind, loop.options):
        return min(matches, key=lambda event: abs(event.time - runtime.now())), "", True
    if matches and (is_choosy or not is_reading):
        there = "that matches already" if is_choosy else "that is there now"
        there += _TOO_OLD * (is_choosy and not loop.lasting)
        source = " (as things are now)" if is_reading else f" (from an item {there})"
        return matches[-1], source, True
    stored = latest_events(db, loop.id, 20) if loop.id and not events else []
    for event in stored:
        if not loop.ask and matching.test(db, loop, event).result == "match":
            return event, " (from an earlier event)", True
    example = _example(runtime, loop)
    base = next(filter(None, [*events[-1:], *stored[:1], example]), None) or _blank(runtime, loop)
    # A real item's title and link would pass for a match, and a source that is well shows nothing
    # of a failure. Only a value is better made up from the real one.
    if example and (example.fault or not made_up.value_key(example)):
        base = example
    if made := made_up.crossing(db, loop, base):
        caveats = ["if the judge says yes" * bool(loop.ask)]
        caveats += [] if example else [mistakes.absent(loop, events)]
        words = ", ".join(filter(None, caveats))
        return made, words and f" ({words})", False
    return base, None, False


def _events(runtime: Runtime, loop: Loop, items: Sequence[Item]) -> list[Event]:
    """Of the real items. A source that is well does not match as a failure would."""
    wanted = (i for i in items[:MOST_TRIED] if not (i.skip or (i.fault is False and not loop.when)))
    return [intake.with_history(runtime.db, loop, item, runtime.now()) for item in wanted]


def _example(runtime: Runtime, loop: Loop) -> Event | None:
    item = sources.kind_of(loop).example(sources.context_of(runtime, loop))
    return intake.with_history(runtime.db, loop, item, runtime.now()) if item else None


def _blank(runtime: Runtime, loop: Loop) -> Event:
    return intake.event_of(loop, Item([], title="An example"), runtime.now())


def _fired(loop: Loop, event: Event) -> Event:
    lasted = loop.lasting and f"for {show_duration(parse_duration(loop.lasting))}"
    return replace(event, fired=event.time, note=lasted or "")
