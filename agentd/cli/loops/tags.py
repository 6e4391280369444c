"""`--tag`, which makes a command act on many Loops.

It chooses Loops, while `--tags` gives one Loop its labels. The two never stand together, so
typing one for the other is always an error.
"""

from argparse import ArgumentParser, Namespace

from agentd.cli import client, output
from agentd.cli.arguments import Group, Handler, some_text
from agentd.cli.client import Json
from agentd.cli.errors import USAGE, Failure
from agentd.cli.loops import drafts
from agentd.support.tags import as_tag
from agentd.support.text import plural

MOST_NAMED = 10


def add(group: Group, verb: str, on_one: Handler, summary: str) -> ArgumentParser:
    """A subcommand that takes a Loop's name, or `--tag`."""

    def run(args: Namespace) -> None:
        if args.name and args.tag:
            fix = "to give this Loop a tag, use --add-tag" if verb == "set" else "leave one out"
            raise Failure(f"--tag chooses Loops in place of a name; {fix}", USAGE)
        if args.name:
            on_one(args)
        elif len(args.tag or []) == 1:
            _on_all(args, verb, args.tag[0])
        else:
            raise Failure("name a Loop, or choose several with one --tag TAG", USAGE)

    parser = group.add(verb, run, summary)
    parser.add_argument("name", metavar="NAME", nargs="?", type=some_text)
    parser.add_argument(
        "--tag",
        action="append",
        type=some_text,
        help="in place of NAME: every Loop that has this tag",
    )
    return parser


def add_edits(parser: ArgumentParser) -> None:
    for flag, meaning in ("--add-tag", "one more tag"), ("--remove-tag", "a tag to take away"):
        parser.add_argument(
            flag, action="append", default=[], metavar="LABEL", help=f"{meaning}; may be repeated"
        )


def edited(args: Namespace, tags: list[str]) -> list[str]:
    removed = {as_tag(tag) for typed in args.remove_tag for tag in typed.split(",")}
    return [*(tag for tag in tags if as_tag(tag) not in removed), *args.add_tag]


def some(names: list[str]) -> str:
    """The first names, and how many more there are."""
    more = len(names[MOST_NAMED:])
    return ", ".join(names[:MOST_NAMED]) + f" and {more:,} more" * bool(more)


def _on_all(args: Namespace, verb: str, tag: str) -> None:
    if not (tag := as_tag(tag)):
        raise Failure("--tag: write a tag, such as news", USAGE)
    loops = client.path("tags", tag, "loops")
    if verb == "set":
        done, answer = "Changed", client.call("PATCH", loops, _changes(args), client.TURN)
    elif verb == "end":
        done, answer = "Ended", client.call("DELETE", loops)
    elif verb == "pause":
        done, answer = "Paused", client.post(client.path("tags", tag, verb), until=args.until)
    else:
        done, answer = "Resumed", client.post(client.path("tags", tag, verb))

    def render(answer: Json) -> list[str]:
        names, until = [loop["name"] for loop in answer["items"]], answer["items"][0]["resume_at"]
        snooze = f" until {output.local(until)}" if until and verb == "pause" else ""
        return [f"{done} {plural(len(names), 'Loop')} tagged {tag}{snooze}: {some(names)}"]

    output.show(args, answer, render)


def _changes(args: Namespace) -> Json:
    changes = drafts.given(args) | ({} if args.source is None else {"source": args.source})
    if args.new_name is not None:
        raise Failure("--name is for one Loop; name that one in place of --tag", USAGE)
    if "tags" in changes:
        raise Failure("--tags is for one Loop; with --tag, use --add-tag or --remove-tag", USAGE)
    if not (changes or args.add_tag or args.remove_tag):
        raise Failure("name what to change, such as --every 1h; --help lists all", USAGE)
    return {"changes": changes, "add_tags": args.add_tag, "remove_tags": args.remove_tag}
