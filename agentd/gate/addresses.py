"""Which private hosts the model may reach: those that the owner typed or granted."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from agentd.core.rows import Loop, Message, Task
from agentd.gate import grants
from agentd.store.db import Db

_DEFAULT_PORTS = {"http": 80, "https": 443}


def private_hosts(db: Db, task: Task | None, urls: Iterable[str]) -> list[str]:
    given = grants.of(db, task.id) if task else []
    granted = [grant.name for grant in given if grant.kind == "host"]
    return granted + [host for host in map(host_of, urls) if host and _typed(db, task, host)]


def host_of(url: str) -> str:
    """The host, with its port where that is not the scheme's own."""
    try:
        parts = urlsplit(url.strip())
        host = parts.netloc.rpartition("@")[2].lower()
        usual = parts.port and parts.port == _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return ""
    return host.rpartition(":")[0] if usual else host


def _typed(db: Db, task: Task | None, host: str) -> bool:
    # A plain word such as "router" names a host only as part of an address.
    before = r"(?<![\w.-])" if re.search(r"[.:]", host) else "(?<=//)"
    whole = re.compile(rf"{before}{re.escape(host)}(?![\w-]|[.:]\w)", re.IGNORECASE)
    return any(map(whole.search, _owner_words(db, task, host)))


def _owner_words(db: Db, task: Task | None, needle: str) -> Iterator[str]:
    for message in db.all(Message, "role = 'owner' AND instr(lower(text), ?)", needle):
        yield message.text
    if task:
        yield from task.directions
        if task.by_owner:
            yield from (task.goal, task.done_when, *task.constraints)
        for loop in db.all(Loop, "task = ? AND private_hosts IS NULL", task.id):
            yield loop.source
