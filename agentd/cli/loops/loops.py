"""`agentd loop`."""

import json
import re
from argparse import ArgumentParser, Namespace

from agentd.cli import client, output
from agentd.cli.arguments import Group, add_until
from agentd.cli.client import Json
from agentd.cli.errors import USAGE, Failure
from agentd.cli.loops import drafts, previews, tags
from agentd.support.text import one_line, plural

NONE = "No Loops. Start one with `agentd watch SOURCE`."


def define_loop(parser: ArgumentParser) -> None:
    group = Group(parser, _list)
    listing = group.add_list(
        "list Loops", "--all", action="store_true", help="also those that have ended"
    )
    listing.add_argument("--tag", help="only those that have this tag")
    parser.set_defaults(tag=None)
    group.add("show NAME", _show, "everything about a Loop")
    add = group.add("add NAME KIND", _add, "create a Loop")
    add.add_argument("source", metavar="SOURCE", nargs="?")
    drafts.add_fields(add)
    change = tags.add(group, "set", _set, "change a Loop; an empty value restores the default")
    tags.add_edits(change)
    change.add_argument("--name", dest="new_name", metavar="NAME", help="what to call it instead")
    change.add_argument("--source", help="what to watch instead")
    drafts.add_fields(change)
    add_until(tags.add(group, "pause", _pause, "pause or snooze a Loop"))
    tags.add(group, "resume", _resume, "go on after a pause or a failure")
    group.add("poll NAME", _poll, "check the source now")
    group.add("fire NAME", _fire, "send its alert as a test; a schedule or briefing runs now")
    group.add("repair NAME", _repair, "accept the repair that its fault proposes")
    group.add("release NAME", _release, "deliver what its budget holds back, and start that anew")
    group.add("rotate NAME", _rotate, "replace its webhook URL")
    previews.add_test(group)
    tags.add(group, "end", _end, "end a Loop and keep its history")


def create(args: Namespace, name: str, kind: str, source: str | None) -> None:
    spec = {"name": name, "kind": kind, "source": source, "preview": True, **drafts.given(args)}
    _checked(args, client.call("POST", "/loops", spec, client.CHECK))


def brief(loop: Json) -> list[str]:
    """Its summary, and what is wrong or held."""
    last_check = loop["error"] and (output.local(loop["last_check"]) or "never")
    notes = {"Last good check": last_check, "Next": _retry(loop), "Events": _undelivered(loop)}
    return [one_line(loop["summary"], 4000), *output.indented(output.fields(notes))]


def _list(args: Namespace) -> None:
    def row(loop: Json) -> tuple[object, ...]:
        checked = output.local(loop["last_check"])
        waits_for = loop["about"] or loop["waits_for"]
        return loop["name"], loop["kind"], loop["state"], checked, waits_for

    page = client.listing("/loops", all=args.all, tag=args.tag)
    empty = f"No Loop has the tag {args.tag}." if args.tag else NONE
    output.show_list(args, page, "NAME, KIND, STATE, LAST GOOD CHECK, WAITS FOR", row, empty)


def _show(args: Namespace) -> None:
    output.show(args, client.get(_path(args)), _in_full)


def _add(args: Namespace) -> None:
    create(args, args.name, args.kind, args.source and drafts.located(args.source, args.kind))


def _set(args: Namespace) -> None:
    loop = client.get(_path(args))
    changes = drafts.given(args, loop["options"])
    if args.add_tag or args.remove_tag:
        changes["tags"] = tags.edited(args, changes.get("tags", loop["tags"]) or [])
    if args.new_name is not None:
        changes["name"] = args.new_name
    if args.source is not None:
        changes["source"] = drafts.located(args.source, loop["kind"])
    if not changes:
        raise Failure("name what to change, such as --every 1h; --help lists all", USAGE)
    _checked(args, client.call("PATCH", _path(args), changes, client.CHECK))


def _pause(args: Namespace) -> None:
    output.show(args, client.post(_path(args, "pause"), until=args.until), brief)


def _resume(args: Namespace) -> None:
    loop = client.post(_path(args, "resume"))
    if loop["state"] == "failing" and client.status()["mode"] == "running":
        _poll(args)  # or the old error would be shown as if the fix had not worked
    else:
        output.show(args, loop, brief)


