"""Approving a call with changed arguments."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic_core import PydanticUndefined, to_jsonable_python

from agentd.core.effects import Need
from agentd.gate import approvals
from agentd.gate.rows import Action, Approval
from agentd.runs import attempts
from agentd.runs.rows import Run
from agentd.runtime import Runtime
from agentd.secrets import entrusting
from agentd.shapes import Json
from agentd.store.db import Tx
from agentd.tools import schemas, toolbox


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


def arguments(runtime: Runtime, approval: Approval) -> tuple[Json, Json, Json]:
    """The schema of the call's arguments, those that it gave, and the defaults."""
    action = runtime.db.get(Action, approval.action)
    call = toolbox.parse(runtime, runtime.db.get(Run, action.run), action)
    tool, fields = type(call), type(call).model_fields
    values = call.model_dump(mode="json", exclude_unset=True)
    defaults = {name: each.default for name, each in fields.items() if not each.is_required()}
    plain = {name: value for name, value in defaults.items() if value is not PydanticUndefined}
    return schemas.unfolded(tool), values, to_jsonable_python(plain)
