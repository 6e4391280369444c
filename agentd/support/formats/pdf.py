"""A PDF's text and scans. A small one can take gigabytes, so call this through `confined`."""

import io
from typing import TYPE_CHECKING

from agentd.core.errors import Invalid
from agentd.support.formats import scaling

if TYPE_CHECKING:
    from pypdf import PageObject

LITTLE_TEXT = 100  # characters; a scanner may stamp its name or a number on each page
MOST_PICTURES = 10
ICON = 200  # pixels a side
_PAST = "has more, past the limit on pictures shown.]"


def text_of(name: str, content: bytes, enough: int) -> str:
    """A scan has none."""
    return "\n\n".join(text for _, text in _pages(name, content, enough)).strip()


def with_scans(name: str, content: bytes, enough: int, first: int) -> tuple[str, list[bytes]]:
    """The text, and as JPEG the pictures of pages with hardly any. The text says where they go."""
    texts: list[str] = []
    scans: list[bytes] = []
    pages, left_out = _pages(name, content, enough, first), []
    if first > 1 and not pages:
        raise Invalid(f"page: {name} has fewer than {first:,} pages")
    for number, (page, text) in enumerate(pages, first):
        if len(text) < LITTLE_TEXT:
            text += (lines := _add_scans(page, number, scans))
            if lines.endswith(_PAST) and number > first:
                left_out.append(number)
        texts.append(text.strip())
    if left_out:  # at the start, since a long text is cut
        texts.insert(0, f"[For the scans not shown, go on with read_file, page={left_out[0]}.]")
    return "\n\n".join(texts).strip(), scans


def _pages(
    name: str, content: bytes, enough: int, first: int = 1
) -> list[tuple["PageObject", str]]:
    """No further page is read once there are `enough` characters."""
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError

    pages, length = [], 0
    try:
        for page in PdfReader(io.BytesIO(content)).pages[first - 1 :]:
            pages.append((page, text := page.extract_text().strip()))
            if (length := length + len(text) + 2) > enough:
                break
    except MemoryError:
        raise
    except (FileNotDecryptedError, DependencyError):
        raise Invalid(f"{name} is encrypted") from None
    except Exception:  # the library has no one error for a broken file
        raise Invalid(f"{name} is damaged, or too large when unpacked") from None
    return pages


def _add_scans(page: "PageObject", number: int, scans: list[bytes]) -> str:
    """Returns a line for each picture, shown or not."""
    lines = ""
    try:
        files = list(page.images)
        # Pages may share one list of all pictures. One inside a form never counts as displayed.
        for file in [file for file in files if file.is_displayed] or files:
            if len(scans) >= MOST_PICTURES:
                return f"{lines}\n[Page {number} {_PAST}"
            if not (picture := file.image):
                raise ValueError("not decoded")
            if max(picture.size) > ICON:
                if page.rotation:
                    picture = picture.rotate(-page.rotation, expand=True)
                for part in scaling.jpegs(picture):
                    scans.append(part)
                    lines += f"\n[Page {number}: see image {len(scans)}.]"
    except Exception:  # also for want of memory: the other pages can still be read
        lines += f"\n[Page {number} has a picture that cannot be decoded.]"
    return lines
