"""`agentd completion`."""

from argparse import ArgumentParser, Namespace

from agentd.cli import commands


def define_completion(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"))
    parser.set_defaults(handler=_print)


def _print(args: Namespace) -> None:
    import shtab

    print(shtab.complete(commands.parser(), args.shell))
