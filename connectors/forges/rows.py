"""Read a forge's JSON, in which any field may be missing, null or of another type."""

from datetime import UTC, datetime
from typing import Any

Row = dict[str, Any]


def dig(row: Any, path: str) -> Any:
    for name in path.split("."):
        row = row.get(name) if isinstance(row, dict) else None
    return row


def text(row: Any, *paths: str) -> str:
    """The first of these dotted paths that holds text or a number."""
    for path in paths:
        if (value := dig(row, path)) and type(value) in (str, int):
            return str(value)
    return ""


def number(row: Any, *paths: str) -> int:
    digits = text(row, *paths)
    return int(digits) if digits.isdecimal() and len(digits) < 19 else 0


def moment(row: Any, *paths: str) -> datetime | None:
    """In UTC and whole seconds, since a webhook and the API spell one time differently."""
    for path in paths:
        try:
            time = datetime.fromisoformat(text(row, path).removesuffix(" UTC"))
        except ValueError:
            continue
        if 1970 < time.year < 9999:  # Go writes "never" as year 1 or 1970
            return time.replace(tzinfo=time.tzinfo or UTC, microsecond=0).astimezone(UTC)
    return None


def rows(value: Any) -> list[Row]:
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []
