"""Templates, and the filters that keep outside text as text."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any

import jinja2
from markupsafe import Markup
from yarl import URL

from agentd.console import charts, loop_words
from agentd.core.settings import Settings
from agentd.messaging.attention import MORNING
from agentd.messaging.phone import without_commands
from agentd.support.markup.markdown import read
from agentd.support.markup.spans import as_html, with_links
from agentd.support.text import one_line, plural, sentence, ticked
from agentd.support.units import spell_duration

_BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "Chrome": "Chrome", "Safari": "Safari"}
_SYSTEMS = ("Android", "iPhone", "iPad", "Windows", "Mac", "Linux")
_SIDES = re.compile(r"(?m)^--- (now\n\+{3} after|pinned\n\+{3} now)\n(?=@@ )")
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@(.*)")
_LOOKS = {"+": "added", "-": "removed", " ": "same"}
_SETTINGS = {
    "api_key": "the key",
    "context_tokens": "the model\u2019s window",
    "usd_per_million_input": "the price of input",
    "usd_per_million_output": "the price of output",
}


def is_web_address(url: str) -> bool:
    return bool(re.match(r"https?://", url, re.IGNORECASE))


def plain(said: str) -> str:
    """A sentence of the daemon's, with no backticks, and with controls in place of options."""
    return re.sub(r"`([^`\n]+)`", r"“\1”", loop_words.with_labels(said))


def for_console(said: str) -> str:
    """`plain`, and without advice to run a command."""
    return plain(without_commands(said))


def _advice(said: str) -> str:
    """A finding of set-up's, which calls a setting what its form does."""
    return re.sub(r"\w+", lambda word: _SETTINGS.get(word[0], word[0]), plain(said))


def _compared(text: str) -> Iterator[tuple[str, str]]:
    """Each line with its look. A diff in the text loses its notation, and none of its content."""
    old = new = 0  # the lines that the hunk still has of each side
    for line in _SIDES.sub("", text).splitlines():
        if (old > 0 or new > 0) and (look := _LOOKS.get(line[:1])):
            old, new = old - (look != "added"), new - (look != "removed")
            yield look, line[1:]
        elif hunk := _HUNK.fullmatch(line):
            old, new = int(hunk[2] or 1), int(hunk[3] or 1)
            yield "soft", f"From line {max(int(hunk[1]), 1):,}:{hunk[4]}"
        else:
            yield "", line


@jinja2.pass_context
def _when(context: jinja2.runtime.Context, moment: datetime) -> str:
    local, today = (t.astimezone(context["zone"]) for t in (moment, context["now"]))
    return local.strftime("%H:%M" if local.date() == today.date() else "%d %b %H:%M")


def _with_query(url: str, /, **changes: str | int | None) -> str:
    return str(URL(url).with_query({k: v for k, v in {**URL(url).query, **changes}.items() if v}))


def _browser(agent: str) -> str:
    name = next((name for mark, name in _BROWSERS.items() if mark in agent), "A browser")
    return next((f"{name} on {system}" for system in _SYSTEMS if system in agent), name)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("agentd.console"),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    ticked=ticked,
    markdown=lambda text: Markup(as_html(with_links(read(text)))),
    shown=lambda message: Markup(as_html(with_links(message.spans))),
    pretty=partial(json.dumps, indent=2, ensure_ascii=False),
    label=lambda name: name.replace("_", " ").capitalize(),
    sentence=sentence,
    plain=plain,
    for_console=for_console,
    advice=_advice,
    reason=loop_words.reason,
    compared=_compared,
    when=_when,
    with_query=_with_query,
    browser=_browser,
    line=one_line,
    plural=plural,
)
_templates.tests.update(web_address=is_web_address, contains=str.__contains__)
_templates.globals.update(
    bars=charts.bars, spell_duration=spell_duration, MORNING=f"{MORNING:%H:%M}"
)


def render(settings: Settings, now: datetime, template: str, /, **values: Any) -> str:
    return _templates.get_template(f"{template}.html").render(zone=settings.zone, now=now, **values)
