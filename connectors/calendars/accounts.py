"""The owner's `[calendars.NAME]` accounts. Implements `agentd.calendars.contract.Calendars`."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from agentd.calendars.contract import Edit, Plan, Wish, Write
from agentd.core.errors import AgentdError, Ambiguous, Conflict, Invalid
from agentd.core.services import Services
from agentd.support.confined import confined
from agentd.support.text import plural
from connectors.calendars import editing, planning, reading
from connectors.calendars.agenda import DAY, MOST_DAYS, agenda, midnight, parse_days
from connectors.calendars.occurrences import Occurrence, Span

MOST_LISTED = 100
_CHANGED = "the event has been changed since, and was left as it is"


class Accounts:
    async def listing(self, services: Services, account: str, period: str, words: str) -> str:
        zone, (name, _, part) = services.settings.zone, account.partition("/")
        usual = f"{MOST_DAYS}d" if words.strip() else ""
        first, last = parse_days(period or usual, services.now().astimezone(zone).date())
        names = [name] if name else list(services.settings.calendars)
        if part:
            known = [each.name for each in await reading.server(services, name).collections()]
            if part.casefold() not in map(str.casefold, known):
                labels = ", ".join(reading.label(name, each) for each in known) or name
                raise Invalid(f"calendar: name one of {labels}")
        found = await reading.read(
            services, names, midnight(first, zone), midnight(last + DAY, zone)
        )
        if names and len(found.failures) == len(names):
            raise found.failures[names[0]]
        hits = [
            each
            for each in found.appointments
            if part.casefold() in ("", each.resource.collection.casefold())
            and _mentions(each.one, words)
        ]
        days = " to ".join(f"{day:%a %d %b %Y}" for day in dict.fromkeys([first, last]))
        lines = [f"{days} ({zone.key}): {plural(len(hits), 'appointment')}"]
        lines += [each.line(zone, 4000 if len(hits) <= 3 else 300) for each in hits[:MOST_LISTED]]
        if more := len(hits[MOST_LISTED:]):
            lines.append(f"and {more:,} more; ask for fewer days")
        if found.unreadable:
            lines.append(f"Malformed, and so left out: {', '.join(found.unreadable[:5])}")
        lines += [f"Calendar {n} could not be read: {why}" for n, why in found.failures.items()]
        return "\n".join(lines)

    async def today(self, services: Services, account: str) -> list[str]:
        zone = services.settings.zone
        day = services.now().astimezone(zone).date()
        found = await reading.read_one(
            services, account, midnight(day, zone), midnight(day + DAY, zone)
        )
        span = Span([each.one for each in found.appointments], found.unreadable)
        return agenda(span, day, zone).splitlines()

    async def prove(self, services: Services, account: str) -> str:
        now = services.now()
        found = await reading.read_one(services, account, now, now + 7 * DAY)
        count = f"{plural(len(found.appointments), 'appointment')} in the next 7 days"
        collections = await reading.server(services, account).collections()
        if not any(each.takes_events for each in collections):
            return f"{count}; it can only be read"
        names = ", ".join(each.name for each in collections if each.name)
        return f"{count}, over CalDAV{names and f', in {names}'}"

    async def plan(self, services: Services, wish: Wish, key: str, asked: datetime) -> Plan:
        return await planning.plan(services, wish, key, asked)

    async def write(self, services: Services, plan: Plan) -> None:
        """A split that the server refuses halfway is taken back, or its dates would be twice."""
        first, *rest = plan.writes
        await _write(services, first)
        try:
            for write in rest:
                await _write(services, write)
        except Ambiguous:
            raise
        except AgentdError as error:
            try:
                await self.put_back(services, [first.edit])
            except AgentdError:
                raise Ambiguous(f"{error}; the new part of the series is there already") from None
            raise

    async def is_written(self, services: Services, edits: Sequence[Edit]) -> bool | None:
        outcomes = [await _is_written(services, edit) for edit in edits]
        return None if None in outcomes else all(outcomes)

    async def put_back(self, services: Services, edits: Sequence[Edit]) -> None:
        """All are compared before any is written, so that no half of a split is undone alone."""
        server, due = reading.server(services, edits[0].account), []
        for edit in reversed(edits):
            now = await server.get(edit.url)
            is_before, is_after = await _compared(now.text, edit)
            if not (is_before or is_after):
                raise Conflict(_CHANGED)
            if not is_before:
                due.append((edit, now.etag))
        for edit, etag in due:
            if not await server.put(edit.url, edit.before, etag):
                raise Conflict(_CHANGED)


async def _write(services: Services, write: Write) -> None:
    edit = write.edit
    if await reading.server(services, edit.account).put(edit.url, edit.after, write.etag):
        return
    # A new event has its action's own name, so what is there came from an earlier try.
    if edit.before or not await _is_written(services, edit):
        raise Conflict(f"{_CHANGED}; read it again")


async def _is_written(services: Services, edit: Edit) -> bool | None:
    now = await reading.server(services, edit.account).get(edit.url)
    if not (edit.before and edit.after):
        return bool(now.text) == bool(edit.after)
    is_before, is_after = await _compared(now.text, edit)
    return True if is_after else False if is_before else None


async def _compared(document: str, edit: Edit) -> list[bool]:
    return await confined(partial(editing.alike, document, [edit.before, edit.after]))


def _mentions(one: Occurrence, words: str) -> bool:
    text = " ".join([one.title, one.location, one.description, *one.attendees, *one.categories])
    return all(word in text.casefold() for word in words.casefold().split())
