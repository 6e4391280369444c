"""Cuts English into the phrases of a schedule. A word that belongs to none is refused."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from agentd.core.errors import Invalid
from agentd.support.text import one_line

LONGEST = 500
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

WEEKDAY = (
    r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun)days?|mon|tues?|weds?|thu(?:rs?)?|fri|sat|sun)\b"
)
MONTH = rf"(?:{'|'.join(MONTHS).lower()}|sept|{'|'.join(m[:3] for m in MONTHS).lower()})\b"
WORKDAY = r"(?:week|work|working|business)[ -]?days?\b"
PART = r"(?:morning|afternoon|evening|night)"
_TH = r"(?:st|nd|rd|th)"
NTH = rf"(?:(?:[2-5]{_TH}[ -](?:to[ -])?)?last|\d\d?{_TH})"
SPAN = r"(\d{1,5}(?:\.\d{1,2})?) ?(h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)(?![a-z])"
_SPANS = rf"{SPAN}(?:(?: and)? ?{SPAN}){{0,2}}"
_AND = r"(?:,? and |, ?| ?/ ?)"
_TO = r"(?: ?- ?| (?:to|through|thru|until|till?) )"
_EVERY = r"(?:(?:once )?(?:every|each)|once (?:an?|per))"
_YEAR = r"(?:,? (?:19|20|21)\d\d(?! ?h))?"
_NO_CLOCK = r"(?![:.]?\d| ?[ap]m\b| o'?clock)"
_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d\d?(?:/\d{4}|/\d\d)?|\d\d?[.-]\d\d?[.-]\d{4}"
    rf"|(?<=on )\d\d?\.\d\d?"
    rf"|(?:the )?\d\d?(?:{_TH}|\.)? ?(?:of )?{MONTH}(?!{_AND}{MONTH}(?! \d\d?\b{_NO_CLOCK})){_YEAR}"
    rf"|{MONTH} (?:the )?\d\d?{_TH}?{_NO_CLOCK}{_YEAR})"
)
_NEAR = (
    r"(?:(?:the )?day after tomorrow|today|tomorrow|in \d{1,4} ?(?:d|days?|w|weeks?)(?: time)?"
    r"|\d{1,4} (?:days?|weeks?) from (?:now|today))"
)
_COMING = rf"(?:(?:this coming|this|coming|next|next week(?: on)?) {WEEKDAY}|{WEEKDAY} next week)"
_DAY = rf"(?:(?:{WEEKDAY},? )?{_DATE}|{_NEAR}|{_COMING}|{WEEKDAY}|the \d\d?{_TH}(?! of))"
_OFF = r"(?:half|(?:a )?quarter|\d\d?(?: min(?:ute)?s?)?)"
CLOCK = (
    rf"(?:({_OFF}) (?:past|after) |((?:a )?quarter|\d\d? min(?:ute)?s?) (?:to|before) )?"
    r"(?:(?:12 ?)?(noon|midday|midnight)"
    rf"|(\d\d?)(?:[:.h](\d\d)(?::00)?|(\d\d))?(?!\d| (?:of )?{MONTH}(?! \d)))"
    r"(?: ?(h|(?<=\d\d )h(?:ou)?rs|(?<=\d\d)hrs)\b| ?o'? ?clock)?(?: ?([ap]m))?"
    rf"(?: (?:in the|at) ({PART}))?"
)

_PHRASES = {  # the first that fits is taken; a space after a kind lets it come twice
    "unclear": r"(?:bi|semi)-?(?:weekly|monthly|annual(?:ly)?|yearly)",
    "weekday": rf"(?:from )?{WEEKDAY}{_TO}{WEEKDAY}|between {WEEKDAY} and {WEEKDAY}",
    "month": rf"(?:from )?{MONTH}{_TO}{MONTH}|between {MONTH} and {MONTH}",
    "start": rf"(?:(?:start(?:ing|s)?|beginning)(?: on| from| with)?|from|as of) (?P<day>{_DAY})",
    "until": rf"(?:until|till?|through|thru|to|end(?:ing|s)(?: on)?) (?P<day>{_DAY})",
    "except": r"except(?: for)?|excluding|but not|but|not|other than|apart from",
    "delay": rf"in {_SPANS}(?: time)?|{_SPANS} from now",
    "step": rf"{_EVERY} (?:{_SPANS}|(?:other |2nd )?hour|minute)|hourly",
    "often": r"(?P<n>twice|\d\d? ?(?:times|x)) (?:(?:an?|per|each|every) (?P<unit>day|week|month)"
    r"|(?P<ly>dai|week|month)ly)",
    "of month": r"(?:of|in) (?:the|a) month|(?:of|in) (?:the|each|every) (?P<quarter>quarter)",
    "period": rf"{_EVERY} (?:(?P<n>other|\d{{1,3}}|\d\d?{_TH}(?! day)) ?)?"
    r"(?P<unit>day|week|fortnight|month|quarter|year)s?(?! ?(?:day|end))"
    r"|(?P<ly>dai|night|week|fortnight|month|quarter|year|annual)ly|everyday"
    rf"|(?:every other|alternate|alternating)(?= {WEEKDAY}| weekend)",
    "date": _DATE,
    "near": rf"{_NEAR}|tonight|this {PART}",
    "coming": _COMING,
    "nth": rf"(?P<which>{NTH}(?:{_AND}(?:the )?{NTH}){{0,9}}) (?P<of>{WEEKDAY}|{WORKDAY}|days?)",
    "monthday": rf"(?:\d\d?{_TH}|last(?= of)|(?:the|day) \d\d?{_NO_CLOCK})"
    rf"(?:{_AND}(?:the )?(?:\d\d?{_TH}|last(?= of)))*",
    "weekday ": rf"{WEEKDAY}|{WORKDAY}|weekends?(?: days?)?",
    "month ": MONTH,
    "past": rf"(?:at )?(?:on the hour|:\d\d|minute \d\d?"
    rf"|{_OFF} past(?! \d| noon| mid)(?: the hour)?)",
    "window": rf"(?:from )?(?P<first>{CLOCK}){_TO}(?P<last>{CLOCK})",
    "window ": rf"between (?P<first>{CLOCK}) and (?P<last>{CLOCK})",
    "clock": rf"(?P<at>at )?(?P<clock>{CLOCK})",
    "part": rf"{PART}s?",
    "every": rf"(?:every|each)(?! \d+ (?![ap]m|{MONTH}))",
    "and": r",? ?and|;",
    "comma": r"[,/]|-(?= )",
    "": r"on|at|the|of|in|during|only|sharp",
}
_HINTS = {
    r"[a-z]{1,2}[sd]t|cet|[ew]et|gmt|[ecmp]t|utc|eastern|central|pacific": (
        "name a zone like America/New_York, or UTC"
    ),
    "for|times?": "write when it ends, as in 'until 3 march'",
    "(public |bank )?holidays?": "write their dates, as in 'except 25 december and 1 january'",
    "next|months?|years?": "name the day, as in '3 march 9am' or 'every month on the 1st at 9am'",
    "or": "write 'and' for both",
    "start(ing|s)?|beginning|from|until|till?|after|before": (
        "write a day after it, as in 'starting 3 march', or a window, as in 'from 9am to 5pm'"
    ),
}

_ONES = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_FIRSTS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELLINGS = (
    (r"[\u2010-\u2015\u2212]", "-"),
    (r"\u2019", "'"),
    (r"(?<![a-z])([ap])\.m\b\.?", r"\1m"),
    (r"(?<=[a-z]{3})\.(?![a-z\d])|[.!]$", ""),
    (r"(?<=\d{4}-\d\d-\d\d)t(?=\d\d?:)|[()]", " "),
    (r"\bm-f\b", "mon-fri"),
    (r"&", " and "),
    (r"@", " at "),
    (r" +", " "),
    (r"\b(?:tmrw|tmr|tomorow|tommorow|tommorrow)\b", "tomorrow"),
    (r"\bevery single\b", "every"),
    (r"\bhalf[ -]hourly\b", "every 30 minutes"),
    (r"\ban hour and a half\b", "90 minutes"),
    (r"\b(?:a )?half[ -](?:an )?hour\b", "30 minutes"),
    (r"\b(?:a )?quarter[ -](?:of an )?hour\b", "15 minutes"),
    (r"(^|\bin )an? (?=minute|hour|day|week)", r"\g<1>1 "),
    (r"\bend (?=of (?:the|each|every) (?:month|quarter))", "last day "),
    (r"\b(?:start|beginning) (?=of (?:the|each|every) (?:month|quarter))", "1st day "),
    (r"\bof month\b", "of the month"),
    (r"\bday of the week\b", "day"),
    (r"\bfinal\b", "last"),
    (r"\bweeknights?\b", "weekday nights"),
)


class Phrase(NamedTuple):
    kind: str
    match: re.Match[str]

    @property
    def text(self) -> str:
        return self.match[0]


def ordinal(n: int) -> str:
    return f"{n}{'th' if 10 < n % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(n % 10, 'th')}"


_NUMBERS = (
    {word: str(n) for n, word in enumerate(_ONES.split(), 1)}
    | {word: ordinal(n) for n, word in enumerate(_FIRSTS.split(), 1)}
    | {word: f"{n}0" for n, word in enumerate(_TENS.split(), 2)}
    | {"thirtieth": "30th"}
)
_LAST_DIGITS = "|".join(_ONES.split()[:9] + _FIRSTS.split()[:9])
_COMPOUND = re.compile(rf"\b({_TENS.replace(' ', '|')})[ -]({_LAST_DIGITS})\b")


def respelled(text: str) -> str:
    """A schedule, made `uniform`."""
    if len(text) > LONGEST:
        raise Invalid(f"it is longer than {LONGEST} characters")
    return uniform(text)


def uniform(text: str) -> str:
    """In lower case, with digits for numbers and one spelling for each word."""
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    text = _COMPOUND.sub(lambda both: _NUMBERS[both[1]][0] + _NUMBERS[both[2]], text)
    text = re.sub("[a-z]+", lambda word: _NUMBERS.get(word[0], word[0]), text)
    for spelling, usual in _SPELLINGS:
        text = re.sub(spelling, usual, text)
    return text.strip()


@cache
def _forms() -> list[tuple[str, re.Pattern[str]]]:
    end = r"(?:(?<=[,/;-])|(?![a-z\d]|[:.]\d))"  # never within a word or a number
    return [(kind.strip(), re.compile(f"(?:{form}){end}")) for kind, form in _PHRASES.items()]


def phrases(text: str, examples: str = "") -> Iterator[Phrase]:
    """Of `respelled` text. Words that only join others are left out."""
    place = 0
    while place < len(text):
        fitting = (Phrase(k, match) for k, form in _forms() if (match := form.match(text, place)))
        if not (phrase := next(fitting, None)):
            word = text[place:].split()[0].rstrip(",")
            hints = (hint for words, hint in _HINTS.items() if re.fullmatch(words, word))
            hint = next(hints, f"write it like {examples}")
            raise Invalid(f"{one_line(word, 20)!r} is not understood there; {hint}")
        if phrase.kind:
            yield phrase
        place = phrase.match.end() + text.startswith(" ", phrase.match.end())
