"""How a module in `pages` declares a page, or a form that is more than one operation's fields.

Like an operation, each names what it takes: the parts of its path, the daemon's parts, `query`,
`ask`, and for an action `form`. `ask(operation, **fields)` performs an operation.
"""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from multidict import MultiMapping

from agentd.operation import Operation
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.store.rows import Row

Query = Mapping[str, str]
Form = MultiMapping[str]
Ask = Callable[..., Awaitable[Any]]
Handler = Callable[..., Awaitable[Any]]
H = TypeVar("H", bound=Handler)
R = TypeVar("R", bound=Row)
LONGEST_LIST = 30


@dataclass(frozen=True)
class Go:
    """An action's answer: open this address."""

    url: str


@dataclass(frozen=True)
class Part:
    """An action's answer: put this template into the form's `hx-target`."""

    template: str
    values: Json


@dataclass(frozen=True)
class Download:
    """A page's answer: a file to save."""

    name: str
    content: bytes


@dataclass(frozen=True)
class Action:
    handler: Handler
    uses: Sequence[Operation[..., Any]]  # those that it is the control of


PAGES: dict[str, Handler] = {}
ACTIONS: dict[str, Action] = {}


def page(path: str) -> Callable[[H], H]:
    """The function returns the values for `templates/MODULE/FUNCTION.html`."""

    def declare(gather: H) -> H:
        PAGES[path] = gather
        return gather

    return declare


def action(path: str, *, uses: Sequence[Operation[..., Any]] = ()) -> Callable[[H], H]:
    """The function returns `Go`, `Part`, or None to have the page brought up to date."""

    def declare(handler: H) -> H:
        ACTIONS[path] = Action(handler, uses)
        return handler

    return declare


def template_of(gather: Handler) -> str:
    return f"{gather.__module__.rpartition('.')[2]}/{gather.__name__}"


def addressed(db: Db, kind: type[R], name: str) -> R:
    """The console's links have ids, so here an id comes before a name that is a number."""
    by_id = db.maybe(kind, int(name)) if re.fullmatch(r"[0-9]{1,18}", name) else None
    return by_id or db.named(kind, name)


def paged(query: Query) -> Json:
    return {"limit": LONGEST_LIST, "cursor": query.get("cursor")}
