"""Recipes, and files of Loops: showing what they would make, applying them, and exporting."""

import base64
from pathlib import Path
from typing import NamedTuple

from agentd.console.editing import answers, clauses, jobs
from agentd.console.routes import Ask, Download, Form, Part, action, page
from agentd.core.errors import Invalid, NotFound
from agentd.documents import opml, reading, recipes, writing
from agentd.documents.operations import apply, export
from agentd.documents.reading import Document
from agentd.secrets import entrusting
from agentd.shapes import Json
from agentd.watch.conditions import reasons
from agentd.watch.operations import list_loops

FIELD = "input."


class Chosen(NamedTuple):
    document: Document
    inputs: dict[str, recipes.Input]
    feeds: opml.Subscriptions | None = None


@page("/recipes")
async def listing() -> Json:
    found = {name: reading.read(path) for name, path in recipes.installed().items()}
    return {"recipes": {name: each.content["description"] for name, each in found.items()}}


@page("/recipes/{name}")
async def recipe(name: str) -> Json:
    document, inputs, _ = _recipe(name)
    return {
        "name": name,
        "description": document.content["description"],
        "inputs": inputs,
        "thens": jobs.FOR_NEWS,
        "is_timed": any(
            loop["kind"] in ("schedule", "calendar") for loop in document.tables["loop"]
        ),
    }


@page("/export/agentd.toml")
async def everything(ask: Ask) -> Download:
    return _file("agentd.toml", writing.toml(await ask(export)))


@page("/export/feeds.opml")
async def subscriptions(ask: Ask) -> Download:
    return _file("feeds.opml", opml.written((await ask(export))["loop"], await _live(ask)))


def _file(name: str, lines: list[str]) -> Download:
    return Download(name, "\n".join([*lines, ""]).encode(errors="replace"))


@action("/recipes/inputs")
async def inputs_of(ask: Ask, form: Form) -> Part:
    """What an uploaded file asks for."""
    chosen = await _chosen(ask, form)
    values = {"inputs": chosen.inputs, "is_opml": bool(chosen.feeds), "thens": jobs.FOR_NEWS}
    return Part("recipes/inputs", values)


@action("/recipes/apply", uses=[apply])
async def set_up(ask: Ask, form: Form) -> Part:
    """It only shows what it would make, unless the form says `confirmed`."""
    document, inputs, feeds = await _chosen(ask, form)
    recipes.fill(document, recipes.values(inputs, _given(inputs, form)))
    if feeds:
        document.content["loop"] += feeds.retagged  # after filling: these are no templates
    for loop in document.tables["loop"] if "recipe" in form else ():
        if loop.get("kind") == "command":
            entrusting.shipped(loop["source"].strip())
    is_done = "confirmed" in form
    try:
        # A long list of subscriptions has its dead feeds, which must not keep out the rest.
        answer = await ask(apply, **document.tables, dry_run=not is_done, keep_failing=bool(feeds))
    except Invalid as error:
        raise Invalid(f"{document.placed(str(error))}\nNothing was changed.") from None
    entries = (_worded(table, each) for table, listed in document.tables.items() for each in listed)
    items = [item | entry for item, entry in zip(answer["items"], entries, strict=True)]
    values = {
        "items": items,
        "is_done": is_done,
        "known": len(feeds.unchanged) if feeds else 0,
        "skipped": feeds.skipped if feeds else [],
    }
    return Part("recipes/plan", values)


def _worded(table: str, entry: Json) -> Json:
    """Every field of an entry under its label, so that nothing is made unseen."""
    if table == "task":
        facts = [
            (name.replace("_", " ").capitalize(), each)
            for name, each in entry.items()
            if name != "name"
        ]
        return {"title": "A Task", "facts": facts}
    job = answers.job_of(entry)
    labels = answers.labels(job) | {"then": "When it happens", "when": "Only if"}
    hidden = ("name", "option.password", *["kind"] * bool(job.kind))
    shown = {n: text for n, text in answers.shown(job, entry).items() if text and n not in hidden}
    choices = {each.name: each.choices for each in job.questions}
    choices["then"] = jobs.thens(job, shown.get("then"))
    if "when" in shown and reasons.UNWORDED not in (words := reasons.wanted(shown["when"])):
        shown["when"] = words
    title = job.title if job.kind else ""
    if shown.get("then") == "brief":
        title = "A briefing"
        del shown["then"]
    if entry["kind"] == "command":
        title, labels["source"] = "A command is run", "Command"
        del shown["kind"]
    return {
        "title": title,
        "facts": [(labels[n], choices.get(n, {}).get(text, text)) for n, text in shown.items()],
    }


def _given(inputs: dict[str, recipes.Input], form: Form) -> dict[str, str]:
    given = {name: text for name in inputs if (text := form.get(FIELD + name, "").strip())}
    for name, text in given.items():
        if inputs[name].type == "path" and not text.startswith(("/", "~")):
            raise Invalid(f"{FIELD}{name}: write the whole path, beginning with / or ~")
        if inputs[name].type == "number" and text != str(inputs[name].default):
            given[name] = clauses.number(FIELD + name, text, is_price=name == "below")
    return given


def _recipe(name: str) -> Chosen:
    if not (path := recipes.installed().get(name)):
        raise NotFound("there is no such recipe")
    document = reading.read(path)
    document.path = Path(path.name)
    return Chosen(document, recipes.inputs(document))


async def _chosen(ask: Ask, form: Form) -> Chosen:
    if "recipe" in form:
        return _recipe(form["recipe"])
    try:
        path, upload = Path(form.get("filename", "")), base64.b64decode(form.get("content", ""))
    except ValueError:
        raise Invalid("the file did not arrive whole; choose it again") from None
    if not upload:
        raise Invalid("choose a file that is not empty")
    if path.suffix.lower() not in (".opml", ".xml"):
        document = reading.read(path, upload)
        return Chosen(document, recipes.inputs(document))
    watched = opml.watched((await ask(export))["loop"], await _live(ask))
    feeds = opml.read(path, watched, upload=upload)
    return Chosen(feeds.document, opml.INPUTS, feeds)


async def _live(ask: Ask) -> list[Json]:
    found = await ask(list_loops, limit=1000)
    loops = [*found["items"]]
    while found["next"]:
        found = await ask(list_loops, limit=1000, cursor=found["next"])
        loops += found["items"]
    return loops
