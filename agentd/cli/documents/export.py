"""`agentd export`."""

from argparse import ArgumentParser, Namespace

from agentd.cli import client, output
from agentd.cli.arguments import handle
from agentd.cli.client import Json
from agentd.documents import opml, writing


def define_export(parser: ArgumentParser) -> None:
    handle(parser, _export)
    parser.add_argument("--opml", action="store_true", help="only the feeds, for a feed reader")


def _export(args: Namespace) -> None:
    output.show(args, client.get("/export"), _opml if args.opml else writing.toml)


def _opml(document: Json) -> list[str]:
    return opml.written(document["loop"], client.listing("/loops")["items"])
