"""Which secrets a Loop sends where, and what it runs, for the console's guard on them."""

from collections.abc import Iterator
from contextlib import suppress

from agentd.core.errors import AgentdError
from agentd.core.fetching import Fetching
from agentd.runtime import Runtime
from agentd.secrets import entrusting
from agentd.secrets.entrusting import Route
from agentd.watch import sources
from agentd.watch.queries import live_loops_of_kind
from agentd.watch.rows import Loop


def require(runtime: Runtime, loop: Loop, old: Loop | None) -> None:
    def existing() -> Iterator[Route]:
        if old:
            yield from _readable(runtime, old)
        yield from entrusting.of_pins(runtime.db)
        for each in runtime.db.every(Loop):
            yield from _readable(runtime, each)

    if not entrusting.is_guarded():
        return
    entrusting.require(routes(runtime, loop), existing)
    command = sources.kind_of(loop).reach(sources.context_of(runtime, loop)).command
    if command and command == loop.source:  # not one that the kind words itself, such as `df`
        alike = [*filter(None, [old]), *live_loops_of_kind(runtime.db, loop.kind)]
        entrusting.require_command(command, (each.source for each in alike))


def routes(runtime: Runtime, loop: Loop) -> Iterator[Route]:
    for step in loop.do:
        yield from entrusting.of_call(step["arguments"])
    kind = sources.kind_of(loop)
    if kind.takes_webhooks() and (signing := getattr(kind, "secret", None)):
        kind = kind.model_copy(update={"secret": None})  # it checks signatures, and is never sent
        if not signing.startswith("secret:"):  # but a sender could test guesses at any file
            yield Route(signing, entrusting.way([], signs=loop.key))
    if not (references := kind.references()):
        return
    urls = kind.reach(sources.context_of(runtime, loop)).urls
    ca_file = getattr(kind, "ca_file", None)
    if isinstance(kind, Fetching):
        host = [value for name, value in kind.headers.items() if name.lower() == "host"]
        homes = [*kind.homes(loop.source), *urls]
        way = entrusting.way(homes, ca_file=ca_file, proxy=kind.proxy, host=host)
    elif urls:
        way = entrusting.way(urls, ca_file=ca_file)
    else:  # it does not say where it reaches
        way = entrusting.way([], kind=loop.kind, source=loop.source, options=loop.options)
    yield from (Route(reference, way) for reference in references)


def _readable(runtime: Runtime, loop: Loop) -> Iterator[Route]:
    with suppress(AgentdError):  # its kind may have been uninstalled
        yield from routes(runtime, loop)
