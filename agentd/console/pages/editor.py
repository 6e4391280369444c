"""The form that makes or changes a Loop."""

import hashlib
import json
import re
from contextlib import suppress

from agentd import plugins
from agentd.console.editing import answers, clauses, file_names, jobs
from agentd.console.editing.clauses import Answers
from agentd.console.editing.jobs import JOBS, Job
from agentd.console.forms import as_name
from agentd.console.routes import Ask, Form, Go, Part, Query, action, addressed, page
from agentd.core.errors import AgentdError, Conflict, Invalid
from agentd.core.fetching import Sending
from agentd.core.settings import Settings
from agentd.devices.operations import list_devices
from agentd.secrets.store import Secrets
from agentd.shapes import Json
from agentd.store.db import Db
from agentd.support.bounded_json import parse_json
from agentd.support.text import one_line
from agentd.tasks.queries import open_tasks
from agentd.watch import drafts
from agentd.watch.operations import (
    change_loop,
    create_loop,
    get_loop,
    list_events,
    preview,
    replay_loop,
)
from agentd.watch.previewing import naming
from agentd.watch.previewing.operations import list_choices, recognise
from agentd.watch.queries import has_briefing, live_loops
from agentd.watch.rows import Loop

MOST_FIELDS = 300  # of payloads
LONGEST_TITLE = 60  # of a source, where it says what a Loop is for
REPLAYED = 10  # past events, for a source that holds nothing to look at
# These only read. Any other kind may run what is half typed, or open a session with it.
_HARMLESS = ("calendar", "feed", "files", "inbox", "page", "probe", "repo", "schedule", "webhook")


@page("/new-loop")
async def new_loop(ask: Ask, db: Db, settings: Settings, query: Query) -> Json:
    if "job" not in query:
        return {"editor": None, "jobs": JOBS.values()}
    job = jobs.named(query["job"])
    return {"editor": await _editor(ask, db, settings, job, answers.blank(job))}


@page("/loops/{name}/edit")
async def edit_loop(ask: Ask, db: Db, settings: Settings, name: str) -> Json:
    loop = await ask(get_loop, name=f"#{addressed(db, Loop, name).id}")
    if loop["state"] == "ended":
        raise Conflict(f"Loop {loop['name']} has ended, so it cannot be changed; create a new one")
    job = answers.job_of(loop)
    values = answers.shown(job, loop)
    was = json.dumps(answers.read(job, values))
    values |= {"loop": str(loop["id"]), "was": was}
    return {"loop": loop, "editor": await _editor(ask, db, settings, job, values)}


@action("/new-loop/recognise", uses=[recognise])
async def start(ask: Ask, db: Db, settings: Settings, form: Form) -> Part:
    source, doubt = form.get("source", "").strip(), ""
    try:
        kind = (await ask(recognise, source=source))["kind"]
    except Invalid as error:
        # It may need a login, or be the very site whose being down is to be watched.
        if not re.match(r"(?i)https?://\S+$", source):
            raise Invalid(
                "agentd cannot tell what that is. Check it, or pick a job below."
            ) from None
        kind, doubt = "page", str(error).rpartition("; check it")[0]
    job = answers.job_of({"kind": kind})
    values = answers.blank(job) | {"kind": kind, "source": source}
    editor = await _editor(ask, db, settings, job, values)
    return Part("editor/form", {"editor": editor | {"doubt": doubt}})


@action("/new-loop/job")
async def switch(ask: Ask, db: Db, settings: Settings, form: Form) -> Part:
    """The same answers, in another job's form."""
    old, job, values = _job(form), jobs.named(form.get("next-job", "")), answers.given(form)
    if old.clause and old.clause.field == "source":
        values["source"] = old.clause.write(values)
    if job.clause and job.clause.field == "source":
        values |= job.clause.read(values.get("source", "")) or {}
    if values.get("then") == old.then:
        values["then"] = job.then
    if old.key == "heartbeat":
        values |= {"silence": "", "grace": ""}
    values = answers.blank(job) | {name: text for name, text in values.items() if text}
    return Part("editor/form", {"editor": await _editor(ask, db, settings, job, values)})


