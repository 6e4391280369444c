"""Running one shell line in the platform's sandbox, within limits. It never runs bare."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from agentd.core.errors import Invalid, Refused
from agentd.devices.contract import Command, Exit
from agentd.devices.sandbox import bubblewrap, seatbelt
from agentd.devices.sandbox.layout import Layout
from agentd.support.processes import end_group
from agentd.support.text import one_line

MOST_OUTPUT, MOST_MEMORY, MOST_PROCESSES = 2**20, 2 * 2**30, 1024
LONGEST_LINE = 30_000
STOPPED = 137
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin:/opt/homebrew/bin"
_BEGUN = "sandboxed:"  # tells a failure of the sandbox from one of the command
# Extra variables are set inside, where one such as LD_PRELOAD cannot affect the sandbox's program.
_START = (
    f"ulimit -c 0; ulimit -d {MOST_MEMORY // 1024} 2>/dev/null; "
    f"ulimit -u {MOST_PROCESSES} 2>/dev/null || ulimit -p {MOST_PROCESSES} 2>/dev/null; "
    f"printf {_BEGUN}; "
)


async def run(command: Command, layout: Layout, variables: Mapping[str, str]) -> Exit:
    """The names of `variables` are the daemon's own. Their values stay out of the process list."""
    carried = {f"_{name}": value for name, value in variables.items()}
    exports = "".join(f'export {name}="$_{name}"; unset _{name}; ' for name in variables)
    start = f'{_START}{exports}exec /bin/sh -c "$1"'
    if any("\0" in word or len(word) > LONGEST_LINE for word in (command.line, *carried.values())):
        raise Invalid(f"a command holds no NUL and at most {LONGEST_LINE:,} characters")
    platform = seatbelt if sys.platform == "darwin" else bubblewrap
    if not (program := shutil.which(platform.PROGRAM)):
        raise Refused(f"commands need a sandbox, and {platform.PROGRAM} is missing; {platform.FIX}")
    with ExitStack() as stack:
        scratch, descriptors = Path("/tmp"), list[int]()
        if platform is seatbelt:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
            words = seatbelt.arguments(layout, scratch, command.network)
        else:
            folder = Path(command.folder)
            words, descriptors = bubblewrap.arguments(layout, folder, command.network, stack)
        home = str(scratch)
        try:
            process = await asyncio.create_subprocess_exec(
                *(program, *words, "/bin/sh", "-c", start, "sh", command.line),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                env={"PATH": PATH, "HOME": home, "TMPDIR": home, "LANG": "C.UTF-8", **carried},
                cwd=command.folder,
                pass_fds=descriptors,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise Refused(f"the sandbox did not start ({error})") from None
        output, stopped = await _collect(process, command.seconds)
    complaint, begun, output = output.partition(_BEGUN)
    if stopped:
        return Exit(STOPPED, f"{output}\n[Stopped: {stopped}.]")
    if not begun:
        fix = seatbelt.FIX if platform is seatbelt else bubblewrap.fix(complaint)
        raise Refused(f"the sandbox does not work here ({one_line(complaint)}); {fix}")
    return Exit(await process.wait(), output)


async def _watch(pid: int) -> str:
    """The kernel's limits count the memory of each process alone, and no process of root."""
    while True:
        await asyncio.sleep(0.25)
        if excess := await asyncio.to_thread(_excess, pid):
            end_group(pid)
            return excess


def _excess(pid: int) -> str:
    import psutil  # type: ignore[import-untyped,unused-ignore]

    family, memory = [], 0
    with suppress(psutil.Error):
        family = psutil.Process(pid).children(recursive=True)
    if len(family) > MOST_PROCESSES:
        return f"it had more than {MOST_PROCESSES:,} processes"
    for process in family:
        with suppress(psutil.Error):
            used = process.memory_info()
            memory += used.rss - getattr(used, "shared", 0)
    return "it used too much memory" if memory > MOST_MEMORY else ""


async def _collect(process: asyncio.subprocess.Process, seconds: float) -> tuple[str, str]:
    """The output, and why the command was stopped if it was."""
    assert process.stdout
    output, stopped = bytearray(), ""
    watchdog = asyncio.create_task(_watch(process.pid))
    try:
        async with asyncio.timeout(seconds):
            while len(output) <= MOST_OUTPUT and (chunk := await process.stdout.read(2**16)):
                output += chunk
            if len(output) > MOST_OUTPUT:
                stopped = "it printed more than 1 MiB"
            else:
                await process.wait()
    except TimeoutError:
        stopped = f"it ran for more than {seconds:g} seconds"
    finally:
        stopped = watchdog.result() if watchdog.done() else stopped
        watchdog.cancel()
        end_group(process.pid)
        with suppress(TimeoutError):
            async with asyncio.timeout(5):
                while await process.stdout.read(2**16):  # it ends when the last process has
                    pass
                await process.wait()
    return output[:MOST_OUTPUT].decode(errors="replace"), stopped
