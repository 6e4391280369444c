"""The HTTP client that plug-ins use, and the rule that keeps it off private networks."""

import asyncio
import copy
import ipaddress
import re
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import IO, Self
from urllib.parse import quote, urljoin, urlsplit

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from agentd.core.errors import Ambiguous, Invalid, Refused, TooLarge, Transient
from agentd.core.http import MAX_BODY, REDIRECTS, Access, Response
from agentd.support import http_failures
from agentd.support.tilde import expanded
from agentd.support.traffic import bodies, visits
from agentd.support.traffic.lookups import look_up

USER_AGENT = "agentd/0.1 (personal agent; polls on its owner's behalf)"
MAX_REDIRECTS = 10
LONGEST_HEADER = 2**17
_HARMLESS = ("accept", "if-", "user-agent")  # headers that may follow a redirect to another host
_AS_TYPED = "!#$%&'()*+,/:;=?@[\\]^`{|}"  # what a request line can carry, beside letters and digits
_PACKED = re.compile(r"\b(gzip|deflate|br|zstd|compress)\b")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_Jars = dict[int | None, aiohttp.CookieJar]  # another port is another service, with its own cookies


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    site_local = isinstance(ip, ipaddress.IPv6Address) and ip.is_site_local
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or site_local)


def parse_url(text: str) -> URL:
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    raise Invalid(f"{text[:200]!r} is not a web address; it must start with http:// or https://")


def as_typed(text: str) -> URL:
    """With its path and query untouched, since a signed address breaks if they are respelt."""
    url = parse_url(text)
    try:
        parts = urlsplit(text.strip())
        path = re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", parts.path)
        path, query = (quote(p, _AS_TYPED, errors="surrogateescape") for p in (path, parts.query))
    except ValueError:
        raise Invalid(f"{text[:200]!r} is not a web address") from None
    if {".", ".."} & set(path.split("/")):  # as a browser does, and as many servers expect
        path = url.raw_path
    return URL.build(
        scheme=url.scheme,
        authority=url.raw_authority,
        path=path,
        query_string=query,
        fragment=url.raw_fragment,
        encoded=True,
    )


def origin(url: URL) -> str:
    """The host, with its port where that is not the scheme's own."""
    return url.host_port_subcomponent or ""


@dataclass
class _Request:
    url: URL
    method: str
    headers: dict[str, str]
    body: bytes | None
    limit: int
    seconds: float  # that are left, for it and its redirects
    jars: _Jars

    def cookies(self) -> aiohttp.CookieJar:
        port = None if self.url.is_default_port() else self.url.port
        # Without `unsafe`, a host that is an IP address could set none.
        return self.jars.setdefault(port, aiohttp.CookieJar(unsafe=True, quote_cookie=False))


