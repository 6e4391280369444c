"""Which addresses the model may reach without asking.

An address can carry data out, so a Run that has read outside text may use only addresses that it
did not write itself. And private hosts are closed unless the owner typed or granted them.
"""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from agentd import plugins
from agentd.core.effects import Target
from agentd.gate import grants, owner_words
from agentd.gate.action_queries import attempted_changes, inbound_results_quoting
from agentd.gate.rows import Action
from agentd.runs import resuming
from agentd.runs.rows import Run
from agentd.store.db import Db
from agentd.tasks.rows import Task
from agentd.watch.event_queries import events_quoting
from agentd.watch.rows import Loop

_DEFAULT_PORTS = {"http": 80, "https": 443}
MOST_SEARCHED = 2000  # events and actions, newest first


def private_hosts(db: Db, task: Task | None, urls: Iterable[str]) -> list[str]:
    given = grants.of(db, task.id) if task else []
    granted = [grant.name for grant in given if grant.kind in ("site", "host")]
    return granted + [host for host in map(host_of, urls) if host and _typed(db, task, host)]


def unoffered(db: Db, run: Run, task: Task | None, url: str) -> tuple[Target, ...]:
    """What a grant or an approval must cover before this Run may read `url`."""
    if not run.taint or _offered(db, run, task, url.strip()):
        return ()
    return (site_of(url),)


def site_of(url: str) -> Target:
    """Spelt as its grant would be, or none could cover it."""
    site = Target("site", host_of(url))
    return grants.canonical(site) if site.name else site


def _offered(db: Db, run: Run, task: Task | None, url: str) -> bool:
    bare = re.sub(r"^https?://", "", url).removesuffix("/")
    scheme = re.escape(url[: url.index(bare)]) + "|" if bare else "(?!)"
    # Whole, since the choice of where to cut an address could carry data too.
    whole = re.compile(
        rf"(?:{scheme}(?<![\w./@=-])){re.escape(bare)}/?(?=[.,;:!?)\]]*(?:[\s\"'<>\\]|$))"
    )
    if any(map(whole.search, owner_words.holding(db, task, bare.lower()))):
        return True
    return any(map(whole.search, _inbound(db, run, bare))) and not _sent_out(db, bare)


def _inbound(db: Db, run: Run, needle: str) -> Iterator[str]:
    earlier = resuming.earlier_events(db, run, 20)
    for event in (*events_quoting(db, run.id, needle, MOST_SEARCHED), *earlier):
        if plugins.traits(db.get(Loop, event.loop).kind).inbound:
            yield from (
                event.url,
                event.title,
                event.text,
                json.dumps(event.data, ensure_ascii=False),
            )
    for action in inbound_results_quoting(db, needle, MOST_SEARCHED):
        # A page or a search may quote what it was asked.
        if not _wrote(action, needle):
            yield action.result


def _sent_out(db: Db, needle: str) -> bool:
    """What the model put in a mail, a draft or a comment is its own, also when it comes back."""
    changes = attempted_changes(db)
    return any(_wrote(action, needle) for action in changes)


def _wrote(action: Action, needle: str) -> bool:
    return needle in json.dumps(json.loads(action.arguments or "{}"), ensure_ascii=False)


def sending(references: Iterable[str], urls: Iterable[str]) -> str:
    """The clause by which a request for approval says where secrets would go."""
    names = " and ".join(each.removeprefix("secret:") for each in references)
    if hosts := " and ".join(dict.fromkeys(map(host_of, urls))):
        return f", which sends your secret {names} to {hosts}"
    return f", which uses your secret {names}"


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
    return any(map(whole.search, owner_words.holding(db, task, host)))
