"""The part of `kinds` that a parser returns. Its process is spared the import of pydantic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from agentd.core.errors import Transient


@dataclass(frozen=True)
class Choice:
    """A way to read a source's one value, which the owner or the model may pick."""

    options: Mapping[str, str]  # to set
    value: Any  # what the Loop would then read
    words: str  # the value among the words around it


class Lost(Transient):
    """The value is no longer where it was. The best of `choices`, the first, may be proposed."""

    def __init__(self, message: str, choices: Sequence[Choice] = ()) -> None:
        super().__init__(message)
        self.choices = choices


@dataclass(frozen=True)
class Item:
    """One thing that a source holds."""

    keys: Sequence[str]  # aliases, best first; the item is new if none has been seen
    title: str = ""
    text: str = ""
    url: str = ""
    author: str = ""
    time: datetime | None = None
    data: Any = field(default_factory=dict)  # JSON
    skip: str = ""  # a reason to record the item without waking or notifying anyone
    trace: str = ""  # if an Action left the same trace, the item is the agent's own doing
    # For a reading of one value: `data` as it would be had nothing changed. A filter on `data`
    # that is also true of this held already, so it fires only once for each crossing.
    unchanged: Any = None
    announce: bool = False  # it is news even if the first check finds it
    subject: str = ""  # whose state it tells of, where a source has several: an MQTT topic
    # True: something has failed. False: all is well, and that is told if a failure was.
    fault: bool | None = None
    urgent: bool = False  # its sender says that it cannot wait
    begins: bool = False  # a job has started, and its end is due within the Loop's `grace`
    choices: Sequence[Choice] = ()  # at set-up: the reading is a guess, and may be one of these
    # Good news has no reminders, and ends those of earlier items on the same matter: one monitor.
    good: bool = False
    matter: str = ""
    trace_before: str = ""  # the `trace` of what it was before this change, if that is known