def _poll(args: Namespace) -> None:
    loop = client.call("POST", _path(args, "poll"), {}, client.CHECK)
    output.show(args, loop, brief)
    if loop["error"] and loop["state"] == "active":  # its host wants a pause, or its Device is away
        raise Failure(f"Loop {args.name} was not checked: {loop['error']}")
    if loop["error"]:
        raise Failure(f"the check of Loop {args.name} failed")


def _fire(args: Namespace) -> None:
    def render(loop: Json) -> list[str]:
        if loop["kind"] == "schedule" or loop["then"] == "brief":
            return [f"Loop {args.name} runs now."]
        return ["Sent as a test:", *output.indented(loop["sample"]["alert"].splitlines())]

    output.show(args, client.call("POST", _path(args, "fire"), {}, client.CHECK), render)


def _repair(args: Namespace) -> None:
    client.post(_path(args, "repair"))
    _poll(args)


def _release(args: Namespace) -> None:
    output.show(args, client.post(_path(args, "release")), lambda loop: [loop["summary"]])


def _rotate(args: Namespace) -> None:
    output.show(args, client.post(_path(args, "rotate")), lambda loop: [loop["url"]])


def _end(args: Namespace) -> None:
    output.show(args, client.call("DELETE", _path(args)), brief)


def _path(args: Namespace, *rest: str) -> str:
    return client.path("loops", args.name, *rest)


def _checked(args: Namespace, loop: Json) -> None:
    """A Loop that was just saved. It stays even if its first check failed."""

    def render(loop: Json) -> list[str]:
        url = output.fields({"URL": loop["url"]})
        if "preview" in loop:
            return [*brief(loop), *url, "", *previews.lines(loop["preview"], 5)]
        return [*brief(loop), *previews.sample(loop["sample"]), *url]  # scripts take the last word

    output.show(args, loop, render)
    if loop["error"]:
        trouble = "its first check has to wait" if loop["state"] == "active" else "it is failing"
        output.warn(f"Loop {loop['name']} is saved, but {trouble}")


def _retry(loop: Json) -> str:
    if loop["state"] != "failing":
        return ""
    if loop["next_check"]:
        return f"tries again {output.local(loop['next_check'])}"
    return f"fix the cause, then `agentd loop resume {loop['name']}`"


def _undelivered(loop: Json) -> str:
    if not loop["undelivered"]:
        return ""
    until = f"held until {output.local(loop['held_until'])}" if loop["held_until"] else "waiting"
    return f"{plural(loop['undelivered'], 'event')} {until}"


def _silence(loop: Json) -> str | None:
    """A duration or a schedule as it was written, and a time like the other times."""
    silence: str | None = loop["silence"]
    if not re.fullmatch(r"\d{4}-\d\d-\d\d[ T][\d:.+-]+", silence or ""):
        return silence
    return output.local(silence) if loop["deadline"] else "not armed"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.15g}"


def _as_typed(value: object) -> object:
    if isinstance(value, dict):
        return [f"{key}={json.dumps(each, ensure_ascii=False)}" for key, each in value.items()]
    if isinstance(value, list):
        return [x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in value]
    return "yes" if value is True else value


def _in_full(loop: Json) -> list[str]:
    written = ("name", "kind", "state", *drafts.FIELDS)
    return output.fields(
        {
            **{name.replace("_", " ").capitalize(): _as_typed(loop[name]) for name in written},
            "Silence": _silence(loop),
            "URL": loop["url"],
            "Waits for": loop["waits_for"],
            "Progress": loop["progress"],
            "Now": loop["current"],
            "Lowest": _number(loop["lowest"]),
            "Highest": _number(loop["highest"]),
            "Silent at": output.local(loop["deadline"]),
            "Last good check": output.local(loop["last_check"]),
            "Next check": _retry(loop) or output.local(loop["next_check"]),
            "Resumes": output.local(loop["resume_at"]),
            "Events": _undelivered(loop),
            "Error": loop["error"],
            "Repair": loop["proposal"],
        }
    )
