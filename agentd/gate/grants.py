"""A grant is a standing yes, for one Task and one named target."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from agentd.core.effects import Target
from agentd.core.errors import Conflict, Invalid
from agentd.core.rows import Grant, Loop, Task
from agentd.gate import devices
from agentd.gate.network import origin, parse_url
from agentd.store.db import Db, Tx

_WORDING = {
    "folder": "write in {}",
    "host": "send requests to {}",
    "recipient": "send mail to {}",
    "mailbox": "file and draft mail in {}",
    "command": "run `{}`",
}


def of(db: Db, task: int | None) -> list[Grant]:
    return db.all(Grant, "task = ? AND NOT revoked", task)


def wording(target: Target | Grant) -> str:
    return _WORDING[target.kind].format(target.name)


def canonical(target: Target) -> Target:
    """The spelling in which targets are compared."""
    kind, name = target.kind, target.name.strip()
    if kind == "folder":
        name = str(devices.real(name))
    elif kind == "host":
        name = origin(parse_url(name if "://" in name else f"https://{name}"))
    elif kind == "recipient":
        if not re.fullmatch(r"[^@\s<>,*]*@[^@\s<>,*]+", name := name.lower()):
            raise Invalid(f"{name!r} is neither an address nor a whole domain like @example.org")
    elif not name:
        raise Invalid(f"name the {kind}")
    return Target(kind, name)


def give(tx: Tx, task: Task, target: Target) -> Grant:
    if task.outcome:
        raise Conflict(f"Task {task.name} has stopped")
    kind, name = canonical(target)
    given = tx.find(
        Grant, "task = ? AND kind = ? AND name = ? AND NOT revoked", task.id, kind, name
    )
    return given or tx.add(Grant(task=task.id, kind=kind, name=name), "granted")


def revoke(tx: Tx, grant: Grant) -> None:
    if grant.revoked:
        return
    tx.set(grant, "revoked", revoked=True)
    if grant.kind == "host":  # a Loop that the model made holds a copy of the Task's hosts
        for loop in tx.all(Loop, "task = ? AND private_hosts IS NOT NULL", grant.task):
            tx.set(loop, private_hosts=[h for h in loop.private_hosts or () if h != grant.name])


def cover(db: Db, task: int | None, targets: Sequence[Target]) -> bool:
    grants = of(db, task)
    return bool(targets) and all(any(_covers(g, target) for g in grants) for target in targets)


def _covers(grant: Grant, target: Target) -> bool:
    if grant.kind != target.kind:
        return False
    if grant.kind == "folder":
        return PurePath(target.name).is_relative_to(grant.name)
    if grant.kind == "recipient" and grant.name.startswith("@"):
        return target.name.endswith(grant.name)
    return grant.name == target.name
