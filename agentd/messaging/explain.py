"""Why something happened, in plain sentences, and what it cost."""

from datetime import datetime
from typing import NamedTuple

from agentd.core.settings import Settings
from agentd.gate import deeds
from agentd.gate.queries import current_mode, outcome_of
from agentd.gate.rows import Action, Approval
from agentd.messaging import causes
from agentd.messaging.queries import copies_of
from agentd.messaging.rows import ChatMessage, Notification
from agentd.models.costs import Bill
from agentd.models.queries import cost_of_judging, cost_of_run
from agentd.models.rows import Cost
from agentd.runs.queries import ready_runs
from agentd.runs.rows import Run
from agentd.store.db import Db, Span
from agentd.store.queries import changes_page, last_pruned
from agentd.store.rows import Journal
from agentd.support.text import one_line, plural
from agentd.support.units import parse_duration
from agentd.tasks.rows import Task
from agentd.watch import alerts
from agentd.watch.conditions import firing, reasons, states
from agentd.watch.event_queries import count_events_of
from agentd.watch.rows import Event, Loop

_VERBS = {
    "held": "was held",
    "collapsed": "was not sent",
    "delivered": "was delivered",
    "acknowledged": "was acknowledged",
    "snoozed": "was snoozed",
    "snooze over": "came back from its snooze",
    "resolved": "was resolved",
    "recorded": "was recorded",
    "gathered": "was kept",
    "filtered": "was dropped",
    "pending": "went on",
    "opened": "had its link read",
    "not opened": "could not have its link read",
    "skipped": "was skipped",
    "parked": "stopped to wait",
    "resumed": "went on",
    "done": "was done",
    "denied": "was denied by you",
    "approved": "was approved",
    "void": "was withdrawn",
    "unknown": "may or may not have happened",
    "sending": "was on its way",
    "weighed again": "was looked at again",
    "carried over": "was passed on to later work",
    "to be tried again": "will be tried again",
    **{word: word for word in ("started", "ended", "failed", "expired", "cleared")},
}
_NOUNS = {
    "event": "The event",
    "run": "The work",
    "approval": "The request",
    "notification": "The message",
    "message": "The message",
    "usage": "A call of the model",
    "step": "A step of the work",
    "agent": "The agent",
    "login": "A sign-in",
    "post": "A message in a chat app",
    "channel": "A chat app",
    "original": "A copy of a file, for undoing",
    "grant": "A permission",
    "item": "An item of a plan",
}
_UNDONE = {"intended": "not begun yet", "started": "under way", "unknown": _VERBS["unknown"]}


class Link(NamedTuple):
    id: int  # of the row that it is about
    time: datetime
    kind: str
    text: str
    cost: Cost | None


class Explanation(NamedTuple):
    subject: Journal
    chain: list[Link]
    outcome: str | None  # for an event: where it stopped
    bill: Bill


def why(db: Db, settings: Settings, id: int) -> Explanation:
    subject = causes.birth(db, id)
    effects = causes.below(db, subject)
    line = [subject, *causes.above(db, subject), *effects]
    runs = [entry.id for entry in line if entry.kind == "run"]
    if subject.kind == "event":
        event = db.get(Event, subject.id)
        ending = outcome(db, settings, event.id)
        share = 1 / max(count_events_of(db, event.delivery), 1)
        watching = cost_of_judging(db, event=event.id)
    else:
        ending, share = None, 1
        watching = sum((cost_of_judging(db, delivery=e.id) for e in line), Cost())
        line += [event for entry in line for event in causes.beside(db, entry)]
    working = sum((cost_of_run(db, run) * share for run in runs), Cost())

    entries = {e.id: e for born in line for e in (born, *causes.changes(db, born))}
    chain = [link for id in sorted(entries) for link in _links(db, entries[id], share)]
    chain[:0] = _gaps(db, settings, line)
    return Explanation(subject, chain, ending, Bill(watching, working))


def outcome(db: Db, settings: Settings, id: int) -> str:
    """Where an event stopped."""
    effects = causes.below(db, causes.birth(db, id))
    return _outcome(db, settings, db.get(Event, id), effects) + _deeds(db, effects)


def sentence(db: Db, entry: Journal) -> str:
    """One entry of the journal, out of its chain."""
    return " ".join(link.text for link in _links(db, entry, 0)) or "The event was passed on."


