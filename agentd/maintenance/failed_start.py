"""A start that fails for want of room or of a sound database tells the owner, once."""

import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from agentd.config.home import Home
from agentd.core.errors import AgentdError, Transient, Unwritable
from agentd.core.settings import Settings
from agentd.messaging.sending import last_resort

_MARK = "unstarted"  # an empty file: the owner has been told


@asynccontextmanager
async def told(home: Home, settings: Settings) -> AsyncIterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        full = Unwritable(f"cannot write to {home.data} ({error.strerror}); free some disk space")
        await _tell_once(home, settings, full)
        raise full from None
    except Transient as error:
        await _tell_once(home, settings, error)
        raise


def forget(home: Home) -> None:
    with suppress(OSError):
        (home.data / _MARK).unlink()


async def _tell_once(home: Home, settings: Settings, error: AgentdError) -> None:
    try:
        (home.data / _MARK).touch(mode=0o600, exist_ok=False)
    except OSError:
        return  # told already, or else it would be told at every restart
    with suppress(OSError):
        home.outage_mark.touch(mode=0o600, exist_ok=False)  # so that the end is told too
    text = f"agentd cannot start: {error}. Until it does, nothing runs and nobody reads this chat."
    if not await last_resort.send(home, settings, text):
        forget(home)
