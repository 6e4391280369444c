"""Parse in a short-lived process, since a thread cannot stop a pattern or rule that runs away."""

import asyncio
import contextlib
import pickle
import resource
import signal
import sys
from collections.abc import Callable
from subprocess import PIPE
from typing import TypeVar, cast

from agentd.core import confined
from agentd.core.errors import AgentdError, TooLarge, Transient
from agentd.core.services import Services

SECONDS = 45
T = TypeVar("T")


class Turns(asyncio.Semaphore):
    """Kept among the daemon's connections, so that all Loops share it."""

    async def close(self) -> None:
        pass


async def apart(services: Services, work: Callable[[], T], advice: str) -> T:
    """Return or raise what `work` does. It must be a `partial` of a module's function."""
    async with services.connections.get(__name__, lambda: Turns(2)):
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, str(SECONDS), stdin=PIPE, stdout=PIPE, stderr=PIPE
        )
        try:
            answer, complaint = await child.communicate(pickle.dumps(work))
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()
            raise
    if child.returncode == -signal.SIGALRM:
        raise TooLarge(f"reading took more than {SECONDS} seconds; {advice}")
    if child.returncode:
        reason = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise Transient(f"the parser crashed: {reason or child.returncode}")
    outcome = pickle.loads(answer)
    if isinstance(outcome, AgentdError):
        raise outcome
    return cast(T, outcome)


def _main() -> None:
    signal.alarm(int(sys.argv[1]))  # ends this process even if the daemon is gone
    confined.limit(resource.RLIMIT_AS, confined.MEMORY)
    try:
        outcome = pickle.load(sys.stdin.buffer)()
    except AgentdError as error:
        outcome = error
    except MemoryError:
        outcome = confined.too_costly()
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
