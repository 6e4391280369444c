"""The pieces from which commands build their parsers."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path

Handler = Callable[[Namespace], None]


def handle(parser: ArgumentParser, handler: Handler, *words: str) -> ArgumentParser:
    """Make `parser` a command that takes `--json`, and these words in this order."""
    parser.set_defaults(handler=handler)
    # With a default, a subcommand would undo the `--json` that came before it.
    parser.add_argument("--json", action="store_true", default=SUPPRESS, help="print JSON")
    for word in words:
        kind = number if word.endswith("id") else _word
        parser.add_argument(word, metavar=word.upper(), type=kind)
    return parser


class Group:
    """A command with subcommands. With none named, `default` runs."""

    def __init__(self, parser: ArgumentParser, default: Handler) -> None:
        self._commands = handle(parser, default).add_subparsers(title="commands", metavar="COMMAND")

    def add(self, usage: str, handler: Handler, summary: str) -> ArgumentParser:
        """`usage` is the name and its required words, such as "show NAME"."""
        name, *words = usage.lower().split()
        parser = self._commands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        return handle(parser, handler, *words)


def add_limit(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--limit", type=number, default=30, metavar="N", help="how many of the newest (default: 30)"
    )


def add_until(parser: ArgumentParser) -> None:
    parser.add_argument("--until", metavar="TIME", help="resume by itself at a time, or in 2h")


def add_terms(parser: ArgumentParser) -> None:
    parser.add_argument("--expires", metavar="TIME", help="when the grant ends, such as 30d")
    parser.add_argument("--rate", metavar="RATE", help="how often it may be used, such as 5/d")


def number(text: str) -> int:
    if not (text.isdecimal() and len(text) <= 18 and int(text)):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError("write it as KEY=VALUE")
    return key, value


def absolute(path: str) -> str:
    """The daemon has another working directory. It expands `~` itself."""
    return path if path.startswith("~") else str(Path(path).absolute())


def _word(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("it must not be empty")
    return text
