"""A tool plug-in whose results hold images."""

import struct
import zlib
from contextlib import contextmanager
from unittest.mock import patch

from agentd import plugins
from agentd.core.effects import Need
from agentd.core.tools import Image, Tool


def png(shade=0, padding=0):
    """One grey pixel."""

    def chunk(kind, data=b""):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    pixel, filler = chunk(b"IDAT", zlib.compress(bytes([0, shade]))), chunk(b"paDd", bytes(padding))
    return Image(b"\x89PNG\r\n\x1a\n" + head + pixel + filler + chunk(b"IEND"))


@contextmanager
def camera():
    """Installs the tool `camera`. Each call returns the next result in the list that is yielded."""
    results = []

    class Camera(Tool):
        """Take a photo."""

        tool = "camera"
        at: str = ""

        async def assess(self, call):
            return Need("read", "take a photo")

        async def perform_parts(self, call):
            return results.pop(0)

    installed = plugins.tools()
    with patch.object(
        plugins, "tools", lambda *_: installed._replace(usable=[*installed.usable, Camera])
    ):
        yield results
