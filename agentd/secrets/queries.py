"""The queries for pins, tokens and the console's logins."""

from datetime import datetime

from agentd.secrets.rows import Login, Pin, Token
from agentd.store.db import Db, Due, Span, Tx

LINK_EXPIRIES = Due(Login, "expires", "browser IS NULL")


def pin_for(db: Db, secret: str, origin: str) -> Pin | None:
    return db.find(Pin, "secret = ? AND origin = ? ORDER BY id DESC", secret, origin)


def token_named(db: Db, name: str) -> Token | None:
    return db.find(Token, "name = ?", name)


def token_with_hash(db: Db, hashed: str) -> Token | None:
    return db.find(Token, "hash = ?", hashed)


def unused_link(db: Db, hashed: str, now: datetime) -> Login | None:
    return db.find(Login, "hash = ? AND browser IS NULL AND expires > ?", hashed, now)


def open_session(db: Db, hashed: str, now: datetime) -> Login | None:
    return db.find(Login, "hash = ? AND browser IS NOT NULL AND expires > ?", hashed, now)


def sessions_page(db: Db, span: Span, now: datetime) -> list[Login]:
    return db.page(Login, span, ("browser NOTNULL AND expires > ?", now))


def drop_expired_logins(tx: Tx) -> None:
    tx.sql("DELETE FROM login WHERE expires <= ?", tx.now)
