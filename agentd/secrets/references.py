"""Where config.toml names a secret."""

from collections.abc import Iterator

from agentd.core.fields import SECRET_SCHEMES
from agentd.core.settings import Settings


def in_settings(settings: Settings) -> Iterator[tuple[str, str]]:
    """Each dotted key that holds a reference, with the reference."""
    return within(settings.model_dump(exclude={"rules"}, by_alias=True))


def within(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and value.startswith(SECRET_SCHEMES):
        yield key, value
    elif isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if name != "command":  # an argument such as file:data.db is no reference
                yield from within(inner, f"{key}.{name}".lstrip("."))
