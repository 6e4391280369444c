"""Hearing nothing can be an event too: a backup that did not report, a reply that did not come."""

import contextlib
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from agentd.core.errors import Invalid
from agentd.core.settings import Settings
from agentd.messaging.faults import incidents
from agentd.store.db import Db, Tx
from agentd.support.units import iso_time, parse_duration, spell_duration
from agentd.tasks.waits import silence_span, silence_time
from agentd.watch import alerts, outages
from agentd.watch.conditions import firing
from agentd.watch.ending import retire
from agentd.watch.event_queries import latest_events
from agentd.watch.rows import SILENCE, Event, Loop

if TYPE_CHECKING:
    from agentd.support.schedules.reading import Timetable

USUAL_GRACE = timedelta(hours=1)  # for a schedule, since no job ends on the dot
EARLY = timedelta(minutes=1)  # two clocks may differ by this much, whatever the grace


def vetted(settings: Settings, now: datetime, loop: Loop, old: Loop | None) -> Loop:
    """A draft with its silence as it is stored, and the deadline that it would have."""
    if not loop.silence:
        if loop.grace:
            raise Invalid("grace: it is how late an event may be for `silence`; set both, or none")
        return replace(loop, silence=None)
    if old and loop.silence == old.silence:
        kept = ("silence_zone", "silence_words", "silence_due", "silent_at", "silent", "begun_at")
        return replace(loop, **{name: getattr(old, name) for name in kept})
    try:
        text, words = _stored(settings, now, loop.silence)
    except Invalid as error:
        raise Invalid(
            f"silence: {error}. It takes a duration like 26h, one time, or a schedule"
        ) from None
    loop = replace(loop, silence=text, silence_words=words, silence_zone=settings.zone.key)
    loop.silence_due = _next_due(loop, now)
    return replace(loop, silent_at=_deadline(loop))


def _stored(settings: Settings, now: datetime, text: str) -> tuple[str, str]:
    """A duration as it was written, a time in full, or a schedule and its words."""
    with contextlib.suppress(Invalid):
        if parse_duration(text):
            return text.strip(), ""
    if not (moment := iso_time(text, settings.zone)):
        from agentd.support.schedules.reading import read

        table = read(text, now, settings.zone)
        moment = table.first(now)
        if not table.once:
            return table.stored, table.words
    if moment <= now:
        raise Invalid(f"that time has passed; it is now {settings.local(now)}")
    return moment.astimezone(settings.zone).isoformat(" ", "seconds"), ""


def arm(tx: Tx, loop: Loop) -> None:
    _wait_for(tx, loop, _next_due(loop, tx.now))


def change(tx: Tx, loop: Loop, new: Loop, is_anew: bool, was_repeating: bool) -> None:
    """Its silence is new, or else only its grace."""
    if is_anew:
        owes_word = loop.silent and was_repeating and new.repeats_silence
        tx.set(loop, silence_zone=new.silence_zone, silence_words=new.silence_words)
        arm(tx, loop)
        if owes_word:  # that the job is back
            tx.set(loop, silent=True)
        else:
            incidents.drop(tx, outages.key(loop, SILENCE))
    elif loop.silent_at:
        tx.set(loop, silent_at=_deadline(loop))


def heard(tx: Tx, loop: Loop, event: Event) -> None:
    """An event has passed the Loop's filter and its judge."""
    if loop.repeats_silence:
        may_be_untold = loop.has_state or loop.count or (loop.then == "record" and not event.fault)
        if loop.silent and may_be_untold:
            _raise(tx, loop, _passed_on(tx, event, f"Heard again: {event.title}"))
        elif loop.silent:
            incidents.recovered(tx, outages.key(loop, SILENCE))
        is_late = loop.silent_at and loop.silence_due and loop.silence_due <= tx.now
        _wait_for(tx, loop, _next_due(loop, tx.now, may_be_early=not is_late))
        review(tx, loop)
    elif loop.silent_at:
        if loop.wakes_task and loop.then == "record":  # or the Task would wait for ever
            title = f"It came in time, so this Loop and its deadline have ended: {event.title}"
            _raise(tx, loop, _passed_on(tx, event, title))
        if loop.next_check == loop.silent_at:  # or that would still show the time
            tx.set(loop, next_check=tx.now)
        tx.set(loop, silent_at=None, silent=True, begun_at=None)
        review(tx, loop)


def excuse(tx: Tx, loop: Loop, came: datetime) -> None:
    """Something came that agentd could not store, so its sender was not silent then."""
    if loop.repeats_silence and loop.silent_at and loop.silence_due:
        due = _next_due(loop, came, may_be_early=came < loop.silence_due)
        if due and due > loop.silence_due:
            tx.set(loop, silence_due=due, begun_at=None)
            tx.set(loop, silent_at=_deadline(loop))


