"""What the agent remembers."""

from agentd.console.routes import Ask, Query, page, paged
from agentd.memory.operations import list_memories
from agentd.shapes import Json


@page("/memory")
async def memory(ask: Ask, query: Query) -> Json:
    words = query.get("words")
    return {"memories": await ask(list_memories, **paged(query), search=words), "words": words}
