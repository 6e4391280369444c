"""Threads that do not outlast their work.

glibc gives each thread a cache of freed memory. It fills slowly from all over the heap, and keeps
the pages around it from being handed back until the thread ends.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
crew = ContextVar("crew", default="")  # whose work this is: a worker's, or a kind's


class Pool(ThreadPoolExecutor):  # asyncio accepts no other type as its default
    """At most `size` threads, which end whenever all their work is done."""

    def __init__(self, size: int, name: str) -> None:
        super().__init__()
        self._size, self._name = size, name
        self._unfinished, self._lock = 0, threading.Lock()

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        with self._lock:
            if not self._unfinished:
                self._executor = ThreadPoolExecutor(self._size, self._name)
            future = self._executor.submit(work, *args, **kwargs)
            self._unfinished += 1
        future.add_done_callback(self._finished)
        return future

    def _finished(self, _: object) -> None:
        with self._lock:
            self._unfinished -= 1
            if not self._unfinished:
                self._executor.shutdown(wait=False)


class Crews(ThreadPoolExecutor):
    """A `Pool` for each `crew`, so that threads which hang for one are not missed by another."""

    def __init__(self, size: int, name: str) -> None:
        super().__init__()
        self._pools = defaultdict[str, Pool](lambda: Pool(size, name))

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._pools[crew.get()].submit(work, *args, **kwargs)


@contextmanager
def working_for(name: str) -> Iterator[None]:
    token = crew.set(name)
    try:
        yield
    finally:
        crew.reset(token)
