"""The operations on Tasks."""

from pydantic import Field

from agentd.core.errors import Conflict
from agentd.core.fields import Strict
from agentd.core.settings import Settings
from agentd.operation import operation
from agentd.runs import lifecycle
from agentd.shapes import Changes, Page, Pause
from agentd.store.db import Db, Tx
from agentd.support.text_fields import Paragraph
from agentd.tasks import budgets, plans, tasks, views
from agentd.tasks.queries import tasks_page
from agentd.tasks.rows import Outcome, Task, TaskState
from agentd.tasks.spec import Budget, TaskSpec
from agentd.watch import drafts


class TaskQuery(Page):
    state: TaskState | None = None
    open: bool = Field(False, description="only those that have not stopped")


class Stop(Strict):
    outcome: Outcome = "cancelled"


class Words(Strict):
    text: Paragraph = Field(pattern=r"\S")
    once: bool = Field(False, description="a one-off request, which later Runs are not shown")
    question: int | None = Field(None, description="the id of the open question that it answers")
    aside: bool = Field(False, description="do not take it for the answer to the only question")


@operation("GET", "/tasks", "List Tasks", views.task, not_in_console="the Tasks page lists them")
def list_tasks(db: Db, given: TaskQuery) -> list[Task]:
    return tasks_page(db, given.span, given.state, stopped=not given.open)


@operation("POST", "/tasks", "Create a Task", views.task, status=201)
def create_task(tx: Tx, settings: Settings, given: TaskSpec) -> Task:
    return tasks.create(tx, settings, given)


@operation("GET", "/tasks/{name}", "Show a Task", views.task)
def get_task(db: Db, name: str) -> Task:
    return db.named(Task, name)


@operation("PATCH", "/tasks/{name}", "Change a Task's fields", views.task)
def change_task(tx: Tx, settings: Settings, name: str, given: Changes) -> Task:
    tasks.amend(tx, settings, task := tx.named(Task, name), given.root)
    return task


@operation("POST", "/tasks/{name}/extend", "Add to a Task's budget", views.task)
def extend_task(tx: Tx, settings: Settings, name: str, given: Budget) -> Task:
    budgets.extend(tx, settings, task := drafts.open_task(tx, name), given)
    return task


@operation("POST", "/tasks/{name}/retry", "Try a Task's stuck items again", views.task)
def retry_items(tx: Tx, name: str) -> Task:
    plans.retry(tx, task := drafts.open_task(tx, name))
    lifecycle.start(tx, task, "The owner asks you to try the stuck items again.")
    return task


@operation("POST", "/tasks/{name}/pause", "Pause or snooze a Task", views.task)
def pause_task(tx: Tx, settings: Settings, name: str, given: Pause) -> Task:
    tasks.pause(tx, task := tx.named(Task, name), given.time(settings, tx.now))
    return task


@operation("POST", "/tasks/{name}/resume", "Resume a Task", views.task)
def resume_task(tx: Tx, name: str) -> Task:
    tasks.resume(tx, task := tx.named(Task, name))
    return task


@operation("POST", "/tasks/{name}/stop", "Stop a Task for good", views.task)
def stop_task(tx: Tx, name: str, given: Stop) -> Task:
    tasks.stop(tx, task := tx.named(Task, name), given.outcome)
    return task


@operation("POST", "/tasks/{name}/tell", "Give a Task a direction or an answer", views.task)
def tell_task(tx: Tx, settings: Settings, name: str, given: Words) -> Task:
    task, question = tx.named(Task, name), None
    if given.question is not None and not (question := task.open_question(given.question)):
        raise Conflict("that question is no longer open; tell the Task, if it should still know")
    tasks.tell(tx, settings, task, given.text, given.once, answers=question, aside=given.aside)
    return task
