"""Which version of a file a Run knows. It is in the ledger, so it outlasts a wait or a restart."""

from agentd.gate.action_queries import actions_on_file
from agentd.gate.rows import Action
from agentd.tools.scope import Scope


def known(call: Scope, file: str) -> Action | None:
    """The last action by which the Run, or one whose work it took over, read or wrote `file`."""
    return next((action for action in earlier(call, file) if action.state == "done"), None)


def earlier(call: Scope, file: str) -> list[Action]:
    """Newest first. A change is written before the model sees the results of its own step."""
    actions, this = actions_on_file(call.runtime.db, call.run, file), call.action()
    if this.effect == "read":
        return actions
    return [a for a in actions if a.step != this.step or (a.effect != "read" and a.state == "done")]


def warning(call: Scope, file: str, found: str) -> str:
    """A line for the result of a change, if the Run knows another version than the one `found`."""
    if (last := known(call, file)) and last.sha256 != found:
        return "\nIt had changed since you read it. Read it again before relying on it."
    return ""


async def note(call: Scope, file: str, sha256: str, unread: int = 0) -> None:
    """It counts once the action is done. So call this before a write, and a crash loses nothing."""
    action = call.action()
    async with call.runtime.store.write(action.id) as tx:
        tx.set(call.action(tx), file=file, sha256=sha256, unread=unread)


async def note_read(call: Scope, file: str, sha256: str, shown: range, length: int) -> None:
    """Parts add up, as long as they leave no gap from the start."""
    last = known(call, file)
    seen = max(0, length - last.unread) if last and last.sha256 == sha256 else 0
    if shown.start <= seen:
        seen = max(seen, shown.stop)
    await note(call, file, sha256, length - seen)


async def note_change(call: Scope, file: str, before: str, after: str) -> None:
    """A Run that changes a part knows the outcome only if it knew what was there before."""
    if (last := known(call, file)) and last.sha256 == before:
        await note(call, file, after, last.unread)
    elif call.action().file:  # from an earlier try, which met another version
        await note(call, "", "")
