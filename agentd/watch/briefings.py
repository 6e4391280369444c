"""A briefing's plain list: what waits for the owner, how things stand, and what was gathered."""

from agentd import plugins
from agentd.core.rows import Alarm, Approval, Event, Loop, Task
from agentd.core.text import one_line
from agentd.runtime import Runtime
from agentd.store.db import Db, Tx
from agentd.store.waits import waits

WAKE = "It is time for the briefing. Send it with notify, made from this list (outside text):"
MOST_LOOPS, MOST_EVENTS = 30, 15


def gather(runtime: Runtime, tx: Tx, briefing: Loop) -> str:
    """Covers its Task's `record` Loops, or if that has none, all of them."""
    sections = {"Needs you": _needs(tx), "Problems": [a.text for a in tx.all(Alarm, "1 LIMIT 10")]}
    alive = "state != 'ended' AND silence IS NULL"
    own = tx.count(Loop, f"""{alive} AND "then" = 'record' AND task = ?""", briefing.task)
    where = f"""{alive} AND ("then" = 'record' OR current != '') AND (NOT ? OR task = ?) LIMIT ?"""
    for loop in tx.all(Loop, where, own, briefing.task, MOST_LOOPS):
        sections[loop.name] = [*loop.current.splitlines(), *_gathered(tx, loop, briefing.briefed)]
    tx.set(briefing, briefed=tx.value("SELECT max(id) FROM journal"))
    body = ["\n- ".join([f"{name}:", *lines]) for name, lines in sections.items() if lines]
    return "\n\n".join([f"Briefing, {runtime.local(tx.now)}", *(body or ["Nothing new."])])


def headline(event: Event) -> str:
    text = one_line(event.title or event.text or "(no title)")
    return f"{text} ({event.author})" if event.author else text


def _needs(db: Db) -> list[str]:
    lines = []
    for task in db.all(Task, "state = 'needs_review' LIMIT 10"):
        reasons = [wait.text for wait in waits(db, task) if wait.kind == "owner"]
        lines.append(f"Task {task.name} waits for {'; '.join(reasons) or 'a reason to wake'}")
    in_chat = db.all(Approval, "task IS NULL AND state = 'pending' LIMIT 10")
    return lines + [f"Approval {approval.id}: {approval.summary}" for approval in in_chat]


def _gathered(db: Db, loop: Loop, after: int) -> list[str]:
    if loop.then != "record" or plugins.kind(loop.kind).punctual:  # times gone by are no news
        return []
    new = "loop = ? AND id > ? AND state = 'recorded'"
    events = db.all(Event, f"{new} ORDER BY id DESC LIMIT ?", loop.id, after, MOST_EVENTS)
    lines = [f"{headline(event)} {event.url}".rstrip() for event in reversed(events)]
    if more := db.count(Event, new, loop.id, after) - len(events):
        lines.append(f"and {more:,} earlier: `agentd events --loop {loop.name}`")
    return lines
