"""Learns from the operating system when a folder is worth a scan, and where."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from agentd.core.errors import Transient
from agentd.core.kinds import Context
from connectors.folders import trails
from connectors.folders.scan import Selection

QUIET, LONGEST_BURST = 0.3, 10  # a burst of writes is one hint
LOOK_AT_ROOT = 60  # an unmount sends no event
# Opening is left out, or each scan would ask for the next.
_CHANGES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent),
    *(events.FileDeletedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
]


async def hints(context: Context, selection: Selection) -> AsyncIterator[None]:
    loop, stirred, observer = asyncio.get_running_loop(), asyncio.Event(), Observer()
    source, burst = Path(context.source), set[str]()
    single = os.path.isfile(source)  # noqa: PTH113
    root = source.parent if single else source

    def counts(path: Path) -> bool:
        if single or not path.is_relative_to(root):
            return path == source
        inner = path.relative_to(root)
        return not any(selection.ignores(str(part)) for part in (inner, *inner.parents[:-1]))

    def heard(path: Path) -> None:
        if len(burst) <= trails.MOST_PATHS:
            burst.add("" if path == source else str(path.relative_to(root)))
        stirred.set()

    class Handler(events.FileSystemEventHandler):
        def on_any_event(self, event: events.FileSystemEvent) -> None:
            paths = (Path(os.fsdecode(path)) for path in (event.src_path, event.dest_path))
            for path in filter(counts, paths):
                if len(burst) <= trails.MOST_PATHS or not stirred.is_set():
                    with suppress(RuntimeError):  # the daemon is exiting
                        loop.call_soon_threadsafe(heard, path)

    async def stirs(within: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(within):
                await stirred.wait()
        was = stirred.is_set()
        stirred.clear()
        return was

    recursive = selection.recursive and not single
    observer.schedule(Handler(), str(root), recursive=recursive, event_filter=_CHANGES)
    starting = loop.run_in_executor(None, observer.start)  # it walks the whole tree
    try:
        await asyncio.shield(starting)
        watched = root.stat()
        with trails.kept(context) as trail:
            yield None  # for what changed before the watch began
            while observer.is_alive() and all(emitter.is_alive() for emitter in observer.emitters):
                if await stirs(LOOK_AT_ROOT):
                    end = loop.time() + LONGEST_BURST
                    while loop.time() < end and await stirs(QUIET):
                        pass
                    trail.add(burst)
                    burst.clear()
                    yield None
                if not os.path.samestat(watched, root.stat()):
                    return
    except OSError as error:
        raise Transient(f"cannot watch {root}: {error.strerror}") from None
    finally:
        await asyncio.wait([starting])
        await asyncio.to_thread(observer.stop)
