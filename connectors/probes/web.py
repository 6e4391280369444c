"""Whether a web address gives the answer that it should."""

from collections.abc import Awaitable, Callable, Sequence
from http.client import responses
from urllib.parse import urlsplit

from agentd.core.errors import TooLarge, Transient
from agentd.core.http import Response
from agentd.support.text import clip, one_line
from agentd.support.traffic.deadlines import deadline
from connectors.probes.result import Result, down, failed, up


def name_of(url: str) -> str:
    """Without the query, which is long and may hold a key."""
    parts = urlsplit(url)
    return clip(parts.netloc + parts.path.rstrip("/"), 60)


async def check(
    fetch: Callable[..., Awaitable[Response]],
    url: str,
    seconds: float,
    *,
    follow: bool,
    statuses: Sequence[int],
    keyword: str,
    without: str,
) -> Result:
    follow = follow and not any(300 <= status < 400 for status in statuses)
    try:
        async with deadline(seconds):  # the look-up included
            response = await fetch(timeout=seconds, follow=follow)
    except (Transient, TimeoutError) as error:
        return failed(name_of(url), error, seconds)
    except TooLarge as error:
        raise TooLarge(f"{error}; set `method` to HEAD, or probe a smaller page") from None
    cause = _wrong_status(response.status, statuses) or _wrong_words(response, keyword, without)
    if not cause:
        return up(name_of(url))
    return down(name_of(url), cause)._replace(advice=response.advice)


def _wrong_status(status: int, wanted: Sequence[int]) -> str:
    if status in (wanted or range(200, 300)):
        return ""
    answer = f"it answered {status} {responses.get(status, '')}".strip()
    return f"{answer}, not {' or '.join(map(str, wanted))}" if wanted else answer


def _wrong_words(response: Response, keyword: str, without: str) -> str:
    text = response.text().casefold() if keyword or without else ""
    if keyword.casefold() not in text:
        return f'its answer lacks "{one_line(keyword, 60)}"'
    if without and without.casefold() in text:
        return f'its answer says "{one_line(without, 60)}"'
    return ""
