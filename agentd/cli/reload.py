"""`agentd reload`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from agentd.cli import client, output
from agentd.cli.arguments import handle
from agentd.cli.client import Json
from agentd.cli.errors import BAD_CONFIG, FAILED, Failure, Rejected


def define_reload(parser: ArgumentParser) -> None:
    handle(parser, _reload)


def _reload(args: Namespace) -> None:
    try:
        output.show(args, client.post("/reload"), _lines)
    except Rejected as error:
        raise Failure(str(error), BAD_CONFIG if error.code == "invalid" else FAILED) from None


def _lines(answer: Json) -> Iterator[str]:
    changed = ", ".join(answer["changed"])
    yield f"Reloaded: {changed}." if changed else "The settings are up to date."
    if answer["needs_restart"]:
        yield f"Restart agentd to use the new {' and '.join(answer['needs_restart'])}."
