"""What a stored Loop is tried on: its source as it is now, or a sample. Nothing is kept or sent."""

from dataclasses import replace

from agentd import plugins
from agentd.core.errors import Conflict, Invalid
from agentd.core.kinds import Delivery, Item, Reply
from agentd.gate.queries import current_mode
from agentd.runtime import Runtime
from agentd.support.bounded_json import parse_json
from agentd.watch import sources
from agentd.watch.conditions import readings
from agentd.watch.rows import Loop


async def present(runtime: Runtime, loop: Loop) -> list[Item]:
    """Off means off, so a source is looked at only while its Loop watches it."""
    if loop.kind == "webhook":
        raise Invalid("a webhook has no source to look at; give a sample of what would be sent")
    if (mode := current_mode(runtime.db)) != "running":
        raise Conflict(f"agentd is {mode}; resume it first")
    if loop.state in ("paused", "ended"):
        raise Conflict(f"Loop {loop.name} is {loop.state}, so its source is not looked at")
    return [*await sources.look(runtime, loop)]


async def supposed(runtime: Runtime, loop: Loop, sample: str) -> list[Item]:
    """`sample` is a webhook's body, the next value of a Loop that reads one, or else a title."""
    if loop.kind == "webhook":  # with no options, since a sample proves no secret
        delivery = Delivery({}, {}, sample.encode(errors="replace"))
        read = await plugins.kind(loop.kind)().receive(sources.context_of(runtime, loop), delivery)
        return [*(read.items if isinstance(read, Reply) else read)]
    if not (loop.value is not None and (reading := readings.as_item(loop))):
        return [Item([], title=sample)]
    value = sample if isinstance(loop.value, str) else _like(loop.value, sample)
    data = reading.data | {"new" if "new" in reading.data else "value": value}
    return [replace(reading, title=f"Now {sample}", data=data, unchanged=None)]


def _like(present: object, sample: str) -> object:
    try:
        return parse_json(sample)
    except Invalid:
        raise Invalid(f"sample: write a value like the present one, which is {present}") from None
