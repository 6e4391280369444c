"""The `calendar` kind: an event shortly before each appointment, or for each change."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError

from agentd.calendars.contract import CalendarKind, Calendars
from agentd.core.errors import AgentdError, Invalid
from agentd.core.fetching import Fetching
from agentd.core.fields import Duration
from agentd.core.kinds import Checkpoint, Context, Found, Item, Reach
from agentd.core.messages import Message
from agentd.core.services import Services
from agentd.support.confined import confined
from agentd.support.field_help import Rare
from agentd.support.text import plural
from agentd.support.units import parse_duration
from connectors.address import web_address
from connectors.calendars import changes, entries, occurrences
from connectors.calendars.agenda import DAY, agenda, midnight, parse_days, show_period
from connectors.calendars.changes import Change
from connectors.calendars.occurrences import Occurrence, Span
from connectors.snapshots import Snapshots

GRACE = timedelta(minutes=5)  # a reminder for the very start is never quite in time
LONGEST_BEFORE = timedelta(days=90)
PREVIEW = timedelta(days=30)
_LOST = "Moves and cancellations since the last check are unknown: the cache was emptied"


class Calendar(Fetching, CalendarKind):
    """An event shortly before each appointment. source: an account, ICS or CalDAV URL. data: start,
    end, all_day, location, attendees, categories.

    With `changes`, data also has change (added, moved or cancelled), old_start, repeats, today (it
    takes place today), count (entries in the calendar) and count_month (appointments this month).

    To read it, the query is a day or a range: "tomorrow", "friday", "2027-04-01..2027-04-07",
    "14d"; by default a week.
    """

    data_choices = {"change": ("added", "moved", "cancelled", "unknown")}
    inbound = True
    shortcuts = ("checked",)
    punctual = True

    before: Duration = Field("30m", description="lead time; default 30m")
    day_starts: Rare[str] = Field(
        "09:00",
        pattern=r"^([01]?[0-9]|2[0-3]):[0-5][0-9]$",
        description="HH:MM, for all-day events",
    )
    changes: bool = Field(
        False, description="instead, data.change: added, moved, cancelled; .count, .count_month"
    )

    @classmethod
    def accounts(cls) -> Calendars:
        from connectors.calendars.accounts import Accounts

        return Accounts()

    @classmethod
    def is_punctual(cls, options: Mapping[str, Any]) -> bool:
        with suppress(ValidationError):
            return not cls.model_validate(options).changes
        return True

    @classmethod
    async def recognise(cls, services: Services, source: str) -> int:
        from connectors.calendars.server import Server

        if source in services.settings.calendars:
            return 99  # a mail account of the same name comes first
        if re.match(r"(?i)\s*webcals?://", source):
            return 100
        try:
            return 95 if await Server(services, _address(source)).file() else 0
        except Invalid:  # other errors say why the address could not be read
            return 0

    async def recognise_with_options(self, services: Services, source: str) -> int:
        from connectors.calendars.server import Server

        with suppress(AgentdError):  # most addresses are no CalDAV, and say so in many ways
            if await Server(services, _address(source), self).collections():
                return 95
        return await super().recognise_with_options(services, source)

    def vet(self, context: Context) -> str:
        if parse_duration(self.before) > LONGEST_BEFORE:
            raise Invalid(f"`before` can be {LONGEST_BEFORE.days} days at most")
        if self.changes and self.model_fields_set & {"before", "day_starts"}:
            raise Invalid(
                "`before` and `day_starts` are for reminders; make a second Loop for those"
            )
        if context.source not in context.services.settings.calendars:
            return _address(context.source)
        if given := self.model_dump(exclude_defaults=True).keys() & Fetching.model_fields.keys():
            raise Invalid(f"an account has its own login; leave out `{min(given)}`")
        return context.source

    def example(self, context: Context) -> Item:
        zone, now = context.services.settings.zone, context.services.now()
        start = midnight(now.astimezone(zone).date() + DAY, zone) + timedelta(hours=10)
        end = start + timedelta(hours=1)
        one = Occurrence("example", start, end, False, "Meeting", "", "", "", "", [], [])
        return _change(Change("added", one), zone) if self.changes else _item(one, zone)

    @classmethod
    def as_message(cls, item: Item) -> Message:
        """The title says when."""
        return Message(item.title, plain=re.sub(r"\AWhen: .*", "", item.text), link=item.url)

    def describe(self, context: Context) -> str:
        if self.changes:
            return f"entries that are added, moved or cancelled in {context.source}"
        return f"appointments in {context.source}, {self.before} before each"

    def reach(self, context: Context) -> Reach:
        if context.source in context.services.settings.calendars:
            return Reach()
        return Reach(urls=[_address(context.source)])

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        if self.changes:
            return await self._changes(context, checkpoint or {})
        zone, began = context.services.settings.zone, context.services.now()
        today = began.astimezone(zone).date()
        ahead = parse_duration(self.before) + (PREVIEW if checkpoint is None else DAY)
        span, documents = await self._span(context, today, (began + ahead).astimezone(zone).date())
        checked = (checkpoint or {}).get("checked", 0)

        now, items, coming = context.services.now(), [], []
        moments, traces = [midnight(today + DAY, zone)], dict[str, str]()
        for one in span.occurrences:
            due, too_late = self._window(one, zone)
            if now < due:
                moments.append(due)
                coming.append(one)
            elif now < too_late:
                item = replace(_item(one, zone), announce=True)
                # It was written too late for its reminder, which so tells only of that write.
                if due.timestamp() <= checked and not context.seen(item.keys[0]):
                    traces = traces or await confined(
                        partial(entries.traces, documents, today, zone)
                    )
                    item = replace(item, trace=traces.get(one.uid, ""))
                items.append(item)
        if checkpoint is None:
            # For the preview. The host remembers these keys, so they differ from the real ones.
            items += [_item(one, zone, "coming ") for one in coming[: context.limit]]
        checkpoint = {"day": str(today), "checked": now.timestamp()}
        return Found(items, checkpoint, again=min(moments), current=agenda(span, today, zone))

    async def look(self, context: Context, query: str) -> Sequence[Item]:
        zone = context.services.settings.zone
        days = parse_days(query, context.services.now().astimezone(zone).date())
        span, _ = await self._span(context, *days)
        return [_item(one, zone) for one in span.occurrences]

    async def _changes(self, context: Context, checkpoint: Checkpoint) -> Found:
        zone, now = context.services.settings.zone, context.services.now()
        documents, snapshots = await self._documents(context), Snapshots(context, "calendars")
        committed = checkpoint.get("snapshot")
        old = await asyncio.to_thread(snapshots.load, committed) if committed else None
        digest = await asyncio.to_thread(changes.digest, documents, now, zone)
        if old and digest == checkpoint["read"]:
            return Found([], checkpoint)
        work = partial(changes.since, old, documents, now, zone, occurrences.SECONDS_FOR_A_RULE)
        news = await confined(work, advice="watch a smaller calendar")

        told = news.changes
        known = [f"entry {change.one.uid}" for change in told if change.what == "added"]
        if not committed:  # for the preview
            told = sorted(told, key=lambda change: abs(change.one.start - now))[: context.limit]
        elif not old:
            told = [change for change in told if not context.seen(f"entry {change.one.uid}")]
        items = [_change(change, ZoneInfo(news.zone)) for change in told]
        if committed and not old:
            items.append(replace(self.example(context), title=_LOST, text=""))
            items[-1].data.update(change="unknown", count=news.count, count_month=news.count_month)
        # An entry may move to and fro, so each check has keys of its own.
        turn = checkpoint.get("turn", 0) + 1
        mark = f"{context.created.timestamp():.0f}.{turn}"
        snapshot = await asyncio.to_thread(snapshots.save, news.snapshot, committed)
        return Found(
            [replace(item, keys=[f"{mark}.{n} {item.keys[0]}"]) for n, item in enumerate(items)],
            {"snapshot": snapshot, "read": "" if news.in_doubt else digest, "turn": turn},
            known,
            current=f"{plural(news.count_month, 'appointment')} this month, "
            f"{news.count:,} {'entry' if news.count == 1 else 'entries'} in the calendar"
            + f"; cannot be read: {', '.join(news.unreadable[:5])}"
            * bool(news.unreadable),
        )

    async def _documents(
        self, context: Context, span: tuple[datetime, datetime] | None = None
    ) -> list[str]:
        from connectors.calendars.reading import server
        from connectors.calendars.server import Server

        if "://" not in context.source:
            return await server(context.services, context.source).documents(span)
        return await Server(context.services, context.source, self).documents(span)

    async def _span(self, context: Context, first: date, last: date) -> tuple[Span, list[str]]:
        """With the documents that it is from."""
        zone = context.services.settings.zone
        start, end = midnight(first, zone), midnight(last + DAY, zone)
        documents = await self._documents(context, (start, end))
        seconds = occurrences.SECONDS_FOR_A_RULE
        work = partial(occurrences.between, documents, start, end, zone, seconds)
        return await confined(work, advice="watch a smaller calendar"), documents

    def _window(self, one: Occurrence, zone: ZoneInfo) -> tuple[datetime, datetime]:
        """When the reminder is due, and when it is of no more use."""
        before = parse_duration(self.before)
        if not one.all_day:
            return one.start - before, max(one.start, one.start - before + GRACE)
        day = one.start.astimezone(zone).date()
        start = datetime.combine(day, time.fromisoformat(self.day_starts.zfill(5)), zone)
        return start.astimezone(UTC) - before, midnight(day + DAY, zone)


def _address(source: str) -> str:
    url = re.sub(r"(?i)^\s*webcals?://", "https://", source)
    return web_address(url, "https://example.org/calendar.ics")


def _item(one: Occurrence, zone: ZoneInfo, prefix: str = "") -> Item:
    start, end = one.start.astimezone(zone), one.end.astimezone(zone)
    # With the start in the key, an occurrence that is moved gets a reminder for its new time.
    when = start.date() if one.all_day else one.start
    period = show_period(one, zone)
    facts = {"When": period, "Where": one.location, "With": ", ".join(one.attendees)}
    facts["Categories"] = ", ".join(one.categories)
    lines = [f"{name}: {fact}" for name, fact in facts.items() if fact]
    return Item(
        keys=[f"{prefix}{when.isoformat()} {one.uid}"],
        title=f"{one.title}, {period}",
        text="\n".join([*lines, one.description]).strip(),
        url=one.url,
        author=one.organizer,
        time=one.start,
        data={
            "start": start.isoformat(),
            "end": end.isoformat(),
            "all_day": one.all_day,
            "location": one.location,
            "attendees": one.attendees,
            "categories": one.categories,
            "uid": one.uid,
        },
    )


def _change(change: Change, zone: ZoneInfo) -> Item:
    item, was = _item(change.one, zone), change.was
    title = f"{change.what.capitalize()}: {item.title}"
    if change.note:
        title += f" ({change.note})"
    if was and (was.start, was.end) != (change.one.start, change.one.end):
        title += f"; it was {show_period(was, zone)}"
    more = {
        "change": change.what,
        "old_start": was.start.astimezone(zone).isoformat() if was else "",
        "repeats": change.repeats,
        "today": change.today,
        "count": change.count,
        "count_month": change.count_month,
    }
    item = replace(item, trace=change.trace, trace_before=change.trace_before)
    return replace(item, title=title, time=None, data=item.data | more)
