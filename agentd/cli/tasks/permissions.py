"""`agentd permissions`, `revoke` and `rule`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from agentd.cli import client, output
from agentd.cli.arguments import handle
from agentd.cli.client import Json

_HEADINGS = _MAY, _ASKS, _NEVER, _BLOCKED = "IT MAY", "IT MUST ASK", "IT MAY NEVER", "BLOCKED"


def define_permissions(parser: ArgumentParser) -> None:
    handle(parser, _list)


def define_revoke(parser: ArgumentParser) -> None:
    handle(parser, _revoke, "id")


def define_rule(parser: ArgumentParser) -> None:
    handle(parser, _rule).add_argument("verdict", choices=("allow", "ask", "deny"))
    parser.add_argument("when", metavar="CEL", help="over tool, arguments, task, effect and marked")


def warn_of_blocked(items: Iterable[Json]) -> None:
    for item in items:
        if item["blocked"]:
            output.warn(f"grant {item['id']} is blocked: {item['blocked']}")


def _list(args: Namespace) -> None:
    def render(page: Json) -> list[str]:
        groups: dict[str, list[tuple[str, str, str]]] = {each: [] for each in _HEADINGS}
        for item in page["items"]:
            groups[_heading(item)].append((item["kind"], item["summary"], item["revoke"]))
        lines = []
        for heading, rows in groups.items():
            if rows:
                lines += [*output.table(["KIND", heading, "TO TAKE IT BACK"], rows), ""]
        return [*lines, "It may always read the public web, and work in its own workspaces."]

    page = client.get("/permissions")
    output.show(args, page, render)
    warn_of_blocked(page["items"])


def _heading(item: Json) -> str:
    if item["kind"] == "rule":
        return {"ask": _ASKS, "deny": _NEVER}.get(item["summary"].partition(" ")[0], _MAY)
    return _BLOCKED if item["blocked"] else _MAY


def _revoke(args: Namespace) -> None:
    revoked = client.call("DELETE", f"/permissions/{args.id}")
    output.show(args, revoked, lambda item: [f"Revoked: {item['summary']}"])


def _rule(args: Namespace) -> None:
    rule = client.post("/rules", verdict=args.verdict, when=args.when)
    output.show(args, rule, lambda rule: [f"Rule {rule['id']}: {rule['summary']}"])
