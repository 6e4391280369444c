"""The parts that are checked, and what one check comes to."""

from typing import Literal, NamedTuple, get_args

Part = Literal["daemon", "configuration", "models", "mail", "calendars", "channels", "computer"]
PARTS: tuple[Part, ...] = get_args(Part)
State = Literal["ok", "skipped", "warning", "fault"]


class Finding(NamedTuple):
    state: State
    detail: str
    fix: str = ""
