"""Telling a source's kind. That loads every kind, so the command does it, not the daemon."""

import asyncio
from collections.abc import Awaitable, Callable

from agentd import plugins
from agentd.cli.client import Json
from agentd.cli.errors import Failure
from agentd.config.home import Home
from agentd.config.loading import load_settings
from agentd.core.errors import AgentdError
from agentd.core.fetching import Fetching
from agentd.core.fields import validated
from agentd.core.kinds import Kind
from agentd.core.services import Services
from agentd.setup.probes import Prober

DEADLINE = 120


async def recognise(readings: list[str], options: Json) -> tuple[str, str]:
    """The surest kind, and the reading of the source that it fits. The last reading wins a tie."""
    home = Home.find()
    prober, settings = Prober(home, DEADLINE), load_settings(home.config)
    errors, names = [], plugins.names("kinds")
    if options.keys() & {"method", "body"}:  # what a GET would find says nothing
        return "page", readings[-1]

    def unstored(secret: str) -> str:
        prober.unproven[reference := f"secret:typed-{len(prober.unproven)}"] = secret
        return reference

    access = {name: value for name, value in options.items() if name in Fetching.model_fields}
    access = Fetching.swap_secrets(access, unstored)

    async def score(kind: str, index: int) -> tuple[int, int, str]:
        try:
            test, source = _test(plugins.kind(kind), access), readings[index]
            return await prober.run(settings, lambda s: test(s, source)), index, kind
        except AgentdError as error:
            errors.append(str(error))
            return 0, index, kind

    tries = (score(kind, index) for kind in names for index in range(len(readings)))
    best, index, kind = max(await asyncio.gather(*tries))
    if not best:
        # Most kinds fetch an address alike, so what most of them met is the cause.
        why = f" ({max(errors, key=errors.count)})" if errors else ""
        fix = f"check it, or name its kind: {', '.join(names)}"
        raise Failure(f"cannot tell what {readings[0]!r} is{why}; {fix}")
    return kind, readings[index]


def _test(kind: type[Kind], access: Json) -> Callable[[Services, str], Awaitable[int]]:
    if access and issubclass(kind, Fetching):
        return validated(kind, access).recognise_with_options
    return kind.recognise
