"""The operations with which the owner teaches a judge."""

from pydantic import Field

from agentd.core.errors import Invalid, NotFound
from agentd.core.fields import Strict
from agentd.operation import operation
from agentd.shapes import RowView, copied
from agentd.store.db import Db, Tx
from agentd.support.text_fields import Line
from agentd.watch import alerts
from agentd.watch.event_queries import events_behind, examples_page
from agentd.watch.judging import examples
from agentd.watch.operations import OfLoop
from agentd.watch.rows import Example, Loop


class Feedback(Strict):
    id: int = Field(ge=1, lt=2**63, description="an event, or a notification about one")
    note: Line = ""


class ExampleView(RowView):
    loop: str
    loop_id: int
    shown: bool  # its Loop has a judge, and it is among the newest, which the judge sees
    event: int
    author: str
    title: str
    text: str
    note: str
    summary: str


def view(db: Db, row: Example) -> ExampleView:
    loop = db.get(Loop, row.loop)
    return {
        **copied(ExampleView, row),
        "loop": loop.name,
        "loop_id": loop.id,
        "shown": bool(loop.ask) and row in examples.of(db, loop),
        "summary": examples.receipt(db, row),
    }


@operation("GET", "/examples", "List what judges were taught", view)
def list_examples(db: Db, given: OfLoop) -> list[Example]:
    return examples_page(db, given.span, given.loop_id(db))


@operation("POST", "/examples", "Teach a judge that an event was not relevant", view, status=201)
def not_relevant(tx: Tx, given: Feedback) -> Example:
    events = events_behind(tx, given.id)
    if not events:
        raise NotFound(f"{given.id} is neither an event nor a notification about one")
    if len(events) > 1:
        listed = "".join(f"\n{e.id}  {alerts.gist(tx.get(Loop, e.loop), e)}" for e in events)
        raise Invalid(f"that was about several events; name the one that you mean:{listed}")
    return examples.add(tx, events[0], given.note)


@operation("DELETE", "/examples/{id}", "Remove an example", view)
def remove_example(tx: Tx, id: int) -> Example:
    tx.remove(example := tx.get(Example, id), "removed")
    return example
