"""Secrets by reference: `secret:NAME`, `env:NAME` and `file:PATH`.

The secrets file maps each name to `{"value": ...}` or to `{"keyring": ACCOUNT}`. Each value gets
a new account, so what was read from the keyring never goes stale and two homes never collide.
"""

import asyncio
import contextlib
import json
import os
import re
import stat
import sys
from collections.abc import Iterable
from pathlib import Path

from agentd.config.home import Home, write_private
from agentd.core.errors import Invalid, NotFound, Permanent, Transient
from agentd.secrets.scrub import Scrubber
from agentd.support import processes
from agentd.support.tilde import expanded

MAX_VALUE = 64 * 1024
KEYRING, CREDENTIALS = "the system keyring", "systemd credentials"
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}")
_NAME_RULE = "a secret's name has up to 128 letters, digits, '_', '.' and '-'"

Entry = dict[str, str]
Version = tuple[int, int, int]


class Secrets:
    def __init__(self, home: Home, keyring_timeout: float = 5) -> None:
        self._home = home
        self._keyring_timeout = keyring_timeout
        self._credentials = os.environ.get("CREDENTIALS_DIRECTORY")
        self._in_file = f"the file {home.secrets_file}"
        self._scrubber = Scrubber()
        self._index: tuple[Version | None, dict[str, Entry]] = (None, {})
        self._files: dict[str, tuple[Version, str]] = {}
        self._lookups: dict[str, asyncio.Task[str | None]] = {}

    async def resolve(self, reference: str) -> str:
        """Raises `Permanent` if there is no such secret, `Transient` if the keyring is silent."""
        scheme, _, name = reference.partition(":")
        if scheme == "secret":
            if not _NAME.fullmatch(name):
                raise Permanent(_NAME_RULE)
            value = await self._stored(name)
            fix = f"store it with `agentd secret set {name}`"
        elif scheme == "env":
            value, fix = os.environ.get(name), "set the variable for the daemon and restart it"
        elif scheme == "file":
            value, fix = self._read(name), "put the secret in that file"
        else:
            raise Permanent('refer to a secret as "secret:NAME", "env:NAME" or "file:PATH"')
        if not value:
            raise Permanent(f"{reference} is missing or empty; {fix}")
        self._scrubber.learn(value)
        return value

    async def set(self, name: str, value: str) -> str:
        """Store a secret, and say where."""
        if not _NAME.fullmatch(name):
            raise Invalid(_NAME_RULE)
        if not 0 < len(value) <= MAX_VALUE:
            raise Invalid("a secret must not be empty or longer than 64 KiB")
        self._scrubber.learn(value)
        entry = {"keyring": f"{name} {os.urandom(6).hex()}"}
        try:
            await self._keyring("set_password", entry["keyring"], value)
        except Transient:
            entry = {"value": value}
        replaced = await asyncio.to_thread(self._replace, name, entry)
        if replaced and "keyring" in replaced:
            with contextlib.suppress(Transient):  # nothing refers to the old value any more
                await self._keyring("delete_password", replaced["keyring"])
        return self._where(entry)

    async def delete(self, name: str) -> None:
        entry = self._entries().get(name)
        if entry is None:
            raise NotFound("no stored secret has that name; `agentd secret list` shows them")
        account = entry.get("keyring")
        if account and await self._keyring("get_password", account) is not None:
            await self._keyring("delete_password", account)
        await asyncio.to_thread(self._replace, name, None)

    def names(self) -> dict[str, str]:
        """Where each `secret:NAME` would be read from."""
        places = {name: self._where(entry) for name, entry in self._entries().items()}
        if self._credentials:
            places |= {path.name: CREDENTIALS for path in Path(self._credentials).glob("*")}
        return dict(sorted(places.items()))

    def places(self, references: Iterable[str]) -> list[Path]:
        """The files that these name or that a secret was read from, and systemd's folder."""
        named = [each.removeprefix("file:") for each in references if each.startswith("file:")]
        found = []
        for path in filter(None, {*named, *self._files, self._credentials}):
            with contextlib.suppress(OSError, ValueError, RuntimeError):  # it holds nothing
                found.append(expanded(path).resolve(strict=True))
        return found

    def describe(self) -> str:
        """The stores in use, as a phrase. The keyring is not asked."""
        try:
            places = sorted({*self.names().values()})
        except Permanent as error:  # status must still print
            return str(error)
        return " and ".join(places) or f"{KEYRING} if one answers, else {self._in_file}"

    def hide(self, value: str) -> None:
        """Have `scrub` hide a value that is not stored, until the daemon exits."""
        self._scrubber.learn(value)

    def scrub(self, text: str) -> str:
        """Hide every value that has been resolved or set, or is in the secrets file."""
        with contextlib.suppress(Permanent):  # a damaged file must not silence the log
            self._entries()
        return self._scrubber.scrub(text)

    def _where(self, entry: Entry) -> str:
        return KEYRING if "keyring" in entry else self._in_file

    async def _stored(self, name: str) -> str | None:
        if self._credentials and (value := self._read(f"{self._credentials}/{name}")):
            return value
        entry = self._entries().get(name, {})
        if (account := entry.get("keyring")) is None:
            return entry.get("value")
        # A burst of callers shares one process, and a value that was found is kept.
        lookup = self._lookups.get(account)
        if lookup is None or (lookup.done() and not _found(lookup)):
            lookup = asyncio.create_task(self._keyring("get_password", account))
            self._lookups[account] = lookup
        return await asyncio.shield(lookup)

    def _read(self, path: str) -> str | None:
        """A file that holds one secret, without the line break that editors add."""
        try:
            file = expanded(path)
            found = file.stat()
            if path not in self._files or self._files[path][0] != _version(found):
                if not stat.S_ISREG(found.st_mode) or found.st_size > MAX_VALUE:
                    raise Permanent(f"{path} must be a plain file of at most 64 KiB")
                self._files[path] = _version(found), file.read_text("utf-8-sig").strip()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Permanent(f"cannot read {path}: {error.strerror}") from None
        except ValueError:
            raise Permanent(f"cannot read {path!r}; check the path, and save it as UTF-8") from None
        return self._files[path][1]

    def _entries(self) -> dict[str, Entry]:
        """The secrets file, read again whenever any process has changed it."""
        file = self._home.secrets_file
        try:
            version = _version(file.stat())
            if version != self._index[0]:
                entries = json.loads(file.read_bytes())
                for entry in entries.values():
                    self._scrubber.learn(entry.get("value", ""))
                self._index = version, entries
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise Permanent(f"cannot read {file}: {error.strerror}") from None
        except (ValueError, AttributeError, TypeError):
            raise Permanent(f"{file} is damaged; remove it and set the secrets again") from None
        return self._index[1]

    def _replace(self, name: str, entry: Entry | None) -> Entry | None:
        """Write or remove an entry, and return the one that was there."""
        with self._home.editing():
            entries = dict(self._entries())
            replaced = entries.pop(name, None)
            if entry:
                entries[name] = entry
            write_private(self._home.secrets_file, json.dumps(entries, indent=2) + "\n")
        return replaced

    async def _keyring(self, *request: str) -> str | None:
        with contextlib.suppress(TimeoutError):
            status, output, _ = await processes.run(
                (sys.executable, "-P", "-m", "agentd.secrets.keyring_worker"),
                seconds=self._keyring_timeout,
                limit=16 * MAX_VALUE,  # JSON spells a character in up to 12 bytes
                given=json.dumps(request).encode(),
                stderr=asyncio.subprocess.DEVNULL,
            )
            if status == 0:
                answer: str | None = json.loads(output)
                return answer
        raise Transient(f"{KEYRING} does not answer; unlock it, or set the secret again")


def _version(found: os.stat_result) -> Version:
    return found.st_ino, found.st_mtime_ns, found.st_size


def _found(lookup: asyncio.Task[str | None]) -> bool:
    return not lookup.cancelled() and not lookup.exception() and bool(lookup.result())
