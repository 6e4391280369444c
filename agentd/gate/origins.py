"""Where the outside text that a Run has read came from, in words for the owner.

Taint also marks whatever only passes such text on, such as the conversation. Here those marks are
followed back to what was really read. No decision of the gate depends on this.
"""

import re
from collections.abc import Iterator

from agentd.gate.queries import approvals_page
from agentd.gate.rows import Action, Approval
from agentd.messaging.queries import messages_up_to, run_that_caused
from agentd.messaging.rows import Notification
from agentd.runs.rows import Run
from agentd.store.db import Db, Span
from agentd.store.queries import changes_page
from agentd.tasks.rows import Task

REQUEST, OPEN_REQUEST = "a request for approval", "an open request for approval"
CONVERSATION, EARLIER_TURNS = "the conversation so far", "what earlier turns did"
MOST_MESSAGES, MOST_REQUESTS = 200, 20  # that are looked through
_OLDER = "older parts of the conversation"
_WORDS = {
    r"the result of action \d+: ": "",
    r"event \d+ from ": "from ",
    r"notification \d+: ": "a message to you: ",
    r"what the owner forwarded: A file came, and is at \S*/(\S+)( \(.*?\))?": r"your file \1",
    r"what the owner forwarded": "what you forwarded",
}


def of_approval(db: Db, approval: Approval) -> list[str]:
    return _Trail(db).of(approval.taint, db.maybe(Run, db.get(Action, approval.action).run))


def of_task(db: Db, task: Task) -> list[str]:
    return _Trail(db).of(task.taint, run_that_caused(db, task.id))


class _Trail:
    def __init__(self, db: Db) -> None:
        self.db = db
        self.seen: set[int] = set()  # Runs
        self.read_to: int | None = None  # the newest turn whose conversation has been gone through
        self.ahead: list[tuple[list[str], Run | None]] = []

    def of(self, marks: list[str], run: Run | None) -> list[str]:
        self.ahead.append((marks, run))
        found: list[str] = []
        while self.ahead:
            marks, run = self.ahead.pop(0)
            for mark in marks:
                found += self._behind(mark.removeprefix("earlier, "), run)
        return [*dict.fromkeys(map(_worded, found))]

    def _behind(self, mark: str, run: Run | None) -> Iterator[str]:
        """A mark that cannot be followed is named itself."""
        db = self.db
        if asked := re.fullmatch(rf"notification (\d+): {REQUEST}", mark):
            told = db.maybe(Notification, int(asked[1]))
            if approval := told and db.maybe(Approval, told.approval):
                self._follow(db.get(Action, approval.action).run, approval.taint)
            else:
                yield REQUEST
        elif mark not in (OPEN_REQUEST, CONVERSATION, EARLIER_TURNS) or not (
            turn := self._turn(run)
        ):
            yield mark
        elif mark == OPEN_REQUEST:
            for each in approvals_page(db, Span(MOST_REQUESTS, turn.id), None, None):
                last = changes_page(db, Span(1), each.id)
                if each.state == "pending" or (last and last[0].id > turn.id):
                    self._follow(db.get(Action, each.action).run, each.taint)
        elif self.read_to is None or turn.id > self.read_to:
            self.read_to = turn.id
            messages = messages_up_to(db, turn.message, MOST_MESSAGES)
            runs = [found for each in messages if (found := db.maybe(Run, each.run))]
            for earlier in runs:
                self._follow(earlier.id, earlier.taint)
            if not runs or CONVERSATION in runs[-1].taint:
                yield _OLDER

    def _turn(self, run: Run | None) -> Run | None:
        """A Task has such marks from the turn of chat that made it."""
        if run and run.task:
            run = run_that_caused(self.db, run.task)
        return run if run and run.message else None

    def _follow(self, run: int, marks: list[str]) -> None:
        if marks and run not in self.seen:
            self.seen.add(run)
            earlier = self.db.maybe(Run, run)
            self.ahead.append((earlier.taint if earlier else marks, earlier))


def _worded(mark: str) -> str:
    for pattern, words in _WORDS.items():
        mark = re.sub(f"^{pattern}", words, mark)
    return mark
