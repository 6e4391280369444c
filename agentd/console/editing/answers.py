"""From a Loop's fields to the texts in a job's form, and back."""

import csv
import json
import re
from itertools import accumulate
from pathlib import Path
from typing import Any

from agentd import plugins
from agentd.console import forms
from agentd.console.editing import file_names, jobs
from agentd.console.editing.clauses import Answers, number
from agentd.console.editing.jobs import JOBS, Job, Question
from agentd.console.routes import Form
from agentd.core.errors import Invalid
from agentd.documents import reading, writing
from agentd.shapes import Json
from agentd.support.field_help import described
from agentd.support.text import plural, sentence
from agentd.support.units import parse_rate, show_duration
from agentd.watch import wakes
from agentd.watch.conditions import filters
from agentd.watch.operations import create_loop
from agentd.watch.spec import FIELDS, LoopSpec

DECLARED = described(LoopSpec)
TAGS = Question(
    "tags", "Tags", "To find it again, with commas between them.", "home, news", "words"
)
_WITH_A_SOURCE = {job.kind for job in JOBS.values()} - {"webhook"} | {"command", "mqtt", "script"}
_UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "day"}
# `change_loop` would let these follow another field's change, though the form shows them.
_SHOWN = ("then", "about", "escalate", "covers")


def questions(job: Job) -> list[Question]:
    return [*_in_front(job), *[jobs.MENTIONS] * (jobs.MENTIONS not in job.questions)]


def _in_front(job: Job) -> list[Question]:
    return [*job.questions, *[jobs.EVERY] * job.polled, *jobs.LOGIN * job.login, jobs.WAKES, TAGS]


def advanced(job: Job) -> dict[str, Json]:
    """Every field that the job does not ask for in its own words."""
    asked = {*jobs.COMMON, *(each.name for each in _in_front(job))}
    asked |= {job.clause.field} - {"when"} if job.clause else set()
    return {name: field for name, field in DECLARED.items() if name not in asked}


def given(form: Form) -> dict[str, str]:
    return {name: _tidy(", ".join(form.getall(name))) for name in form}


def blank(job: Job) -> dict[str, str]:
    defaults = {each.name: each.default or each.usual for each in job.questions}
    return defaults | {"then": job.then, "kind": job.kind or "script"}


def job_of(loop: Json) -> Job:
    """The one that says the most of it in plain words."""
    fitting = [job for job in JOBS.values() if job.kind == loop["kind"]]
    if loop["kind"] == "page" and (loop.get("options") or {}).get("each"):
        return JOBS["list"]
    for job in fitting:
        if job.clause and job.clause.required and _split(job, loop):
            return job
    if loop["kind"] == "webhook" and loop.get("silence") and loop.get("then") in (None, "record"):
        return JOBS["heartbeat"]
    plain = (job for job in fitting if not (job.clause and job.clause.required))
    return next(plain, JOBS["other"])


def shown(job: Job, loop: Json) -> dict[str, str]:
    """A Loop as the form holds it. A default is left empty, so it still follows other fields."""
    fields = {name: loop.get(name) for name in FIELDS} | _split(job, loop)
    if fields["wakes"] == wakes.usual(bool(loop.get("urgent")), bool(loop.get("do"))):
        fields["wakes"] = None
    is_punctual = plugins.is_punctual(loop["kind"], fields["options"] or {})
    if fields["batch"] == ("0s" if is_punctual or loop.get("do") else "2s"):
        fields["batch"] = None
    rest, asked = dict(fields["options"] or {}), {each.name: each for each in questions(job)}
    fields |= {n: rest.pop(key, None) for n in asked if (key := n.removeprefix("option.")) != n}
    fields["options"] = "\n".join(writing.pairs(rest))
    return {name: _tidy(_text(asked.get(name), value)) for name, value in fields.items()}


def read(job: Job, answers: Answers) -> Json:
    """The Loop's fields. What was left empty is left out."""
    asked = {each.name: each for each in questions(job) if each.name in FIELDS}
    plain = {n: answers.get(n, "") for n in FIELDS if n not in asked and n != "options"}
    fields = forms.fields(create_loop, plain) | ({"kind": job.kind} if job.kind else {})
    fields |= {n: _value(each, answers[n]) for n, each in asked.items() if answers.get(n)}
    if re.fullmatch(r"(?!true$|false$)[\w\s,-]+", fields.get("when", "")):
        raise Invalid("when: it takes a formula; put plain words into “Only if it mentions”")
    if job.clause and (clause := job.clause.write(answers)):
        own = fields.get(job.clause.field)
        fields[job.clause.field] = f"{clause} && ({own})" if own else clause
    return fields | {"options": options(job, answers)}


def options(job: Job, answers: Answers) -> Json:
    found = reading.parsed(answers.get("options", ""), Path("options"))
    for question in questions(job):
        key, text = question.name.removeprefix("option."), answers.get(question.name, "")
        if key != question.name and text not in ("", question.usual):
            if key in found:
                raise Invalid(f"options: “{question.label}” sets {key} already; keep one of them")
            found[key] = _value(question, text)
    return found


def changes(loop: Json, before: Json, after: Json) -> Json:
    """Only what was changed in the form, so what it cannot spell, or has not seen, stays."""
    changed = {n: after.get(n) for n in FIELDS if before.get(n) != after.get(n)}
    if "options" in changed:
        old, new = before.get("options", {}), after.get("options", {})
        kept = {k: v for k, v in loop["options"].items() if old.get(k) == new.get(k)}
        changed["options"] = kept | {k: v for k, v in new.items() if old.get(k) != v}
    return changed and {name: loop[name] for name in _SHOWN} | changed


