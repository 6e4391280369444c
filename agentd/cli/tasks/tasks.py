"""`agentd task`."""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from agentd.cli import client, output
from agentd.cli.arguments import Group, Handler, absolute, add_terms, add_until, typed
from agentd.cli.client import Json
from agentd.cli.errors import USAGE, Failure
from agentd.cli.tasks import contracts, permissions, progress, undo
from agentd.support.text import one_line


def define_task(parser: ArgumentParser) -> None:
    group = Group(parser, _list)
    group.add_list("list Tasks", "--all", action="store_true", help="also those that have stopped")
    show = group.add("show NAME", _show, "everything about a Task")
    show.add_argument("--follow", action="store_true", help="then its progress, until it stops")
    add = group.add("add NAME GOAL", _add, "create a Task")
    add.add_argument("--no-start", action="store_true", help="wait for a Loop that you add next")
    contracts.add_fields(add)
    change = group.add("set NAME", _set, "change its contract; a list replaces the old one")
    change.add_argument("--goal", metavar="TEXT")
    contracts.add_fields(change)
    extend = _verb("extend", *contracts.LIMITS)
    contracts.add_limits(
        group.add("extend NAME", extend, "add to its budget; by default, double it")
    )
    group.add("retry NAME", _verb("retry"), "have it try its stuck items again")
    add_until(group.add("pause NAME", _verb("pause", "until"), "pause or snooze a Task"))
    group.add("resume NAME", _verb("resume"), "let a Task go on")
    group.add("stop NAME", _verb("stop"), "stop a Task for good and keep its history")
    tell = group.add(
        "tell NAME TEXT", _verb("tell", "text", "once"), "answer a Task, or give it directions"
    )
    tell.add_argument("--once", action="store_true", help="a one-off request; it is not kept")
    group.add("rollback NAME", _rollback, "undo what a stopped Task changed, newest first")
    export = group.add("export NAME", _export, "save a Task's record and workspace as a zip file")
    export.add_argument("file", nargs="?", metavar="FILE", help="default: NAME.zip")
    grant = group.add(
        "grant NAME KIND TARGET",
        _grant,
        "let a Task freely use a folder, site, host, recipient, mailbox, calendar, command or tool",
    )
    add_terms(grant)


def brief(task: Json) -> list[str]:
    """What it is for, what it waits for and what it may touch."""
    title = f"Task {task['name']} ({_state(task)}): {one_line(task['goal'])}"
    return [title, *output.indented(output.fields(_standing(task)))]


def _list(args: Namespace) -> None:
    def row(task: Json) -> tuple[object, ...]:
        return task["name"], _state(task), task["goal"], task["waiting_for"]

    page = client.listing("/tasks", open=not args.all)
    empty = "No open Tasks. Ask for one with `agentd chat`; --all shows stopped ones."
    output.show_list(args, page, "NAME, STATE, GOAL, WAITS FOR", row, empty)


def _show(args: Namespace) -> None:
    output.show(args, client.get(_path(args)), _in_full)
    if args.follow:
        progress.follow(args.name)


def _add(args: Namespace) -> None:
    task = client.post("/tasks", name=args.name, start=not args.no_start, **contracts.given(args))
    output.show(args, task, brief)


def _set(args: Namespace) -> None:
    if not (changes := contracts.given(args)):
        raise Failure("name what to change, such as --done-when TEXT; --help lists all", USAGE)
    for table in changes.keys() & {"budget", "code"}:  # the API replaces these whole
        changes[table] = (client.get(_path(args))[table] or {}) | changes[table]
    output.show(args, client.call("PATCH", _path(args), changes), brief)


def _verb(verb: str, *arguments: str) -> Handler:
    """Posts these arguments to the Task's route of that name."""

    def post(args: Namespace) -> None:
        task = client.post(_path(args, verb), **typed(args, *arguments))
        output.show(args, task, brief)

    return post


def _rollback(args: Namespace) -> None:
    answer = client.call("POST", _path(args, "rollback"), {}, client.CHECK)
    output.show(args, answer, undo.report)


def _export(args: Namespace) -> None:
    file = Path(args.file or f"{args.name}.zip")
    answer = client.call("POST", _path(args, "export"), {}, client.CHECK)
    archive = Path(answer["file"])
    try:
        file.touch(mode=0o600, exist_ok=False)
        shutil.copyfile(archive, file)
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}; name another file") from None
    finally:
        archive.unlink()
    lines = [f"Wrote {file}.", *(f"Left out {why}" for why in answer["left_out"])]
    output.show(args, answer | {"file": str(file)}, lambda _: lines)


def _path(args: Namespace, *rest: str) -> str:
    return client.path("tasks", args.name, *rest)


def _grant(args: Namespace) -> None:
    is_here = args.kind == "folder" and ":/" not in args.target
    terms = {"expires": args.expires, "rate": args.rate}
    target = absolute(args.target) if is_here else args.target
    grant = client.post("/grants", task=args.name, kind=args.kind, name=target, **terms)
    output.show(args, grant, _granted)
    listed = client.get("/permissions")["items"]
    permissions.warn_of_blocked(item for item in listed if item["id"] == grant["id"])


def _granted(grant: Json) -> list[str]:
    return [f"Task {grant['task']} may {grant['summary']} (grant {grant['id']})."]


def _state(task: Json) -> str:
    state: str = task["state"].replace("_", " ")
    return f"{state}, {task['outcome']}" if task["outcome"] else state


def _standing(task: Json) -> Json:
    if task["outcome"]:
        return {"Progress": progress.bar(task), "Summary": task["summary"]}
    ids = {grant["summary"]: f" (grant {grant['id']})" for grant in task["grants"]}
    return {
        "Progress": progress.bar(task),
        "Budget": task["budget_used"],
        "Warning": task.get("budget_warning"),
        "Waits for": task["waits"] or "nothing, so nothing will wake it",
        "Resumes": output.local(task["resume_at"]),
        "May touch": ["its own workspace", *(may + ids.get(may, "") for may in task["may_touch"])],
    }


def _in_full(task: Json) -> list[str]:
    def labelled(names: str) -> Json:
        return {name.replace("_", " ").capitalize(): task[name] for name in names.split()}

    return output.fields(
        {
            "Name": task["name"],
            "State": _state(task),
            **labelled("goal done_when stop_when constraints"),
            "Directions": task["said"],
            **labelled("check protect branch parent children"),
            "Items": progress.items(task),
            **_standing(task),
            "Question": task["questions"] if len(task["questions"]) > 1 else task["question"],
            **labelled("next_step blocker notes loops workspace"),
            "Created": output.local(task["created"]),
            "Cost": f"${task['cost']:,.2f}, {task['tokens']:,} tokens",
        }
    )
