"""What a Loop can be for, and what the form asks for each."""

from dataclasses import dataclass, field, replace
from typing import Literal

from agentd.console.editing import clauses
from agentd.console.editing.clauses import Clause
from agentd.console.loop_words import ITEMS, PART, RENDER, WORD_MATCHING
from agentd.core.errors import NotFound

Type = Literal[
    "text",
    "number",
    "words",
    "files",
    "several",
    "duration",
    "checkbox",
    "password",
    "time",
    "rate",
]


@dataclass(frozen=True)
class Question:
    """Its name is a Loop's field, `option.NAME`, or one of its job's clauses' parts."""

    name: str
    label: str
    hint: str = ""
    example: str = ""
    type: Type = "text"
    choices: dict[str, str] = field(default_factory=dict)
    required: bool = False
    default: str = ""  # of a new Loop
    usual: str = ""  # what the kind does where it is left out


@dataclass(frozen=True)
class Job:
    key: str
    kind: str
    title: str
    blurb: str
    questions: tuple[Question, ...]
    clause: Clause | None = None
    then: str = "notify"
    polled: bool = True
    login: bool = False
    web: bool = False  # one of the things to do with any web address


def _source(label: str, example: str = "", hint: str = "") -> Question:
    return Question("source", label, hint, example, required=True)


_PAGE = _source("Address of the page", "https://example.org/page")
_PRODUCT = _source("Address of the product", "https://shop.example.org/kettle")
MENTIONS = Question(
    "mentions",
    "Only if it mentions",
    f"Any of these, with commas between them. {WORD_MATCHING} "
    "Write -word to leave out what has it.",
    "postgres, sqlite",
    "words",
)
_PART = Question("option.select", PART, "Pick one below. Left empty, agentd finds it by itself.")
_RENDER = Question("option.render", RENDER, type="checkbox")
_VARIANT = Question("option.variant", "Size or colour", "If the shop has several.", "XL")
_RULE = (
    Question("field", "Only if this field"),
    Question("test", "Comparison", choices=clauses.TESTS, default="=="),
    Question("value", "Value"),
)
_DAYS = {"weekdays": "Every weekday", "every day": "Every day", "weekends": "At weekends"} | {
    f"{day}days".lower(): f"Every {day}day"
    for day in ("Mon", "Tues", "Wednes", "Thurs", "Fri", "Satur", "Sun")
}
_REMINDER = Question("option.text", "Remind me to", example="Take the bins out")
_REPO = {
    "releases": "Releases",
    "git": "Commits, tags and branches",
    "issues": "Issues",
    "pulls": "Pull requests",
    "comments": "Comments and reviews",
    "ci": "Builds that pass or fail",
}

EVERY = Question("every", "Check every", type="duration")
WAKES = Question(
    "wakes",
    "Most alerts",
    "Any more wait, and then come together. Left empty, it is 6 an hour, or 60 if urgent.",
    "30 an hour",
    "rate",
)
THENS = {
    "notify": "Notify me",
    "record": "Keep it for my briefing",
    "brief": "Send my briefing instead",
    "wake": "Hand it to a Task",
}
FOR_NEWS = {name: THENS[name] for name in ("notify", "record")}
LOGIN = (
    Question("option.user", "User name"),
    Question("option.password", "Password", type="password"),
)
# Every job has these, in places of their own.
COMMON = ("name", "kind", "about", "tags", "then", "task", "urgent")

