"""`agentd skills`."""

from argparse import ArgumentParser, Namespace

from agentd.cli import client, output
from agentd.cli.arguments import handle
from agentd.cli.client import Json


def define_skills(parser: ArgumentParser) -> None:
    handle(parser, _list)


def _list(args: Namespace) -> None:
    output.show(args, client.get("/skills"), _render)


def _render(page: Json) -> list[str]:
    rows = [(s["name"], s["description"]) for s in page["items"] if not s["error"]]
    broken = [f"{s['name']} is not used: {s['error']}" for s in page["items"] if s["error"]]
    table = output.table(["NAME", "DESCRIPTION"], rows) if rows else []
    return [*table, *broken] or [f"There are no skills in {page['folder']}."]
