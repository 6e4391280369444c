"""A briefing's plain list: what waits for the owner, how things stand, and what was gathered."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import groupby

from agentd import plugins
from agentd.calendars.accounts import Agendas
from agentd.core.settings import Settings
from agentd.gate.queries import pending_approvals_of
from agentd.messaging import phone, routing
from agentd.messaging.queries import alarms_matching, open_alerts
from agentd.messaging.rows import BRIEFING
from agentd.store.db import Db, Tx
from agentd.support.text import clip, one_line
from agentd.tasks.queries import tasks_in_review
from agentd.tasks.waits import waits
from agentd.watch.alerts import headline, in_brief
from agentd.watch.briefings import parts, stories
from agentd.watch.conditions import states
from agentd.watch.event_queries import count_gathered, gathered_events, oldest_event_changed
from agentd.watch.queries import loops_to_brief, tag_counts
from agentd.watch.rows import Event, Loop
from agentd.watch.values.times import localised

MOST_EVENTS, MOST_OF_A_LOOP = 5000, 500  # those past either are counted, with the way to them
TEXTS, ALL_TEXTS = 2400, 40_000  # characters for the texts of one Loop's events, and of all


def has_agenda(settings: Settings, loop: Loop) -> bool:
    """Not if it is only about some tags, or if someone other than the owner reads it."""
    is_general = loop.then == "brief" and not loop.covers
    return is_general and bool(settings.calendars) and not routing.guests_of(settings, loop)


def gather(tx: Tx, settings: Settings, briefing: Loop, agendas: Agendas) -> str:
    """However long it is: a channel sends it in parts, and a Task reads it in parts."""
    sections = [("Needs you", _needs(tx)), ("Problems", _problems(tx, briefing))]
    sections += [_dated(f"Calendar {name}", lines) for name, lines in agendas.items()]
    body = [_block(name, lines) for name, lines in sections if lines]
    news = _news(tx, settings, briefing)
    groups = [(tag, [*blocks]) for tag, blocks in groupby(news, lambda x: x[0])]
    for tag, blocks in groups:
        if tag or len(groups) > 1:
            body.append(parts.heading(tag or "everything else"))
        body += [block for _, block in blocks]
    tx.set(briefing, briefed=tx.last_entry)
    return "\n\n".join([f"{BRIEFING}{settings.local(tx.now)}", *(body or ["Nothing new."])])


def _needs(db: Db) -> list[str]:
    lines = _unacknowledged(db)
    for task in tasks_in_review(db, 10):
        reasons = [wait.text for wait in waits(db, task) if wait.kind == "owner"]
        why = phone.worded("; ".join(reasons)) or "a reason to wake"
        lines.append(f"Task {task.name} waits for {why}")
    in_chat = pending_approvals_of(db, None)[:10]
    return lines + [f"Your yes or no: {approval.summary}" for approval in in_chat]


def _unacknowledged(db: Db) -> list[str]:
    lines = []
    for id in dict.fromkeys(each.loop for each in open_alerts(db) if not each.snoozed_until):
        if id and (loop := db.maybe(Loop, id)):
            what = f'"{loop.about}"' if loop.about else f"An alert of {loop.name}"
            lines.append(f"{what} is not acknowledged: /ack {loop.name}")
        else:
            lines.append("An alert is not acknowledged: /status")
    if more := len(lines[10:]):
        lines[10:] = [f"and {more:,} more: /status"]
    return lines


def _problems(db: Db, briefing: Loop) -> list[str]:
    texts = [phone.of_alarm(alarm.text) for alarm in alarms_matching(db)]
    if more := len(texts[10:]):
        texts[10:] = [f"and {more:,} more: /status"]
    unused = [tag for tag in briefing.covers if tag not in tag_counts(db)]
    return texts + [f"This briefing covers the tag {tag}, which no Loop has." for tag in unused]


def _news(db: Db, settings: Settings, briefing: Loop) -> Iterator[tuple[str, str]]:
    """The tag and the block of each Loop that has something to show, in the order of the tags."""

    def tag(loop: Loop) -> str:
        covered = (each for each in loop.tags if each in briefing.covers or not briefing.covers)
        return next(covered, "")

    loops = loops_to_brief(db, briefing)
    loops.sort(key=lambda loop: (not tag(loop), tag(loop)))
    span = oldest_event_changed(db, briefing.briefed), briefing.briefed
    counts = {
        loop.id: count_gathered(db, loop.id, *span) if _gathers(loop) else 0 for loop in loops
    }
    share = _share(counts.values())
    shown = {id: min(count, share) for id, count in counts.items()}
    told = stories.of([(x, _events(db, x, span, shown[x.id])) for x in loops])
    total = sum(map(len, told.values()))
    counting = _counting_unread(loops)
    for loop in loops:
        stands = loop.state != "ended" and not _repeats_agenda(settings, briefing, loop)
        lines = _standing(db, settings, loop, loop.id in counting) if stands else []
        for story in told[loop.id]:
            # A model that is to write it up needs more than headlines.
            room = min(400, TEXTS // len(told[loop.id]), ALL_TEXTS // total) if briefing.task else 0
            line = _line(story, room)
            lines.append(localised(settings, line) if loop.reading else line)
        if more := counts[loop.id] - shown[loop.id]:
            lines.append(f"and {more:,} earlier, on the Loop's page in the console")
        if lines:
            about = f' (watching for "{loop.about}")' if loop.about else ""
            name = loop.name + about
            if loop.kind == "calendar" and not told[loop.id]:
                name, lines = _dated(name, lines)
            yield tag(loop), _block(name, lines)


def _dated(name: str, agenda: list[str]) -> tuple[str, list[str]]:
    """The day joins the heading, so that it does not look like one of its appointments."""
    if agenda[1:] and agenda[0].endswith(":"):
        return f"{name}, {agenda[0].removesuffix(':')}", agenda[1:]
    return name, agenda


def _counting_unread(loops: list[Loop]) -> set[int]:
    """One Loop for each mail folder, and if there is one, a Loop that takes all of its mail."""
    inboxes = [x for x in loops if x.kind == "inbox" and x.state != "ended" and x.current]
    inboxes.sort(key=lambda loop: (loop.state == "active", not loop.is_choosy))
    return set({_folder(loop): loop.id for loop in inboxes}.values())


def _folder(inbox: Loop) -> str:
    return f"{inbox.source}/{inbox.options.get('folder', 'INBOX')}"


def _repeats_agenda(settings: Settings, briefing: Loop, loop: Loop) -> bool:
    if loop.kind != "calendar" or not plugins.is_punctual(loop.kind, loop.options):
        return False
    source, user = f"{loop.source.rstrip('/')}/", loop.options.get("user", "")
    return has_agenda(settings, briefing) and any(
        loop.source == name
        or (source.startswith(f"{account.url.rstrip('/')}/") and user == account.user)
        for name, account in settings.calendars.items()
    )


def _standing(db: Db, settings: Settings, loop: Loop, counts_unread: bool) -> list[str]:
    """What it reads now, and whether its condition holds."""
    lines = localised(settings, loop.current).splitlines()
    if loop.kind == "inbox":  # the count is the folder's, whatever the Loop picks from it
        unread = loop.current.partition(";")[0]
        lines = [f"In the whole of {_folder(loop)}: {unread}"] if counts_unread else []
    elif len(lines) == 1 and loop.reading and loop.value is not None:
        lines = [f"{'Last seen' if _staleness(settings, loop) else 'Now'}: {lines[0]}"]
    if lines and (why := _staleness(settings, loop)):
        lines.append(why)
    for each in states.progress(db, settings, loop):
        how, _, since = each.partition(" ")
        lines.append(f"It has {'been failing' if how == 'failed' else 'matched'} {since}")
    return lines


def _staleness(settings: Settings, loop: Loop) -> str:
    """Or an old reading would pass for today's."""
    why = {"failing": "its checks are failing", "paused": "it is paused"}.get(loop.state)
    if not (why and loop.last_check):
        return ""
    return f"That was on {settings.local(loop.last_check)}; {why}"


