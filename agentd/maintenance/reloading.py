"""Takes up an edit of config.toml while the daemon runs."""

import asyncio
import contextlib
import logging
from pathlib import Path
from typing import NamedTuple

from agentd import plugins
from agentd.config.home import Home
from agentd.config.loading import load_settings
from agentd.core.errors import BadConfig, Transient, Unwritable
from agentd.core.settings import Settings
from agentd.maintenance.adjusting import try_again
from agentd.maintenance.descriptors import ran_out
from agentd.mcp import servers
from agentd.messaging import alarms, channels
from agentd.messaging.receiver import Receiver
from agentd.runtime import Runtime
from agentd.watch.listeners import Listeners

log = logging.getLogger(__name__)
READ_AT_START = ("listen", "hooks_listen", "traces")
GLANCE = 1.0  # seconds between looks at the file
_INVALID, _RESTART = "config:invalid", "config:restart"


class Reloaded(NamedTuple):
    changed: list[str]  # top-level keys
    needs_restart: list[str]


async def follow(runtime: Runtime, hangup: asyncio.Event) -> None:
    """Reload when `hangup` is set, or when the file has changed and then stayed the same for one
    look, since an editor may empty it before writing it."""
    loaded, last = None, _stamp(runtime.home.config)
    secrets = _stamp(runtime.home.secrets_file)
    while True:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GLANCE):
                await hangup.wait()
        stamp, asked = _stamp(runtime.home.config), hangup.is_set()
        hangup.clear()
        if asked or loaded != stamp == last:
            try:
                with contextlib.suppress(BadConfig):  # the owner has been told
                    await reload(runtime, asked)
                loaded = stamp
            except Unwritable:
                pass  # the owner has been told of that, and this is tried again
            except Exception:
                log.exception("reloading failed and will be tried again")
        last = stamp
        if secrets != (stamp := _stamp(runtime.home.secrets_file)):
            with contextlib.suppress(Unwritable):
                async with runtime.store.write() as tx:
                    channels.register(tx, runtime.settings)  # one may have waited for that secret
                secrets = stamp


async def reload(runtime: Runtime, asked: bool = True) -> Reloaded:
    """If the owner `asked`, what had stopped tries again even when no setting differs."""
    try:
        wanted = _load(runtime.settings, runtime.home)
    except BadConfig as error:
        if ran_out(error):  # which is no mistake in the file
            raise Transient(f"{error}; try again later") from None
        text = f"config.toml has a mistake, so the last good settings stay in use.\n{error}"
        log.warning("%s", text)
        async with runtime.store.write() as tx:
            alarms.sound(tx, _INVALID, text, lasting=True)
        raise
    old = runtime.settings
    # By repr, since the order of the channels matters.
    differing = [key for key, value in wanted if repr(value) != repr(getattr(old, key))]
    later = [key for key in differing if key in READ_AT_START]
    changed = [key for key in differing if key not in later]
    outdated = _adopt(runtime, wanted.model_copy(update={key: getattr(old, key) for key in later}))
    try:
        async with runtime.store.write() as tx:
            alarms.clear(tx, _INVALID, "config.toml is valid again, and in use.")
            if later:
                alarms.sound(tx, _RESTART, f"Restart agentd to use the new {' and '.join(later)}.")
            else:
                alarms.clear(tx, _RESTART)
            if changed or asked:
                try_again(runtime, tx, changed)
    except Unwritable:
        _adopt(runtime, old)  # or the next try would find nothing changed
        raise
    await asyncio.gather(*(server.close() for server in outdated))
    for name, table in old.channels.items():
        if table != wanted.channels.get(name):
            await plugins.channel(table).disconnect(runtime.services())
    if changed or asked:
        log.info("reloaded config.toml", extra={"changed": ",".join(changed)})
    return Reloaded(changed, later)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        found = path.stat()
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _load(settings: Settings, home: Home) -> Settings:
    path = home.config
    if not _stamp(path) and settings != Settings():
        raise BadConfig(f"{path} is gone; put it back, or leave an empty file for the defaults")
    return load_settings(path)


def _adopt(runtime: Runtime, new: Settings) -> list[servers.Server]:
    """Swap the settings, and let go of what was built from those that changed. Returns the MCP
    servers to close; each starts again when it is next used."""
    old = runtime.settings
    outdated = [servers.named(runtime, n) for n in old.mcp if old.mcp[n] != new.mcp.get(n)]
    for channel in channels.configured(runtime.db, runtime.settings):
        poll = runtime.worker(Receiver).jobs.get(channel.id)
        if poll and old.channels[channel.name] != new.channels.get(channel.name):
            poll.cancel()
    if old.mail != new.mail:
        for listener in runtime.worker(Listeners).jobs.values():
            listener.cancel()
    for name in old.models:
        if old.models[name] != new.models.get(name):
            runtime.routes.pop(name, None)
    runtime.settings = new
    for name, settings in new.mcp.items():
        servers.named(runtime, name).settings = settings
    return outdated
