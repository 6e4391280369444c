"""`agentd apply`."""

import json
import re
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from agentd.cli import client, output
from agentd.cli.arguments import handle, pair
from agentd.cli.client import Json
from agentd.cli.errors import USAGE, Failure, Rejected
from agentd.cli.loops import loops, previews, tags
from agentd.core.errors import Invalid
from agentd.documents import opml, reading, recipes
from agentd.documents.reading import Document
from agentd.support.text import one_line, plural

MOST_SAMPLED = 10  # entries; a long list of subscriptions is shown without alerts


def define_apply(parser: ArgumentParser) -> None:
    handle(parser, _apply)
    parser.add_argument(
        "file", metavar="FILE|RECIPE", nargs="?", help="with none, the recipes are listed"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=pair,
        metavar="KEY=VALUE",
        help="one of its inputs; may be repeated",
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what would change")
    parser.add_argument(
        "--prune", action="store_true", help="end what the file does not list; try --dry-run first"
    )


def _apply(args: Namespace) -> None:
    if args.file is None:
        _list_recipes(args)
        return
    path = _find(args.file)
    if args.prune and path != Path(args.file):
        raise Failure("--prune would end all that is not in this recipe; use it with a file", USAGE)
    if path.suffix.lower() in (".opml", ".xml"):
        _apply_opml(args, path)
        return
    document = reading.read(path)
    _fill(args, document, recipes.inputs(document))
    _anchor_paths(document)
    answer = _send(document, dry_run=args.dry_run, prune=args.prune)
    output.show(args, answer, lambda answer: _report(answer["items"], args.dry_run))


def _apply_opml(args: Namespace, path: Path) -> None:
    watched = opml.watched(client.get("/export")["loop"], client.listing("/loops")["items"])
    found = opml.read(path, watched, exact=args.prune)
    _fill(args, found.document, opml.INPUTS)
    found.document.content["loop"] += found.retagged  # after filling: these are no templates
    # It is the whole truth only about feeds.
    keep = [loop["name"] for loop in watched if loop["kind"] != "feed"] + found.unchanged
    # A long list of subscriptions has its dead feeds, which must not keep out the rest.
    answer = _send(
        found.document, dry_run=args.dry_run, keep_failing=True, prune=args.prune, keep=keep
    )
    answer["items"] = [item for item in answer["items"] if item["table"] == "loop"] + [
        {"table": "loop", "name": name, "result": "unchanged", "changes": []}
        for name in found.unchanged
    ]
    render = _summary if len(answer["items"]) > MOST_SAMPLED else _report
    output.show(args, answer, lambda answer: render(answer["items"], args.dry_run))
    for problem in found.skipped:
        output.warn(problem)


def _fill(args: Namespace, document: Document, inputs: dict[str, recipes.Input]) -> None:
    given = {key.strip().lower(): value for key, value in args.set}
    try:
        values = recipes.values(inputs, given)
    except Invalid as error:
        raise Failure("\n".join([str(error), *_usage(inputs)]), USAGE) from None
    recipes.fill(document, values)


def _usage(declared: dict[str, recipes.Input]) -> list[str]:
    def need(each: recipes.Input) -> str:
        if each.default is None:
            return "required"
        return "optional" if each.default == "" else f"default: {json.dumps(each.default)}"

    return [
        f"  --set {name}=…  {each.description} ({need(each)})" for name, each in declared.items()
    ]


def _find(name: str) -> Path:
    path, installed = Path(name), recipes.installed()
    if not path.is_file() and (recipe := installed.get(name.lower().removesuffix(".toml"))):
        return recipe
    if not path.exists():
        raise Failure(
            f"there is no file or recipe {name!r}; the recipes are {', '.join(installed)}"
        )
    return path


def _anchor_paths(document: Document) -> None:
    """A path that starts with ./ or ../ is meant from the file's folder."""

    def anchor(fields: Json, key: str) -> None:
        if isinstance(path := fields.get(key), str) and re.match(r"\.\.?(/|$)", path):
            fields[key] = str((document.path.parent / path).resolve())

    for loop in document.content.get("loop", []):
        if loop.get("kind") in ("files", "repo"):
            anchor(loop, "source")
    for task in document.content.get("task", []):
        if isinstance(task.get("code"), dict):
            anchor(task["code"], "repo")
        for grant in task["grants"] if isinstance(task.get("grants"), list) else []:
            if isinstance(grant, dict) and grant.get("kind") == "folder":
                anchor(grant, "name")


def _send(document: Document, **options: object) -> Json:
    try:
        return client.call("POST", "/apply", document.tables | options, client.TURN)
    except Rejected as error:
        raise Failure(f"{document.placed(str(error))}\nNothing was changed.") from None


def _report(items: list[Json], dry_run: bool) -> list[str]:
    lines, listed = [], sum(item["result"] not in ("ended", "kept") for item in items)
    for item in items:
        acts = item["result"] in ("created", "updated")
        aside = item.get("reason") or ", ".join(item["changes"])
        result = _result(item, dry_run) + f" ({aside})" * bool(aside)
        lines.append(f"{item['table'].capitalize()} {item['name']}: {result}")
        if (loop := item.get("loop")) and (acts or loop["error"]):
            lines += output.indented([*loops.brief(loop), *output.fields({"URL": loop["url"]})])
        if "sample" in item and listed <= MOST_SAMPLED:
            lines += output.indented(previews.sample(item["sample"]))
    if listed > MOST_SAMPLED and any("sample" in item for item in items):
        lines.append("To be sent the alert of one of these Loops: agentd loop fire NAME")
    return lines or ["The file has no [[task]] and no [[loop]]."]


def _summary(items: list[Json], dry_run: bool) -> list[str]:
    """Of many feeds: the counts, the first that fail, and every one that ends."""
    counts = Counter(_result(item, dry_run) for item in items)
    totals = ", ".join(f"{count:,} {result}" for result, count in counts.items())
    lines = [f"{plural(len(items), 'feed')}: {totals}."]
    saved = [item["loop"] for item in items if "loop" in item]
    if tagged := Counter(tag for loop in saved for tag in loop["tags"]):
        lines.append(f"Tags: {tags.some([f'{tag} ({n})' for tag, n in tagged.most_common()])}")
    if failing := [f"{loop['name']}: {one_line(loop['error'])}" for loop in saved if loop["error"]]:
        lines.append(f"Saved, but failing: {len(failing):,}. `agentd loop list` shows each.")
        lines += output.indented(failing[: tags.MOST_NAMED])
    if ended := [item["name"] for item in items if item["result"] == "ended"]:
        lines.append(f"{'Would end' if dry_run else 'Ended'}: {', '.join(ended)}")
    kept = [item for item in items if item["result"] == "kept"]
    return lines + [f"Kept {item['name']}: {item['reason']}" for item in kept]


def _result(item: Json, dry_run: bool) -> str:
    acts = item["result"] in ("created", "updated", "ended")
    return f"{'would be ' * (dry_run and acts)}{item['result']}"


def _list_recipes(args: Namespace) -> None:
    if args.set or args.dry_run or args.prune:
        raise Failure("name a file or a recipe; `agentd apply` alone lists the recipes", USAGE)
    items, lines = [], []
    for name, path in recipes.installed().items():
        document = reading.read(path)
        description, inputs = document.content["description"], recipes.inputs(document)
        items.append(
            {"name": name, "description": description, "inputs": document.content["input"]}
        )
        lines += [f"{name}: {description}", *_usage(inputs), ""]
    lines.append("Set one up with `agentd apply NAME --set KEY=VALUE`.")
    output.show(args, {"items": items, "next": None}, lambda _: lines)
