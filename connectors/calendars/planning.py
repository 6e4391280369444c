"""From a wish to a document to write, with its words for the owner and for the model."""

import hashlib
from datetime import datetime, timedelta, tzinfo
from functools import partial

from agentd.calendars.contract import Edit, Plan, Wish, Write
from agentd.core.errors import Conflict, Invalid, Permanent
from agentd.core.services import Services
from agentd.core.tools import Warned
from agentd.support.confined import confined
from agentd.support.text import address_doubts, plural
from connectors.calendars import entries, reading
from connectors.calendars.agenda import DAY, midnight, show_period
from connectors.calendars.editing import Draft, Editor
from connectors.calendars.occurrences import Occurrence
from connectors.calendars.reading import Appointment
from connectors.calendars.server import Resource

_CLASHES_WITHIN, _MOST_SHOWN = timedelta(days=90), 5
_NO_MAIL = "agentd itself mails nobody. Your calendar's server may tell them; not all do."


async def plan(services: Services, wish: Wish, key: str, asked: datetime) -> Plan:
    zone, uid = services.settings.zone, hashlib.sha256(key.encode()).hexdigest()[:32]
    if old := await _find(services, wish) if wish.event else None:
        account, resource = old.account, old.resource
    else:
        account, resource = await _place(services, wish.calendar, uid)
    editor = Editor(wish, asked, zone, _organizer(services, account))
    draft, writes = await confined(
        partial(_drafted, editor, account, resource, old.one if old else None, uid),
        advice="check `repeat`",
    )

    calendar = reading.label(account, resource.collection)
    summary = _summary(wish, old, draft, calendar, zone)
    lines = _facts(wish, old, draft, zone)
    if is_past := draft.coming and draft.coming[0].end < asked and wish.start:
        lines.append("That time is in the past.")
    is_placed = wish.start or wish.end or wish.repeat
    urls = [write.edit.url for write in writes]
    clashes = await _clashes(services, draft.coming, urls) if is_placed else []
    lines += clashes
    result = [f"Done: {summary}.", *lines]
    if draft.attendees:
        result.append(
            "agentd mailed nobody. The calendar's server may tell the attendees; not all do."
        )
    if draft.coming:
        written = Appointment(account, resource._replace(url=urls[0]), draft.coming[0])
        result.append(f"Its handle is now {written.handle(zone)}")
    detail = "\n".join([*lines, _NO_MAIL] if draft.attendees else lines)
    said = Warned("\n".join(result)) if is_past or clashes else "\n".join(result)
    return Plan(writes, summary, detail, bool(draft.attendees), said)


def _drafted(
    editor: Editor, account: str, resource: Resource, old: Occurrence | None, uid: str
) -> tuple[Draft, list[Write]]:
    """For a process of its own. `uid` is for whatever is new."""

    def write(place: Resource, document: str, uid: str) -> Write:
        traces = (
            entries.traces([text], editor.now.date(), editor.zone).get(uid, "")
            if text
            else entries.trace(uid, None)
            for text in (place.text, document)
        )
        return Write(Edit(account, place.url, place.text, document), place.etag, *traces)

    if not old:
        draft = editor.create(uid)
    elif editor.wish.following:
        draft = editor.change_following(resource.text, old, uid)
    else:
        draft = editor.change(resource.text, old)
    writes = [write(resource, draft.earlier or draft.document, old.uid if old else uid)]
    if draft.earlier and draft.document:
        beside = Resource(f"{resource.url.rpartition('/')[0]}/{uid}.ics", "", "")
        writes.insert(0, write(beside, draft.document, uid))
    return draft, writes


async def _find(services: Services, wish: Wish) -> Appointment:
    zone = services.settings.zone
    account, start, digest = reading.parse_handle(wish.event, zone)
    day = start.astimezone(zone).date()
    found = await reading.read_one(
        services, account, midnight(day, zone), midnight(day + DAY, zone)
    )
    same = (each for each in found.appointments if each.digest == digest)
    old = next((each for each in same if each.one.start.replace(second=0) == start), None)
    if not old or not old.resource.url:
        raise Conflict("that event has been changed or removed since it was read; read it again")
    if wish.calendar.casefold() not in ("", account.casefold(), old.calendar.casefold()):
        raise Invalid(f"calendar: it is in {old.calendar}; add it to the other, and cancel it here")
    if not old.resource.etag:
        raise Permanent("the server gives no ETag, so a change could overwrite the owner's own")
    return old


