"""The rows of Loops and their events."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypedDict

from agentd.store.rows import Prose, Row
from agentd.watch.spec import LoopFields, Then

LoopState = Literal["active", "paused", "failing", "ended"]
EventState = Literal["pending", "filtered", "declined", "gathered", "held", "recorded", "delivered"]
UNDELIVERED = ("pending", "held")
SILENCE = "silence"  # the subject of the events that tell of it


class Reading(TypedDict):
    """A source's present value, as in its `Item`."""

    title: str
    url: str
    subject: str
    data: Any
    polled: bool  # it is reported only when it changes, and so fires once for each crossing


class Repair(TypedDict):
    """Where a lost value seems to be now, as in a `Choice`. With no options: nowhere."""

    options: dict[str, str]
    value: str
    words: str


def value_in(data: Any) -> Any:
    """Of a reading's data."""
    return data.get("new", data.get("value")) if isinstance(data, dict) else None


class State(NamedTuple):
    """A Loop's filter holds for this subject, or the subject has failed."""

    subject: str
    since: datetime
    waiting: int | None  # its latest match, until it has lasted
    told: bool
    fault: bool


@dataclass(kw_only=True)
class Loop(LoopFields, Row):
    # The written fields that `drafts.draft` fills in, so that they are never None here.
    source: str
    when: str
    ask: str
    then: Then
    wakes: str
    batch: str
    task: int | None  # type: ignore[assignment]  # written as a name, and stored as an id

    watching: str  # what it waits for, in its kind's words
    since: datetime  # when it began to watch this source
    former_names: list[str] = field(default_factory=list)  # it still answers to them
    filed_as: str = ""  # its `key`, if that is not its name
    hook: str | None = None  # the unguessable part of its URL
    private_hosts: list[str] | None = None  # the private hosts it may reach; None for all
    listens: bool = False
    state: LoopState = "active"
    resume_at: datetime | None = None
    checkpoint: dict[str, Any] | None = None
    last_check: datetime | None = None
    next_check: datetime | None = None
    failures: int = 0
    stumbles: int = 0  # by how many its failures that were too brief to tell lead its successes
    error: str = ""
    current: str = ""  # how things stand at the source
    holds: bool = False  # its filter is true of the present reading
    silent_at: datetime | None = None  # when hearing nothing becomes an event
    silent: bool = False  # that has happened, or its one wait is decided
    silence_due: datetime | None = None  # when the next event is due, before any grace
    silence_zone: str = ""  # the owner's, when they set its silence
    silence_words: str = ""  # the schedule that its silence is, if it is one
    begun_at: datetime | None = None  # a job started then, and has not been heard of since
    said: dict[str, str] = field(default_factory=dict)  # by field: words that became a fixed time
    reading: Reading | None = None
    lowest: float | None = None  # this and highest: of all the numbers that it has read
    highest: float | None = None
    repair: Repair | None = None  # proposed in its present outage
    reads: list[str] = field(default_factory=list)  # the Loops whose values its filter names
    filter_failures: int = 0  # in a row
    varied: bool = False  # its filter has lacked a key in some payloads, and worked on others
    states: int = 0  # for how many subjects its state holds
    fired: int = 0  # how many of its `times` are used
    lapse_at: datetime | None = None  # when the oldest match no longer counts towards `count`
    open_at: datetime | None = None  # when its events' links are next read
    judge_at: datetime | None = None  # when its unjudged events are next looked at
    judge_failures: int = 0
    briefed: int = 0  # its last briefing covered the events before this id
    release_at: datetime | None = None  # when its undelivered events are next looked at
    backlog: int = 0  # their size in bytes

    @property
    def key(self) -> str:
        """What its caches and sessions go by. A rename does not change it."""
        return self.filed_as or self.name

    @property
    def value(self) -> Any:
        """What `loops.NAME.value` is."""
        return value_in(self.reading and self.reading["data"])

    @property
    def proposal(self) -> str:
        """Its repair, in words."""
        if not (self.repair and self.repair["options"]):
            return ""
        value, words = self.repair["value"], self.repair["words"]
        where = f', in "{words}"' if words != value else ""
        return f"The value may now be {value}{where}. To watch that, say /repair {self.name}"

    @property
    def has_state(self) -> bool:
        return bool(self.lasting or self.clears)

    @property
    def is_choosy(self) -> bool:
        """Not every event matches."""
        return bool(self.when or self.mentions or self.ask)

    @property
    def remembers(self) -> bool:
        """What an event comes to depends on earlier ones."""
        return self.has_state or bool(self.count or self.times or self.states)

    @property
    def is_deciding(self) -> bool:
        """Some of its events wait for their link's text, or for the judge."""
        return bool(self.open_at or self.judge_at)

    @property
    def by_owner(self) -> bool:
        """The owner made it, and not the model."""
        return self.private_hosts is None

    @property
    def given_up(self) -> bool:
        """It failed for good, and waits for the owner."""
        return self.state == "failing" and self.next_check is None

    @property
    def repeats_silence(self) -> bool:
        """Its silence is a duration or a schedule, as opposed to one time."""
        return self.silence is not None and (bool(self.silence_words) or ":" not in self.silence)

    @property
    def deadline(self) -> datetime | None:
        """`silent_at`, unless something keeps it from firing then."""
        if self.state == "ended" or self.given_up or self.judge_failures or not self.silent_at:
            return None
        is_back = self.state != "paused" or (self.resume_at and self.resume_at <= self.silent_at)
        return self.silent_at if is_back else None

    @property
    def wakes_task(self) -> bool:
        if self.then == "record":  # it is silence that wakes
            return bool(self.task and (self.silent_at or self.silent))
        return bool(self.task) and self.then != "notify"


@dataclass(kw_only=True)
class Example(Row):
    """An event that the owner called not relevant, for its Loop's judge."""

    loop: int
    event: int
    author: str
    title: str
    text: str
    note: Prose[str]


@dataclass(kw_only=True)
class Event(Row):
    loop: int
    key: str
    time: datetime
    title: str
    text: str
    url: str
    author: str
    data: Any
    state: EventState = "pending"
    reason: str = ""
    subject: str = ""  # this and the next four: as in its `Item`
    fault: bool | None = None
    urgent: bool = False
    matter: str = ""
    good: bool = False
    unjudged: bool = False  # it is pending, and its link's text or the judge has yet to decide
    unopened: int = 0  # the tries that are left to read its link
    fired: datetime | None = None  # None also for one that only tells that something is over
    note: str = ""  # what the Loop's memory adds, such as how long a state has held
    passed: list[str] = field(default_factory=list)  # what let it through the filter, then
    verdict: bool | None = None  # the judge's, if it was asked
    why: Prose[str] = ""  # the judge's reason for a yes
    delivery: int | None = None  # the Run or notification that it went to
