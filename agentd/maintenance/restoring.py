"""Puts a backup in place of the home's data, which is moved aside and never deleted."""

import os
import shutil
import tempfile
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from agentd.config.home import Home
from agentd.core.errors import Invalid
from agentd.core.messages import Message
from agentd.gate.queries import agent_row
from agentd.memory import skills
from agentd.messaging import phone
from agentd.messaging.rows import Notification
from agentd.runs import control
from agentd.secrets import sealing
from agentd.store import archive
from agentd.store.integrity import last_id
from agentd.store.queries import last_written, skip_to_id
from agentd.store.store import open_store
from agentd.support.clock import SystemClock

# The owner's phone still shows ids from after the backup. They must not come to mean other things.
SKIPPED_IDS = 1_000_000
WARNING = (
    "agentd was restored from a backup, whose last change was on {when}, and is {mode}. "
    "Actions since then may already have happened, and could happen again. "
    "What you denied or revoked since then may be back. "
)
_IN_A_TERMINAL = (
    "Check `agentd review`, `agentd task list` and `agentd permissions`, then `agentd resume`."
)
_ON_A_PHONE = "Check your Tasks and permissions in the console (/console), then say /resume."
UNUSED = "unused"


class Restored(NamedTuple):
    warning: str
    aside: Path  # holds what was there, and in `UNUSED` the backup's versions of what was kept
    kept: list[str]  # what is in the backup too, and differs


async def restore(home: Home, file: Path, passphrase: str | None = None) -> Restored:
    """With a passphrase, the backup's secrets are restored too."""
    data, now = home.data, SystemClock().now
    with home.lock(), tempfile.TemporaryDirectory(prefix=archive.DRAFT, dir=data) as folder:
        archive.unpack(file, new := Path(folder))
        async with open_store(new / archive.DATABASE, now) as store, store.write() as tx:
            if not (agent := agent_row(tx)):
                raise Invalid(f"{file} holds no agent; try another backup")
            last = last_written(tx) or tx.now
            used = max(tx.last_entry, last_id(home.database))
            skip_to_id(tx, used + SKIPPED_IDS, agent.id)
            if agent.mode == "running":
                tx.set(agent, "paused", mode="paused")
            mode = "killed" if control.is_noted(home, "killed") else agent.mode
            warning = WARNING.format(when=_local(last), mode=mode)
            told = Message(plain=warning + _ON_A_PHONE, buttons=[phone.RESUME], priority="urgent")
            tx.add(Notification.of(told, kind="health"))
        kept = []
        if passphrase is not None:
            contents = sealing.unseal((new / archive.SECRETS).read_bytes(), passphrase)
            kept += await sealing.put_back(home, contents)
        aside = Path(tempfile.mkdtemp(prefix=f"replaced-{now():%Y%m%d}-", dir=data))
        kept += _add_settings(home, new, aside / UNUSED)
        # The database leaves first and arrives last, so it never meets the other's files.
        for name in (*(archive.DATABASE + end for end in ("", "-wal", "-shm")), *archive.FOLDERS):
            if os.path.lexists(data / name):
                (data / name).rename(aside / name)
        os.sync()
        for name in (*archive.FOLDERS, archive.DATABASE):
            if (new / name).exists():
                (new / name).rename(data / name)
        archive.sync(data)
    return Restored(warning + _IN_A_TERMINAL, aside, kept)


def _add_settings(home: Home, new: Path, unused: Path) -> list[str]:
    """config.toml and the skills are the owner's own files, so only missing ones come back."""
    places = {new / archive.CONFIG: home.config} if (new / archive.CONFIG).exists() else {}
    places |= {each: skills.root(home) / each.name for each in (new / archive.SKILLS).glob("*")}
    kept = []
    for source, target in sorted(places.items()):
        if os.path.lexists(target):
            if _contents(source) == _contents(target):
                continue
            kept.append(str(name := source.relative_to(new)))
            target = unused / name
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.move(source, target)  # the settings may be on another disk
    return kept


def _contents(top: Path) -> dict[Path, bytes]:
    files = (each for each in (top, *top.rglob("*")) if each.is_file() and os.access(each, os.R_OK))
    return {file.relative_to(top): file.read_bytes() for file in files}


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%d %b %Y at %H:%M %Z}"
