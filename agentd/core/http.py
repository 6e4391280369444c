"""HTTP as plug-ins see it: one call, with a deadline and a size limit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import IO, Protocol, runtime_checkable
from urllib.parse import urlsplit

from agentd.core.errors import Permanent, Transient
from agentd.support import charsets

MAX_BODY = 10 * 2**20
_MEANINGS = {
    400: "it did not understand the request",
    403: "it refuses access",
    404: "nothing is at that address",
    429: "it is asked too often",
    500: "it has trouble of its own",  # and so for all above
}
REDIRECTS = (301, 302, 303, 307, 308)
_LONGEST_RETRY_AFTER = timedelta(days=1)
_LOGIN = "the options `user` and `password`"
_SCHEME = re.compile(r"(?:^|,)\s*([A-Za-z][\w-]{0,30})(?=[ ,]|$)(?! *=)")
_CHARSET = re.compile(r"(?i)charset\s*=\s*[\"']?([\w-]{1,40})")


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]  # looked up without regard to case
    body: bytes
    url: str  # after redirects
    moved: bool = False  # there were redirects, and all were permanent
    advice: str = ""  # what to do about a 401 or 403, where the source's options are known

    @property
    def media(self) -> str:
        """Such as "text/html", without parameters."""
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    def text(self) -> str:
        """The body, in the charset that a browser would choose."""
        media = self.headers.get("Content-Type", "")
        is_markup = "html" in media.lower() or self.body[:4096].lstrip().startswith(b"<")
        own = charsets.declared(self.body) if is_markup else []
        return charsets.decode_sent(self.body, *_CHARSET.findall(media), *own)

    def raise_for_status(self, now: datetime) -> None:
        """Sort a failure into its class. A 404 is often a deploy in progress, so it is retried."""
        if self.status < 400:
            return
        message = f"{urlsplit(self.url).hostname} answered {self.status}"
        if meaning := _MEANINGS.get(min(self.status, 500)):
            message += f" ({meaning})"
        if self.advice:
            message += f"; {self.advice}"
            if self.status == 401:
                raise Permanent(message)
        if self.status in (401, 410):
            fix = "check the credentials" if self.status == 401 else "the address is gone for good"
            raise Permanent(f"{message}; {fix}")
        raise Transient(message, retry_after(self.headers, now))


class Http(Protocol):
    async def request(
        self,
        url: str,
        *,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        limit: int = MAX_BODY,
        timeout: float = 30,
        follow: bool = True,
    ) -> Response:
        """`follow` the redirects of a read, and return the answer, whatever its status.

        Raises `Transient` if nothing was sent, `Ambiguous` if the answer never came, `TooLarge`
        past `limit` bytes (after decompression) and `Refused` for an address that is off limits.
        """

    async def resolve(self, host: str) -> list[str]:
        """The addresses that `host` may be reached at, for clients of other protocols."""


@dataclass(frozen=True)
class Access:
    """How a source is reached. Its headers and login go only to the origins of `homes`."""

    homes: Sequence[str] = ()
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    login: tuple[str, str] | None = field(default=None, repr=False)  # answers a Digest challenge
    ca_file: str | None = None  # trusted for `homes`, in place of the system's authorities
    proxy: str | None = field(default=None, repr=False)

    def covers(self, url: str) -> bool:
        """Whether `url` is at home. A move from http to https on the usual ports stays there."""
        there = _origin(url)
        return there is not None and any(
            home == there or (home == ("http", there[1], 80) and there == ("https", there[1], 443))
            for home in map(_origin, self.homes)
        )

    def headers_for(self, url: str) -> Mapping[str, str]:
        return self.headers if self.covers(url) else {}

    def advice(self, response: Response) -> str:
        """What the owner can do about a refusal."""
        if response.status not in (401, 403) or not self.homes:
            return ""
        if self.headers and not self.covers(response.url):
            return "the login and `headers` go only to the source's own server, and this is another"
        if response.status == 403:
            if self.headers:
                return "check `headers` or the login, and the account's rights"
            return f"if it wants a login, add {_LOGIN}; for a token or User-Agent, add `headers`"
        offered = [v for k, v in response.headers.items() if k.lower() == "www-authenticate"]
        schemes = _SCHEME.findall(re.sub(r'"[^"]*"', "", ",".join(offered)[:2000]))
        named = {scheme.lower() for scheme in schemes}
        if named and named <= {"ntlm", "negotiate"}:
            return f"it wants a login by {' or '.join(schemes)}; only Basic and Digest are spoken"
        if "authorization" in map(str.lower, self.headers) and not self.login:
            return "it refused the token; check `headers`"
        if named and not named & {"basic", "digest"}:
            return f'it wants a token; set `headers` to "Authorization: {schemes[0]} secret:NAME"'
        if self.login:
            return "it refused the login; check `user` and `password`"
        return f"it wants a login; add {_LOGIN}, or a token or cookie in `headers`"


@runtime_checkable
class Client(Http, Protocol):
    """What the daemon's own `Http` can do besides."""

    def using(self, access: Access, into: IO[bytes] | None = None) -> Http:
        """Under the same rules, and with `access`. With `into`, a body is written to that file.

        The new client keeps the cookies that it is sent, and shares them with those made from it.
        """


def _origin(address: str) -> tuple[str, str, int | None] | None:
    from yarl import URL  # the parser that decides where the request goes

    try:
        url = URL(address.strip())
        return (url.scheme, url.raw_host, url.port) if url.raw_host else None
    except ValueError:
        return None


def retry_after(headers: Mapping[str, str], now: datetime) -> timedelta | None:
    """Read Retry-After, which holds either seconds or a date."""
    value = headers.get("Retry-After", "").strip()
    try:
        if value[:1].isdecimal():
            wait = timedelta(seconds=float(value))
        else:
            date = parsedate_to_datetime(value)
            wait = date.replace(tzinfo=date.tzinfo or UTC) - now
    except (ValueError, OverflowError):
        return None
    return min(max(wait, timedelta(0)), _LONGEST_RETRY_AFTER)