class Network:
    """Implements `Client`. `private` names the hosts that may be private; None allows all."""

    def __init__(self, private: frozenset[str] | None = None) -> None:
        self._private = private
        self._access = Access()
        self._into: IO[bytes] | None = None
        self._jars: _Jars | None = None  # None: cookies last for one request and its redirects

    def using(self, access: Access, into: IO[bytes] | None = None) -> Self:
        other = copy.copy(self)
        other._into, other._jars = into, self._cookies()
        # `recognise` knows no options, so those that its client was given stay.
        if access.headers or access.ca_file or access.proxy or not self._access.homes:
            other._access = access
        return other

    async def resolve(self, host: str) -> list[str]:
        """`host` may carry a port, which then counts in the match against the private hosts."""
        addresses = await look_up(URL(f"//{host}").raw_host or "")
        if not self._may_be_private(host) and not all(map(is_public, addresses)):
            raise Refused(
                f"{host} is on a private network; the owner must type its address or grant the host"
            )
        return addresses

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
        hop = _Request(
            as_typed(url), method, dict(headers or {}), body, limit, timeout, self._cookies()
        )
        permanent = True
        for hops in range(MAX_REDIRECTS + 1):
            response = await self._send(hop)
            if not (follow and self._follows(hop.method, response)):
                advice = self._access.advice(response)
                return replace(response, moved=hops > 0 and permanent, advice=advice)
            permanent &= response.status in (301, 308)
            hop = _redirected(hop, response.headers["Location"])
        raise Transient(f"{origin(hop.url)} redirects more than {MAX_REDIRECTS} times")

    def _cookies(self) -> _Jars:
        return {} if self._jars is None else self._jars

    def _may_be_private(self, host: str) -> bool:
        return self._private is None or host in self._private

    def _follows(self, method: str, response: Response) -> bool:
        """A change goes only to the address that was approved. A source may answer a form with
        the address of its result, which is then read."""
        if response.status not in REDIRECTS or "Location" not in response.headers:
            return False
        is_result = method == "POST" and response.status in (302, 303) and bool(self._access.homes)
        return method in ("GET", "HEAD") or is_result

    async def _route(self, host: str) -> list[str]:
        """The addresses to connect to. A proxy is the owner's own choice, so it may be private."""
        if not self._access.proxy:
            return await self.resolve(host)
        if not self._may_be_private(host):
            await self.resolve(host)
        try:
            return await look_up(parse_url(self._access.proxy).raw_host or "")
        except Invalid:  # whose message would quote a password
            raise Invalid("proxy: it is not a web address") from None
        except Transient as error:
            raise http_failures.ProxyFailed(f"cannot reach the proxy: {error}") from None

    async def _send(self, hop: _Request) -> Response:
        """For a source, it waits for its turn at the host, and then for memory to be parsed in."""
        visit, host = visits.current(), origin(hop.url)
        with bodies.receiving(self._into, visit.traffic if visit else None) as body:
            turn = visit and visit.turn(host, str(hop.url), lambda: body.size)
            async with turn or nullcontext():
                began = time.monotonic()
                response = await self._exchange(hop, body)
                hop.seconds -= time.monotonic() - began
                if visit:
                    visit.heard(host, response)
            if self._into:
                return response
            body.file.seek(0)
            return replace(response, body=body.file.read())

    async def _exchange(self, hop: _Request, body: bodies.Body) -> Response:
        deadline = asyncio.get_running_loop().time() + hop.seconds
        access, host = self._access, origin(hop.url)
        at_home = access.covers(str(hop.url))
        given = {"User-Agent": USER_AGENT, **hop.headers, **access.headers_for(str(hop.url))}
        headers = dict({name.lower(): (name, value) for name, value in given.items()}.values())
        login = access.login if at_home else None
        trust = (
            await asyncio.to_thread(_trust, access.ca_file) if at_home and access.ca_file else True
        )
        # Checks are minutes apart, so a connection that is kept would only hold memory.
        connector = aiohttp.TCPConnector(resolver=_Pinned(await self._route(host)), ssl=trust)
        try:
            async with (
                aiohttp.ClientSession(
                    connector=connector,
                    timeout=aiohttp.ClientTimeout(sock_connect=10),
                    cookie_jar=hop.cookies(),
                    max_line_size=LONGEST_HEADER,
                    max_field_size=LONGEST_HEADER,
                ) as session,
                asyncio.timeout_at(deadline),
                session.request(
                    hop.method,
                    hop.url,
                    headers=headers,
                    data=hop.body,
                    proxy=access.proxy,
                    middlewares=[aiohttp.DigestAuthMiddleware(*login)] if login else [],
                    allow_redirects=False,
                ) as response,
            ):
                if access.proxy and response.status == 407:
                    raise http_failures.of_proxy(host, response.status)
                await self._read(response, host, hop.limit, body)
                return Response(response.status, response.headers, b"", str(hop.url))
        except (aiohttp.ClientError, TimeoutError) as error:
            raise http_failures.explained(error, host, bool(access.proxy)) from None
        except ValueError as error:
            raise Invalid(f"cannot send this request: {error}") from None

    async def _read(
        self, response: aiohttp.ClientResponse, host: str, limit: int, body: bodies.Body
    ) -> None:
        """aiohttp unpacks a piece at a time, so the limit also bounds what a small body becomes."""
        async for chunk in response.content.iter_chunked(2**16):
            if body.size + len(chunk) > limit:
                raise TooLarge(f"{host} sent more than the limit of {limit:,} bytes")
            try:
                body.write(chunk)
            except OSError as error:
                raise Ambiguous(f"cannot store the answer of {host}: {error.strerror}") from None
        coding = response.headers.get("Content-Encoding", "").lower()
        if body.size and _PACKED.search(coding) and coding not in ("gzip", "deflate", "br", "zstd"):
            raise Ambiguous(f"{host} sent the encoding {coding[:40]!r}, which cannot be unpacked")


def _trust(ca_file: str) -> ssl.SSLContext:
    try:
        if not (path := expanded(ca_file)).is_file():
            raise Invalid(f"ca_file: there is no file {ca_file}")
        context = ssl.create_default_context(cafile=path)
    except (ssl.SSLError, ValueError):
        raise Invalid(f"ca_file: {ca_file} holds no certificate in PEM form") from None
    except OSError as error:
        raise Invalid(f"ca_file: cannot read {ca_file}: {error.strerror}") from None
    # Python 3.13 would refuse many a home-made CA for a missing extension.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _redirected(hop: _Request, location: str) -> _Request:
    try:
        url = as_typed(urljoin(str(hop.url), location))
    except (ValueError, Invalid):
        host = origin(hop.url)
        raise Transient(f"{host} redirects to something that is not a web address") from None
    headers = hop.headers
    if url.origin() != hop.url.origin():
        headers = {k: v for k, v in headers.items() if k.lower().startswith(_HARMLESS)}
    if hop.method == "POST":
        headers = {k: v for k, v in headers.items() if k.lower() != "content-type"}
        hop = replace(hop, method="GET", body=None)
    return replace(hop, url=url, headers=headers)


class _Pinned(aiohttp.abc.AbstractResolver):
    """Connects to the addresses that were checked, so that a second look-up cannot differ."""

    def __init__(self, addresses: list[str]) -> None:
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass
