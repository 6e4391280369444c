"""The `command` kind: the output or the exit status of a shell command."""

import hashlib
import os
import re
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from agentd.core.errors import Invalid, TooLarge, Transient
from agentd.core.fields import Duration
from agentd.core.kinds import Checkpoint, Context, Found, Item, Kind, Reach
from agentd.core.messages import Message
from agentd.support import charsets, processes
from agentd.support.confined import confined
from agentd.support.field_help import Rare
from agentd.support.text import clip, one_line, printable, unstyled
from agentd.support.units import parse_duration
from connectors import wording
from connectors.pages.diff import diff
from connectors.values import first_of, keep_first, value_of

MAX_VALUE = 5000  # characters; a checkpoint may spend twelve bytes on each
LONGEST_TIMEOUT = 100
MAX_OUTPUT = 2**20
_INHERITED = re.compile(r"PATH|HOME|USER|LOGNAME|TMPDIR|TZ|LANG|LC_(ALL|CTYPE)|XDG_RUNTIME_DIR")


class Command(Kind):
    """Like page, for a shell line's output; needs approval. source: the line. data also:
    status, old_status."""

    every = timedelta(minutes=5)
    told_by_title = False

    compare: Rare[Literal["output", "status"]] = Field(
        "output", description="status ignores the output"
    )
    timeout: Rare[Duration] = Field("30s", description="up to 100s")

    def vet(self, context: Context) -> str:
        self._seconds()
        command = context.source.removeprefix("\ufeff").replace("\r\n", "\n").strip()
        if not command:
            raise Invalid("source: write the command to run")
        if printable(command) != command:  # the owner must be able to read what they approve
            raise Invalid("source: the command holds control characters; write them as escapes")
        return command

    def describe(self, context: Context) -> str:
        what = "exit status" if self.compare == "status" else "output or exit status"
        return f"changes in the {what} of `{one_line(context.source)}`"

    def example(self, context: Context) -> Item:
        before = {"new": 80, "old": 80, "first": 80, "status": 0, "old_status": 0, "diff": ""}
        data = before | {"new": 91, "diff": "- 80\n+ 91"}
        return Item([], f"{one_line(context.source, 60)}: 91", "91", data=data, unchanged=before)

    @classmethod
    def as_message(cls, item: Item) -> Message:
        """Without the command, which the stored title begins with."""
        data = item.data
        changes, output = wording.changes(data["diff"]), item.text or str(data["new"])
        raw = data["diff"] or output
        if data["status"]:
            title = f"Failed with exit status {data['status']}"
            return Message(title, plain=wording.ending(output), details=raw)
        if data["old_status"]:
            return Message("It succeeds again", plain=wording.ending(output), details=raw)
        if len(changes) > 1 or "\n" in "".join(changes):
            return Message("The output changed", plain="\n".join(changes), details=raw)
        now = wording.readable(output) or "It printed nothing"
        return Message(plain=changes[0] if changes else now, details=raw)

    def reach(self, context: Context) -> Reach:
        return Reach(command=context.source)

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        status, raw, errors = await _run(context.source, self._seconds())
        output, errors = map(context.services.scrub, (raw, errors))  # before anything is cut
        if not checkpoint and status in processes.CANNOT_RUN:
            why = one_line(errors) or f"exit status {status}"
            raise Invalid(f"the command cannot be run ({why}); check it, or write its full path")
        shown = unstyled(output).strip()
        digest = self._digest(status, unstyled(raw).strip())
        summary = _summary(status, output or errors)
        current = _summary(status, wording.readable(clip(shown, MAX_VALUE)) or errors)
        reading = {"status": status, "output": clip(shown, MAX_VALUE)}
        stored: Checkpoint = checkpoint or reading | {"digest": digest, "number": 0}
        if stored["digest"] == self._digest(status, raw) != digest:  # a release counted escapes
            stored = stored | reading | {"digest": digest}
        first = stored.get("first") or keep_first(stored["output"])
        changed = stored["digest"] != digest
        before, number = stored if changed else reading, stored["number"] + changed
        old, new = str(before["output"]), str(reading["output"])
        change = await confined(partial(diff, old, new), len(old) + len(new)) if changed else ""
        item = Item(
            [f"{context.created:%Y%m%d%H%M%S}.{number}:{digest}"],
            title=f"{one_line(context.source, 60)}: {summary}",
            text=f"{output}\n{errors}".strip(),
            data=_data(before, reading, first) | {"diff": change},
            unchanged=_data(before, before, first) | {"diff": ""},
        )
        if checkpoint and not changed:
            return Found(checkpoint=stored | {"first": first}, current=current, reading=item)
        checkpoint = reading | {"digest": digest, "number": number, "first": first}
        return Found([item], checkpoint, current=current)

    def _digest(self, status: int, output: str) -> str:
        compared = f"{status}:{output if self.compare == 'output' else ''}"
        return hashlib.sha256(compared.encode()).hexdigest()[:32]

    def _seconds(self) -> float:
        if not 0 < (seconds := parse_duration(self.timeout).total_seconds()) <= LONGEST_TIMEOUT:
            raise Invalid(f"timeout: it must be over 0s and at most {LONGEST_TIMEOUT}s")
        return seconds


async def _run(command: str, seconds: float) -> tuple[int, str, str]:
    """The exit status, the output and the errors. Its environment has none of our secrets."""
    try:
        status, output, errors = await processes.run(
            ("/bin/sh", "-c", "--", command),
            seconds=seconds,
            limit=MAX_OUTPUT,
            env={name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
            cwd=Path.home() if Path.home().is_dir() else "/",
        )
    except TimeoutError:
        raise Transient(
            f"the command did not finish within {seconds:g} seconds; raise `timeout` if it is slow"
        ) from None
    except TooLarge:
        raise TooLarge("the command wrote more than 1 MiB; narrow it with grep or tail") from None
    except OSError as error:
        raise Transient(f"cannot start the command: {error.strerror}") from None
    return status, _text(output), _text(errors)


def _text(content: bytes) -> str:
    return charsets.decode(content).replace("\r\n", "\n").strip()


def _data(old: Checkpoint, new: Checkpoint, first: list[Any]) -> dict[str, Any]:
    return {
        "new": value_of(new["output"]),
        "old": value_of(old["output"]),
        "first": value_of(first_of(first, new["output"])),
        "status": new["status"],
        "old_status": old["status"],
    }


def _summary(status: int, output: str) -> str:
    line = one_line(output, 120)
    if status == 0 and line:
        return line
    return f"exit status {status}" + (f", {line}" if line else "")
