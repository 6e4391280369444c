"""`agentd memory`."""

import json
from argparse import ArgumentParser, Namespace

from agentd.cli import client, output
from agentd.cli.arguments import Group
from agentd.cli.client import Json


def define_memory(parser: ArgumentParser) -> None:
    parser.set_defaults(words=None, task=None)
    group = Group(parser, _list)
    group.add("list", _list, "facts, rules, name and tone")
    group.add("search WORDS", _list, "the memories that hold any of these words")
    add = group.add("add TEXT", _add, "add a fact or preference")
    add.add_argument("--task", metavar="NAME", help="only this Task recalls it")
    add.set_defaults(kind="fact")
    group.add("rule TEXT", _add, "add a standing rule to every prompt").set_defaults(kind="rule")
    group.add("name TEXT", _add, "set the agent's name").set_defaults(kind="name")
    group.add("tone TEXT", _add, "set how the agent speaks").set_defaults(kind="tone")
    group.add("edit ID TEXT", _edit, "supersede a memory with new words")
    group.add("forget ID", _forget, "erase a memory and all its versions for good")
    group.add("export", _export, "print every memory as JSON, superseded ones too")


def _list(args: Namespace) -> None:
    def row(item: Json) -> tuple[object, ...]:
        source = item["source"] + (" (marked)" if item["outside"] else "")
        day = output.local(item["created"])[:10]
        return item["id"], day, item["kind"], source, item["task"], item["text"]

    page = client.listing("/memories", search=args.words)
    output.show_list(args, page, "ID, DATE, KIND, FROM, ONLY FOR, TEXT", row, "No memories.")


def _add(args: Namespace) -> None:
    added = client.post("/memories", text=args.text, kind=args.kind, task=args.task)
    output.show(args, added, _render)


def _edit(args: Namespace) -> None:
    output.show(args, client.call("PATCH", f"/memories/{args.id}", {"text": args.text}), _render)


def _forget(args: Namespace) -> None:
    gone = client.call("DELETE", f"/memories/{args.id}", deadline=client.CHECK)
    output.show(args, gone, lambda _: [f"Memory {args.id} is forgotten."])


def _export(args: Namespace) -> None:
    print(json.dumps(client.listing("/memories", superseded="true")["items"][::-1], indent=2))


def _render(item: Json) -> list[str]:
    return [f"Memory {item['id']} ({item['kind']}): {item['text']}"]
