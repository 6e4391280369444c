"""An approval as the owner reads it. Every word of it comes from rows."""

from collections.abc import Sequence

from agentd.core.messages import Fact, Message
from agentd.gate.rows import Action, Approval
from agentd.runs.rows import Run
from agentd.store.db import Db
from agentd.support.text import plural
from agentd.tasks.rows import Task
from agentd.watch.rows import Loop

SHOWN, IN_DETAILS = 2500, 30_000  # characters; the first leaves it one message in most chat apps


def asker(db: Db, approval: Approval) -> str:
    run = db.get(Run, db.get(Action, approval.action).run)
    if loop := db.name_of(Loop, run.loop):
        return f"Loop {loop}"
    return f"Task {db.get(Task, approval.task).name}" if approval.task else "The agent"


def message(db: Db, approval: Approval, lead: str, facts: Sequence[Fact] = ()) -> Message:
    """`lead` begins its title, and says who asks or what became of it."""
    from agentd.gate import provenance

    what, detail = approval.heading or approval.summary, approval.detail
    first, _, rest = detail.partition("\n")
    if first == what:
        detail = rest.strip("\n")
    shown, whole = approval.brief or detail, ""
    if len(shown) > SHOWN:
        shown = _cut(shown, SHOWN, "the details")
    if shown != detail:
        whole = detail if len(detail) <= IN_DETAILS else _cut(detail, IN_DETAILS, "the console")
    read = "\n- ".join(["Before asking, it had read:", *approval.taint]) if approval.taint else ""
    return Message(
        title=f"{lead}: {what}",
        plain=shown,
        facts=[*facts, *provenance.of(db, db.get(Action, approval.action))],
        details="\n\n".join(filter(None, [whole, read])),
    )


def _cut(text: str, most: int, where: str) -> str:
    left = plural(len(text) - most, "more character")
    return f"{text[:most]}\n[Cut here. See {where} for {left}.]"
