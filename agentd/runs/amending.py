"""Approving a call with changed arguments."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from agentd.core.effects import Need
from agentd.gate import approvals
from agentd.gate.rows import Action, Approval
from agentd.runs import attempts
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.secrets import entrusting
from agentd.store.db import Tx
from agentd.tools import toolbox


class Edit(NamedTuple):
    action: Action
    need: Need

    @property
    def terms(self) -> dict[str, Any]:
        return approvals.terms(self.action, self.need)


async def edited(runtime: Runtime, id: int, changes: dict[str, Any]) -> Edit:
    """The call with `changes`, checked like any other. A Device's ceiling still holds."""
    db = runtime.db
    action = db.get(Action, db.get(Approval, id).action)
    arguments = runtime.secrets.scrub(json.dumps(toolbox.arguments_of(action) | changes))
    asked, action, run = action, replace(action, arguments=arguments), db.get(Run, action.run)
    tool = toolbox.parse(runtime, run, action)

    def existing() -> Iterator[entrusting.Route]:
        yield from entrusting.of_call(toolbox.parse(runtime, run, asked).model_dump())
        yield from entrusting.of_pins(db)

    entrusting.require(entrusting.of_call(tool.model_dump()), existing)
    need = await tool.assess(attempts.scope_of(runtime, run, action))
    return Edit(action, need)


def amend(tx: Tx, approval: Approval, edit: Edit) -> None:
    tx.set(edit.action, "edited by the owner", arguments=edit.action.arguments, edited=True)
    tx.set(approval, **edit.terms)
