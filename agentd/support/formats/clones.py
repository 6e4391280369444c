"""Where a clone of a git repository comes from, read from its settings without running git."""

import re
from pathlib import Path

_REMOTE = re.compile(r'^\s*\[remote "(.+)"\][^\[]*?^\s*url\s*=\s*(.+)', re.M | re.I)
# Over ssh the user is a part of the address. Elsewhere it may be a token.
_CREDENTIALS = re.compile(r"(?i)^(?:(ssh://[^/:@]*):[^/]*(?=@)|((?!ssh:)\w+://)[^/]*@)")
_ADDRESS = re.compile(r"(?i)(https?|ssh|git)://([\w.-]+@)?[^\s@]+|([\w.-]+@)?[\w.-]+:[^\s@:]+")
_LONGEST, _MOST_READ = 300, 2**20


def remote_of(folder: Path) -> str:
    """The address of `origin`, or else of the first remote, without credentials.

    Empty if there is none, or if `folder` is not the top of a work tree.
    """
    try:
        own = folder / ".git"
        if own.is_file():  # a linked work tree, or a submodule
            own = folder / _text(own).removeprefix("gitdir:").strip()
            own /= _text(own / "commondir").strip()
        remotes = _REMOTE.findall(_text(own / "config"))
        remotes.sort(key=lambda remote: remote[0] != "origin")
        return next(filter(None, (_shown(folder, url.strip(' "')) for _, url in remotes)), "")
    except (OSError, ValueError, RuntimeError):  # the last: links that go in a circle
        return ""


def _text(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open(errors="replace") as opened:
        return opened.read(_MOST_READ)


def _shown(folder: Path, url: str) -> str:
    if len(url) > _LONGEST or not url.isprintable():
        return ""
    if (path := (folder / url.removeprefix("file://")).resolve()).is_dir():
        return str(path)
    url = _CREDENTIALS.sub(r"\1\2", url).partition("?")[0]
    return url if _ADDRESS.fullmatch(url) else ""
