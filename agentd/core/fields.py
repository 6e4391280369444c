"""Field types shared by settings, Loops, Tasks and tools."""

import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from agentd.core.errors import Invalid, explain
from agentd.support.units import parse_duration, parse_rate

NAME = r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}"
SECRET_SCHEMES = ("secret:", "env:", "file:")


class Strict(BaseModel):
    """Input that refuses unknown keys, so that a typo is never silently ignored."""

    model_config = ConfigDict(
        extra="forbid", defer_build=True, allow_inf_nan=False, hide_input_in_errors=True
    )


M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], data: Any) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Invalid(explain(error)) from None


def checked_by(parse: Callable[[str], object]) -> AfterValidator:
    """Accept what `parse` accepts, and keep it as it was written."""

    def check(text: str) -> str:
        try:
            parse(text)
        except Invalid as error:
            raise ValueError(str(error)) from None
        return text

    return AfterValidator(check)


def matching(pattern: str, advice: str) -> AfterValidator:
    """For settings, which every daemon reads: pydantic's `pattern` loads an engine of 0.6 MiB."""

    def parse(text: str) -> None:
        if not re.fullmatch(pattern, text):
            raise Invalid(advice)

    return checked_by(parse)


def _name(text: str) -> None:
    if not re.fullmatch(NAME, text):
        raise Invalid("use 1 to 64 letters, digits, '-' and '_', and do not start with '-'")


def _secret(text: str) -> None:
    if not text.startswith(SECRET_SCHEMES):
        raise Invalid(
            'write "secret:NAME", "env:NAME" or "file:PATH" here, never the secret itself; '
            "`agentd secret set NAME` stores one"
        )


Name = Annotated[str, checked_by(_name)]
Duration = Annotated[str, checked_by(parse_duration)]
RateText = Annotated[str, checked_by(parse_rate)]
SecretRef = Annotated[str, checked_by(_secret)]
