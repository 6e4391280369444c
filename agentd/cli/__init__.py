"""The `agentd` command: a thin client of the API."""

import os
import sys

from agentd.cli import commands, output
from agentd.cli.errors import FAILED, Failure


def main() -> int:
    output.prepare()
    try:
        try:
            _dispatch(sys.argv[1:])
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return FAILED
    except (Failure, OSError) as error:
        output.warn(str(error))
        return error.exit_code if isinstance(error, Failure) else FAILED
    return 0


def _dispatch(words: list[str]) -> None:
    parser = commands.parser(words[:1])
    args = parser.parse_args(words)
    if args.version:
        from importlib.metadata import version

        print(f"agentd {version('agentd-daemon')}")
    elif args.handler:
        args.handler(args)
    else:
        parser.print_help()
