"""This computer. Every call is checked against the folders that are shared just then."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from agentd.core.errors import AgentdError, Refused, TooLarge
from agentd.devices import files, paths
from agentd.devices.contract import Command, Exit, Stat
from agentd.devices.rows import Access
from agentd.devices.sandbox import layout, shell
from agentd.support import charsets
from agentd.support.formats import documents
from agentd.support.text import one_line

MOST_MATCHES, MOST_NAMED, SEARCH_SECONDS = 200, 10, 20
# Why a search may have missed something in a file.
_DOCUMENT = "The text of PDF, Word and Excel files was not searched; read_file shows it"
_TOO_LARGE = "Too large to search"
_NOT_UTF8 = "Not UTF-8, so words outside ASCII may be missed"


class LocalComputer:
    def __init__(
        self,
        folders: Callable[[], Mapping[str, Access]],
        private: Sequence[Path],
        workspace: Path | None = None,
    ) -> None:
        """`private` is agentd's own home. `workspace` is the one part of it that may be used."""
        self._folders, self._workspace = folders, workspace
        self._private = [path.resolve() for path in private]

    async def stat(self, path: str, access: str, hashed: bool = True) -> Stat:
        real = self._checked(path, access)
        kind, sha256, size = await asyncio.to_thread(files.kind, real), "", 0
        if kind == "file":
            size = await asyncio.to_thread(files.size, real)
            if hashed:
                sha256 = await asyncio.to_thread(lambda: files.digest(files.read(real)))
        runs_code = paths.runs_code(real) or paths.runs_code(path) or real.name.lower() == ".git"
        return Stat(str(real), kind, sha256, runs_code, size)

    async def read(self, path: str, span: tuple[int, int] | None = None) -> bytes:
        if span:
            return await asyncio.to_thread(files.part, self._checked(path, "read"), *span)
        return await asyncio.to_thread(files.read, self._checked(path, "read"))

    async def list(self, path: str) -> Sequence[str]:
        folder = self._checked(path, "read")

        def names() -> Sequence[str]:
            found = files.entries(folder)
            return [
                f"{n}/" if kind == "folder" else n for n, kind in found if self._shown(folder / n)
            ]

        return await asyncio.to_thread(names)

    async def search(self, path: str, words: str) -> Sequence[str]:
        matches = self._matches(self._checked(path, "read"), words.casefold().split())
        found = await asyncio.to_thread(lambda: [*islice(matches, MOST_MATCHES + 1)])
        if len(found) > MOST_MATCHES:
            found[-1] = "[There are more; use more words or a smaller folder.]"
        return found

    async def write(self, key: str, path: str, content: bytes | None, expected: str) -> None:
        await asyncio.to_thread(files.replace, self._target(path, content), content, expected)

    async def append(self, key: str, path: str, content: bytes, back: bool = False) -> None:
        change = files.take_back if back else files.append
        await asyncio.to_thread(change, self._target(path, content), content)

    def _target(self, path: str, content: bytes | None) -> Path:
        real = self._checked(path, "write")
        if real != Path(path):  # what was approved is the path that `stat` gave
            raise Refused(f"{path} leads to {real}; nothing was written")
        if len(content or b"") > files.MAX_FILE:
            raise TooLarge("a file may hold at most 16 MiB")
        return real

    async def run(
        self,
        key: str,
        command: Command,
        variables: Mapping[str, str] | None = None,
        read_only: Sequence[Path] = (),
    ) -> Exit:
        start, folders = self._checked(command.folder, "exec"), dict(self._folders())
        writable = [self._checked(folder, "write") for folder in command.writable]
        roots: dict[Path, layout.View] = {}
        for root in (*map(Path, folders), *writable):
            asked = any(root.is_relative_to(folder) for folder in writable)
            roots[root] = "write" if asked and paths.allows(folders, root, "write") else "read"
        if self._workspace:
            roots.pop(self._workspace, None)
        seen = await asyncio.to_thread(layout.of, roots, self._private)
        seen.views |= {own: "hidden" for own in self._private if own.is_relative_to("/usr")}
        if self._workspace:
            seen.views |= {self._workspace: "write", **dict.fromkeys(read_only, "read")}
        seen.pin()
        why = f"it is gone, or holds more than {layout.MOST_ENTRIES:,} files"
        if seen.view(start) in (None, "hidden"):
            raise Refused(f"no command can run in {start}: {why}; share a smaller folder")
        ended = await shell.run(command, seen, variables or {})
        notes = "".join(f"\n[{root} was not in the sandbox: {why}.]" for root in seen.left_out)
        return Exit(ended.status, ended.output + notes)

    async def outcome(self, key: str) -> Exit | bool | None:
        return None  # it keeps no ledger of its own

    def _checked(self, path: str, access: str) -> Path:
        real = paths.real(path)
        if not self._in_workspace(real):
            paths.require(self._folders(), self._private, real, access)
        return real

    def _in_workspace(self, path: Path) -> bool:
        return self._workspace is not None and path.is_relative_to(self._workspace)

    def _shown(self, path: Path) -> bool:
        secret = paths.is_credential(path) or paths.is_private(path, self._private)
        return not secret or self._in_workspace(path)

    def _matches(self, root: Path, words: Sequence[str]) -> Iterator[str]:
        def match(text: str) -> bool:
            return all(word in text.casefold() for word in words)

        deadline = time.monotonic() + SEARCH_SECONDS
        missed: dict[str, list[str]] = {}
        found = files.walk(root, lambda path: path.name != ".git" and self._shown(path))
        for path, kind in found if files.kind(root) == "folder" else [(root, "file")]:
            if time.monotonic() > deadline:
                yield "[The search ran out of time; use a smaller folder.]"
                break
            if kind not in ("file", "folder") or not self._shown(path):
                continue
            if match(path.name):
                yield str(path)
            text, flaw = _searchable(path)
            if flaw:
                missed.setdefault(flaw, []).append(str(path))
            for number, line in enumerate(text.splitlines(), 1):
                if match(line):
                    yield f"{path}:{number}: {_excerpt(line)}"
        for flaw, names in missed.items():
            more = f" and {len(names) - MOST_NAMED:,} more" if names[MOST_NAMED:] else ""
            yield f"[{flaw}: {', '.join(names[:MOST_NAMED])}{more}.]"


def _searchable(path: Path) -> tuple[str, str]:
    """A file's text, and why that is not all of it."""
    try:
        content = files.read(path)
    except TooLarge:
        return "", _TOO_LARGE
    except AgentdError:  # a folder, or gone
        return "", ""
    if documents.form_of(content):
        return "", _DOCUMENT
    text = files.text_of(content) or ""
    return text, _NOT_UTF8 if "\ufffd" in text and not charsets.fits(content) else ""


def _excerpt(line: str, limit: int = 300) -> str:
    """Cut between words, as half a secret would no longer be recognised and scrubbed."""
    line = one_line(line, 2 * limit)
    return line if len(line) <= limit else line[:limit].rpartition(" ")[0] + "…"
