"""Parse large outside input in a process with limits, since a thread cannot be stopped.

The libraries for HTML, feeds and mail all have input that costs the square of its size.
"""

import contextlib
import pickle
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import TypeVar, cast

from agentd.core.errors import AgentdError, TooLarge, Transient

SMALL = 2**14  # bytes, of which even the square is bearable
SECONDS = 20  # of processor time, so load does not count
MEMORY = 2**30
_OVERRUN = (-signal.SIGKILL, -signal.SIGXCPU, -signal.SIGSEGV)
_TURNS = threading.Semaphore(2)
T = TypeVar("T")


def confined(work: Callable[[], T], size: int) -> T:
    """Return or raise what `work` does. It must be a `partial` of a module's function. Blocks."""
    if size <= SMALL:
        return work()
    command = [sys.executable, "-P", "-m", __name__, str(SECONDS)]
    with _TURNS:
        child = subprocess.run(command, input=pickle.dumps(work), capture_output=True, check=False)
    if child.returncode in _OVERRUN:
        raise too_costly()
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Transient(f"the parser crashed: {reason or child.returncode}")
    outcome = pickle.loads(child.stdout)
    if isinstance(outcome, AgentdError):
        raise outcome
    return cast(T, outcome)


def too_costly() -> TooLarge:
    return TooLarge(f"reading the document takes more than {SECONDS} seconds or 1 GiB of memory")


def limit(what: int, most: int) -> None:
    with contextlib.suppress(ValueError):  # it is lower already, or macOS has no such limit
        resource.setrlimit(what, (most, most))


def _main(seconds: int) -> None:
    limit(resource.RLIMIT_CPU, seconds)
    limit(resource.RLIMIT_AS, MEMORY)
    limit(resource.RLIMIT_CORE, 0)
    try:
        outcome = pickle.load(sys.stdin.buffer)()
    except AgentdError as error:
        outcome = error
    except MemoryError:
        outcome = too_costly()
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    _main(int(sys.argv[1]))