def _gaps(db: Db, settings: Settings, line: list[Journal]) -> list[Link]:
    """Says so if retention has cut the chain, or has been over a part of it."""
    kept = settings.retention.history
    if not (pruned := last_pruned(db)):
        return []
    passing = [entry for entry in line if entry.kind not in causes.ORIGINS or entry is line[0]]
    if any(entry.cause and not db.maybe(Journal, entry.cause) for entry in passing):
        text = f"What came before this was pruned: history is kept for {kept}."
    elif any(entry.created < pruned - parse_duration(kept) for entry in passing):
        text = f"Parts of this chain may have been pruned: history is kept for {kept}."
    else:
        return []
    first = min(passing, key=lambda entry: entry.id)
    return [Link(first.id, first.created, "pruned", text, None)]


def _links(db: Db, entry: Journal, share: float) -> list[Link]:
    def link(text: str, cost: Cost | None = None) -> Link:
        text = one_line(text, 600)
        stop = "" if text.rstrip('"').endswith((".", "?", "!")) else "."
        return Link(entry.subject or entry.id, entry.created, entry.kind, text + stop, cost)

    word, detail = entry.what, entry.detail
    if not entry.subject:
        cost = cost_of_run(db, entry.id) * share if entry.kind == "run" else None
        first = link(_beginning(db, entry), cost)
        event = db.get(Event, entry.id) if entry.kind == "event" else None
        return [first, link(_first_verdict(event, word, detail))] if event else [first]
    if entry.kind == "event" and detail and _is_verdict(db, entry):
        return [link(detail[0].upper() + detail[1:], cost_of_judging(db, event=entry.subject))]
    name = _name(db, entry.kind, entry.subject)
    if entry.kind == "action" and (action := db.maybe(Action, entry.subject)):
        if word == "denied":
            return [link(f"{name} {deeds.denial(db, action)}")]
        if word in ("failed", "skipped") and action.state == word:
            detail = detail or action.failure
    event = db.maybe(Event, entry.subject) if entry.kind == "event" else None
    if event and word == "filtered":  # once its link was read
        return [link(_first_verdict(event, word, detail))]
    if entry.kind == "event" and word == "held":
        return [link(f"{name} was held: its Loop had reached its limit of alerts")]
    if entry.kind == "event" and word == "delivered":
        return []  # the Run or notification says so
    if word in _VERBS:
        return [link(f"{name} {_VERBS[word]}{detail and ': '}{detail}")]
    return [link(f"{name}: {word.replace('_', ' ')}{detail and ': '}{detail}")]


def _name(db: Db, kind: str, id: int) -> str:
    if kind == "action" and (action := db.maybe(Action, id)):
        return _quote(deeds.name(action))
    if kind in causes.ORIGINS:
        return f"{kind.capitalize()} {db.name_of(Loop if kind == 'loop' else Task, id) or id}"
    return _NOUNS.get(kind) or f"{'An' if kind[0] in 'aeiou' else 'A'} {kind.replace('_', ' ')}"


def _is_verdict(db: Db, entry: Journal) -> bool:
    """The judge's verdict is the change that a call of its model caused."""
    cause = db.maybe(Journal, entry.cause)
    is_judged = db.get(Event, entry.subject or 0).verdict is not None
    is_first = entry.what in ("pending", "recorded", "declined")
    return is_judged and is_first and (not cause or cause.kind == "usage")


def _beginning(db: Db, entry: Journal) -> str:
    id, by = entry.id, " by the agent" if entry.cause else ""
    match entry.kind:
        case "loop":
            loop = db.get(Loop, id)
            return f"Loop {loop.name} was set up{by}; it waits for {loop.watching}"
        case "task":
            task = db.get(Task, id)
            return f"Task {task.name} was created{by}, with the goal {_quote(task.goal)}"
        case "event":
            event = db.get(Event, id)
            loop = db.get(Loop, event.loop)
            return f"Loop {loop.name} saw {_quote(alerts.gist(loop, event))}"
        case "run":
            run = db.get(Run, id)
            if run.loop:
                return f"Loop {db.get(Loop, run.loop).name} began its actions"
            if not run.task:
                return "The agent began to answer"
            return f"Task {db.get(Task, run.task).name} woke{_batch(db, id) or f': {run.wake}'}"
        case "action":
            action = db.get(Action, id)
            return f"The {'agent' if action.step else 'Loop'} set out to: {deeds.name(action)}"
        case "approval":
            return f"You were asked to approve: {db.get(Approval, id).summary}"
        case "notification":
            told = db.get(Notification, id)
            if told.is_reminder:
                return f"The alert was told again, since {entry.detail}"
            text = _quote(told.text)
            return f"A message to you was written{_batch(db, id)}: {text}"
        case "message":
            message = db.get(ChatMessage, id)
            if message.quoted and not message.text:
                return "You sent a file, or forwarded something"
            return (
                f"{'You' if message.role == 'owner' else 'The agent'} wrote {_quote(message.text)}"
            )
        case "fault":
            return "It was taken as part of an incident"
        case "incident":
            return "Several Loops failed together"
        case "flap":
            return "A fault came and went"
        case "alarm":
            return f"An alarm was raised: {entry.detail if entry.what == 'raised' else entry.text}"
    what = "recorded" if entry.text == "created" else entry.text
    return f"{_name(db, entry.kind, id)} was {what}"


