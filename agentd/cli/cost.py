"""`agentd cost`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from agentd.cli import client, output
from agentd.cli.arguments import handle, number
from agentd.cli.client import Json

PARTS = ("watching", "working", "total")
UNPRICED = (
    "Unpriced tokens may have cost money. To price later calls, set usd_per_million_input "
    "and usd_per_million_output for the model."
)


def define_cost(parser: ArgumentParser) -> None:
    handle(parser, _cost)
    groupings = ("day", "task", "loop", "role")
    parser.add_argument("--by", type=str.lower, choices=groupings, help="default: day")
    parser.add_argument("--days", type=number, metavar="N", help="the last N days (default: 30)")


def _cost(args: Namespace) -> None:
    output.show(args, client.get("/cost", by=args.by, days=args.days), _table)


def _table(cost: Json) -> Iterator[str]:
    if not cost["items"]:
        yield f"No model calls since {cost['since']}."
        return
    rows = [[head.upper() for head in (cost["by"], *PARTS, "tokens")]]
    whole: Json = cost | {"name": f"All since {cost['since']}"}
    for item in (*cost["items"], whole):
        amounts = [item[part]["text"] for part in PARTS]
        rows.append([item["name"], *amounts, f"{item['total']['tokens']:,}"])
    # `output.table` would cut the amounts to fit a terminal, and so hide the unpriced tokens.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from (output.GAP.join(map(str.ljust, row, widths)).rstrip() for row in rows)
    if cost["total"]["unpriced_tokens"]:
        yield UNPRICED
