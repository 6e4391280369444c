"""`agentd reload`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from agentd.cli import client, output
from agentd.cli.arguments import handle


def define_reload(parser: ArgumentParser) -> None:
    handle(parser, _reload)


def _reload(args: Namespace) -> None:
    output.show(args, client.post("/reload"), _lines)


def _lines(answer: dict[str, Any]) -> Iterator[str]:
    changed = ", ".join(answer["changed"])
    yield f"Reloaded: {changed}." if changed else "The settings are up to date."
    if answer["needs_restart"]:
        yield f"Restart agentd to use the new {' and '.join(answer['needs_restart'])}."
