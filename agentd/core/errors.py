"""Errors with stable codes. Each message names the cause and, where there is one, the fix."""

from datetime import timedelta
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:  # every parser's process imports this module
    from pydantic import ValidationError


class AgentdError(Exception):
    """An expected failure, fit to show to the owner or the model."""

    code: ClassVar[str] = "error"
    status: ClassVar[int] = 500


class Invalid(AgentdError):
    code, status = "invalid", 400


class Unauthorized(AgentdError):
    code, status = "unauthorized", 401


class Refused(AgentdError):
    """Well formed, but past what the agent may do."""

    code, status = "refused", 403


class NotFound(AgentdError):
    code, status = "not_found", 404


class Conflict(AgentdError):
    code, status = "conflict", 409


class TooLarge(AgentdError):
    code, status = "too_large", 413


class Transient(AgentdError):
    """Nothing happened, and a later try may work: 429, 5xx, a refused connection."""

    code, status = "unavailable", 503

    def __init__(self, message: str, retry_after: timedelta | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Ambiguous(Transient):
    """The request may have arrived. A read can be repeated; a change must be reconciled."""

    code, status = "ambiguous", 504


class Unwritable(Transient):
    """The database refuses a write. No model or tool is at fault, and the work goes on later."""


class Permanent(AgentdError):
    """Trying again cannot help until the owner acts: a wrong password, 410, no credit."""

    code, status = "failed", 502


class BadConfig(AgentdError):
    code = "bad_config"


def explain(error: "ValidationError") -> str:
    """Say which fields are wrong without echoing their values, which may be secrets."""
    problems = []
    for problem in error.errors():
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "unknown key; remove it or check its spelling"
        field = ".".join(map(str, problem["loc"]))
        problems.append(f"{field}: {message}" if field else message)
    return "; ".join(problems)
