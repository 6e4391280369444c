"""The operations that look at a source before there is a Loop."""

import asyncio

from pydantic import Field

from agentd.core.errors import Invalid, Transient
from agentd.core.fields import Strict
from agentd.operation import operation
from agentd.runtime import Runtime
from agentd.shapes import TypedDict, copied
from agentd.support.text_fields import Line
from agentd.support.traffic.visits import Visit
from agentd.watch import drafts, sources
from agentd.watch.previewing import recognising
from agentd.watch.spec import LoopSpec
from agentd.watch.views import ChoiceView

DEADLINE = 45  # seconds
MOST_CHOICES = 30


class Source(Strict):
    source: Line


class RecognisedView(TypedDict):
    kind: str


class Choosing(LoopSpec):
    words: str = Field("", max_length=200, description="that the part must hold")


class ChoicesView(TypedDict):
    items: list[ChoiceView]
    more: bool  # `words` would reach the others


@operation("POST", "/recognise", "Tell a source's kind, as `agentd watch` does")
async def recognise(runtime: Runtime, given: Source) -> RecognisedView:
    async def run(test: recognising.Test) -> int:
        try:
            visit = Visit(runtime.traffic, "", runtime.now, is_pressing=True)
            async with asyncio.timeout(DEADLINE), visit.made():
                return await test(runtime.services())
        except TimeoutError:
            raise Transient(f"no answer in {DEADLINE} seconds") from None

    if not (source := given.source.strip()):
        raise Invalid("source: write an address, a path or a time")
    kind, _ = await recognising.surest([source], {}, run)
    return {"kind": kind}


@operation("POST", "/choices", "List the parts of a page that a Loop could watch")
async def list_choices(runtime: Runtime, given: Choosing) -> ChoicesView:
    async with drafts.secrets_stowed(runtime.secrets, given, keep=False) as spec:
        found = await sources.choices(
            runtime, drafts.draft(runtime, spec), given.words, MOST_CHOICES + 1
        )
    items = [copied(ChoiceView, choice) for choice in found[:MOST_CHOICES]]
    return {"items": items, "more": len(found) > MOST_CHOICES}
