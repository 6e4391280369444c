"""The commands that write a Task's contract: `agentd task add`, `set`, `extend` and `retry`."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from agentd.cli import client, output
from agentd.cli.arguments import Group, absolute
from agentd.cli.client import Json
from agentd.cli.errors import USAGE, Failure

TEXTS = {
    "done_when": "what counts as finished",
    "stop_when": "when it should stop and ask",
    "check": "a shell line that must pass for an item, which is named in $ITEM",
    "model": "a [models] table to use",
}
LISTS = {
    "constraints": ("--constraint", "a limit, word for word"),
    "items": ("--item", "a plan item"),
    "protect": ("--protect", "a path in its workspace that it cannot change"),
}
CODE = {
    "repo": ("PATH", "a git repository to work on, in the branch agentd/NAME"),
    "base": ("REF", "where that branch starts; by default HEAD"),
    "setup": ("LINE", "a shell line to run first, such as one that installs dependencies"),
    "agent": ("NAME", "a coding agent to hand work to: codex or claude"),
    "credential": ("REF", "that agent's key, such as secret:NAME"),
}
LIMITS = {"usd": float, "tokens": int, "steps": int, "deadline": str}


def add_commands(group: Group) -> None:
    add = group.add("add NAME GOAL", _add, "create a Task")
    add.add_argument("--no-start", action="store_true", help="wait for a Loop that you add next")
    change = group.add("set NAME", _set, "change its contract; a list replaces the old one")
    change.add_argument("--goal", metavar="TEXT")
    for parser in (add, change):
        for name, summary in TEXTS.items():
            parser.add_argument(f"--{name.replace('_', '-')}", metavar="TEXT", help=summary)
        for name, (flag, summary) in LISTS.items():
            parser.add_argument(flag, dest=name, action="append", metavar="TEXT", help=summary)
        parser.add_argument("--items", dest="file", metavar="FILE", help="plan items, one a line")
        parser.add_argument("--evaluate", action=BooleanOptionalAction, help="judge the result")
        _add_limits(parser)
        _add_code(parser)
    _add_limits(group.add("extend NAME", _extend, "add to its budget; by default, double it"))
    group.add("retry NAME", _retry, "have it try its stuck items again")


def _add_limits(parser: ArgumentParser) -> None:
    for name, kind in LIMITS.items():
        parser.add_argument(f"--{name}", type=kind, help="a limit of its own budget")


def _add_code(parser: ArgumentParser) -> None:
    for name, (value, summary) in CODE.items():
        kind = absolute if name == "repo" else str
        parser.add_argument(f"--{name}", metavar=value, type=kind, help=summary)
    parser.add_argument(
        "--toolchain",
        dest="toolchains",
        action="append",
        type=absolute,
        metavar="FOLDER",
        help="a folder of programs that its commands may read",
    )
    parser.add_argument("--network", action=BooleanOptionalAction, help="for its commands")


def _add(args: Namespace) -> None:
    _send(args, "POST", "/tasks", _given(args) | {"name": args.name, "start": not args.no_start})


def _set(args: Namespace) -> None:
    path, changes = client.path("tasks", args.name), _given(args)
    if not changes:
        raise Failure("name what to change, such as --done-when TEXT; --help lists all", USAGE)
    if "budget" in changes:
        changes["budget"] = client.get(path)["budget"] | changes["budget"]
    if "code" in changes:
        changes["code"] = (client.get(path)["code"] or {}) | changes["code"]
    _send(args, "PATCH", path, changes)


def _extend(args: Namespace) -> None:
    _send(args, "POST", client.path("tasks", args.name, "extend"), _typed(args, *LIMITS))


def _retry(args: Namespace) -> None:
    _send(args, "POST", client.path("tasks", args.name, "retry"), {})


def _send(args: Namespace, method: str, path: str, body: Json) -> None:
    from agentd.cli.tasks import brief

    output.show(args, client.call(method, path, body), brief)


def _given(args: Namespace) -> Json:
    fields = _typed(args, "goal", "evaluate", *TEXTS, *LISTS)
    if args.file:
        from agentd.cli.documents import read_text

        lines = filter(None, map(str.strip, read_text(Path(args.file)).splitlines()))
        fields["items"] = [*fields.get("items", []), *lines]
    if code := _typed(args, *CODE, "toolchains", "network"):
        fields["code"] = code
    return fields | ({"budget": budget} if (budget := _typed(args, *LIMITS)) else {})


def _typed(args: Namespace, *names: str) -> Json:
    return {name: value for name in names if (value := getattr(args, name)) is not None}
