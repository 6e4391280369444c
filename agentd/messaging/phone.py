"""An error names its fix as a command, which suits a terminal. This words it for a phone.

Only wording is changed here. A button is given by whoever makes the message, since an error may
quote outside text.
"""

import re
from dataclasses import replace

from agentd.core.messages import Button, Message
from agentd.messaging.rows import Notification
from agentd.watch.rows import Loop

RESUME = Button("Resume", "/resume")
PAUSE, KILL = Button("Pause", "/pause"), Button("Kill", "/kill")
EXTEND = Button("Raise the cap", "/extend")
LONGEST_WORD = 32
_TERMINAL = "a terminal on agentd's computer"

# The commands that have a way from the phone, and that way.
_WAYS = {
    r"resume": "/resume",
    r"loop resume ([\w-]+)": r"/resume \1",
    r"status|(loop|task) list": "/status",
    r"notifications|review|permissions|task show \S+": "the console",
}
_COMMAND = re.compile(r"(?:(, or run|\brun|\bwith) )?`agentd ([^`\n]*)`?")
_WAY_ON = re.compile(  # in chat
    r", and /(more|continue) \S+ (lets it go on|asks again)"
    r"| To watch that, say /repair \S+"
    r"|(?<=not acknowledged): /(ack \S+|status)"
    r"| \(/console\), then say /resume"
)
_CLAUSE = re.compile(r"(?<=[.;]) +(?=\S)")


def retry(loop: Loop) -> list[Button]:
    return [_for_loop("Try again", "/resume", loop)]


def undo_pause(loop: Loop) -> list[Button]:
    return [_for_loop("Undo", "/resume", loop)]


def repair(loop: Loop) -> list[Button]:
    return [_for_loop("Watch that", "/repair", loop)]


def _for_loop(label: str, command: str, loop: Loop) -> Button:
    """By its id, if its name does not fit."""
    word = f"{command} {loop.name}"
    return Button(label, word if len(word) <= LONGEST_WORD else f"{command} #{loop.id}")


def fitted(said: str | Message) -> Message:
    """Without commands. The words that had one are kept in its details."""
    message = Message(plain=said) if isinstance(said, str) else said
    plain = worded(message.plain)
    if plain == message.plain:
        return message
    details = "\n\n".join(filter(None, [message.plain, message.details]))
    return replace(message, plain=plain, details=details)


def of_alarm(text: str) -> str:
    """For a list. What follows an empty line in an alarm's text is its details."""
    return worded(text.partition("\n\n")[0])


def worded(text: str) -> str:
    return "\n".join(map(_line, text.split("\n")))


def for_console(told: Notification) -> Message:
    """News is left as it is, since its words are not agentd's."""
    said = told.message
    if told.is_briefing:
        return replace(said, plain=_WAY_ON.sub("", said.plain))
    return said if told.kind == "news" else replace(said, plain=without_commands(said.plain))


def without_advice(said: Message) -> Message:
    """Of a fault that is over, each line's cause. All that was said is kept in its details."""

    def cause(line: str) -> str:
        kept = ""
        for clause in _CLAUSE.split(line):
            kept = f"{kept} {clause}".strip()
            if kept.count("(") <= kept.count(")") and kept.count('"') % 2 == 0:
                break
        return re.sub(r";$", ".", kept)

    plain = "\n".join(map(cause, said.plain.split("\n")))
    if plain == said.plain:
        return said
    details = f"It said then: {said.plain}\n\n{said.details}".strip()
    return replace(said, plain=plain, details=details)


def without_commands(text: str) -> str:
    """For the console, which has controls in their place. A line's first clause holds the cause."""

    def line(said: str) -> str:
        said = _WAY_ON.sub("", said)
        if not _COMMAND.search(said):
            return said
        cause, *rest = _CLAUSE.split(said)
        kept = [_COMMAND.sub("a command", _COMMAND.sub(_way, cause))]
        kept += [clause for clause in rest if not _COMMAND.search(clause)]
        return re.sub(r";( (?=[A-Z])|$)", r".\1", " ".join(kept))

    return "\n".join(map(line, text.split("\n")))


def _line(line: str) -> str:
    if not _COMMAND.search(line):
        return line
    clauses = _CLAUSE.split(_COMMAND.sub(_way, line))
    if not any(map(_COMMAND.search, clauses)):
        return " ".join(clauses)
    kept = ""
    for clause in clauses:
        if not _COMMAND.search(clause):
            kept += f" {clause}"
            continue
        # The first clause holds the cause, which must stay.
        cause = "" if kept else _COMMAND.sub("a command", clause)
        kept = (kept or cause).rstrip(".;")
        kept += ")." if kept.count("(") > kept.count(")") else "."
        kept += "" if _TERMINAL in kept else f" The fix takes {_TERMINAL}."
    return kept.strip()


def _way(found: re.Match[str]) -> str:
    lead, command = found.groups()
    if lead == ", or run":  # the other way is said already
        return ""
    matches = ((re.fullmatch(each, command), way) for each, way in _WAYS.items())
    way = next((match.expand(way) for match, way in matches if match), "")
    if not way:
        return f"from {_TERMINAL}" if lead == "with" else found[0]
    return {"run": "say " if way[0] == "/" else "open ", "with": "with "}.get(lead, "") + way
