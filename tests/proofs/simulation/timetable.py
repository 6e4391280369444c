"""The world's own account of what is due when: a cron Loop and one-off reminders.

A tick of the cron Loop is a time on the owner's wall, and the same one wherever the owner is.
"""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tests.support.clock import VirtualClock

CRON, PERIOD = "30 2-23/6 * * *", timedelta(hours=6)
A_TICK = datetime.fromisoformat("2027-01-01 02:30")
# A life begins just before a night on which 02:30 is skipped, or comes twice.
BIRTHS = (
    ("Pacific/Auckland", datetime(2027, 4, 2, 9, tzinfo=UTC)),
    ("Europe/Berlin", datetime(2027, 3, 26, 9, tzinfo=UTC)),
    ("Europe/Berlin", datetime(2027, 10, 29, 9, tzinfo=UTC)),
    ("America/New_York", datetime(2027, 3, 12, 9, tzinfo=UTC)),
)
ZONES = ("Pacific/Auckland", "Europe/Berlin", "America/New_York", "Asia/Kolkata")


class Clock(VirtualClock):
    def __init__(self, start):
        super().__init__(start)
        self.latest = self.time  # the furthest that it has been
        self.watchers = []  # called just before it moves

    def set(self, time):
        for watcher in self.watchers:
            watcher()
        self.latest = max(self.latest, time)
        super().set(time)


class Occurrence(NamedTuple):
    due: datetime
    grace: timedelta | None  # once it is later than this, it may be missed


class Timetable:
    def __init__(self, world, clock, zone):
        self.world, self.require, self.clock = world, world.require, clock
        self.awaited, self.unsure = {}, set()  # reminders
        self.fired, self.missed = set(), set()  # reminders and ticks
        self.zone = ZoneInfo(zone)
        # Since the daemon was last at rest: where the owner has been, and the furthest time.
        self.zones, self.peak = {self.zone}, clock.time
        # Ticks up to these may stay missed: the owner left them behind, or the clock stopped short.
        self.travelled = self.reset = _wall(clock.time, self.zone)
        self.next_tick, self.setbacks = _tick_before(self.reset) + PERIOD, 0
        clock.watchers.append(self._note_the_peak)

    def travel(self, zone):
        self.zone = ZoneInfo(zone)
        self.zones.add(self.zone)

    def stored(self, events):
        """Strike off what the daemon has recorded since it was last at rest."""
        self._note_the_peak()
        for event in events:
            missed = event.state == "recorded"
            which = _tick_of(event) if event.title == "tick" else event.title
            self.require("fired twice", which not in self.fired, f"{which} came twice")
            (self._tick if event.title == "tick" else self._reminder)(which, event, missed)
            self.world.counts["occurrence missed" if missed else "occurrence fired"] += 1
            self.world.counts["occurrence made up for"] += which in self.missed and not missed
            (self.missed if missed else self.fired).add(which)
        if len(self.zones) > 1:
            furthest = (_wall(self.clock.latest, zone) for zone in self.zones)
            self.travelled = max(self.travelled, *furthest)
        self.zones, self.peak = {self.zone}, self.clock.time

    def nothing_is_overdue(self):
        now, off = self.clock.time, self.world.off.keys()
        for title, (due, _) in self.awaited.items():
            fine = off & {"agent", f"loops/{title}"} or due > now or title in self.unsure
            self.require("unrecorded", fine, f"{title} has neither fired nor been missed")
        if off & {"agent", "loops/tick"}:
            return
        while _moment(tick := self.next_tick, self.zone) <= now:
            fine = tick in self.fired or tick in self.missed
            self.require("unrecorded", fine, f"{tick} has neither fired nor been missed")
            self.next_tick += PERIOD
        wall = _wall(now, self.zone)
        if self.setbacks != self.clock.setbacks:
            self.setbacks, self.reset = self.clock.setbacks, wall
        last = _tick_before(wall)
        fine = last in self.fired or last <= max(self.travelled, self.reset)
        self.require("skipped", fine, f"{last} has come, and has not fired")

    def _reminder(self, title, event, missed):
        due, grace = self.awaited.pop(title, (None, None))
        timely = due == event.time <= self.peak
        self.require("fired early", timely, f"{title} is not due at {self.peak}")
        excused = timely and grace and due + grace <= self.peak
        self.require("missed", excused or not missed, f"{title} was {event.reason}")

    def _tick(self, tick, event, missed):
        timely = any(_moment(tick, zone) == event.time <= self.peak for zone in self.zones)
        self.require("fired early", timely, f"{tick} is not due at {event.time}, by {self.peak}")
        self.require("missed", self._has_come(tick + PERIOD) or not missed, f"{tick} was missed")
        is_odd = len({tick.replace(tzinfo=self.zone, fold=n).utcoffset() for n in (0, 1)}) > 1
        self.world.counts["occurrence as summer time turns"] += is_odd
        if "all others" in event.reason:  # one record stands for those up to the latest
            self.world.counts["long absence"] += 1
            while self._has_come((tick := tick + PERIOD) + PERIOD):
                self.missed.add(tick)

    def _has_come(self, tick):
        return any(_moment(tick, zone) <= self.peak for zone in self.zones)

    def _note_the_peak(self):
        self.peak = max(self.peak, self.clock.time)


def name_of(event):
    """A tick that was missed may yet fire, if the clock is set back."""
    if event.title != "tick":
        return event.title
    return f"tick@{_tick_of(event)}{f' missed, {event.id}' * (event.state == 'recorded')}"


def _tick_of(event):
    return _tick_before(datetime.fromisoformat(event.data["due"]).replace(tzinfo=None))


def _tick_before(wall):
    return wall - (wall - A_TICK) % PERIOD


def _wall(moment, zone):
    return moment.astimezone(zone).replace(tzinfo=None)


def _moment(tick, zone):
    """In the first pass of a repeated hour, and for a skipped one, as the clocks jump."""
    moment = tick.replace(tzinfo=zone).astimezone(UTC)
    return moment if _wall(moment, zone) == tick else moment - timedelta(minutes=tick.minute)
