"""From a browser, a stored secret may go only where it already goes.

The console handles each request within `guarded()`. Whatever is about to accept a reference to a
secret (a Loop's draft, a Task's code, an edited call) states its routes to `require`. So the guard
sees what would be stored, however a form, a file or a recipe spelt it.

A command outside the sandbox can read every secret, so a browser may not bring a new one either.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from agentd.core.errors import Refused
from agentd.core.fields import SECRET_SCHEMES
from agentd.secrets.rows import Pin
from agentd.store.db import Db
from agentd.support.text import one_line

_HOLDS_A_SECRET = re.compile(r"(?i)pass|secret|token|key|credential")
# The references to what was typed in this request. None outside the console.
_typed: ContextVar[set[str] | None] = ContextVar("typed", default=None)
_COMMAND = "command:"  # marks a line in `_typed`, so that it cannot pass for a reference


class Route(NamedTuple):
    reference: str
    way: frozenset[str]  # all that decides who can read it: origins, a proxy, a trusted CA


@contextmanager
def guarded() -> Iterator[None]:
    token = _typed.set(set())
    try:
        yield
    finally:
        _typed.reset(token)


def is_guarded() -> bool:
    return _typed.get() is not None


def typed(reference: str) -> None:
    """Its value came with this request, so it may go wherever the request says."""
    if (known := _typed.get()) is not None:
        known.add(reference)


def shipped(command: str) -> None:
    """It is from one of agentd's own recipes, which quote their inputs."""
    typed(_COMMAND + command)


def require_command(command: str, existing: Iterable[str]) -> None:
    """Raise for a new command that would run outside the sandbox."""
    if (fresh := _typed.get()) is None or _COMMAND + command in fresh or command in existing:
        return
    raise Refused(
        "a command runs outside the sandbox and could read your secrets, so no form takes a new "
        "or changed one; set it on the server, or ask for it in Chat and approve it"
    )


def require(wanted: Iterable[Route], existing: Callable[[], Iterable[Route]]) -> None:
    """Raise for a route that is new. Outside the console, neither argument is read."""
    if (fresh := _typed.get()) is None:
        return
    new = {route for route in wanted if route.reference not in fresh}
    for route in existing() if new else ():
        new.discard(route)
        if not new:
            return
    if new:
        raise Refused(
            f"the console never sends a stored secret ({one_line(min(new).reference, 80)}) to a "
            "new address, or by a new way; type the password or key itself again, or make this "
            "change on the server"
        )


def way(addresses: Iterable[str], **more: object) -> frozenset[str]:
    """Origins are compared as they are written, so that no two parsers can disagree."""
    starts = (re.match(r"[\w+.-]+://[^/?#]*", each.strip()) or [each] for each in addresses)
    others = (f"{name}={json.dumps(it, sort_keys=True)}" for name, it in more.items() if it)
    return frozenset([*(start[0] for start in starts), *others])


def of_pins(db: Db) -> Iterator[Route]:
    return (Route(f"secret:{pin.secret}", way([pin.origin])) for pin in db.every(Pin))


def of_code(code: Mapping[str, Any] | None) -> Iterator[Route]:
    """A coding agent's key can be read by whatever the repository and its set-up run."""
    if code and code.get("credential"):
        runs = {name: code.get(name) for name in ("agent", "repo", "setup", "toolchains")}
        yield Route(str(code["credential"]), way([], **runs))


def of_call(arguments: Mapping[str, Any]) -> Iterator[Route]:
    """Of a tool's call. Where it names no `url`, any argument might be the address."""
    if isinstance(code := arguments.get("code"), dict):
        yield from of_code(code)
    for name, value in arguments.items():
        if _HOLDS_A_SECRET.search(name) and str(value).strip().startswith(SECRET_SCHEMES):
            if "url" in arguments:
                yield Route(value, way([str(arguments["url"])], ca_file=arguments.get("ca_file")))
            else:
                yield Route(value, way([], arguments=arguments))
