"""A model's fields as a person meets them: as flags, in a form and in the manual."""

from dataclasses import asdict, dataclass
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, Field
from typing_extensions import is_typeddict

# How a value is typed in. A list is a repeated flag, or one item a line; an object is JSON; a table
# is KEY=VALUE.
Entry = Literal["text", "switch", "list", "objects", "table"]

RARE = "x-rare"
T = TypeVar("T")
# A field that few wishes need. The model's prompt only names it, which saves 20 tokens a request.
Rare = Annotated[T, Field(json_schema_extra={RARE: True})]


@dataclass(frozen=True)
class Help:
    """What the owner reads about a field. A model reads the field's `description` instead."""

    label: str  # in a form
    meaning: str  # in `--help` and the manual
    value: str = "TEXT"  # what stands for its value in `--help`
    example: str = ""
    default: str = ""  # in words, where it depends on something


def described(model: type[BaseModel]) -> dict[str, dict[str, Any]]:
    """Each field's `Help`, with what follows from its type."""
    fields = {}
    for name, field in model.model_fields.items():
        helps = [each for each in field.metadata if isinstance(each, Help)]
        if not helps:
            raise TypeError(f"{model.__name__}.{name} has no Help; add one to its Annotated")
        kind = bare(field.annotation)
        fields[name] = asdict(helps[0]) | {
            "entry": entry(kind),
            "choices": list(get_args(kind)) if get_origin(kind) is Literal else [],
            "required": field.is_required(),
        }
    return fields


def entry(annotation: Any) -> Entry:
    kind = bare(annotation)
    if get_origin(kind) is list:
        return "objects" if entry(get_args(kind)[0]) == "table" else "list"
    if get_origin(kind) is dict or hasattr(kind, "model_fields") or is_typeddict(kind):
        return "table"
    return "switch" if kind is bool else "text"


def bare(annotation: Any) -> Any:
    """Without its constraints and its None."""
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = get_args(annotation)[0]
    return annotation
