"""One check of a folder: how it differs from what the Loop has reported."""

import asyncio
import heapq
import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from agentd.core.effects import MAX_TRACED, file_trace
from agentd.core.errors import Transient
from agentd.core.kinds import Checkpoint, Context, Found, Item
from agentd.support.text import plural, printable
from connectors.folders.index import Files, Index
from connectors.folders.scan import Listing, Selection, Version, Volume, scan, sha256

MAX_EVENTS = 1000
MAX_VOLUMES = 50
MAX_READ = 256 * 2**20  # in one check
MAX_FIRST_FILES, MAX_FIRST_READ = 5000, 64 * 2**20  # whose content is learnt at set-up
RETRY_UNSETTLED = timedelta(seconds=10)
_UNKNOWN = Version(-1, 0)


class Comparison:
    def __init__(self, context: Context, selection: Selection, checkpoint: Checkpoint | None):
        self._context, self._selection, self._index = context, selection, Index(context)
        self._checkpoint = checkpoint or {}
        self._number = self._checkpoint.get("number", -1) + 1  # makes a repeated change a new one
        # A Loop from a release that reported every save may rely on that.
        self._by_content = checkpoint.get("by_content", False) if checkpoint else True
        source = Path(context.source)
        self._single = checkpoint["single"] if checkpoint else os.path.isfile(source)  # noqa: PTH113
        self._root, self._only = (source.parent, source.name) if self._single else (source, "")

    async def baseline(self) -> Found:
        listing = await self._scan()
        files = listing.files
        latest = heapq.nlargest(self._context.limit, files, key=lambda path: files[path].modified)
        await asyncio.to_thread(self._learn_contents, files)
        digest = await asyncio.to_thread(self._index.save, files, None)
        return Found(
            [self._item("created", path, files[path]) for path in latest],
            self._next(digest, files, listing),
            _keys(files, files),
            current=_summary(files),
        )

    async def changes(self, settle: timedelta) -> Found:
        digest, listing = self._checkpoint["index"], await self._scan()
        stored = await asyncio.to_thread(self._index.load, digest)
        files = await self._recall(listing) if stored is None else stored
        self._require_mounted(files, listing)
        earlier, paths = listing, _differing(files, listing)
        if paths and settle:
            await asyncio.sleep(settle.total_seconds())
            listing = await self._scan()
            self._require_mounted(files, listing)
            paths = _differing(files, listing)
        settled = [path for path in paths if earlier.files.get(path) == listing.files.get(path)]

        items = self._uncounted(files) if stored is None else []
        reported = await asyncio.to_thread(self._report, settled, files, listing)
        items += filter(None, reported.values())
        if reported or stored is None:
            digest = await asyncio.to_thread(self._index.save, files, digest)
        now = self._context.services.now()
        again = now + RETRY_UNSETTLED if len(settled) < len(paths) else None
        return Found(
            items,
            self._next(digest, files, listing, moved=bool(items)),
            _keys(reported, files),
            again=now if len(reported) < len(settled) else again,
            current=_summary(listing.files),
        )

    async def _scan(self) -> Listing:
        return await asyncio.to_thread(scan, self._root, self._selection, self._only)

    def _learn_contents(self, files: Files) -> None:
        """Of the files that were written last, as those are the likeliest to be saved again."""
        left = MAX_FIRST_READ
        for path in heapq.nlargest(MAX_FIRST_FILES, files, key=lambda path: files[path].modified):
            if 0 < (size := files[path].size) <= min(MAX_TRACED, left):
                self._index.contents[path] = sha256(self._root, path, size)
                left -= size

    async def _recall(self, listing: Listing) -> Files:
        """Rebuild a lost index from the host's keys, as far as its files are still there."""
        files, seen = {}, self._context.seen
        for count, (path, version) in enumerate(listing.files.items()):
            if seen(_version_key(path, version)):
                files[path] = version
            elif seen(_path_key(path)):
                files[path] = _UNKNOWN
            if count % 500 == 0:
                await asyncio.sleep(0)
        return files

    def _uncounted(self, recalled: Files) -> list[Item]:
        if (count := self._checkpoint["count"] - len(recalled)) <= 0:
            return []
        title = f"Deleted: {plural(count, 'file')} in {self._root}"
        text = "The names are not known, because the cache was emptied."
        data = self._data("deleted", "", 0)
        return [Item([self._key("deleted", "")], title, text, data=data)]

    def _require_mounted(self, files: Files, listing: Listing) -> None:
        """An unmounted folder looks like one that was emptied, but for what lies behind it."""
        for prefix, fields in self._checkpoint["volumes"].items():
            before, now = Volume(*fields), listing.volumes.get(prefix)
            if now == before:
                continue
            present = [path for path in listing.files if path.startswith(prefix)]
            unmounted = before.mounted and not (now and now.mounted)
            # A program may have written to the bare mount point, so strays do not count there.
            if not (any(path in files for path in present) if unmounted else present):
                raise Transient(
                    f"{self._root / prefix} was unmounted, or replaced by an empty folder; "
                    "mount it, or create the Loop anew if its files are gone for good"
                )

    def _report(self, paths: list[str], files: Files, listing: Listing) -> dict[str, Item | None]:
        """Make events of as many `paths` as one check can take, and bring `files` up to them.

        A file that was saved with the same content gets None.
        """
        items, read, contents = dict[str, Item | None](), 0, self._index.contents
        for path in paths[:MAX_EVENTS]:
            before = contents.pop(path, None)
            if (version := listing.files.get(path)) is None:
                items[path] = self._item("deleted", path, files.pop(path), before)
                continue
            digest = ""
            if version.size <= MAX_TRACED:
                digest, read = sha256(self._root, path, version.size), read + version.size
            if self._by_content and version.size:  # all that an empty file can tell is its time
                contents[path] = digest
            type = "changed" if path in files else "created"
            item = self._item(type, path, version, before, digest)
            items[path] = None if digest == before else item
            files[path] = version
            if read > MAX_READ:
                break
        return items

    def _item(
        self, type: str, path: str, version: Version, before: str | None = None, digest: str = ""
    ) -> Item:
        """`before` and `digest` are those of its contents, where they are known."""
        real, size = str(self._root / path), max(version.size, 0)
        return Item(
            [self._key(type, f"{path}:{version.size}:{version.modified}")],
            title=f"{type.capitalize()}: {path}",
            text=f"{real}, {plural(size, 'byte')}",
            time=None if type == "deleted" else _time(version),
            data=self._data(type, path, size),
            trace=file_trace(real, digest) if digest or type == "deleted" else "",
            trace_before=file_trace(real, before or "") if before or type == "created" else "",
        )

    def _key(self, type: str, what: str) -> str:
        return f"{type}:{what}:{self._context.created:%Y%m%d%H%M%S}.{self._number}"

    def _data(self, type: str, path: str, size: int) -> dict[str, object]:
        real = printable(str(self._root / path))
        return {"type": type, "path": real, "name": printable(path), "size": size}

    def _next(self, digest: str, files: Files, listing: Listing, moved: bool = True) -> Checkpoint:
        # A volume without files has nothing to lose.
        held = (v for v in listing.volumes.items() if any(p.startswith(v[0]) for p in files))
        return {
            "number": self._number if moved else self._number - 1,
            "single": self._single,
            "by_content": self._by_content,
            "index": digest,
            "count": len(files),
            "volumes": {prefix: list(volume) for prefix, volume in islice(held, MAX_VOLUMES)},
        }


def _differing(files: Files, listing: Listing) -> list[str]:
    hidden = tuple(listing.unreadable)
    gone = [path for path in files if path not in listing.files and not path.startswith(hidden)]
    return sorted(gone + [p for p, version in listing.files.items() if files.get(p) != version])


def _keys(paths: Iterable[str], files: Files) -> list[str]:
    return [key for p in paths if p in files for key in (_path_key(p), _version_key(p, files[p]))]


def _path_key(path: str) -> str:
    return f"path:{path}"


def _version_key(path: str, version: Version) -> str:
    return f"version:{version.size}:{version.modified}:{path}"


def _time(version: Version) -> datetime | None:
    try:
        return datetime.fromtimestamp(version.modified / 1e9, UTC)
    except (ValueError, OverflowError):
        return None


def _summary(files: Files) -> str:
    return f"{plural(len(files), 'file')}, {plural(sum(v.size for v in files.values()), 'byte')}"
