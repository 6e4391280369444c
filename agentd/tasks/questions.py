"""What a Task has asked the owner. Each question stays open until it is known to be settled."""

import json

from agentd.core.errors import Conflict, Invalid
from agentd.messaging.queries import run_that_caused
from agentd.runs import resuming
from agentd.runs.rows import Run
from agentd.store.db import Db, Tx
from agentd.support.text import clip
from agentd.tasks.rows import Question, Task
from agentd.watch.event_queries import events_of

MOST_OPEN = 20
LONGEST = 600  # characters that an answer keeps
_UNCLEAR = (
    "It may answer any of your open questions, or none. They stay before the owner until you name "
    "them in update_task's `settled`, so do that for those that it answers. If you cannot tell, "
    "do not guess: notify the owner to reply to the question that they mean."
)


def is_new(db: Db, task: Task, text: str, run: Run) -> bool:
    """Raises if asking would lose what the Run woke for."""
    if any(each["text"] == text for each in task.questions):
        if events_of(db, run.id, 1):
            raise Conflict("that question is open; if this is another case, say which, else wait")
        return False
    if len(task.questions) >= MOST_OPEN:
        raise Conflict(
            f"{MOST_OPEN} questions are open, which is the limit; drop one with update_task's "
            "`settled`, or keep this one in your notes, notify the owner of it, and wait"
        )
    return True


def candidates(db: Db, task: Task) -> tuple[str, list[int]]:
    """For words that may answer any: the open questions in words, and the events behind them."""
    lines, events = [_UNCLEAR], []
    for each in task.questions:
        ids = _events(db, each, MOST_OPEN // len(task.questions))
        about = f" (about event {', '.join(map(str, ids))})" if ids else ""
        lines.append(f"- {json.dumps(clip(each['text'], LONGEST), ensure_ascii=False)}{about}")
        events += ids
    return "\n".join(lines), sorted(set(events))


def _events(db: Db, question: Question, most: int) -> list[int]:
    if not (run := run_that_caused(db, question["asked"])):
        return []
    return [
        each.id for each in events_of(db, run.id, most) or resuming.earlier_events(db, run, most)
    ]


def settle(tx: Tx, task: Task, names: list[str], run: Run) -> None:
    """Close questions. If the owner's words woke the Run, they are kept as the answer."""
    settled = [_named(task, words) for words in names]
    directions = [each.copy() for each in task.directions]
    for said in directions:
        if said.get("run") == run.id and "question" not in said:
            said["question"] = clip(" ".join(each["text"] for each in settled), LONGEST)
            said["asked"] = settled[0]["asked"]
    rest = [each for each in task.questions if each not in settled]
    tx.set(task, "settled a question", questions=rest, directions=directions)


def _named(task: Task, words: str) -> Question:
    same = [each for each in task.questions if each["text"] == words]
    found = same or [each for each in task.questions if words.casefold() in each["text"].casefold()]
    if len(found) != 1:
        texts = json.dumps([clip(each["text"], 200) for each in task.questions], ensure_ascii=False)
        raise Invalid(f"settled: give words that just one open question has; open are {texts}")
    return found[0]
