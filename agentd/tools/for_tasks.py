"""The tools that only Tasks have. They load when the first Task runs."""

from agentd.core.tools import Tool
from agentd.tasks.rows import Task
from agentd.tools import children, plans, runs
from agentd.tools.scope import Scope

Tools = list[type[Tool[Scope]]]

ENDINGS: Tools = [plans.Finish, runs.AskUser, runs.Wait]
LONG_WORK: Tools = [plans.SetContract, plans.FinishItem, children.CreateChild]
WORKING: Tools = [*LONG_WORK, plans.UpdateTask, *ENDINGS, runs.Notify]
PLANNING: Tools = [plans.SetContract, plans.UpdateTask, runs.Wait, runs.AskUser]
EVALUATING: Tools = [plans.GiveVerdict]


def for_code(task: Task) -> Tools:
    if not task.code:
        return []
    from agentd.tools import code

    return code.tools_of(task)


def essential(task: Task) -> Tools:
    """Those that a parent cannot withhold."""
    planning: Tools = [plans.SetContract] if task.role == "planner" else []
    return [plans.UpdateTask, plans.FinishItem, *ENDINGS, *EVALUATING, *planning]
