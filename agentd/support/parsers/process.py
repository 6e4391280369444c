"""The other end of `confined`: it does one piece of work after another, each within limits."""

import contextlib
import gc
import os
import pickle
import resource
import select
import signal
import struct
import sys
from io import BufferedReader, BufferedWriter
from pathlib import Path

from agentd.core.errors import AgentdError, TooLarge, Transient

# The length of the work that follows, its seconds and its memory, and how long to wait for more.
REQUEST = struct.Struct("QdQd")
ANSWER = struct.Struct("Q?")  # the length of the outcome, and whether to send more work
OUT_OF_MEMORY = 12  # an exit status, since an answer would take memory
MOST_KEPT = 64 * 2**20  # bytes of memory; only ending gives all of it back
# Libraries that may keep something of one document that changes how the next is read. Work that
# loads one is the last of its process.
REMEMBERING = {"pypdf", "PIL", "openpyxl", "docx2python"}


def main() -> None:
    gc.set_threshold(10_000)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # which ends it, even inside a library in C
    os.dup2(1, 2)  # libraries print; the daemon reads only why a start failed
    with open(0, "rb") as requests, open(0, "wb", closefd=False) as answers:
        try:
            while _serve(requests, answers):
                _forget()
        except MemoryError:
            os._exit(OUT_OF_MEMORY)
    os._exit(0)  # tidying up is wasted time


def _serve(requests: BufferedReader, answers: BufferedWriter) -> bool:
    """Do one piece of work. True if another has come."""
    if not (header := requests.read(REQUEST.size)):
        return False
    length, seconds, memory, idle = REQUEST.unpack(header)
    with contextlib.suppress(ValueError):  # it is lower already, or macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (memory, resource.getrlimit(resource.RLIMIT_AS)[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    answer, is_sound = _answer(requests, length)
    is_fit = is_sound and REMEMBERING.isdisjoint(sys.modules) and _resident() <= MOST_KEPT
    answers.writelines([ANSWER.pack(len(answer), is_fit), answer])
    answers.flush()
    del answer
    return is_fit and bool(select.select([requests], [], [], idle)[0])


def _answer(requests: BufferedReader, length: int) -> tuple[bytes, bool]:
    """The pickled outcome, and whether the work came to an orderly end."""
    try:
        return pickle.dumps(pickle.loads(requests.read(length))()), True
    except AgentdError as error:
        return pickle.dumps(error), not isinstance(error, TooLarge)
    except MemoryError:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".partition("\n")[0][:500]
        return pickle.dumps(Transient(f"the parser crashed: {reason}")), False


def _forget() -> None:
    """icalendar lets the first calendar that defines a time zone decide it for all later ones."""
    if icalendar := sys.modules.get("icalendar"):
        icalendar.use_zoneinfo()


def _resident() -> int:
    """Bytes of memory. Linux's `ru_maxrss` would include the daemon's, from before the `exec`."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize()


if __name__ == "__main__":
    main()
