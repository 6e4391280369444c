"""Telling a source's kind, by asking every kind how sure it is."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from agentd import plugins
from agentd.core.errors import AgentdError, Invalid
from agentd.core.fetching import Fetching
from agentd.core.fields import validated
from agentd.core.kinds import Kind
from agentd.core.services import Services

Test = Callable[[Services], Awaitable[int]]


async def surest(
    readings: list[str], access: dict[str, Any], run: Callable[[Test], Awaitable[int]]
) -> tuple[str, str]:
    """The surest kind, and the reading of the source that it fits. The last reading wins a tie.

    `access` holds options such as a login. `run` gives a test its services and its deadline.
    """
    errors, names = [], plugins.names("kinds")

    async def score(kind: str, index: int) -> tuple[int, int, str]:
        try:
            test, source = _test(plugins.kind(kind), access), readings[index]
            return await run(lambda s: test(s, source)), index, kind
        except AgentdError as error:
            errors.append(str(error))
            return 0, index, kind

    tries = (score(kind, index) for kind in names for index in range(len(readings)))
    best, index, kind = max(await asyncio.gather(*tries))
    if not best:
        # Most kinds fetch an address alike, so what most of them met is the cause.
        why = f" ({max(errors, key=errors.count)})" if errors else ""
        fix = f"check it, or name its kind: {', '.join(names)}"
        raise Invalid(f"cannot tell what {readings[0]!r} is{why}; {fix}")
    return kind, readings[index]


def _test(kind: type[Kind], access: dict[str, Any]) -> Callable[[Services, str], Awaitable[int]]:
    if access and issubclass(kind, Fetching):
        return validated(kind, access).recognise_with_options
    return kind.recognise
