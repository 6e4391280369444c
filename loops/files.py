"""The `files` kind: what is created, changed and deleted in a folder."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from datetime import timedelta
from pathlib import Path

from pydantic import Field

from agentd.core.errors import Invalid
from agentd.core.fields import Duration, Name
from agentd.core.kinds import Checkpoint, Context, Found, Item, Kind, Reach
from agentd.core.messages import Message
from agentd.core.services import Services
from agentd.support.field_help import Rare
from agentd.support.text import plural
from agentd.support.tilde import expanded
from agentd.support.units import parse_duration
from connectors.folders.changes import Comparison
from connectors.folders.scan import Selection
from connectors.options import Globs

LONGEST_SETTLE = timedelta(minutes=1)


class Files(Kind):
    """Changes to files. source: a path in a shared folder. data: type (created, changed, deleted),
    path, name, size.

    An event never holds a file's content.
    """

    data_choices = {"type": ("created", "changed", "deleted")}
    every = timedelta(minutes=5)
    listens = True

    match: Globs = Field(["*"], min_length=1, max_length=50, description="globs")
    ignore: Rare[Globs] = Field([], max_length=50, description="globs to leave out")
    recursive: Rare[bool] = Field(True, description="default true")
    settle: Rare[Duration] = Field("2s", description="time at rest")
    device: Rare[Name] = Field("local", description="default local")

    @classmethod
    async def recognise(cls, services: Services, source: str) -> int:
        try:
            path = _real(source)
            return 40 if path.is_dir() or path.is_file() else 0
        except (Invalid, OSError):
            return 0

    def vet(self, context: Context) -> str:
        self._settle()
        if not self.remote():
            return str(_real(context.source))
        if not context.source.startswith("/") or "\0" in context.source:
            raise Invalid(f"source: write the absolute path as it is on {self.device}")
        return os.path.normpath(context.source)

    def remote(self) -> str | None:
        return None if self.device == "local" else self.device

    def describe(self, context: Context) -> str:
        limits = [] if self.match == ["*"] else [*self.match]
        limits += [f"not {glob}" for glob in self.ignore]
        limits += [] if self.recursive else ["not in its subfolders"]
        which = f" ({', '.join(limits)})" if limits else ""
        where = f" on {self.device}" if self.remote() else ""
        # A filter on the type may pass only some of them.
        types = "" if "type" in context.wants else "created, changed and deleted "
        return f"{types}files in {context.source}{where}{which}"

    def example(self, context: Context) -> Item | None:
        """Of a file that it would report."""
        if not (name := next(filter(self._reports, self._likely_names()), "")):
            return None
        path = f"{context.source}/{name}"
        data = {"type": "created", "path": path, "name": Path(name).name, "size": 2048}
        return Item([], f"Created: {name}", f"{path}, 2,048 bytes", data=data)

    def blind_spot(self, context: Context) -> str:
        if self.example(context):
            return ""
        return (
            f"It may never report a file: names such as {self._likely_names()[-1]} are left out. "
            "Temporary files always are."
        )

    def _likely_names(self) -> list[str]:
        names = ["report.pdf"]
        for glob in self.match:
            name = re.sub(r"\[!.+?\]|\?", "1", glob)
            name = re.sub(r"\[(.).*?\]", r"\1", name)
            name = re.sub(r"(?<![^/])\*+(?![^./])", "report", name).replace("*", "")
            names += [f"{name}.pdf", name]
        return names

    def _reports(self, path: str) -> bool:
        selection = self._selection()
        is_reached = self.recursive or "/" not in path
        return is_reached and selection.matches(path) and not selection.ignores(path)

    @classmethod
    def as_message(cls, item: Item) -> Message:
        """The title names the file, so the text need not."""
        path, name = item.data.get("path", ""), item.title.partition(": ")[2]
        if (folder := path.removesuffix(f"/{name}")) == path:
            return super().as_message(item)
        lead = "From" if item.data["type"] == "deleted" else f"{_size(item.data['size'])}, in"
        return Message(item.title, plain=f"{lead} {folder}")

    def reach(self, context: Context) -> Reach:
        return Reach(paths=[context.source])

    def listen(self, context: Context) -> AsyncIterator[None]:
        from connectors.folders.hints import hints

        return hints(context, self._selection())

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        settle = self._settle()
        # Even one stat can hang on a network share.
        comparison = await asyncio.to_thread(Comparison, context, self._selection(), checkpoint)
        return await (comparison.changes(settle) if checkpoint else comparison.baseline())

    def _selection(self) -> Selection:
        return Selection(self.match, self.ignore, self.recursive)

    def _settle(self) -> timedelta:
        if (settle := parse_duration(self.settle)) > LONGEST_SETTLE:
            raise Invalid("settle: the longest is 1m")
        return settle


def _size(size: int) -> str:
    for unit, bytes_in in (("GB", 10**9), ("MB", 10**6), ("kB", 1000)):
        if size >= bytes_in:
            return f"{round(size / bytes_in, 1):,g} {unit}"
    return plural(size, "byte")


def _real(source: str) -> Path:
    try:
        if (path := expanded(source)).is_absolute():
            return Path(os.path.realpath(path))
    except ValueError:  # a NUL
        pass
    raise Invalid("source: write the absolute path of a folder or a file")
