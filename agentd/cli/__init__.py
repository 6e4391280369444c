"""The `agentd` command."""

import sys


def main() -> int:
    from agentd import daemon
    from agentd.core.errors import AgentdError
    from agentd.home import Home, HomeInUse

    if sys.argv[1:] != ["run"]:
        print("usage: agentd run", file=sys.stderr)
        return 2
    try:
        daemon.main(Home.find())
    except (AgentdError, HomeInUse) as error:
        print(f"agentd: {error}", file=sys.stderr)
        return 1
    return 0