def dropped_words(loop: Json, changes: Json) -> set[str]:
    """Those of its `about` that its condition had, and has no more."""

    def words(*values: Any) -> set[str]:
        text = " ".join(str(each) for each in values if each).casefold()
        text = re.sub(r"event\.[\w.]+|(?<=\d)[.,' ](?=\d{3}\b)", "", text)
        return {*re.findall(r"\d+|[^\W\d_]{4,}", text)}

    names = ["when", "mentions", "silence", "lasting", "count"]
    names += ["source", "options"] * (loop["kind"] == "schedule")
    old, new = (words(*map(each.get, names)) for each in (loop, loop | changes))
    return words((loop | changes)["about"]) & (old - new)


def missing(job: Job, answers: Answers) -> Question | None:
    needed = [each for each in job.questions if each.required]
    if job.key == "other" and answers.get("kind") in _WITH_A_SOURCE:
        needed = [job.questions[0]]
    return next((each for each in needed if not answers.get(each.name)), None)


def labels(job: Job) -> dict[str, str]:
    declared = {name: field["label"] for name, field in DECLARED.items()}
    return declared | {each.name: each.label for each in questions(job)}


def pointed(job: Job, problem: str) -> str:
    """A refusal begins with a field's name. This has the name of its control there."""
    found = re.match(r"(?:options: (?=\w+: ))?(\w+)(?:\.\d+)?: ", problem)
    if found and (name := f"option.{found[1]}") in labels(job):
        return f"{name}: {problem[found.end() :].partition(' (options of ')[0]}"
    return problem


def worded(job: Job, problem: str) -> str:
    name, _, rest = pointed(job, problem).partition(": ")
    label = labels(job).get(name)
    return f"{label}: {rest}" if label else sentence(problem)


def usual_interval(job: Job) -> str:
    every = job.kind and plugins.kind(job.kind).every
    return _text(jobs.EVERY, show_duration(every)) if every else ""


def _split(job: Job, loop: Json) -> Json:
    """The answers to its clause, and what is left of that field; or nothing, if it has another."""
    if not job.clause:
        return {}
    whole = loop.get(job.clause.field) or ""
    first, _, rest = whole.partition(" && (")
    if rest:  # it must be one bracket, unlike in `a && (b) || (c)`
        depths = accumulate((c == "(") - (c == ")") for c in filters.skeleton(rest[:-1]).text)
        if not rest.endswith(")") or min(depths, default=0) < 0:
            return {}
    answers = job.clause.read(first) if first else None
    return {} if answers is None else {**answers, job.clause.field: rest[:-1]}


def _text(question: Question | None, value: Any) -> str:
    if value is None or value is False or value == []:
        return question.usual if question else ""
    if question and question.type == "duration":
        if found := re.fullmatch(r"([1-9]\d*)([smhd])", str(value)):
            return plural(int(found[1]), _UNITS[found[2]]).replace(",", "")
    elif question and question.type == "rate":
        if found := re.fullmatch(r"(\d+)/(\d*)([smhd])", str(value)):
            unit = _UNITS[found[3]]
            per = f"every {plural(int(found[2]), unit)}" if found[2] else f"a {unit}"
            return f"{found[1]} {per}".replace("a hour", "an hour")
    elif question and question.type == "files":
        return file_names.written(value if isinstance(value, list) else [value])
    elif question and question.type in ("words", "several"):
        words = map(str, value if isinstance(value, list) else [value])
        return ", ".join(
            '"{}"'.format(w.replace('"', '""')) if {*',"'} & {*w} else w for w in words
        )
    if isinstance(value, list):
        return "\n".join(_text(None, each) for each in value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _value(question: Question, text: str) -> Any:
    match question.type:
        case "words" | "several":
            rows = csv.reader(text[: csv.field_size_limit()].splitlines(), skipinitialspace=True)
            words = [word.strip() for row in rows for word in row if word.strip()]
            return sorted(words) if question.choices else words  # ticks have no order
        case "files":
            return file_names.read(text)
        case "number":
            digits = number(question.name, text)
            return float(digits) if "." in digits else int(digits)
        case "rate":
            return _rate(question, text)
        case "checkbox":
            return True
        case "duration":
            return re.sub(r"(?i)^(\d+) ?(second|minute|hour|day)s?$", _short, text)
    return text


def _rate(question: Question, text: str) -> str:
    spelt = re.sub(r"^once\b", "1", re.sub(r"^twice\b", "2", " ".join(text.lower().split())))
    joint = r"( ?(alerts?|times?|x))? ?(/|(an?|per|every|each|in|in an?) ) ?"
    rate = re.sub(rf"^(\d+){joint}(?P<every>\d*) ?(?=[a-z]+$)", r"\1/\g<every>", spelt)
    try:
        parse_rate(rate)
    except Invalid:
        raise Invalid(f"{question.name}: write it like 30 an hour, or 5 a day") from None
    return re.sub(r"(?<=[a-z])[a-z]+$", "", rate)


def _short(duration: re.Match[str]) -> str:
    return duration[1] + duration[2][0].lower()


def _tidy(text: str) -> str:
    """As it comes back from a browser."""
    return re.sub(r"\r\n?", "\n", text).strip()