@action("/new-loop/preview", uses=[preview, replay_loop])
async def try_out(ask: Ask, db: Db, secrets: Secrets, form: Form) -> Part:
    """While typing, unless `full` says that the button was pressed."""
    job, values = _job(form), answers.given(form)
    shown: Json = dict.fromkeys(("found", "waits", "problem", "name", "unasked", "past"), "")
    shown |= dict.fromkeys(("limit", "files", "outdated", "title"), "")
    shown["tried"] = values.get("tried", "")
    if question := answers.missing(job, values):
        return Part("editor/preview", shown | {"waits": f"Fill in “{question.label}” to see it."})
    try:
        fields, old = _whole(db, job, values)
        shown |= {"name": fields["name"], "limit": clauses.understood(values)}
        if job.kind == "files":
            shown["files"] = file_names.understood(fields["options"].get("match", []))
        if old and fields["about"] == old["about"] and _outdates(old, job, values):
            shown["outdated"] = old["about"]
        if "full" in form:
            shown["tried"] = _digest(fields)
        else:
            shown["waits"] = _why_not_yet(fields, [shown["tried"], _digest(old)])
            shown["unasked"] = fields.pop("ask", None)
        if not shown["waits"]:
            shown["found"] = await ask(preview, **fields)
        if not old and shown["found"] and not values.get("about"):
            shown["title"] = one_line(shown["found"]["title"], LONGEST_TITLE)
            shown["name"] = _whole(db, job, {**values, "about": shown["title"]})[0]["name"]
        if old and shown["found"] and not shown["found"]["items"]:
            rules = {name: fields.get(name) for name in ("mentions", "when", "ask")}
            past = await ask(replay_loop, name=f"#{values['loop']}", limit=REPLAYED, **rules)
            shown["past"] = past["items"]
    except AgentdError as error:
        shown["problem"] = answers.worded(job, secrets.scrub(str(error)))
    return Part("editor/preview", shown)


@action("/new-loop/parts", uses=[list_choices])
async def parts(ask: Ask, form: Form) -> Part:
    values = answers.given(form)
    if not values.get("source"):
        raise Invalid("Fill in the address first.")
    options = answers.options(_job(form), values).items()
    how = {key: each for key, each in options if key in (*Sending.model_fields, "render")}
    page = {"name": "parts", "kind": "page", "source": values["source"], "options": how}
    return Part(
        "editor/parts", {"parts": await ask(list_choices, **page, words=values.get("find", ""))}
    )


@action("/new-loop", uses=[create_loop, change_loop])
async def save(ask: Ask, db: Db, form: Form) -> Go:
    job, values = _job(form), answers.given(form)
    if question := answers.missing(job, values):
        raise Invalid(f"{question.name}: this is needed")
    try:
        if not (loop := _edited(db, values)):
            titled = await _titled(ask, db, job, values)
            made = await ask(create_loop, **_whole(db, job, titled)[0])
            return Go(f"/console/loops/{made['id']}")
        if changes := _changes(old := drafts.written(db, loop), job, values):
            if "keep-about" not in values and (gone := answers.dropped_words(old, changes)):
                raise Invalid(
                    f"about: it heads each alert, and still says “{min(gone)}”. "
                    "Change it, or tick “Keep these words”."
                )
            await ask(change_loop, changes, name=f"#{loop.id}")
    except Invalid as error:
        raise Invalid(answers.pointed(job, str(error))) from None
    return Go(f"/console/loops/{loop.id}")


async def _titled(ask: Ask, db: Db, job: Job, values: Answers) -> Answers:
    """With the source's own title, as the preview would have filled it in had it come in time."""
    fields = _whole(db, job, values)[0]
    if not values.get("early") or values.get("about") or _why_not_yet(fields, []):
        return values
    with suppress(AgentdError):  # creating it says what is wrong
        fields.pop("ask", None)
        found = await ask(preview, **fields)
        return {**values, "about": one_line(found["title"], LONGEST_TITLE)}
    return values


async def _editor(ask: Ask, db: Db, settings: Settings, job: Job, values: Answers) -> Json:
    loop = _edited(db, values)
    alike = [j for j in JOBS.values() if j.kind == job.kind or (j.web and job.web and not loop)]
    tasks = [task.name for task in open_tasks(db)]
    return {
        "job": job,
        "alike": alike,
        "answers": values,
        "loop": loop,
        "doubt": "",
        "declared": answers.DECLARED,
        "advanced": answers.advanced(job),
        "asked": {each.name: each for each in answers.questions(job)},
        "every": answers.usual_interval(job),
        "kinds": plugins.names("kinds"),
        "options": plugins.kind_manuals()[job.kind]["options"] if job.kind else {},
        "thens": jobs.thens(job, values.get("then"), bool(tasks or values.get("task"))),
        "has_briefing": has_briefing(db),
        "tasks": [*dict.fromkeys([*tasks, *filter(None, [values.get("task")])])],
        "sources": await _sources(ask, settings, job.kind),
        "accounts": {name: name for name in (*settings.mail, values.get("source")) if name},
        "payload": await _payload(ask, loop, values) if job.key == "webhook" else {},
    }


