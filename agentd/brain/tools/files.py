"""Reading and writing files: freely in the workspace, and elsewhere only in shared folders."""

import asyncio
import difflib
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import Field

from agentd.core.effects import Need, Target, file_trace
from agentd.core.errors import Invalid, TooLarge
from agentd.core.rows import Access
from agentd.core.tools import Tool
from agentd.gate import devices, ledger
from agentd.gate.scope import Scope

MAX_FILE = 16 * 2**20


class ReadFile(Tool[Scope]):
    """Read a text file or list a folder. A relative path is in your workspace."""

    tool = "read_file"

    path: str
    offset: int = Field(0, ge=0)
    device: str = devices.LOCAL

    async def assess(self, call: Scope) -> Need:
        return Need("read", f"Read {_locate(call, self.device, self.path, 'read')}")

    async def perform(self, call: Scope) -> str:
        text = await asyncio.to_thread(_text_of, _locate(call, self.device, self.path, "read"))
        text = call.runtime.secrets.scrub(text)  # first, or a cut could split a secret
        end = self.offset + ledger.result_limit(call) - 200
        more = f"\n[{len(text):,} characters in all; go on with offset={end}.]"
        return (text[self.offset : end] or "(empty)") + (more if end < len(text) else "")


class WriteFile(Tool[Scope]):
    """Write a whole text file."""

    tool = "write_file"

    path: str
    content: str = Field(max_length=MAX_FILE)
    device: str = devices.LOCAL

    async def assess(self, call: Scope) -> Need:
        path = _locate(call, self.device, self.path, "write")
        if path.is_relative_to(call.workspace.resolve()):
            return Need("own", f"Write {self.path} in the workspace")
        old = await asyncio.to_thread(_bytes_of, path) if path.exists() else None
        before = (old or b"").decode(errors="replace").splitlines()
        diff = difflib.unified_diff(before, self.content.splitlines(), "now", "after", lineterm="")
        return Need(
            "change",
            summary=f"{'Create' if old is None else 'Write'} {path}",
            detail=await asyncio.to_thread("\n".join, diff),
            targets=(Target("folder", str(path)),),
            state="absent" if old is None else hashlib.sha256(old).hexdigest(),
            trace=file_trace(str(path), hashlib.sha256(self.content.encode()).hexdigest()),
        )

    async def perform(self, call: Scope) -> str:
        path = _locate(call, self.device, self.path, "write")
        await asyncio.to_thread(_replace, path, self.content.encode(), call.key)
        return f"Wrote {len(self.content):,} characters to {self.path}."

    async def reconcile(self, call: Scope) -> bool:
        path = _locate(call, self.device, self.path, "write")
        return path.exists() and _bytes_of(path) == self.content.encode()


def _locate(call: Scope, device: str, path: str, access: Access) -> Path:
    named = devices.named(call.runtime.db, device)
    call.workspace.mkdir(parents=True, exist_ok=True)
    workspace = call.workspace.resolve()
    real = devices.real(path if path.startswith("~") else str(workspace / path))
    if not real.is_relative_to(workspace):
        devices.require(call.runtime, named, real, access)
    return real


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None


def _bytes_of(path: Path) -> bytes:
    with _explained(path):
        if path.stat().st_size > MAX_FILE:
            raise TooLarge(f"{path} is larger than 16 MiB")
        if not path.is_file():
            raise Invalid(f"{path} is not a plain file")
        return path.read_bytes()


def _text_of(path: Path) -> str:
    with _explained(path):
        if path.is_dir():
            return "\n".join(sorted(entry.name + "/" * entry.is_dir() for entry in path.iterdir()))
    content = _bytes_of(path)
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        return content.decode("utf-16", "replace")
    if b"\0" in content:
        raise Invalid(f"{path} is not text")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def _replace(path: Path, content: bytes, key: str) -> None:
    """Whole or not at all, so that an interrupted write can be told from its content."""
    draft = path.with_name(f".agentd-{key}.tmp")
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file)
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
