"""The operations on memories (facts, standing rules, the agent's name and tone) and skills."""

from pydantic import Field

from agentd.config.home import Home
from agentd.core.errors import Invalid
from agentd.core.fields import Strict
from agentd.memory import forgetting, index, memories, skills
from agentd.memory.queries import current_memories, memories_page
from agentd.memory.rows import Memory, MemoryKind
from agentd.operation import operation
from agentd.shapes import Page, RowView, TypedDict, copied
from agentd.store.db import Db, Tx
from agentd.store.store import Store
from agentd.tasks.rows import Task


class Wording(Strict):
    text: str = Field(min_length=1, max_length=memories.LONGEST)


class NewMemory(Wording):
    kind: MemoryKind = "fact"
    task: str | None = Field(None, max_length=64)


class Search(Page):
    search: str | None = Field(None, max_length=1000)
    kind: MemoryKind | None = None
    superseded: bool = False


class MemoryView(RowView):
    kind: MemoryKind
    text: str
    source: str
    task: str | None
    outside: list[str]
    first: int | None
    superseded: bool


class ForgottenView(TypedDict):
    forgotten: list[int]


class SkillView(TypedDict):
    name: str
    description: str
    error: str | None


class SkillsView(TypedDict):
    items: list[SkillView]
    next: None
    folder: str


def view(db: Db, row: Memory) -> MemoryView:
    return {**copied(MemoryView, row), "outside": row.taint, "task": db.name_of(Task, row.scope)}


@operation("GET", "/memories", "List or search memories", view)
def list_memories(db: Db, given: Search) -> list[Memory]:
    query, standing = None, []
    if given.search:
        texts = {row.id: row.text for row in current_memories(db, "rule", "name", "tone")}
        query = index.query(given.search, begun=True)
        standing = index.matching(given.search, texts)
    return memories_page(db, given.span, given.kind, given.superseded, query, standing)


@operation("POST", "/memories", "Add a memory", view, status=201)
def add_memory(tx: Tx, given: NewMemory) -> Memory:
    if given.task and given.kind != "fact":
        raise Invalid(f"a {given.kind} holds everywhere, so leave out the Task")
    scope = tx.named(Task, given.task).id if given.task else None
    return memories.keep(tx, Memory(kind=given.kind, text=given.text, source="owner", scope=scope))


@operation("PATCH", "/memories/{id}", "Reword a memory", view)
def edit_memory(tx: Tx, id: int, given: Wording) -> Memory:
    old = tx.get(Memory, id)
    new = Memory(kind=old.kind, text=given.text, source="owner", scope=old.scope)
    return memories.keep(tx, new, id)


@operation("DELETE", "/memories/{id}", "Forget a memory")
async def forget_memory(store: Store, id: int) -> ForgottenView:
    return {"forgotten": await forgetting.forget(store, id)}


@operation("GET", "/skills", "List skills")
def list_skills(home: Home) -> SkillsView:
    items = [copied(SkillView, skill) for skill in skills.found(home)]
    return {"items": items, "next": None, "folder": str(skills.root(home))}
