"""Remembering and recalling."""

import json

from pydantic import Field

from agentd.core.effects import Need
from agentd.core.errors import Invalid
from agentd.memory import index, memories
from agentd.memory.queries import facts_matching, past_matching, past_to_index
from agentd.memory.rows import Memory
from agentd.messaging.rows import ChatMessage, Notification
from agentd.runs import taint
from agentd.runs.rows import Run
from agentd.store.db import Tx
from agentd.support.text import clip
from agentd.tasks.rows import Task
from agentd.tools.scope import RowTool, Scope

MOST_FOUND = 6  # facts, and as many Tasks and messages


class Remember(RowTool):
    """Keep a lasting fact or preference, or a standing order (rule)."""

    tool = "remember"
    on_demand = True

    text: str = Field(min_length=1, max_length=memories.LONGEST, description="stands alone")
    replaces: int | None = Field(None, ge=1, le=2**62, description="an outdated memory's id")
    rule: bool = Field(False, description="needs approval")
    local: bool = Field(False, description="for this Task only")

    async def assess(self, call: Scope) -> Need:
        old = memories.current(call.runtime.db, self.replaces) if self.replaces else None
        if old and (old.kind != "fact" or old.scope not in (None, call.run.task)):
            raise Invalid(f"only the owner can change memory {old.id}, with `agentd memory edit`")
        if old and self.local and old.scope != call.run.task:
            raise Invalid(f"memory {old.id} holds everywhere, so leave out `local`")
        if self.rule and self.local:
            raise Invalid("a rule holds everywhere, so leave out `local`")
        # The summary goes to the journal, so the text stays out of it.
        if self.rule:
            return Need("authority", "Add a standing rule", self.text)
        return Need("own", "Remember something")

    def apply(self, tx: Tx, call: Scope) -> str:
        new = Memory(
            kind="rule" if self.rule else "fact",
            text=self.text,
            source=f"Task {call.task.name}" if call.task else "chat",
            scope=call.run.task if self.local else None,
            taint=tx.get(Run, call.run.id).taint[:3],
        )
        return f"Kept as memory {memories.keep(tx, new, self.replaces).id}."


class Recall(RowTool):
    """Search memory, past Tasks and chat."""

    tool = "recall"
    on_demand = True

    words: str = Field(min_length=1, max_length=1000, description="any may match")

    async def assess(self, call: Scope) -> Need:
        return Need("read", "Search memory")

    async def prepare(self, call: Scope) -> None:
        while past_to_index(call.runtime.db, 1):
            async with call.runtime.store.write() as tx:
                index.catch_up(tx)

    def apply(self, tx: Tx, call: Scope) -> str:
        run = tx.get(Run, call.run.id)
        query = index.query(self.words)
        facts = facts_matching(tx, query, run.task, MOST_FOUND)
        found = past_matching(tx, query, run.task or run.message, MOST_FOUND)
        past = [row for id in found if (row := index.past(tx, id))]
        recalled = [f"recalled {_label(row)}" for row in past if _is_tainted(tx, row)]
        taint.add(tx, run, [*memories.taint_of(facts), *recalled])
        lines = [*map(memories.line, facts), *(self._line(tx, row) for row in past)]
        return "\n".join(lines) or "Nothing found."

    def _line(self, tx: Tx, row: ChatMessage | Task) -> str:
        text = index.text_of(row)
        places = (text.lower().find(word) for word in self.words.lower().split())
        start = max(min((place for place in places if place >= 0), default=0) - 200, 0)
        text = ("…" if start else "") + clip(text[start:], 600)
        fields = {"from": _label(row), "date": f"{row.created:%F}", "text": text}
        if isinstance(row, ChatMessage) and (about := tx.maybe(Notification, row.about)):
            fields["in reply to"] = clip(about.text, 300)
        return json.dumps(fields, ensure_ascii=False)


def _label(row: ChatMessage | Task) -> str:
    if isinstance(row, Task):
        return f"Task {row.name} ({row.outcome or row.state})"
    return f"message {row.id} of the {row.role}"


def _is_tainted(tx: Tx, row: ChatMessage | Task) -> bool:
    if isinstance(row, Task):
        return bool(row.taint)
    return bool(row.about or (row.run and tx.get(Run, row.run).taint))
