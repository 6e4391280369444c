"""A `do` whose effect comes back to its own Loop would never stop."""

import json

from agentd.core.errors import AgentdError, Invalid
from agentd.runtime import Runtime
from agentd.watch import sources
from agentd.watch.queries import loops_with_do
from agentd.watch.rows import Loop


def refuse(runtime: Runtime, loop: Loop) -> None:
    """Also where it comes back through other Loops. What cannot be seen here meets `wakes`."""
    others = [other for other in loops_with_do(runtime.db) if other.key != loop.key]
    chains = [[loop]]
    for chain in chains:  # it grows as it is read
        if _feeds(runtime, chain[-1], loop):
            through = "".join(f" through Loop {other.name}" for other in chain[1:])
            raise Invalid(
                f"do: its effect would come back to this Loop{through}, which would fire again "
                "without end; send it elsewhere, or narrow the source"
            )
        for other in [other for other in others if _feeds(runtime, chain[-1], other)]:
            others.remove(other)
            chains.append([*chain, other])


def _feeds(runtime: Runtime, giver: Loop, taker: Loop) -> bool:
    if taker.hook and taker.hook in json.dumps(giver.do):
        return True
    try:
        kind, context = sources.kind_of(taker), sources.context_of(runtime, taker)
        return any(kind.fed_by(context, step["tool"], step["arguments"]) for step in giver.do)
    except AgentdError:  # that Loop's own checks tell of it
        return False
