"""The operations on tokens for scripts, and on the console's sessions."""

import hashlib
import secrets
from datetime import datetime

from pydantic import Field

from agentd.core.errors import Conflict, Invalid, NotFound
from agentd.core.fields import Name, Strict
from agentd.operation import operation
from agentd.secrets.queries import sessions_page, token_named
from agentd.secrets.rows import Login, Token, TokenScope
from agentd.shapes import Page, RowView, copied
from agentd.store.db import Db, Tx
from agentd.watch import loops
from agentd.watch.rows import Loop

PREFIX = "agentd_"


class NewToken(Strict):
    name: Name
    scope: TokenScope
    loop: Name | None = Field(None, description="the only Loop that a `post` token may send to")


class TokenView(RowView):
    name: str
    scope: TokenScope
    loop: str | None


class IssuedTokenView(TokenView):
    token: str


class SessionView(RowView):
    expires: datetime
    browser: str | None


def token_view(db: Db, row: Token) -> TokenView:
    return {**copied(TokenView, row), "loop": db.name_of(Loop, row.loop)}


def session_view(row: Login) -> SessionView:
    return copied(SessionView, row)


@operation("GET", "/tokens", "List the tokens for scripts", token_view)
def list_tokens(db: Db, given: Page) -> list[Token]:
    return db.newest(Token, given.span)


@operation(
    "POST",
    "/tokens",
    "Make a token; only this answer holds it",
    status=201,
    not_in_console="a token would outlive the browser's session",
)
def create_token(tx: Tx, given: NewToken) -> IssuedTokenView:
    if given.loop and given.scope != "post":
        raise Invalid("loop: only a `post` token can be pinned to a Loop; leave it out")
    if token_named(tx, given.name):
        raise Conflict(f"a token named {given.name!r} exists; revoke it or choose another name")
    value = PREFIX + secrets.token_hex(32)
    loop = loops.webhook_named(tx, given.loop).id if given.loop else None
    token = tx.add(Token(name=given.name, scope=given.scope, loop=loop, hash=token_hash(value)))
    return {**token_view(tx, token), "token": value}


@operation("DELETE", "/tokens/{name}", "Revoke a token", token_view)
def revoke_token(tx: Tx, name: str) -> Token:
    if not (token := token_named(tx, name)):
        raise NotFound(f"there is no token named {name!r}; `agentd token list` shows all")
    tx.remove(token, "revoked")
    return token


@operation("GET", "/console/sessions", "List the browsers that are signed in", session_view)
def list_sessions(db: Db, now: datetime, given: Page) -> list[Login]:
    return sessions_page(db, given.span, now)


@operation("DELETE", "/console/sessions/{id}", "Sign a browser out", session_view)
def revoke_session(tx: Tx, id: int) -> Login:
    tx.set(session := tx.get(Login, id), "revoked", expires=tx.now)
    return session


def token_hash(value: str) -> str:
    """A token is random and long, so a slow hash would add nothing."""
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()
