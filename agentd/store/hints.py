"""Wakes whoever waits for a column to change."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Hints:
    def __init__(self) -> None:
        self._watched: dict[asyncio.Event, frozenset[str]] = {}

    @contextmanager
    def of(self, columns: Iterable[str]) -> Iterator[asyncio.Event]:
        """An event that is set when a commit changes one of these, from `tables.columns`."""
        hint = asyncio.Event()
        self._watched[hint] = frozenset(columns)
        try:
            yield hint
        finally:
            del self._watched[hint]

    def give(self, changed: set[str]) -> None:
        for hint, columns in self._watched.items():
            if not columns.isdisjoint(changed):
                hint.set()
