"""Events at set times. The host does the waiting; this works out what is due."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from pydantic import Field

from agentd.core.errors import Invalid
from agentd.core.fields import Duration, checked_by
from agentd.core.kinds import Checkpoint, Context, Found, Item, Kind
from agentd.core.messages import Message
from agentd.core.services import Services
from agentd.core.settings import parse_zone
from agentd.support.field_help import Rare
from agentd.support.units import parse_duration, show_duration, show_time

if TYPE_CHECKING:
    from agentd.support.schedules.reading import Timetable

MOST_MISSES = 20  # recorded one by one; any more share a record
LONGEST_TITLE = 200
ON_TIME = timedelta(minutes=1)


class Schedule(Kind):
    """Set times, in the owner's zone. source: English ("weekdays at 9am", "tomorrow 7:30",
    "in 20m"), cron or RRULE.

    Also: "every 30m from 9am to 5pm on weekdays", "last friday of the month at 16:00", "every day
    except sunday at 8am and 8pm", "every other thursday at 7pm starting 4 march until 1 july", an
    ISO time, "DTSTART:20270204T090000 RRULE:FREQ=WEEKLY;INTERVAL=2;COUNT=6".
    """

    every = None
    baseline = False
    punctual = True

    timezone: Rare[Annotated[str, checked_by(parse_zone)] | None] = Field(
        None, description="another IANA zone"
    )
    text: str = Field("", max_length=4000, description="the reminder's words")
    late: Rare[Duration | None] = Field(None, description="skip it if later than this")

    @classmethod
    async def recognise(cls, services: Services, source: str) -> int:
        from agentd.support.schedules.reading import read, resembles_one

        try:
            read(source, services.now(), services.settings.zone)
        except Invalid:
            return 20 if resembles_one(source) else 0
        return 100

    def vet(self, context: Context) -> str:
        from agentd.support.schedules.zones import split_zone

        now, table = context.services.now(), self._table(context)
        named = split_zone(context.source)[1] if "RRULE" not in context.source.upper() else None
        if named and self.timezone and named.key != self.timezone:
            raise Invalid(f"the source names {named.key} and `timezone` another zone; keep one")
        if table.first(now) < now:
            raise Invalid(f"that time has passed; it is now {show_time(now, self._zone(context))}")
        return table.stored

    def describe(self, context: Context) -> str:
        return self._table(context).words

    def example(self, context: Context) -> Item:
        now = context.services.now()
        due = self._table(context).trigger.get_next_fire_time(None, now)
        return self._item(context, due or now, now, "")

    @classmethod
    def as_message(cls, item: Item) -> Message:
        """A long reminder is the owner's own words, and is not cut to a title."""
        if len(item.title) <= LONGEST_TITLE:
            return super().as_message(item)
        return Message("Reminder", plain=f"{item.title}\n{item.text}")

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        from agentd.support.schedules.triggers import first_after, latest

        now, zone, table = context.services.now(), self._zone(context), self._table(context)
        trigger, cursor = table.trigger, _cursor(context, checkpoint, table, zone)
        items: list[Item] = []

        def unfired(due: datetime | None) -> datetime | None:
            """Once the clock is set back, times come round again. One that was missed may fire."""
            while due and any(map(context.seen, _keys(due, table, zone))):
                due = trigger.get_next_fire_time(due, due)
            return due

        def add(due: datetime, skip: str) -> None:
            missed = f"missed up to {cursor}" if len(items) == MOST_MISSES else "missed"
            keys = [f"{missed} {key}" if skip else key for key in _keys(due, table, zone)]
            items.append(replace(self._item(context, due, now, skip), keys=keys))

        due = unfired(first_after(trigger, cursor))
        if due and due <= now:
            cursor = latest(trigger, due, now)
            while due and due < cursor and len(items) <= MOST_MISSES:
                reason = "missed: a later occurrence was already due"
                if len(items) == MOST_MISSES:
                    reason = f"missed: this and all others before {show_time(cursor, zone)}"
                add(due, reason)
                due = unfired(trigger.get_next_fire_time(due, now))
            if unfired(cursor) == cursor:
                add(cursor, self._too_late(now - cursor))
            due = unfired(trigger.get_next_fire_time(cursor, now))
        after = cursor.astimezone(zone).isoformat()
        checkpoint = {"after": after, "zone": zone.key, "checked": now.isoformat()}
        return Found(items, checkpoint, again=due, ended="" if due else "its time has come")

    async def look(self, context: Context, query: str) -> Sequence[Item]:
        trigger, now = self._table(context).trigger, context.services.now()
        coming: list[Item] = []
        due = trigger.get_next_fire_time(None, now)
        while due and len(coming) < context.limit:
            coming.append(self._item(context, due, now, ""))
            due = trigger.get_next_fire_time(due, due)
        return coming

    def _zone(self, context: Context) -> ZoneInfo:
        return ZoneInfo(self.timezone or context.services.settings.timezone)

    def _table(self, context: Context) -> "Timetable":
        from agentd.support.schedules.reading import read

        return read(context.source, context.created, self._zone(context))

    def _too_late(self, delay: timedelta) -> str:
        if self.late and delay > max(parse_duration(self.late), timedelta(seconds=1)):
            return f"missed: {show_duration(delay)} late, and useless after {self.late}"
        return ""

    def _item(self, context: Context, due: datetime, now: datetime, skip: str) -> Item:
        zone, late = self._zone(context), now - due > ON_TIME
        local = due.astimezone(zone).isoformat(timespec="seconds")
        text = f"Due {show_time(due, zone)}"
        if late:
            text += f"; {show_duration(now - due)} late"
        return Item(
            keys=[local],
            title=self.text or context.name,
            text=text,
            time=due,
            data={"due": local, "late": late},
            skip=skip,
        )


def _keys(due: datetime, table: "Timetable", zone: ZoneInfo) -> list[str]:
    local = due.astimezone(zone)
    anywhere = f"{local:%F %T} pass {local.fold + 1}"
    return [local.isoformat(timespec="seconds"), *([anywhere] if table.follows_zone else [])]


def _cursor(
    context: Context, checkpoint: Checkpoint | None, table: "Timetable", zone: ZoneInfo
) -> datetime:
    """The moment up to which every occurrence has been dealt with."""
    now = context.services.now()
    if checkpoint is None:
        return min(context.created, now)
    after = datetime.fromisoformat(checkpoint["after"])
    if table.follows_zone and checkpoint["zone"] != zone.key:
        # Today's 08:30 is one occurrence wherever the owner is, so go by the wall clock.
        after = after.replace(tzinfo=zone)
    if "checked" in checkpoint and now < datetime.fromisoformat(checkpoint["checked"]):
        after = min(after, now)  # or a clock that was a year ahead would silence it for a year
    return after.astimezone(UTC)
