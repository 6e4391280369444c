"""An attachment's text. It is read in a process of its own, as a small PDF can take gigabytes."""

import asyncio
import contextlib
import io
import os
import resource
import sys

from agentd.core.errors import Invalid, TooLarge
from agentd.core.text import clip, printable
from connectors.mail import parse

SECONDS = 30
MEMORY = 768 * 2**20
_UNREADABLE = 3  # the exit status when the output is a reason
_TEXT_TYPES = ("text/", "message/", "application/json", "application/xml", "application/ics")
_TEXT_NAMES = (".txt", ".csv", ".tsv", ".md", ".log", ".json", ".xml", ".ics", ".vcf")


async def text_of(raw: bytes, number: int) -> str:
    """Read the mail's attachment with this number, counted from 1."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, str(number), str(MEMORY), str(SECONDS)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env={name: value for name, value in os.environ.items() if name.startswith("PYTHON")},
    )
    try:
        async with asyncio.timeout(SECONDS):
            output, _ = await process.communicate(raw)
    except TimeoutError:
        raise TooLarge(f"the attachment takes more than {SECONDS} seconds to read") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode == _UNREADABLE:
        raise Invalid(output.decode())
    if process.returncode:
        raise TooLarge("the attachment takes too much memory or time to read")
    return output.decode()


def _extract(raw: bytes, number: int) -> str:
    about, content, charset = parse.attachment(raw, number)
    name, kind = about["name"] or "the attachment", about["type"]
    # Senders often label everything application/octet-stream.
    if kind.startswith(_TEXT_TYPES) or name.lower().endswith(_TEXT_NAMES):
        text = parse.as_text(content, kind, charset)
    elif b"%PDF-" in content[:1024]:
        text = _pdf(name, content)
    else:
        raise Invalid(f"{name} is {kind}; only text and PDF can be read")
    return f"{name}:\n{text}"


def _pdf(name: str, content: bytes) -> str:
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError

    text = ""
    try:
        for page in PdfReader(io.BytesIO(content)).pages:
            text += page.extract_text().strip() + "\n\n"
            if len(text) > parse.MAX_TEXT:
                break
    except MemoryError:
        raise
    except (FileNotDecryptedError, DependencyError):
        raise Invalid(f"{name} is encrypted") from None
    except Exception:  # the library has no one error for a broken file
        raise Invalid(f"{name} is damaged, or too large when unpacked") from None
    return text.strip() or "(No text. It may be a scan.)"


def _main(number: int, memory: int, seconds: int) -> int:
    for limit, value in (resource.RLIMIT_AS, memory), (resource.RLIMIT_CPU, seconds + 1):
        with contextlib.suppress(ValueError):  # macOS has no limit on memory
            resource.setrlimit(limit, (value, value))
    try:
        text, status = _extract(sys.stdin.buffer.read(), number), 0
    except Invalid as error:
        text, status = str(error), _UNREADABLE
    sys.stdout.buffer.write(printable(clip(text, parse.MAX_TEXT)).encode())
    return status


if __name__ == "__main__":
    sys.exit(_main(*map(int, sys.argv[1:])))
