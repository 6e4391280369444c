"""`agentd run`."""

from argparse import ArgumentParser, Namespace

from agentd.cli.errors import daemon_errors
from agentd.home import Home


def define_run(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=_run)


def _run(args: Namespace) -> None:
    from agentd import daemon

    with daemon_errors():
        daemon.main(Home.find())
