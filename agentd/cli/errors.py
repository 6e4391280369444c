"""How a command fails. `agentd.core.errors` would bring pydantic into every command."""

from collections.abc import Iterator
from contextlib import contextmanager

FAILED, USAGE, BAD_CONFIG = 1, 2, 78


class Failure(Exception):
    def __init__(self, message: str, exit_code: int = FAILED) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class Rejected(Failure):
    """The daemon answered with an error."""


@contextmanager
def daemon_errors() -> Iterator[None]:
    """For the commands that run the daemon's code in their own process."""
    from agentd.core.errors import AgentdError, BadConfig
    from agentd.home import HomeInUse

    try:
        yield
    except (AgentdError, HomeInUse) as error:
        raise Failure(str(error), BAD_CONFIG if isinstance(error, BadConfig) else FAILED) from None
