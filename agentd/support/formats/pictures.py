"""Which files are pictures, and what a model is shown of one."""

import re
from functools import partial

from agentd.core.tools import Image
from agentd.support.confined import confined

_STARTS = (
    rb"\xff\xd8\xff",
    rb"\x89PNG",
    rb"GIF8[79]a",
    rb"RIFF....WEBP",
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1|avi[fs])",
    rb"BM....\0\0\0\0",
    rb"II\*\0|MM\0\*",
)


def is_picture(content: bytes) -> bool:
    """By how it begins, since names and labels are often wrong."""
    return any(re.match(start, content, re.S) for start in _STARTS)


async def shown(name: str, content: bytes) -> tuple[str, list[Image]]:
    """A few words on the picture, and its images. Raises `Invalid` or `TooLarge`."""
    from agentd.support.formats import scaling

    about, files = await confined(partial(scaling.scaled, name, content), advice=scaling.ADVICE)
    return about, [Image(file) for file in files]


async def as_result(name: str, content: bytes) -> list[str | Image]:
    about, images = await shown(name, content)
    return [f"{name} is {about}:", *images]
