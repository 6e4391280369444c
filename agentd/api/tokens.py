"""Tokens for scripts: who may ask for what, and what a reader is not shown."""

import hmac
import re

from aiohttp import web

from agentd.config.home import Home
from agentd.core.errors import Refused, Unauthorized
from agentd.secrets.operations import PREFIX, token_hash
from agentd.secrets.queries import token_with_hash
from agentd.secrets.rows import Token, TokenScope
from agentd.store.db import Db
from agentd.watch.queries import live_hooks
from agentd.watch.rows import Loop


def authorize(db: Db, home: Home, request: web.Request) -> TokenScope | None:
    """The scope of the request's token, or None for the main one. Nothing is cached, so a token
    that was revoked or replaced fails from the next request on."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        hashed = token_hash(given.strip())
        if hmac.compare_digest(hashed, token_hash(home.token())):
            return None
        if token := token_with_hash(db, hashed):
            _require_in_scope(db, token, request)
            return token.scope
    raise Unauthorized("send `Authorization: Bearer TOKEN`; the token is in agentd's home")


def for_reader(db: Db, home: Home, text: str) -> str:
    """JSON without what would let its reader write. Any text may quote such a thing, even cut
    short, so each is found by how it starts."""
    keys = [home.token(), *live_hooks(db)]
    patterns = [rf"{re.escape(key[:12])}[\w-]*" for key in keys]
    patterns += [rf"{PREFIX}[0-9a-f]{{12,}}", r"(?<=/console/login\?code=)[\w-]+"]
    return re.sub("|".join(patterns), "[hidden]", text)


def _require_in_scope(db: Db, token: Token, request: web.Request) -> None:
    if token.scope == "read":
        if request.method != "GET":
            raise Refused("a `read` token may only GET; use the main token")
        # Which searches match would spell out a hidden URL, letter by letter.
        if request.query.get("search"):
            raise Refused("a `read` token may not search; use the main token")
    elif request.match_info.route.name != "send":
        raise Refused("a `post` token may only POST /loops/NAME/events; use the main token")
    elif token.loop:
        pinned = db.get(Loop, token.loop)
        if pinned.state == "ended":
            raise Refused(f"this token's Loop, {pinned.name}, has ended; create a new token")
        if not (meant := db.last_named(Loop, request.match_info["name"])) or meant.id != pinned.id:
            raise Refused(f"this token may only send to Loop {pinned.name}")
