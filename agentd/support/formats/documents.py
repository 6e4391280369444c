"""The one reader of documents, whether they come from a folder, a mail, a chat or the web."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Literal, NamedTuple

from agentd.core.errors import AgentdError, Invalid, TooLarge
from agentd.support.confined import confined

Form = Literal["PDF", "Word", "Excel", "old Office"]
LONGEST = 500_000  # characters
MOST_UNPACKED = 256 * 2**20
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
# Office encrypts a file by wrapping it in the old container, under this name.
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")


class Document(NamedTuple):
    text: str
    scans: Sequence[bytes] = ()  # JPEG files, to which the text refers by number


def form_of(content: bytes) -> Form | None:
    """By what it holds, since names and media types are often wrong. Nothing is unpacked."""
    if content.startswith(b"PK\x03\x04"):
        # The archive's index is at its end, after any document that is embedded in this one.
        as_word, as_excel = content.rfind(b"word/document"), content.rfind(b"xl/workbook.")
        return None if as_word == as_excel else "Word" if as_word > as_excel else "Excel"
    if content.startswith(_OLD_OFFICE):
        return "old Office"
    # A PDF may have stray bytes before its header, and a text may mention that header.
    start = content[:1024].lstrip()
    is_pdf = start.startswith(b"%PDF-") or (b"%PDF-" in start and b"startxref" in content[-1024:])
    return "PDF" if is_pdf else None


async def read(name: str, content: bytes, page: int = 1) -> Document:
    """A PDF is read from `page` on."""
    return await confined(partial(parse, name, content, page=page))


def parse(name: str, content: bytes, most: int = LONGEST, page: int = 1) -> Document:
    """For content that has a form. A small file can take gigabytes, so call this confined."""
    from agentd.support.formats import pdf

    form = form_of(content)
    if form == "old Office":
        if _ENCRYPTED in content:
            raise Invalid(f"{name} is encrypted")
        raise Invalid(
            f"{name} is in an old Office format, such as .doc or .xls, which cannot be read; "
            "it has to be saved as .docx, .xlsx or PDF"
        )
    if form == "PDF":
        text, scans = pdf.with_scans(name, content, most, page)
        text = text or "(The PDF has no text, and no scanned page.)"
    else:
        text, scans = _unpacked(name, content, form, most) or "(The document has no text.)", []
    if len(text) > most:
        text = f"{text[:most]}\n(Only the first {most:,} characters can be read. There is more.)"
    return Document(text, scans)


def _unpacked(name: str, content: bytes, form: Form | None, enough: int) -> str:
    from agentd.support.formats import excel, word

    with unpacking(name, content):
        file = io.BytesIO(content)
        return word.text_of(file) if form == "Word" else excel.text_of(file, enough)


@contextmanager
def unpacking(name: str, content: bytes) -> Iterator[zipfile.ZipFile]:
    """A Word or Excel file's archive. Whatever fails within is put down to the file."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            # zipfile holds each part to its stated size.
            if sum(part.file_size for part in archive.infolist()) > MOST_UNPACKED:
                raise TooLarge(f"{name} is larger than {MOST_UNPACKED >> 20} MiB when unpacked")
            yield archive
    except (MemoryError, AgentdError):
        raise
    except Exception:  # the libraries have no one error for a broken file
        raise Invalid(f"{name} is damaged, or is no .docx or .xlsx file") from None
