"""The operations on stored secrets. A value goes in, and none comes out."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field

from agentd.core.errors import AgentdError, Conflict, Invalid, NotFound, Refused
from agentd.core.fields import SECRET_SCHEMES, Strict, checked_by
from agentd.core.settings import Settings
from agentd.maintenance.adjusting import try_again
from agentd.operation import operation
from agentd.runtime import Runtime
from agentd.secrets import entrusting, references
from agentd.secrets.rows import Pin
from agentd.secrets.store import CREDENTIALS, MAX_VALUE
from agentd.shapes import TypedDict
from agentd.store.db import Db
from agentd.tasks.rows import Task
from agentd.watch import sources
from agentd.watch.rows import Loop


def _no_reference(text: str) -> None:
    if text.strip().startswith(SECRET_SCHEMES):
        raise Invalid("type the value itself; only the server can point to a stored one")


Typed = Annotated[str, Field(max_length=MAX_VALUE), checked_by(_no_reference)]


class NewSecret(Strict):
    name: str = Field(max_length=128)
    value: Typed
    replace: bool = Field(False, description="needed if a secret has that name")


class UseView(TypedDict):
    by: Literal["setting", "loop", "task", "pin"]
    name: str  # a key of config.toml, the Loop's or Task's name, or the pin's origin
    id: int | None


class SecretView(TypedDict):
    name: str
    stored_in: str | None  # None: it is named somewhere, and missing
    uses: list[UseView]


@operation("GET", "/secrets", "List the names of secrets, and what uses each")
def list_secrets(runtime: Runtime) -> list[SecretView]:
    places = runtime.secrets.names()
    uses: dict[str, list[UseView]] = {name: [] for name in places}
    for reference, use in all_uses(runtime.db, runtime.settings):
        if reference.startswith("secret:"):
            found = uses.setdefault(reference.removeprefix("secret:"), [])
            found += [use] * (use not in found)
    return [{"name": n, "stored_in": places.get(n), "uses": uses[n]} for n in sorted(uses)]


@operation("POST", "/secrets", "Store a secret, and retry what failed for want of it")
async def set_secret(runtime: Runtime, given: NewSecret) -> SecretView:
    name = given.name.removeprefix("secret:")
    if _place(runtime, name) and not given.replace:
        raise Conflict(f"a secret is named {name} already; replace it, or choose another name")
    _require_no_proxy(runtime, f"secret:{name}")
    await runtime.secrets.set(name, given.value)
    async with runtime.store.write() as tx:
        try_again(runtime, tx, [])
    return next(each for each in list_secrets(runtime) if each["name"] == name)


@operation("DELETE", "/secrets/{name}", "Delete a secret")
async def delete_secret(runtime: Runtime, name: str) -> SecretView:
    if not _place(runtime, name):
        raise NotFound("no stored secret has that name")
    view = next(each for each in list_secrets(runtime) if each["name"] == name)
    await runtime.secrets.delete(name)
    return {**view, "stored_in": None}


def _place(runtime: Runtime, name: str) -> str | None:
    """Raises for one that the daemon cannot change."""
    if (place := runtime.secrets.names().get(name)) == CREDENTIALS:
        raise Conflict(f"systemd hands agentd the secret {name}; change its file on the server")
    return place


def _require_no_proxy(runtime: Runtime, reference: str) -> None:
    """Its value would be a new address for the other secrets of that Loop."""
    for loop in runtime.db.every(Loop):
        if loop.options.get("proxy") == reference and len(_named_by(loop)) > 1:
            raise Refused(
                f"it is the proxy through which Loop {loop.name} sends other secrets; "
                "edit that Loop and type them all again, or change it on the server"
            )


def all_uses(db: Db, settings: Settings) -> Iterator[tuple[str, UseView]]:
    for key, reference in references.in_settings(settings):
        yield reference, {"by": "setting", "name": key, "id": None}
    for loop in db.every(Loop):
        for reference in _named_by(loop) if loop.state != "ended" else ():
            yield reference, {"by": "loop", "name": loop.name, "id": loop.id}
    for task in db.every(Task):
        for route in entrusting.of_code(None if task.outcome else task.code):
            yield route.reference, {"by": "task", "name": task.name, "id": task.id}
    for pin in db.every(Pin):
        yield f"secret:{pin.secret}", {"by": "pin", "name": pin.origin, "id": pin.id}


def _named_by(loop: Loop) -> list[str]:
    found = [r.reference for step in loop.do for r in entrusting.of_call(step["arguments"])]
    with suppress(AgentdError):  # its kind may have been uninstalled
        found += sources.kind_of(loop).references() if loop.options else []
    return found
