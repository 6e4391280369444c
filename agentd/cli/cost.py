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
    groupings = ("day", "task", "loop", "role", "model")
    parser.add_argument("--by", type=str.lower, choices=groupings, help="default: day")
    parser.add_argument("--days", type=number, metavar="N", help="the last N days (default: 30)")
    parser.add_argument("--since", metavar="DATE", help="the first day, such as 2027-01-01")
    parser.add_argument("--until", metavar="DATE", help="the last day (default: today)")


def _cost(args: Namespace) -> None:
    cost = client.get("/cost", by=args.by, days=args.days, since=args.since, until=args.until)
    period = f"from {cost['since']} to {cost['until']}" if args.until else f"since {cost['since']}"
    output.show(args, cost, lambda cost: _table(cost, period))


def _table(cost: Json, period: str) -> Iterator[str]:
    if not cost["items"]:
        yield f"No model calls {period}."
        return
    rows = [[head.upper() for head in (cost["by"], *PARTS, "tokens")]]
    whole: Json = cost | {"name": f"All {period}"}
    for item in (*cost["items"], whole):
        amounts = [item[part]["text"] for part in PARTS]
        rows.append([item["name"], *amounts, f"{item['total']['tokens']:,}"])
    # `output.table` would cut the amounts to fit a terminal, and so hide the unpriced tokens.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from (output.GAP.join(map(str.ljust, row, widths)).rstrip() for row in rows)
    if cost["total"]["unpriced_tokens"]:
        yield UNPRICED
