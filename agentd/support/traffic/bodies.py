"""Where an answer lies while it arrives: in memory if there is room, and else in a file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import IO

from agentd.support.traffic.visits import SMALL, Traffic

ROOM = 2**24  # bytes, of all that arrive or wait to be parsed


class Body:
    """So a download waits for no memory, and however slow it is, keeps none from another."""

    def __init__(self, file: IO[bytes], traffic: Traffic | None) -> None:
        self.file, self.size = file, 0
        self._traffic, self._counted = traffic, 0
        file.seek(0)
        file.truncate()  # of a redirect's body

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self._traffic and isinstance(self.file, SpooledTemporaryFile):
            self._traffic.arriving += len(chunk)
            self._counted += len(chunk)
            if self.size > SMALL and self._traffic.arriving > ROOM:
                self.file.rollover()
                self.uncount()
        self.file.write(chunk)
        self.file.flush()  # so that a full disk is met here

    def uncount(self) -> None:
        if self._traffic:
            self._traffic.arriving -= self._counted
        self._traffic = None


@contextmanager
def receiving(into: IO[bytes] | None, traffic: Traffic | None) -> Iterator[Body]:
    body = Body(into or SpooledTemporaryFile(), traffic)  # noqa: SIM115
    try:
        yield body
    finally:
        body.uncount()
        if not into:
            with suppress(OSError):  # a write that has failed is tried once more
                body.file.close()
