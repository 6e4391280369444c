"""Taint is the outside text that a Run has read. A fooled model would not keep track of it.

A Run is tainted once its context holds such text. Its Task then is too, for good: the notes and
files that the Run leaves are read by every later one.
"""

from collections.abc import Iterator

from agentd import plugins
from agentd.gate import origins
from agentd.gate.action_queries import actions_with_outside_text, took_over_outside_text
from agentd.gate.queries import pending_approvals
from agentd.memory import memories
from agentd.memory.queries import latest_summary
from agentd.messaging.queries import chat_is_tainted, notifications_page
from agentd.messaging.rows import ChatMessage
from agentd.runs import activity, resuming
from agentd.runs.rows import Run
from agentd.store.db import ALL, Db, Span, Tx
from agentd.support.text import one_line
from agentd.tasks.queries import asking_tasks
from agentd.tasks.rows import Task
from agentd.watch.alerts import headline
from agentd.watch.event_queries import events_of
from agentd.watch.queries import loops_with_a_reading
from agentd.watch.rows import Loop

MOST_NAMED = 20


def of_context(db: Db, run: Run) -> list[str]:
    """The outside text that the Run's next request will hold, newest first."""
    actions = actions_with_outside_text(db, run.id)
    results = (
        f"the result of action {action.id}: {action.summary or action.tool}" for action in actions
    )
    opening = _in_wake(db, run) if run.task else _in_conversation(db, run)
    remembered = memories.taint_of(memories.recalled(db, run))
    return [one_line(text) for text in (*results, *opening, *remembered)]


def is_only_inherited(db: Db, run: Run) -> bool:
    """This turn of chat has read no outside text itself, and none came with its message."""
    if db.get(ChatMessage, run.message or 0).quoted or actions_with_outside_text(db, run.id):
        return False
    earlier = (*_in_conversation(db, run), *memories.taint_of(memories.recalled(db, run)))
    return set(run.taint) <= set(map(one_line, earlier))


def add(tx: Tx, run: Run, read: list[str]) -> None:
    if set(read[:MOST_NAMED]) - set(run.taint):
        tx.set(run, taint=[*dict.fromkeys(read + run.taint)][:MOST_NAMED])
        spread(tx, run, run.task)


def spread(tx: Tx, run: Run, id: int | None) -> None:
    """The Run has written something that this Task will read."""
    if run.taint and id:
        pass_on(tx, tx.get(Task, id), run.taint[:3])


def pass_on(tx: Tx, task: Task, read: list[str]) -> None:
    if read and not task.taint:
        tx.set(task, "tainted", "it holds outside text", taint=read)


def quote(tx: Tx, run: Run, loop: Loop, previewed: bool = False) -> None:
    """A Loop's description quotes its source: a value, an error, the titles in a preview."""
    if loop.current or loop.error or (previewed and _is_outside(loop)):
        add(tx, run, [f"the state of Loop {loop.name}"])


def _is_outside(loop: Loop) -> bool:
    """Only a schedule's events are not: they hold what its maker wrote."""
    kind = plugins.traits(loop.kind)
    return kind.inbound or not kind.punctual


def _in_wake(db: Db, run: Run) -> Iterator[str]:
    for event in (*events_of(db, run.id, 1000), *resuming.earlier_events(db, run, MOST_NAMED)):
        loop = db.get(Loop, event.loop)
        if _is_outside(loop):
            title = one_line(event.title or event.text or "(no title)")
            yield f"event {event.id} from Loop {loop.name}: {headline(event, title)}"
    if run.since and took_over_outside_text(db, run):
        yield "the results of the Runs that it took over from"
    if run.briefing:
        yield "the briefing's list"
    for loop in loops_with_a_reading(db, run.task):
        yield f"the state of Loop {loop.name}"
    for earlier in db.get(Task, run.task or 0).taint:
        if earlier not in run.taint:
            yield f"earlier, {earlier.removeprefix('earlier, ')}"


def _in_conversation(db: Db, run: Run) -> Iterator[str]:
    for each in notifications_page(db, Span(3, run.id), replies=False):
        # A request may hold a memory, which `forget` would not find here.
        yield f"notification {each.id}: {origins.REQUEST if each.approval else each.text}"
    if any(each.taint for each in pending_approvals(db, ALL)):
        yield origins.OPEN_REQUEST
    if any(task.taint for task in asking_tasks(db, ALL)):
        yield "a Task's open question"
    if chat_is_tainted(db, run.id):
        yield origins.CONVERSATION
    if any(db.get(Run, action.run).taint for action in activity.recent(db, run)):
        yield origins.EARLIER_TURNS
    if (summary := latest_summary(db, run.id)) and summary.tainted:
        yield "the summary of the conversation"
