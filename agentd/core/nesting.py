"""Read JSON from outside, within limits that all later code can rely on."""

import json
import math
import re
from typing import Any, NoReturn

from agentd.core.errors import Invalid

MAX_DEPTH = 32
MAX_DIGITS = 80  # room for a 256-bit number
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep; flatten it"
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class NotJson(Invalid):
    """The text is something else, as opposed to JSON that is past a limit."""


def parse_json(raw: bytes | str) -> Any:
    """Raises `Invalid` for deep nesting, NaN, infinity and numbers that are absurdly long."""
    if isinstance(raw, str):
        raw = raw.encode(errors="replace")
    try:
        text = raw.decode(json.detect_encoding(raw))
        value = _DECODER.decode(text)
    except UnicodeDecodeError:
        raise NotJson("the JSON is not valid UTF-8; send it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise NotJson(f"this is not valid JSON: {error}") from None
    except RecursionError:
        raise Invalid(_TOO_DEEP) from None
    if text.count("{") + text.count("[") > MAX_DEPTH and _too_deep(value):
        raise Invalid(_TOO_DEEP)
    if _SURROGATE_ESCAPE.search(text):
        # A sender that cuts text short can leave half an emoji, which UTF-8 cannot store.
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, (dict, list)) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True


def _refuse_number(_text: str) -> NoReturn:
    raise Invalid("the JSON holds NaN, infinity or a huge number; send that as a string")


def _integer(text: str) -> int:
    return int(text) if len(text) <= MAX_DIGITS else _refuse_number(text)


def _float(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _refuse_number(text)


# Not strict: a script that pastes text into JSON often leaves raw line breaks and tabs in it.
_DECODER = json.JSONDecoder(
    parse_int=_integer, parse_float=_float, parse_constant=_refuse_number, strict=False
)