async def _sources(ask: Ask, settings: Settings, kind: str) -> list[str]:
    """Those that the owner has set up."""
    if kind == "files":
        local = (each for each in (await ask(list_devices))["items"] if each["name"] == "local")
        return [folder["path"] for device in local for folder in device["folders"]]
    return [*settings.mail] if kind == "inbox" else [*settings.calendars] * (kind == "calendar")


async def _payload(ask: Ask, loop: Loop | None, values: Answers) -> dict[str, str]:
    """The fields of the last few requests, and the one that is chosen."""
    events = (await ask(list_events, loop=f"#{loop.id}", limit=5))["items"] if loop else []
    fields: dict[str, str] = {}
    for event in events:
        for choice, words in clauses.fields_of(event["data"]):
            if len(fields) < MOST_FIELDS:
                fields.setdefault(choice, words)
    if chosen := values.get("field"):
        fields.setdefault(chosen, clauses.field_name(chosen))
    return fields


def _job(form: Form) -> Job:
    return jobs.named(form.get("job", "other"))


def _edited(db: Db, values: Answers) -> Loop | None:
    return db.named(Loop, f"#{values['loop']}") if values.get("loop") else None


def _changes(written: Json, job: Job, values: Answers) -> Json:
    was = parse_json(values.get("was", ""))
    if not isinstance(was, dict) or not isinstance(was.get("options", {}), dict):
        raise Invalid("the form is damaged; reload the page")
    changes = answers.changes(written, was, answers.read(job, values))
    if "name" in changes:
        changes["name"] = as_name(changes["name"] or "")
        if not changes["name"]:
            raise Invalid("name: write one with some of the letters a to z, or digits")
    return changes | _new_heading(written, written | changes)


def _new_heading(old: Json, new: Json) -> Json:
    """A reminder that was headed by its own words is headed by the new ones."""
    was, now = (each["options"].get("text", "") for each in (old, new))
    if old["kind"] != "schedule" or was == now or old["about"] != new["about"]:
        return {}
    is_named_so = not old["about"] and naming.only_repeats(old["name"], was)
    if is_named_so or old["about"] == one_line(was, LONGEST_TITLE):
        return {"about": one_line(now, LONGEST_TITLE) or None}
    return {}


def _outdates(written: Json, job: Job, values: Answers) -> bool:
    return drafts.outdates_about(written, _changes(written, job, values))


def _whole(db: Db, job: Job, values: Answers) -> tuple[Json, Json]:
    """The Loop as it would be saved, and as it is stored."""
    if loop := _edited(db, values):
        old = drafts.written(db, loop)
        return drafts.changed(db, loop, _changes(old, job, values)).model_dump(), old
    fields = answers.read(job, values)
    if typed := fields.get("name"):
        fields["name"] = as_name(typed)
        if not typed.isascii():  # no name can spell it, but it can head the alerts
            fields.setdefault("about", typed)
    if "name" not in fields:
        label = fields.get("about") or values.get("option.text", "")
        name = naming.from_words(label) or naming.name_for(
            fields.get("source", ""), job.kind or fields.get("kind", "")
        )
        name = job.key if name == job.kind else name
        fields["name"] = naming.free(name, {each.name for each in live_loops(db)})
    return fields, {}


def _digest(fields: Json) -> str:
    """Of where it looks, and what it sends there."""
    sent = {k: v for k, v in fields.get("options", {}).items() if k in Sending.model_fields}
    return hashlib.sha256(
        json.dumps([fields.get("source"), sent], sort_keys=True).encode()
    ).hexdigest()


def _why_not_yet(fields: Json, tried: list[str]) -> str:
    """What is half typed must not run, nor be sent a login or a body."""
    if fields.get("kind") not in _HARMLESS:
        return "This is not run while you type. Press “Try it” when it is ready."
    has_login = re.match(r"(\w+://)?[^/\s]+@", fields.get("source") or "")
    sends = has_login or fields.get("options", {}).keys() & Sending.model_fields.keys()
    if sends and _digest(fields) not in tried:
        return "A login is not sent while you type. Press “Try it” when the address is complete."
    return ""
