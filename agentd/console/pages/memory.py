"""What the agent remembers, and its skills."""

from pydantic_core import to_json

from agentd.console.routes import Ask, Download, Form, Go, Part, Query, action, page, paged
from agentd.core.errors import Conflict, NotFound
from agentd.core.settings import Settings
from agentd.memory import index
from agentd.memory.operations import edit_memory, list_memories, list_skills, view
from agentd.memory.queries import versions_of
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.tasks.queries import open_tasks


@page("/memory")
async def memory(db: Db, settings: Settings, ask: Ask, query: Query) -> Json:
    words, tab = query.get("words", "").strip(), query.get("show", "")
    memories: Json = {"items": [], "next": None}
    if tab != "skills":
        memories = await ask(list_memories, **paged(query), search=words, kind=tab or None)
    first = not query.get("cursor")
    rules = settings.rules if first and tab in ("", "rule") else []
    skills = await ask(list_skills) if tab == "skills" or (first and words and not tab) else None
    listed = skills["items"] if skills else []
    described = [f"{skill['name']} {skill['description']}" for skill in listed]
    return {
        "memories": memories,
        "fixed_rules": [rules[n] for n in _matching(words, list(rules))],
        "skills": [listed[n] for n in _matching(words, described)],
        "folder": skills and skills["folder"],
        "tasks": {f"#{task.id}": f"Only Task {task.name}" for task in open_tasks(db)},
        "words": words,
        "tab": tab,
    }


@page("/memory/{id}")
async def edit(db: Db, id: int) -> Json:
    versions = [view(db, row) for row in reversed(versions_of(db, id))]
    return {"memory": versions[0] if versions else None, "earlier": versions[1:]}


@action("/memory/{id}", uses=[edit_memory])
async def reword(db: Db, ask: Ask, form: Form, id: int) -> Go | Part:
    """If it was changed or forgotten meanwhile, the form comes back with what was typed."""
    text = form.get("text", "")
    try:
        await ask(edit_memory, id=id, text=text)
    except (Conflict, NotFound):
        newest = view(db, versions[-1]) if (versions := versions_of(db, id)) else None
        kept = {"kind": form.get("kind", ""), "task": form.get("task", "")}
        return Part("memory/clash", {"memory": newest, "text": text, **kept})
    return Go("/console/memory")


@page("/memories.json")
async def export(ask: Ask) -> Download:
    """As `agentd memory export` prints them."""
    pages = [await ask(list_memories, superseded=True)]
    while cursor := pages[-1]["next"]:
        pages.append(await ask(list_memories, superseded=True, cursor=cursor))
    memories = [each for listed in pages for each in listed["items"]]
    return Download("memories.json", to_json(memories[::-1], indent=2))


def _matching(words: str, texts: list[str]) -> list[int]:
    return (
        index.matching(words, dict(enumerate(texts))) if words and texts else [*range(len(texts))]
    )
