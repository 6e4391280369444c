"""An operation is one thing that the owner can ask of agentd, declared in its concept's folder.

    @operation("POST", "/loops/{name}/resume", "Resume a Loop", views.loop)
    def resume_loop(tx: Tx, name: str) -> Loop: ...

The route, its OpenAPI entry, its line in the reference and the console's action follow from that.
It also stays a plain function, which a chat command or a tool calls inside its own write.

It names what it takes: the parts of its path, `given` (its input model), and any of `_parts`.
One that takes `tx` runs as one write; if that is refused, its `unwritten` runs instead, if it has
one. What it returns is the answer, shown through its view if it has one, and a list is answered as
`{"items", "next"}`.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, Literal, ParamSpec, TypeVar

from pydantic import BaseModel

from agentd.core.errors import Unwritable
from agentd.core.fields import validated
from agentd.runtime import Runtime
from agentd.shapes import Json, Page, listing
from agentd.store.rows import Row

Method = Literal["GET", "POST", "PATCH", "DELETE"]
P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Operation(Generic[P, R]):
    function: Callable[P, R]
    method: Method
    path: str
    summary: str
    view: Callable[..., Any] | None  # takes `row`, and any of `_parts`
    status: int
    not_in_console: str  # the reason, if the console must not or need not offer it
    unwritten: Callable[[Runtime], R] | None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @property
    def given(self) -> type[BaseModel] | None:
        return inspect.get_annotations(self.function).get("given")

    async def perform(self, runtime: Runtime, fields: Json, **path: Any) -> Any:
        """Check the fields, act, and return the answer."""
        given = validated(self.given, fields) if self.given else None
        result: Any
        if runtime.store.later.postponed:  # the answer is to show them
            with suppress(Unwritable):
                await runtime.store.catch_up()
        if "tx" in _parameters(self.function):
            try:
                async with runtime.store.write() as tx:
                    result = call(runtime, self.function, tx=tx, given=given, **path)
            except Unwritable:
                if not self.unwritten:
                    raise
                result = self.unwritten(runtime)
            if isinstance(result, Row):  # a Task's state is derived as the write ends
                result = runtime.db.maybe(type(result), result.id) or result
        elif inspect.isawaitable(result := call(runtime, self.function, given=given, **path)):
            result = await result

        def show(row: Any) -> Any:
            return call(runtime, self.view, row=row) if self.view else row

        if isinstance(result, list):
            return listing(result, show, given if isinstance(given, Page) else None)
        return show(result)


OPERATIONS: list[Operation[..., Any]] = []


def operation(
    method: Method,
    path: str,
    summary: str,
    view: Callable[..., Any] | None = None,
    *,
    status: int = 200,
    not_in_console: str = "",
    unwritten: Callable[[Runtime], Any] | None = None,
) -> Callable[[Callable[P, R]], Operation[P, R]]:
    def declare(function: Callable[P, R]) -> Operation[P, R]:
        declared = Operation(
            function, method, path, summary, view, status, not_in_console, unwritten
        )
        OPERATIONS.append(declared)
        return declared

    return declare


def call(runtime: Runtime, function: Callable[..., R], /, **own: Any) -> R:
    """Call it with what its parameters name, from `own` and the daemon's parts."""
    offered = _parts(runtime) | own
    return function(**{name: offered[name] for name in _parameters(function)})


def _parts(runtime: Runtime) -> dict[str, Any]:
    return {
        "db": runtime.db,
        "settings": runtime.settings,
        "now": runtime.now(),
        "home": runtime.home,
        "store": runtime.store,
        "secrets": runtime.secrets,
        "links": runtime.links,
        "hook_url": runtime.hook_url,
        "runtime": runtime,  # for what reaches a source, a model or a Device
    }


@cache
def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)
