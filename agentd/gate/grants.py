"""A grant is a standing yes, for one Task and one named target."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePath

from agentd.core.effects import Target
from agentd.core.errors import Conflict, Invalid
from agentd.devices import sharing
from agentd.devices.paths import allows, real
from agentd.devices.queries import device_named
from agentd.gate.network import origin, parse_url
from agentd.gate.queries import count_uses, grants_given_to
from agentd.gate.rows import Action, Grant
from agentd.store.db import Db, Tx
from agentd.support.text import address_doubts
from agentd.support.units import parse_rate
from agentd.tasks.queries import lineage, open_children
from agentd.tasks.rows import Task
from agentd.watch.queries import loops_of

_REMOTE = re.compile(r"([\w-]+):(/.*)")
_WORDING = {
    "folder": "write in {}",
    "site": "read from {}",
    "host": "send requests to {}",
    "recipient": "send mail to {}",
    "mailbox": "file and draft mail in the account “{}”",
    "calendar": "add, change and cancel events in calendar {}",
    "command": "run `{}`",
    "tool": "call the MCP tool {}",
}


def of(db: Db, task: int | None) -> list[Grant]:
    """A child has no grants of its own: it draws on those of the first Task in its line."""
    line = lineage(db, db.get(Task, task)) if task else []
    return grants_given_to(db, line[-1].id) if line else []


def wording(target: Target | Grant) -> str:
    text = _WORDING[target.kind].format(target.name)
    if target.kind == "recipient" and address_doubts([target.name]):
        text += " (which has no ending such as .com or .org)"
    if isinstance(target, Grant):
        text += f", at most {target.rate}" if target.rate else ""
        text += f", until {target.expires:%Y-%m-%d %H:%M} UTC" if target.expires else ""
    return text


def place(grant: Grant) -> tuple[str, str]:
    """The Device and the path of a folder's grant."""
    remote = _REMOTE.fullmatch(grant.name)
    return (remote[1], remote[2]) if remote else (sharing.LOCAL, grant.name)


def obstacle(db: Db, grant: Grant) -> str:
    """Why a folder's grant is of no use as things stand: no grant lifts a Device's level."""
    if grant.kind != "folder":
        return ""
    name, path = place(grant)
    device = device_named(db, name)
    if not device:
        return f"there is no Device named {name}"
    if allows(device.folders, PurePath(path), "write"):
        return ""
    fix = shlex.join(["agentd", "device", "share", name, path, "--access", "write"])
    return f"the folder is not shared for writing; `{fix}` shares it"


def canonical(target: Target) -> Target:
    """The spelling in which targets are compared."""
    kind, name = target.kind, target.name.strip()
    if kind == "folder" and (remote := _REMOTE.fullmatch(name)):
        name = f"{remote[1]}:{posixpath.normpath(remote[2])}"
    elif kind == "folder":
        name = str(real(name))
    elif kind in ("site", "host"):
        name = origin(parse_url(name if "://" in name else f"https://{name}"))
    elif kind == "recipient":
        if not re.fullmatch(r"[^@\s<>,*]*@[^@\s<>,*]+", name := name.lower()):
            raise Invalid(f"{name!r} is neither an address nor a whole domain like @example.org")
    elif not name:
        raise Invalid(f"name the {kind}")
    return Target(kind, name)


def give(
    tx: Tx, task: Task, target: Target, expires: datetime | None = None, rate: str | None = None
) -> Grant:
    if task.outcome:
        raise Conflict(f"Task {task.name} has stopped")
    if task.parent:
        raise Conflict(f"Task {task.name} is a child, and has its parent's grants")
    if expires and expires <= tx.now:
        raise Invalid("expires: that time has passed")
    kind, name = canonical(target)
    if given := next((g for g in of(tx, task.id) if (g.kind, g.name) == (kind, name)), None):
        tx.set(given, "granted anew", expires=expires, rate=rate)
        return given
    return tx.add(Grant(task=task.id, kind=kind, name=name, expires=expires, rate=rate), "granted")


def revoke(tx: Tx, grant: Grant) -> None:
    if grant.revoked:
        return
    tx.set(grant, "revoked", revoked=True)
    if grant.kind in ("site", "host"):
        _close_host(tx, tx.get(Task, grant.task), grant.name)


def _close_host(tx: Tx, task: Task, host: str) -> None:
    """A Loop that the model made holds a copy of the hosts that its Task drew on."""
    for loop in loops_of(tx, task.id, ended=True):
        if loop.private_hosts:
            tx.set(loop, private_hosts=[each for each in loop.private_hosts if each != host])
    for child in open_children(tx, task):
        _close_host(tx, child, host)


def cover(db: Db, task: int | None, targets: Sequence[Target]) -> bool:
    grants = of(db, task)
    return bool(targets) and all(any(_covers(g, target) for g in grants) for target in targets)


def use(tx: Tx, action: Action, targets: Sequence[Target]) -> bool:
    """Say whether grants cover all of `targets` now, and if so count it against their rates."""
    usable = [grant for grant in of(tx, action.task) if _has_room(tx, grant, action)]
    used = [next((grant for grant in usable if _covers(grant, t)), None) for t in targets]
    if not (used and all(used)):
        return False
    for grant in {grant.id: grant for grant in used if grant}.values():
        tx.note(grant, "used")
        tx.note(action, f"allowed by grant {grant.id}")
    return True


def _has_room(tx: Tx, grant: Grant, action: Action) -> bool:
    if grant.expires and grant.expires <= tx.now:
        return False
    if not grant.rate:
        return True
    most, per = parse_rate(grant.rate)
    uses = count_uses(tx, grant.id, tx.now - per, but=action.id)
    return uses < most


def _covers(grant: Grant, target: Target) -> bool:
    if (grant.kind, target.kind) == ("host", "site"):
        return grant.name == target.name
    if grant.kind != target.kind:
        return False
    if grant.kind == "folder":
        return PurePath(target.name).is_relative_to(grant.name)
    if grant.kind == "recipient" and grant.name.startswith("@"):
        return target.name.endswith(grant.name)
    return grant.name == target.name
