"""Read JSON from outside, within limits that all later code can rely on."""

import json
import math
from typing import Any

from agentd.core.errors import Invalid

MAX_DEPTH = 32
MAX_DIGITS = 80  # room for a 256-bit number
_HUGE = 10**MAX_DIGITS
_DECODER = json.JSONDecoder(strict=False)  # scripts paste raw line breaks into strings
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep; flatten it"
_BAD_NUMBER = "the JSON holds NaN, infinity or a huge number; send that as a string"


class NotJson(Invalid):
    """The text is something else, as opposed to JSON that is past a limit."""


def parse_json(raw: bytes | str) -> Any:
    """Raises `Invalid` for deep nesting, NaN, infinity and numbers that are absurdly long."""
    if isinstance(raw, str):
        raw = raw.encode(errors="replace")
    try:
        value = _DECODER.decode(raw.decode(json.detect_encoding(raw), "surrogatepass"))
    except UnicodeDecodeError:
        raise NotJson("the JSON is not valid UTF-8; send it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise NotJson(f"this is not valid JSON: {error}") from None
    except RecursionError:
        raise Invalid(_TOO_DEEP) from None
    except ValueError:  # more digits than Python converts
        raise Invalid(_BAD_NUMBER) from None
    return _bounded(value, MAX_DEPTH)


def _bounded(value: Any, levels: int) -> Any:
    if isinstance(value, str):
        return _storable(value)
    if isinstance(value, (dict, list)):
        if not levels:
            raise Invalid(_TOO_DEEP)
        if isinstance(value, list):
            return [_bounded(each, levels - 1) for each in value]
        return {_storable(key): _bounded(each, levels - 1) for key, each in value.items()}
    if value and not (abs(value) < _HUGE if isinstance(value, int) else math.isfinite(value)):
        raise Invalid(_BAD_NUMBER)
    return value


def _storable(text: str) -> str:
    """A sender that cuts text short can leave half an emoji, which UTF-8 cannot store."""
    return text if text.isascii() else text.encode(errors="replace").decode()
