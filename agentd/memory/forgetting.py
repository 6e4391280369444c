"""Erases a memory from every row that agentd copied it to, and then from the file."""

import sqlite3

from agentd.core.errors import NotFound, Transient
from agentd.gate.action_queries import calls_that_hold_memory
from agentd.gate.queries import approvals_for
from agentd.memory import memories
from agentd.memory.queries import (
    purge_index,
    replace_in_summaries,
    unindex_fact,
    unindex_past,
    versions_of,
)
from agentd.memory.rows import Memory
from agentd.messaging.queries import (
    notifications_asking,
    notifications_caused_by,
    notifications_following,
    replies_of,
)
from agentd.messaging.rows import ChatMessage, Notification
from agentd.runs import decisions
from agentd.runs.queries import drop_all_openings, replace_in_steps
from agentd.runs.rows import Step
from agentd.store.db import Tx
from agentd.store.rows import Journal
from agentd.store.store import Store
from agentd.support.text import one_line

GONE = "[forgotten]"


async def forget(store: Store, id: int) -> list[int]:
    """Returns the versions that went. After an interruption, a second call finishes the job."""
    async with store.write() as tx:
        entry = tx.maybe(Journal, id)
        if not entry or entry.kind != "memory" or entry.subject:
            raise NotFound(f"there is no memory {id}; `agentd memory` shows all")
        versions = versions_of(tx, id)
        for row in versions:
            _erase(tx, row, versions)
        drop_all_openings(tx)  # any may hold it, and each is made anew
        purge_index(tx)
    try:
        await store.rewrite()
    except sqlite3.Error as error:
        raise Transient(
            f"the memory is gone, but traces remain in the database's file ({error}); "
            f"run `agentd memory forget {id}` again"
        ) from None
    return [row.id for row in versions]


def _erase(tx: Tx, row: Memory, versions: list[Memory]) -> None:
    # The receipt for one version also quotes the one that it replaced.
    quoted = [one_line(version.text, memories.LONGEST) for version in versions]
    for action in calls_that_hold_memory(tx, row.id, row.text):
        if action.state == "intended":
            decisions.withdraw(tx, action, "the owner had it forgotten")
        tx.set(action, arguments="{}", result=GONE)
        tx.set(tx.get(Step, action.step), text="", extra={})
        for approval in approvals_for(tx, action.id):
            tx.set(approval, detail=GONE, fingerprint="")
            for asked in notifications_asking(tx, approval.id):
                tx.set(asked, text=GONE, parts={})
                _erase_answers(tx, asked)
        for reply in replies_of(tx, action.run):
            kept = [each for each in reply.receipts if not any(text in each for text in quoted)]
            text, details = (each.replace(row.text, GONE) for each in (reply.text, reply.details))
            tx.set(reply, text=text, receipts=kept, details=details)
            unindex_past(tx, reply.id)
            _retell(tx, reply)
        replace_in_steps(tx, action.run, row.text, GONE)
    replace_in_summaries(tx, row.text, GONE)
    unindex_fact(tx, row.id)
    tx.remove(row, "forgotten")


def _retell(tx: Tx, reply: ChatMessage) -> None:
    """A reply that nobody waited for was copied to a notification."""
    for copy in notifications_caused_by(tx, reply.id):
        tx.set(copy, text=reply.text or GONE, parts={})
        _erase_answers(tx, copy)


def _erase_answers(tx: Tx, told: Notification) -> None:
    """Such as the answer to "details", which quotes it."""
    for answer in notifications_following(tx, told.id):
        tx.set(answer, text=GONE, parts={})
