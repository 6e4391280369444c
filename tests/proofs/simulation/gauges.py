"""Webhook Loops with random conditions, and the world's own account of what each must say and do.

The account follows the manual, and reads none of the daemon's memory. A crash, a pause or a jump of
the clock leaves open when a reading was taken in, or whether a time was noticed. So the account
keeps every memory that the Loop may have, and what the owner hears must fit one of them.
"""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from agentd.watch.rows import Loop

LAMP = "lamp.example"
READING = re.compile(r"(?:high|low)-\d+")
SAY = "{% for event in events %}{{ 'over' if event.cleared else 'fired' }}:{{ event.title }} "
SAY += "{% endfor %}"


class Memory(NamedTuple):
    last: str = ""  # the reading that it took in
    since: datetime | None = None  # it has been high
    waiting: str = ""  # the latest high reading, until that has lasted
    owes_end: bool = False
    counted: tuple = ()  # of (reading, time)
    firings: int = 0
    said: frozenset = frozenset()


def set_back(m, now):
    """A span that seems to begin in the future begins anew."""
    counted = tuple((reading, time and min(time, now)) for reading, time in m.counted)
    return m._replace(since=m.since and min(m.since, now), counted=counted)


class Gauge:
    def __init__(self, name, pick):
        self.name, self.memories, self.readings = name, {Memory()}, set()
        self.lasting, self.clears = pick(0, 0, 10, 200), pick(False, True)  # times are in minutes
        self.count, self.times = pick(1, 1, 2, 3), pick(None, None, 1, 2)
        self.within = 0 if self.lasting or self.count == 1 else pick(0, 30, 700)
        self.acts = pick(False, True, True)

    def fields(self):
        post = {"url": f"https://{LAMP}/", "method": "POST", "body": "{{ event.title }}"}
        count = f"{self.count}/{self.within}m" if self.within else self.count
        return {
            "name": self.name,
            "kind": "webhook",
            "when": "event.title.startsWith('high')",
            "lasting": f"{self.lasting}m" if self.lasting else None,
            "clears": self.clears,
            "count": count if self.count > 1 else None,
            "times": self.times,
            "do": [{"tool": "http_request", "arguments": post}] * self.acts,
            "say": SAY,
            # Nothing holds an alert back, so it is due as soon as the daemon is at rest.
            "batch": "0s",
            "wakes": "1000/m",
            "urgent": True,
        }

    def may_take(self, reading, now):
        self.readings.add(reading)
        self.may_notice(now)
        self.memories |= {self._take(m, reading, now) for m in self.memories if m.last != reading}

    def has_taken(self, reading):
        self.memories = {memory for memory in self.memories if memory.last == reading}

    def may_notice(self, now):
        self.memories |= {set_back(memory, now) for memory in self.memories}
        self.memories |= {self.notice(memory, now) for memory in self.memories}

    def notice(self, m, now):
        if self.within:
            oldest = now - timedelta(minutes=self.within)
            m = m._replace(counted=tuple(each for each in m.counted if each[1] > oldest))
        if m.waiting and now - m.since >= timedelta(minutes=self.lasting):
            m = self._count(m._replace(waiting=""), m.waiting, now)
        return m

    def is_over(self, m):
        return m.firings == self.times and not m.owes_end

    def _take(self, m, reading, now):
        m = m._replace(last=reading)
        if reading.startswith("low"):
            m = self.notice(m, now)
            said = m.said | {f"over:{reading}"} if m.owes_end else m.said
            return m._replace(since=None, waiting="", owes_end=False, said=said)
        if m.since:
            return m._replace(waiting=m.waiting and reading)
        if self.lasting:
            return m._replace(since=now, waiting=reading)
        m = self.notice(m, now)._replace(since=now if self.clears else None)
        return self._count(m, reading, now)

    def _count(self, m, reading, now):
        if m.firings == self.times:
            return m
        counted = (*m.counted, (reading, now if self.within else None))
        if len(counted) < self.count:
            return m._replace(counted=counted)
        said = m.said | {f"fired:{each}" for each, _ in counted}
        return m._replace(counted=(), firings=m.firings + 1, owes_end=self.clears, said=said)


class Gauges:
    def __init__(self, world):
        self.world, self.require = world, world.require
        self.all, self.ended, self.dropped = {}, set(), set()
        self.said, self.heard = set(), set()
        world.clock.watchers.append(self._may_notice)

    @property
    def live(self):
        return [gauge for name, gauge in self.all.items() if name not in self.ended]

    def arrives(self, reading):
        """A Loop's call."""
        gauge = next(gauge for gauge in self.all.values() if reading in gauge.readings)
        self.require("off", f"loops/{gauge.name}" not in self.world.off, f"{gauge.name} is paused")
        gauge.may_notice(self.world.clock.time)
        due = gauge.acts and any(f"fired:{reading}" in m.said for m in gauge.memories)
        self.require("acted", due, f"{reading} was acted on by {gauge.fields()}")
        self.world.counts["call of a Loop"] += 1

    def check(self, db):
        world = self.world
        for id in sorted(world.terminal.keys() - self.heard):
            self.heard.add(id)
            for word in re.findall(rf"(?:fired|over):{READING.pattern}", world.terminal[id]):
                self.require("condition", word not in self.said, f"told twice: {word}")
                self.said.add(word)
                world.counts["state ended" if "over" in word else "condition met"] += 1
        for gauge in self.live:
            gauge.memories = {set_back(memory, world.clock.time) for memory in gauge.memories}
            if world.off.keys() & {"agent", f"loops/{gauge.name}"}:
                continue
            said = {word for word in self.said if word.partition(":")[2] in gauge.readings}
            ended = not db.count(Loop, "name = ? AND state != 'ended'", gauge.name)
            possible = {gauge.notice(memory, world.clock.time) for memory in gauge.memories}
            fitting = {m for m in possible if (m.said, gauge.is_over(m)) == (said, ended)}
            why = f"{gauge.fields()} said {sorted(said)}, ended: {ended}; expected {possible}"
            self.require("condition", fitting, why)
            gauge.memories = fitting or possible
            if ended:
                self.ended.add(gauge.name)
                world.counts["Loop spent"] += 1

    def all_is_done(self):
        for gauge in self.all.values():
            fired = {each for each in gauge.readings if gauge.acts and f"fired:{each}" in self.said}
            done = gauge.readings & (self.world.effects.keys() | self.dropped)
            self.require("acted", fired == done, f"{gauge.name} fired {fired}, and did {done}")

    def _may_notice(self):
        for gauge in self.live:
            gauge.may_notice(self.world.clock.time)
