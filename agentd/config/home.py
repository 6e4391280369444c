"""Where agentd keeps its files, and the lock that keeps a second daemon off them.

Every command imports this module, so it stays within the cheap parts of the standard library.
"""

import fcntl
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentd.support.tilde import expanded


class HomeInUse(Exception):
    """Another process holds the home's lock."""


class Home:
    def __init__(self, root: Path | None) -> None:
        """Everything under `root`, or with None in the platform's usual folders."""
        if root is not None:
            data = settings = expanded(root).absolute()
            cache = data / "cache"
        elif sys.platform == "darwin":
            data = settings = Path.home() / "Library/Application Support/agentd"
            cache = Path.home() / "Library/Caches/agentd"
        else:
            data = _xdg("XDG_DATA_HOME", ".local/share")
            settings = _xdg("XDG_CONFIG_HOME", ".config")
            cache = _xdg("XDG_CACHE_HOME", ".cache")
        self.data = data
        self.cache = cache
        self.config = settings / "config.toml"
        self.database = data / "agentd.db"
        self.token_file = data / "token"
        self.secrets_file = data / "secrets.json"
        self.workspaces = data / "workspaces"
        self.lock_file = data / "agentd.lock"
        self.heartbeat = data / "alive"  # its time is when the daemon last ran
        self.outage_mark = data / "unwritable"  # the end of an outage is still to be told

    @classmethod
    def find(cls) -> "Home":
        root = os.environ.get("AGENTD_HOME")
        return cls(Path(root) if root else None)

    def create(self) -> None:
        """Make the folders, for their owner alone. A shared one, such as /tmp, keeps its mode."""
        for folder in (self.data, self.config.parent, self.cache, self.workspaces):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            found = folder.stat()
            shared = found.st_uid != os.geteuid() or found.st_mode & stat.S_ISVTX
            if found.st_mode & 0o077 and not shared:
                folder.chmod(0o700)

    def token(self) -> str:
        """The API's bearer token, made on first use."""
        if not _read(self.token_file):
            with self.editing():
                if not _read(self.token_file):
                    write_private(self.token_file, os.urandom(32).hex() + "\n")
        return _read(self.token_file)

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Take turns with other processes at rewriting the home's small files."""
        self.create()
        with _opened(self.data, os.O_RDONLY) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the only process that uses the database. The lock ends with the process."""
        self.create()
        with _opened(self.lock_file, os.O_RDWR | os.O_CREAT) as file:
            while not _try_lock(file, fcntl.LOCK_EX):
                if not _try_lock(file, fcntl.LOCK_SH):
                    pid = _read(self.lock_file).partition(" ")[0] or "unknown"
                    raise HomeInUse(
                        f"agentd is already running on {self.data} (pid {pid}); "
                        "stop it, or set AGENTD_HOME to another folder"
                    )
                # A shared lock is only `running_url` taking a look.
                fcntl.flock(file, fcntl.LOCK_UN)
                time.sleep(0.001)
            try:
                self.lock_file.write_text(f"{os.getpid()} \n", encoding="utf-8")
                yield
            finally:
                os.ftruncate(file, 0)
                fcntl.flock(file, fcntl.LOCK_UN)

    def announce(self, url: str) -> None:
        """While holding the lock: leave what a client needs, the token and the daemon's URL."""
        self.token()
        with self.lock_file.open("r+", encoding="utf-8") as file:  # in place, which needs no room
            file.write(f"{os.getpid()} {url}\n")

    def running_url(self) -> str | None:
        """The running daemon's base URL, or None if there is none or it is not yet listening."""
        try:
            with _opened(self.lock_file, os.O_RDONLY) as file:
                if _try_lock(file, fcntl.LOCK_SH):
                    return None
        except FileNotFoundError:
            return None
        return _read(self.lock_file).partition(" ")[2] or None


def write_private(path: Path, text: str) -> None:
    """Within `Home.editing`: replace a file whole and durably, with mode 0600."""
    draft = path.with_name(path.name + ".new")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600, exist_ok=False)
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        # Readers cache by this time, and the kernel's own moves only every few milliseconds.
        os.utime(draft, ns=(time.time_ns(),) * 2)
        os.fsync(file)
    draft.replace(path)
    with _opened(path.parent, os.O_RDONLY) as folder:
        os.fsync(folder)


def _xdg(variable: str, default: str) -> Path:
    base = Path(os.environ.get(variable, ""))
    return (base if base.is_absolute() else Path.home() / default) / "agentd"


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except FileNotFoundError:
        return ""


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)  # child processes do not inherit it
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
