"""What can be told of a recording without decoding it, and what becomes of one."""

import io
from pathlib import PurePath
from typing import NamedTuple

from agentd.core.channels import File

LONGEST = 600  # seconds
TOO_LONG = f"it is longer than {LONGEST // 60} minutes; send it in parts"
_SUFFIXES = (".aac", ".flac", ".m4a", ".mp3", ".mpga", ".oga", ".ogg", ".opus", ".wav")
_OPUS_RATE = 48_000


class Transcript(NamedTuple):
    text: str
    seconds: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0


def is_sound(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def suffix(file: File) -> str:
    """Servers go by it, and apps call Ogg `.oga`, MP4 `.aac`, or either nothing."""
    if file.content.startswith(b"OggS"):
        return ".ogg"
    if file.content[4:8] == b"ftyp":
        return ".m4a"
    own = PurePath(file.name).suffix.lower()
    return own if own in (*_SUFFIXES, ".webm") else ".bin"


def seconds(content: bytes) -> float | None:
    """Of Ogg Opus, which most apps record. Its last page counts the samples (RFC 7845)."""
    if not (content.startswith(b"OggS") and b"OpusHead" in content[:64]):
        return None
    page = content.rfind(b"OggS\0")
    samples = int.from_bytes(content[page + 6 : page + 14], "little", signed=True)
    return samples / _OPUS_RATE if samples > 0 else None


def silence() -> File:
    """A second of it, to try a model with."""
    import wave

    with wave.open(content := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(bytes(32_000))
    return File("silence.wav", content.getvalue())
