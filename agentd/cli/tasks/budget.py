"""`agentd budget`."""

from argparse import ArgumentParser, Namespace

from agentd.cli import client, output
from agentd.cli.arguments import Group, number
from agentd.cli.client import Json


def define_budget(parser: ArgumentParser) -> None:
    extend = Group(parser, _show).add(
        "extend", _extend, "raise today's cap; with no amount, by one more day's worth"
    )
    extend.add_argument("--usd", type=float, help="dollars to add")
    extend.add_argument("--tokens", type=number, help="tokens to add, for models with no price")


def spending(spend: Json) -> list[str]:
    spent = f"${spend['usd']:,.2f} of ${spend['cap_usd']:,.2f}"
    tokens = f"{spend['unpriced_tokens']:,} of {spend['cap_tokens']:,} unpriced tokens"
    lines = [f"Spent today: {spent}, and {tokens}. Resets {output.local(spend['resets'])}."]
    if reached := spend.get("reached"):  # an older daemon does not say
        chat = "goes on from a small reserve" if spend["has_reserve"] else "has no reserve left"
        unit = "dollars" if reached == "usd" else "tokens"
        lines.append(f"The cap in {unit} is reached, so work waits. Chat {chat}.")
    return lines


def _show(args: Namespace) -> None:
    output.show(args, client.status()["spend"], spending)


def _extend(args: Namespace) -> None:
    output.show(args, client.post("/budget/extend", usd=args.usd, tokens=args.tokens), spending)