def _first_verdict(event: Event, state: str, reason: str) -> str:
    if state == "filtered":
        return f"The filter stopped it: {reasons.in_words(reason, event)}"
    found = ", and ".join(reasons.in_words(each, event) for each in event.passed)
    passed = f"It passed the filter: {found}" if found else "No filter stopped it"
    if not reason:
        return passed
    verb = _VERBS.get(state, state)
    return f"{passed}. It {verb}: {reason}" if found else f"It {verb}: {reason}"


def _outcome(db: Db, settings: Settings, event: Event, effects: list[Journal]) -> str:
    if event.state in ("filtered", "declined"):
        stage = "filter" if event.state == "filtered" else "judge"
        return f"It stopped at the {stage}: {reasons.in_words(event.reason, event)}"
    if event.state == "gathered":
        loop = db.get(Loop, event.loop)
        progress = firing.progress(db, loop) if event.fired else states.progress(db, settings, loop)
        return f"It matched, and waits: {'; '.join(progress)}"
    if event.state == "recorded":
        return f"It was only recorded: {event.reason or 'its Loop gathers events and tells nobody'}"
    if event.state != "delivered":
        return f"It is waiting: {_obstacle(db, settings, event)}"
    sent = (db.get(Notification, e.id) for e in effects if e.kind == "notification")
    told = [_told(db, settings, each) for each in sent if not each.is_reminder]
    if not (run := db.maybe(Run, event.delivery)):
        return f"It became {told[0]}" if told else "It is told as part of an incident"
    woke = f"It woke Task {db.name_of(Task, run.task)}" if run.task else "It started some work"
    if told:
        return f"{woke}, which led to {'; '.join(told[:5])}"
    if run.state == "ended":
        return f"{woke}, which ended without telling you" + f" ({run.ending})" * bool(run.ending)
    return f"{woke}, which has not ended{run.delay and ' and waits for '}{run.delay}"


def _deeds(db: Db, effects: list[Journal]) -> str:
    """What its Loop's `do` made of an event."""
    actions = [db.get(Action, entry.id) for entry in effects if entry.kind == "action"]
    return "".join(f". {deeds.name(a)}: {_ending(db, a)}" for a in actions if not a.step)


def _ending(db: Db, action: Action) -> str:
    is_reasoned = action.state in ("skipped", "failed") and action.result
    if action.state == "denied":
        return f"it {deeds.denial(db, action)}"
    if is_reasoned:
        return one_line(action.result, 200).rstrip(".")
    return _UNDONE.get(action.state) or outcome_of(db, action)


def _obstacle(db: Db, settings: Settings, event: Event) -> str:
    loop = db.get(Loop, event.loop)
    if current_mode(db) != "running":
        return f"agentd is {current_mode(db)}"
    if loop.state == "paused":
        return f"Loop {loop.name} is paused"
    if event.unopened:
        return "its link has yet to be read"
    if event.unjudged:
        return "the judge has yet to decide" + (
            ", and keeps failing" if loop.judge_failures else ""
        )
    if loop.task and loop.then != "notify":
        task = db.get(Task, loop.task)
        if task.paused or ready_runs(db, task.id):
            return f"Task {task.name} is {'paused' if task.paused else 'busy with something else'}"
    until = f", until {settings.local(loop.release_at)}" if loop.release_at else ""
    return (event.reason if event.state == "held" else "its batch is still open") + until


def _told(db: Db, settings: Settings, notification: Notification) -> str:
    name = "a message to you"
    if notification.state == "sending":
        lanes = [copy.lane for copy in copies_of(db, notification.id)]
        if named := ", ".join(lane.channel for lane in lanes if lane.is_bound):
            return f"{name}, which has yet to reach {named}"
        return f"{name}, which no channel has taken yet"
    if notification.sent:
        return f"{name}, delivered {settings.local(notification.sent)}"
    if not (changes := changes_page(db, Span(1), notification.id)):
        return f"{name}, which is about to be sent"
    until = notification.state == "held" and notification.due
    word, detail = changes[0].what, changes[0].detail
    what = f"{_VERBS.get(word, f'was {word}')}{detail and ': '}{detail}"
    return f"{name}, which {what}" + (f", until {settings.local(until)}" if until else "")


def _batch(db: Db, delivery: int) -> str:
    count = count_events_of(db, delivery)
    return f" for {plural(count, 'event')}" if count else ""


def _quote(text: str) -> str:
    return f'"{one_line(text, 120)}"'
