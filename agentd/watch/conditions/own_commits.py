"""Whether an item shows only what its Loop's Task committed or pushed to a branch of its own.

What follows from that is news: a CI result, a merge, someone else's commit on the branch.
"""

from agentd.core.kinds import Item
from agentd.store.db import Db
from agentd.tasks.code import git, places
from agentd.tasks.rows import Task
from agentd.watch.rows import Loop


def explain(db: Db, loop: Loop, item: Item) -> bool:
    if loop.kind != "repo" or not loop.task or not isinstance(data := item.data, dict):
        return False
    task = db.get(Task, loop.task)
    branches = {places.branch_name(task): task.git} | places.incidents(task)
    if not (task.code and (state := branches.get(data.get("branch", "")))):
        return False
    if data.get("type") == "commit":
        return data.get("email") == git.AUTHOR
    tips = [state[key] for key in ("base", "head", "pushed") if state.get(key)]
    return data.get("type") in ("branch", "branch_moved") and data.get("sha") in tips
