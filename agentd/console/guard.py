"""Who may open the console, from where, and what a browser may do with its pages."""

import hmac
import ipaddress
import secrets
from datetime import datetime, timedelta

from aiohttp import web
from yarl import URL

from agentd.core.errors import Refused, Unauthorized
from agentd.messaging import login
from agentd.secrets.rows import Login
from agentd.store.db import Db

COOKIE, VISITOR = "agentd_session", "agentd_visitor"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; manifest-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def check_address(public: URL, own: URL, request: web.Request) -> None:
    """Refuse a name that someone else could point here, and a form from another site."""
    try:
        host = URL(f"//{request.host}").host or ""
    except ValueError:
        host = ""
    if host not in ("localhost", public.host, own.host) and not _numeric(host):
        raise Refused("the console is not served under this name; set `public_url` in config.toml")
    origin = request.headers.get("Origin")
    if request.method == "POST" and origin not in (
        None,
        str(public.origin()),
        f"http://{request.host}",
    ):
        raise Refused("that form came from another site; behind a proxy, set `public_url`")


def check_session(db: Db, now: datetime, request: web.Request) -> Login:
    session = login.session(db, request.cookies.get(COOKIE, ""), now)
    if not session:
        raise Unauthorized("")
    given = request.headers.get("X-CSRF-Token", "").encode(errors="replace")
    if request.method == "POST" and not hmac.compare_digest(given, csrf_token(request).encode()):
        raise Refused("this page is out of date; reload it and try again")
    return session


def csrf_token(request: web.Request) -> str:
    key = request.cookies.get(COOKIE, "").encode(errors="replace")
    return hmac.new(key, b"csrf", "sha256").hexdigest()


def remember(public: URL, response: web.StreamResponse, key: str) -> None:
    _set_cookie(public, response, COOKIE, key, login.SESSION_LIFE)


def mark_visitor(public: URL, request: web.Request, response: web.StreamResponse) -> None:
    """So that a second press of Sign in is known to come from the same browser."""
    visitor = request.cookies.get(VISITOR, "")
    visitor = visitor if visitor.isascii() and visitor.isalnum() else secrets.token_hex(32)
    _set_cookie(public, response, VISITOR, visitor, login.LINK_LIFE)


def _set_cookie(
    public: URL, response: web.StreamResponse, name: str, value: str, life: timedelta
) -> None:
    response.set_cookie(
        name,
        value,
        max_age=int(life.total_seconds()),
        path="/console",
        httponly=True,
        samesite="Lax",
        secure=public.scheme == "https",
    )


def _numeric(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
