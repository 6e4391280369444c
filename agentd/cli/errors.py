"""How a command fails. `agentd.core.errors` would bring pydantic into every command."""

FAILED, USAGE, BAD_CONFIG = 1, 2, 78


class Failure(Exception):
    def __init__(self, message: str, exit_code: int = FAILED) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class Rejected(Failure):
    """The daemon answered with an error."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