_ALL = (
    Job(
        "feed",
        "feed",
        "News in a feed",
        "New posts of a blog or news site, or those that mention a word.",
        (_source("Address of the site or its feed", "https://example.org/feed"), MENTIONS),
        login=True,
        web=True,
    ),
    Job(
        "page",
        "page",
        "A page changes",
        "Any change to a page, or to one part of it.",
        (
            _PAGE,
            replace(
                _PART, hint="Pick one below. Left empty, it is the price, or else all the text."
            ),
            MENTIONS,
            _RENDER,
        ),
        login=True,
        web=True,
    ),
    Job(
        "list",
        "page",
        "A list grows",
        "Each new offer, notice or entry on a page that has no feed.",
        (
            _PAGE,
            Question(
                "option.each",
                "Tell me of new",
                "Pick the one for which “There now” shows the items that you mean.",
                choices=ITEMS,
                default="a",
            ),
            MENTIONS,
            _RENDER,
        ),
        login=True,
        web=True,
    ),
    Job(
        "price",
        "page",
        "A price drops",
        "When a product costs less than your limit.",
        (
            _PRODUCT,
            Question(
                "below",
                "Tell me when the price is below",
                "In the shop’s currency.",
                "40",
                "number",
                required=True,
            ),
            _PART,
            _VARIANT,
            _RENDER,
        ),
        clauses.Limit("below", "<"),
        login=True,
        web=True,
    ),
    Job(
        "stock",
        "page",
        "Back in stock",
        "When a sold-out product can be bought again.",
        (_PRODUCT, _VARIANT, _RENDER),
        clauses.Fixed("event.data.in_stock"),
        login=True,
        web=True,
    ),
    Job(
        "number",
        "page",
        "A number rises",
        "When a rate, a level or a count passes your limit.",
        (
            _PAGE,
            replace(_PART, hint="Pick the number below."),
            Question("above", "Tell me when it is above", "", "100", "number", required=True),
            _RENDER,
        ),
        clauses.Limit("above", ">"),
        login=True,
        web=True,
    ),
    Job(
        "down",
        "probe",
        "A site is down",
        "When it stops answering, and when it is back.",
        (
            _source(
                "Address to check",
                "https://example.org",
                "Also tls://example.org for its certificate, or disk:/ for a full disk.",
            ),
            Question("option.keyword", "It is also down if the page lacks this text"),
            Question(
                "option.failures", "Failed checks in a row before I am told", "", "3", "number"
            ),
        ),
        login=True,
        web=True,
    ),
    Job(
        "reminder",
        "schedule",
        "A regular reminder",
        "Every weekday at nine, or on other days.",
        (
            _REMINDER,
            Question("days", "On", choices=_DAYS, default="weekdays"),
            Question("time", "At", type="time", required=True, default="09:00"),
        ),
        clauses.Weekly(tuple(_DAYS)),
        polled=False,
    ),
    Job(
        "schedule",
        "schedule",
        "A reminder at any time",
        "Tomorrow, in 20 minutes, or on the 1st of the month.",
        (
            _REMINDER,
            _source(
                "When",
                "tomorrow at 7:30",
                "In your words: in 20 minutes, last friday of the month at 4pm.",
            ),
        ),
        polled=False,
    ),
    Job(
        "mail",
        "inbox",
        "Mail from someone",
        "New mail from a sender, or about a subject.",
        (
            _source("Mail account"),
            Question(
                "sender",
                "Only from",
                "An address, or a part such as @bank.example.",
                "billing@example.org",
            ),
            MENTIONS,
        ),
        clauses.Sender(),
    ),
    Job(
        "calendar",
        "calendar",
        "An appointment is near",
        "Shortly before each entry in a calendar.",
        (
            _source(
                "Calendar",
                "https://example.org/calendar.ics",
                "The name of one that you have set up, or its address.",
            ),
            Question("option.before", "How long before", "", "30 minutes", "duration"),
            MENTIONS,
        ),
        login=True,
    ),
    Job(
        "webhook",
        "webhook",
        "Another app calls",
        "A webhook: you get an address to give to that app.",
        (MENTIONS, *_RULE),
        clauses.Rule(),
        polled=False,
    ),
    Job(
        "heartbeat",
        "webhook",
        "A heartbeat is missing",
        "When a backup or another job fails to report in.",
        (
            Question(
                "silence",
                "Tell me if nothing comes for",
                "Or a time by which it is due: every day at 6am.",
                "26 hours",
                "duration",
                required=True,
                default="26 hours",
            ),
            Question("grace", "Allow it to be late by", "", "1 hour", "duration"),
        ),
        then="record",
        polled=False,
    ),
    Job(
        "folder",
        "files",
        "A folder changes",
        "When a file comes, changes or goes.",
        (
            _source("Folder", "~/Downloads", "It must be shared first, under Devices."),
            Question(
                "option.match",
                "Only files named",
                "Endings or words, with commas between them. A star stands for anything.",
                "pdf, jpg, invoice",
                "files",
            ),
        ),
    ),
    Job(
        "repo",
        "repo",
        "News in a repository",
        "Releases, commits, issues or builds.",
        (
            _source("Address of the repository", "https://github.com/owner/project"),
            Question(
                "option.watch",
                "Tell me of",
                type="several",
                choices=_REPO,
                usual="git",
                required=True,
            ),
            MENTIONS,
        ),
    ),
    Job(
        "other",
        "",
        "Something else",
        "A script, a sensor or any other kind of source.",
        (
            Question("source", "Source", "An address, a path or a program, as the kind takes it."),
            MENTIONS,
        ),
    ),
)
JOBS = {job.key: job for job in _ALL}


def thens(job: Job, chosen: str | None, has_tasks: bool = True) -> dict[str, str]:
    """What makes sense for the job, and what a Loop does already.

    A briefing is sent at a time, and lists what other Loops have kept.
    """
    words, usual = THENS, "brief" if job.kind == "schedule" else "record"
    if job.key == "heartbeat":
        words = THENS | {"notify": "Notify me of that too", "record": "Say nothing"}
    offered = {"notify", usual, chosen, *["wake"] * has_tasks}
    return {name: text for name, text in words.items() if name in offered}


def named(key: str) -> Job:
    if key not in JOBS:
        raise NotFound("there is no such job; pick one under New Loop")
    return JOBS[key]
