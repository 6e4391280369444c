"""What follows a Loop to its new name. All else knows it by its id, or by its `key`."""

import re
import secrets

from agentd.core.errors import Invalid
from agentd.store.db import Db, Tx
from agentd.store.tables import to_json
from agentd.watch.conditions import filters
from agentd.watch.event_queries import has_titles_from_name
from agentd.watch.queries import live_loops, loops_reading
from agentd.watch.rows import Loop


def filed_as(db: Db, name: str, old: Loop | None) -> str:
    """A new Loop must not share the caches of the one that had its name before a rename."""
    if old:
        return old.key if name != old.key else ""
    bearer = db.last_named(Loop, name)
    is_taken = bearer and any(each.filed_as == name for each in live_loops(db))
    return f"{name}-{secrets.token_hex(4)}" if is_taken else ""


def follow(tx: Tx, loop: Loop, new: Loop) -> None:
    """Before the name changes."""
    _refuse_own_uses(tx, loop.name, loop.id, new)
    for other in loops_reading(tx, loop.name):
        when = filters.with_loop_renamed(other.when, loop.name, new.name)
        if loop.name in (reads := filters.loops_named(when)):
            fix = f"write it there as loops.{loop.name}.value first"
            raise Invalid(f"name: the filter of Loop {other.name} has it in another form; {fix}")
        tx.set(other, "changed when", f"Loop {loop.name} is now {new.name}", when=when, reads=reads)
    former = [name for name in (*loop.former_names, loop.name) if name != new.name]
    tx.set(loop, f"renamed from {loop.name}", former_names=former, filed_as=new.filed_as)


def _refuse_own_uses(db: Db, name: str, id: int, new: Loop) -> None:
    """Only the owner can tell whether these should follow the name."""
    if re.search(r"\bloop(\.|\[\W+)name\b", to_json(new.do)):
        fix = f"write {name} or {new.name} in its place"
        raise Invalid(f"name: its actions use loop.name, and would act differently; {fix}")
    if new.kind != "webhook":
        return
    uses = {"filter": filters.skeleton(new.when).literals, "mentions": new.mentions}
    word = rf"(?i)(?<![\w]){re.escape(name)}(?![\w-])"
    if not has_titles_from_name(db, id, name):
        word += " (started|failed|succeeded)"
    for field, texts in uses.items():
        if text := next((each for each in texts if re.search(word, each)), ""):
            raise Invalid(
                f"name: pings are titled by it, so {text!r} in its {field} would stop matching; "
                "change that together with the name"
            )
