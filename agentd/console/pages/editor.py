"""The form that makes a Loop."""

from agentd import plugins
from agentd.console import forms
from agentd.console.routes import Ask, Form, Go, Part, action, page
from agentd.shapes import Json
from agentd.support.field_help import described
from agentd.tasks.operations import list_tasks
from agentd.watch.operations import create_loop, preview
from agentd.watch.spec import LoopSpec


@page("/new-loop")
async def new_loop(ask: Ask) -> Json:
    found = await ask(list_tasks, open=True)
    return {"fields": described(LoopSpec), "kinds": plugins.names("kinds"), "tasks": found["items"]}


@action("/new-loop/preview", uses=[preview])
async def try_out(ask: Ask, form: Form) -> Part:
    found = await ask(preview, **{"name": "preview"} | forms.fields(preview, form))
    return Part("editor/preview", {"preview": found})


@action("/new-loop", uses=[create_loop])
async def create(ask: Ask, form: Form) -> Go:
    made = await ask(create_loop, **forms.fields(create_loop, form))
    return Go(f"/console/loops/{made['name']}")
