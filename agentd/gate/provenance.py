"""The outside text that bears on a call: what set it off, and where its words appear."""

import json
import re
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

from agentd import plugins
from agentd.core.messages import Fact
from agentd.gate import owner_words
from agentd.gate.action_queries import outside_results_before, saving_of_draft
from agentd.gate.rows import Action
from agentd.messaging.queries import notifications_page
from agentd.messaging.rows import ChatMessage
from agentd.runs import resuming
from agentd.runs.rows import Run
from agentd.store.db import Db, Span
from agentd.store.rows import Journal
from agentd.support.text import one_line, texts_in
from agentd.tasks.rows import Task
from agentd.watch import alerts
from agentd.watch.event_queries import events_of
from agentd.watch.rows import Event, Loop

MOST_NAMED, MOST_SEARCHED = 3, 50
SHORTEST = 12  # characters; a shorter argument may be anywhere by chance
# A mail address, or a URL's host. The bounds keep the search linear.
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}|(?<=://)[\w.-]{4,253}")
_URL = re.compile(r"https?://\S+")
# Where agentd keeps a file from the owner, or its handle for a mail's files.
_OWN_PLACE = re.compile(r"(?:^|/)received/|:\d+:[0-9a-f]{12}:")
# Arguments that point at what the owner has. The model can get them only from a result.
_REFERENCES = ("mail", "forward", "replaces", "in_reply_to", "event", "account", "calendar")
_PLACES = ("path", "file", "folder", "folders", "attach")  # arguments
_NAMING_PLACES = ("save_attachment", "search_files")  # tools whose results list the owner's paths


class Source(NamedTuple):
    name: str
    text: str
    woke: bool = False
    echo: str = ""  # where agentd itself names places in it


def of(db: Db, action: Action) -> list[Fact]:
    run = db.get(Run, action.run)
    if not run.taint:
        return []
    given = json.loads(action.arguments or "{}")
    if draft := given.pop("draft", None):  # what is sent is what was written into it
        for saving in saving_of_draft(db, action, str(draft)):
            given |= json.loads(saving.arguments or "{}")
    arguments = {name: value for name, value in given.items() if name not in _REFERENCES}
    texts, places = _texts(arguments), _texts([arguments.get(name) for name in _PLACES])
    texts = [text for text in texts if not (text in places and _OWN_PLACE.search(text))]
    addresses = {found for text in texts for found in _ADDRESS.findall(text[:5000])}
    addresses |= set(filter(_URL.fullmatch, texts))
    phrases = {text for text in texts if len(text) >= SHORTEST} - addresses
    is_owners = cache(partial(owner_words.include, db, db.maybe(Task, run.task)))
    facts: list[Fact] = []
    for source in _sources(db, run, action):
        text = source.text.lower()
        if there := [each for each in addresses if each in text and not is_owners(each)]:
            found = _named(there)
        else:
            echoed = {place for place in places if place.rstrip("/") in source.echo.lower()}
            is_there = any(each in text and not is_owners(each) for each in phrases - echoed)
            found = "Wording in this" if is_there else ""
        if source.woke:
            also = f". {found} appears there." if found else ""
            facts.append(Fact("Set off by", source.name + also))
        elif found:
            facts.append(Fact(f"{found} appears in", source.name))
    return [*dict.fromkeys(facts)][:MOST_NAMED]


def _named(addresses: list[str]) -> str:
    """A URL's host stands for it."""
    urls = {url for url in filter(_URL.fullmatch, addresses) if url.split("/")[2] in addresses}
    names = [one_line(each, 100) for each in sorted({*addresses} - urls)]
    if len(names) == 1:
        return f"The address {names[0]}"
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return f"Each of {', '.join(names[:MOST_NAMED])}{more}"


def _texts(value: object) -> list[str]:
    return [text.strip().lower() for text in texts_in(value)]


def _sources(db: Db, run: Run, action: Action) -> Iterator[Source]:
    if run.loop and (event := db.maybe(Event, db.get(Journal, run.id).cause)):
        yield Source(_of_event(db, event).name, "", woke=True)  # it is meant to fill the call
    woke = events_of(db, run.id, MOST_SEARCHED) + resuming.earlier_events(db, run, MOST_SEARCHED)
    for event in (*woke, *_lately_told(db, run)):
        kind = plugins.traits(db.get(Loop, event.loop).kind)
        if kind.inbound or not kind.punctual:  # a schedule holds only what its maker wrote
            yield _of_event(db, event)._replace(woke=len(woke) == 1)
    if run.message:
        yield Source("what you forwarded", db.get(ChatMessage, run.message).quoted)
    for read in outside_results_before(db, action, MOST_SEARCHED):
        if read.tool == "draft_reply":  # its own work; the mail that it answers is named itself
            continue
        name = one_line(read.summary or read.tool.replace("_", " "), 120)
        asked = f"{read.summary}\n{read.arguments}"
        echo = read.result if read.tool in _NAMING_PLACES else asked
        yield Source(f'the result of "{name}"', read.result, echo=echo)


def _lately_told(db: Db, run: Run) -> Iterator[Event]:
    """In chat, those of the latest alerts."""
    told = notifications_page(db, Span(3, run.id), replies=False) if run.message else []
    for delivery in told:
        yield from events_of(db, delivery.id, MOST_SEARCHED)


def _of_event(db: Db, event: Event) -> Source:
    loop = db.get(Loop, event.loop)
    title = one_line(alerts.gist(loop, event), 100)
    author = f" from {one_line(event.author, 60)}" if event.author else ""
    name = f'"{title}"{author} (Loop {loop.name})'
    held = [event.title, event.text, event.url, event.author, *texts_in(event.data)]
    return Source(name, "\n".join(held))