async def _place(services: Services, wanted: str, uid: str) -> tuple[str, Resource]:
    """Where a new event goes. `wanted` is an account, one of its calendars, or both."""
    accounts, (account, _, part) = services.settings.calendars, wanted.partition("/")
    names = [account] if account in accounts else [n for n in accounts if accounts[n].password]
    part = part if account in accounts else wanted
    places = [
        (name, collection)
        for name in names
        for collection in await reading.server(services, name).collections()
        if collection.takes_events
    ]
    fitting = [each for each in places if part.casefold() in ("", each[1].name.casefold())]
    if not places:
        which = ", ".join(names) or "every calendar here"
        raise Invalid(f"{which} can only be read; writing needs a CalDAV account with a login")
    if len(fitting) != 1:
        known = ", ".join(reading.label(name, each.name) for name, each in places)
        raise Invalid(f"calendar: name one of {known}")
    [(name, collection)] = fitting
    return name, Resource(f"{collection.url.rstrip('/')}/{uid}.ics", "", "", collection.name)


def _organizer(services: Services, account: str) -> str:
    settings = services.settings
    known = settings.calendars[account].user, *(each.address for each in settings.mail.values())
    return next((address for address in known if "@" in address), "")


def _summary(wish: Wish, old: Appointment | None, draft: Draft, calendar: str, zone: tzinfo) -> str:
    if not old:
        new = draft.coming[0]
        until = f" until {_day(draft.last, zone)}" if draft.last else ""
        repeating = f", repeating{until}," if draft.is_series else ""
        return f'Add "{new.title}" on {show_period(new, zone)}{repeating} to calendar {calendar}'
    what, was = f'"{old.one.title}"', show_period(old.one, zone)
    if draft.last and _is_cut_short(draft) and not (wish.start or wish.end or draft.earlier):
        return f"End the series {what} after {_day(draft.last, zone)} in calendar {calendar}"
    later = ", and all later ones," if draft.earlier else ""
    if draft.is_series and old.repeats and not later:
        what = f"every {what}, such as that"
    elif old.repeats and not later:
        what = f"only the {what}"
    if wish.cancel:
        return f"Cancel {what} on {was}{later} in calendar {calendar}"
    if draft.coming and (now := show_period(draft.coming[0], zone)) != was:
        return f"Move {what} on {was}{later} to {now} in calendar {calendar}"
    return f"Change {what} on {was}{later} in calendar {calendar}"


def _facts(wish: Wish, old: Appointment | None, draft: Draft, zone: tzinfo) -> list[str]:
    was = old.one if old else None
    texts = {
        "Title": (wish.title if was else None, was and was.title),
        "Place": (wish.location, was and was.location),
        "Notes": (wish.notes, was and was.description),
    }
    lines = [
        f"{name}: {new or 'none'}{f' (it was: {before})' if before else ''}"
        for name, (new, before) in texts.items()
        if new is not None and new != (before or "")
    ]
    if draft.earlier:
        lines.append("Earlier dates stay as they are.")
    if draft.is_series and not wish.cancel:
        lines.append(f"Repeats: {_dates(draft.coming, zone)}")
    if wish.repeat:
        lines.append(f"Ends: {f'after {_day(draft.last, zone)}' if draft.last else 'never'}")
    if draft.gone:
        more = " and all later ones" if _is_cut_short(draft) else " and more"
        lines.append(f"Dates that go: {_dates(draft.gone, zone, more)}")
    if draft.dropped:
        lines.append(f"This removes {plural(draft.dropped, 'date')} that had been changed singly.")
    if wish.invite:
        lines.append(f"Invites: {', '.join(wish.invite)}")
        lines += address_doubts(wish.invite)
    if others := [each for each in draft.attendees if each not in map(str.lower, wish.invite)]:
        lines.append(f"Its attendees may be told: {', '.join(others)}")
    return lines


def _is_cut_short(draft: Draft) -> bool:
    return bool(draft.last and draft.gone and draft.gone[0].start > draft.last)


def _day(start: datetime, zone: tzinfo) -> str:
    return f"{start.astimezone(zone):%a %d %b %Y}"


def _dates(coming: list[Occurrence], zone: tzinfo, more: str = " and more") -> str:
    days = [_day(one.start, zone) for one in coming]
    more = more if days[_MOST_SHOWN:] else ""
    return ", ".join(days[:_MOST_SHOWN]) + more if days else "no more from this day on"


async def _clashes(services: Services, coming: list[Occurrence], urls: list[str]) -> list[str]:
    """In every account. Whole days, such as birthdays, stand in nobody's way."""
    timed = [one for one in coming if not one.all_day]
    if not (timed := [one for one in timed if one.start - timed[0].start < _CLASHES_WITHIN]):
        return []
    zone, names = services.settings.zone, list(services.settings.calendars)
    found = await reading.read(services, names, timed[0].start, timed[-1].end)
    lines = [
        f'Clashes with "{other.title}", {show_period(other, zone)}.'
        for other in (each.one for each in found.appointments if each.resource.url not in urls)
        if not other.all_day and any(o.start < other.end and other.start < o.end for o in timed)
    ]
    if more := len(lines[_MOST_SHOWN:]):
        lines[_MOST_SHOWN:] = [f"And with {more} more."]
    return lines + [f"Calendar {name} could not be checked for clashes." for name in found.failures]