def _events(db: Db, loop: Loop, span: tuple[int, int], most: int) -> list[Event]:
    """Oldest first, and with only as much as a line can show, since all are held at once."""
    newest = gathered_events(db, loop.id, *span, most)
    return [
        replace(event, title=in_brief(loop, event), text=clip(event.text, 1000), data={})
        for event in reversed(newest)
    ]


def _gathers(loop: Loop) -> bool:
    """Times gone by are no news."""
    return loop.then == "record" and not plugins.is_punctual(loop.kind, loop.options)


def _share(counts: Collection[int]) -> int:
    """The most events that one Loop shows, so that a flood crowds out no other Loop."""
    shares = range(MOST_OF_A_LOOP, 1, -1)
    return next((n for n in shares if sum(min(count, n) for count in counts) <= MOST_EVENTS), 1)


def _line(story: stories.Story, room: int) -> str:
    event = story.event
    has_text = room and one_line(event.text) not in ("", event.title)
    text = f": {one_line(event.text, room)}" if has_text else ""
    others = [f"{name}: {link} " if link else name for name, link in story.loops.items()][1:]
    also = f" (also in {', '.join(others)})" if others else ""
    return f"{headline(event, event.title)}{also}{text} {event.url}".rstrip()


def _block(name: str, lines: list[str]) -> str:
    return "\n- ".join([f"{name}:", *lines])