def begun(tx: Tx, loop: Loop) -> None:
    """A job has started, so its end is due."""
    if loop.silent_at and not loop.begun_at:
        tx.set(loop, begun_at=tx.now)
        tx.set(loop, silent_at=_deadline(loop))
        review(tx, loop)


def shorten(tx: Tx, loop: Loop) -> None:
    """The clock was set back, so the next event may be awaited far too long."""
    if not (loop.repeats_silence and loop.silent_at and loop.silence_due):
        return
    latest = _next_due(loop, tx.now)
    if latest and loop.silence_words:  # the job may have run for the coming time already
        latest = _next_due(loop, latest)
    tx.set(loop, silence_due=min(loop.silence_due, latest or loop.silence_due))
    tx.set(loop, begun_at=loop.begun_at and min(loop.begun_at, tx.now))
    tx.set(loop, silent_at=_deadline(loop))


def _wait_for(tx: Tx, loop: Loop, due: datetime | None) -> None:
    tx.set(loop, silence_due=due, silent=False, begun_at=None)
    tx.set(loop, silent_at=_deadline(loop))


def _timetable(loop: Loop, since: datetime) -> "Timetable":
    from agentd.support.schedules.reading import read

    return read(loop.silence or "", since, ZoneInfo(loop.silence_zone))


def _next_due(loop: Loop, now: datetime, may_be_early: bool = False) -> datetime | None:
    if not loop.silence:
        return None
    if not loop.repeats_silence:
        return datetime.fromisoformat(loop.silence)
    if not loop.silence_words:
        return now + parse_duration(loop.silence)
    table = _timetable(loop, now)
    due = table.after(now)
    # An event counts for the coming time if it is within the grace, and the last quarter before it.
    is_near = due and may_be_early and due - now <= max(_grace(loop, due), EARLY)
    if due and is_near and not table.interval and table.after(now - 3 * (due - now)) == due:
        return table.after(due)
    return due


def _grace(loop: Loop, due: datetime) -> timedelta:
    if loop.grace or not loop.silence_words:
        return parse_duration(loop.grace or "0s")
    following = _timetable(loop, due).after(due)
    return min(USUAL_GRACE, (following - due) / 2) if following else USUAL_GRACE


def _deadline(loop: Loop) -> datetime | None:
    if not (due := loop.silence_due):
        return None
    grace = _grace(loop, due)
    return (min(due, loop.begun_at) if loop.begun_at and grace else due) + grace


def review(tx: Tx, loop: Loop) -> None:
    """Called after a check, so that what came while the daemon was down is counted first."""
    if not loop.silence or loop.state in ("paused", "ended"):
        return
    if loop.silent_at and loop.silent_at <= tx.now and not loop.is_deciding:
        event = alert(tx, loop, tx.now)
        event.title += f"; the source is failing: {loop.error}" if loop.error else ""
        event.text += _passed_over(tx, loop)
        _raise(tx, loop, event)
        outages.fell_silent(tx, loop, event)
        tx.set(loop, silent_at=None, silent=True, begun_at=None)
    may_return = loop.repeats_silence and loop.silent
    if not (loop.silent_at or may_return) and loop.then == "record":
        retire(tx, loop, f"its {'last' if loop.repeats_silence else 'one'} wait is over")
    elif loop.silent_at and loop.silent_at > tx.now and not loop.given_up:
        tx.set(loop, next_check=min(loop.next_check or loop.silent_at, loop.silent_at))


def _passed_over(tx: Tx, loop: Loop) -> str:
    """Else the owner would look for the fault in a source that works."""
    for last in latest_events(tx, loop.id, 1):
        if last.state in ("filtered", "declined"):
            return f'\nThe last thing that came did not match: "{alerts.gist(loop, last)}"'
    return ""


def _passed_on(tx: Tx, came: Event, title: str) -> Event:
    """What came was only recorded, so this carries all of it."""
    data = came.data if isinstance(came.data, dict) else {"value": came.data}
    return Event(
        loop=came.loop,
        key="",
        time=tx.now,
        title=title,
        text=came.text,
        url=came.url,
        author=came.author,
        data=data | {"silent": False},
    )


def _raise(tx: Tx, loop: Loop, event: Event) -> None:
    silent = event.data["silent"]
    event.key, event.fired = f"silence:{tx.now.isoformat()}", tx.now if silent else None
    event.subject, event.fault = SILENCE, silent
    firing.announce(tx, loop, event, "silence" if silent else "silence is over", counts=silent)


def alert(db: Db, loop: Loop, now: datetime) -> Event:
    """The event that says that nothing has come."""
    title = f"Nothing has come {spell_duration(silence_span(loop, 'by'))}"
    if loop.begun_at:
        title = f"The job started on {silence_time(loop, loop.begun_at)} and did not finish"
    return Event(
        loop=loop.id,
        key="",
        time=now,
        title=title,
        text=f"It waits for {loop.watching}.",
        url="",
        author="",
        data={"silent": True},
        subject=SILENCE,
    )
