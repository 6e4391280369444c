"""Signing in to the console. Only hashes are stored, so no prompt or log can hold a link."""

import hashlib
import secrets
from datetime import datetime, timedelta

from agentd.core.channels import Outgoing
from agentd.core.errors import AgentdError, Unauthorized
from agentd.messaging import channels, routing
from agentd.messaging.rows import ChannelState, ChatMessage, Notification, Post
from agentd.messaging.sender import Sender
from agentd.messaging.sending.carrying import guarded
from agentd.runtime import Runtime
from agentd.secrets.queries import drop_expired_logins, open_session, unused_link
from agentd.secrets.rows import Login
from agentd.store.db import Db, Tx
from agentd.support.text import one_line

LINK_LIFE, SESSION_LIFE = timedelta(minutes=10), timedelta(days=30)


def address(runtime: Runtime) -> str:
    return (runtime.settings.public_url or runtime.url).rstrip("/")


def link(runtime: Runtime, tx: Tx) -> str:
    drop_expired_logins(tx)
    code = secrets.token_urlsafe(32)
    runtime.secrets.hide(code)  # in case the owner pastes or forwards it
    tx.add(Login(hash=_hashed(code), expires=tx.now + LINK_LIFE))
    return f"{address(runtime)}/console/login?code={code}"


def redeem(tx: Tx, code: str, browser: str, visitor: str = "") -> str:
    """Use a link up, and return the key of its session.

    `visitor` is a secret of one browser's. The key follows from it and the code, so that browser
    alone can ask again, as it does when a second tap cancels the first one's answer.
    """
    key = _hashed(f"{code} {visitor or secrets.token_urlsafe(32)}")
    if (begun := session(tx, key, tx.now)) and begun.expires + LINK_LIFE > tx.now + SESSION_LIFE:
        return key
    login = unused_link(tx, _hashed(code), tx.now)
    if not login:
        raise Unauthorized("that link has been used or has expired; get a new one")
    name = one_line(browser, 200)
    tx.set(login, "signed in", hash=_hashed(key), expires=tx.now + SESSION_LIFE, browser=name)
    return key


def session(db: Db, key: str, now: datetime) -> Login | None:
    return open_session(db, _hashed(key), now)


def command(runtime: Runtime, tx: Tx, _: str) -> str:
    """`/console`. Only a paired chat gets a link, since only there is the speaker known."""
    if not (channel := tx.get(ChatMessage, tx.cause or 0).channel):
        return "For a sign-in link, run `agentd console`, or say /console in a paired chat app."
    asked = tx.cause or 0
    runtime.worker(Sender).spawn(asked, _send(runtime, tx.get(ChannelState, channel), asked))
    return "The sign-in link comes in its own message. It works once, within 10 minutes."


async def _send(runtime: Runtime, channel: ChannelState, asked: int) -> None:
    """Past the outbox, which stores what it sends and may fall back to another channel."""
    to = channels.recipient(runtime.settings, channel)
    if not to or routing.is_guest(runtime.settings, channel.name):
        return
    async with runtime.store.write(asked) as tx:
        message = Outgoing(f"login-{asked}-{tx.now.timestamp():.0f}", link(runtime, tx))
    sent = await guarded(
        channels.connector(runtime.settings, channel).send(runtime.services(), to, message)
    )
    async with runtime.store.write(asked) as tx:
        if isinstance(sent, AgentdError):
            text = "The sign-in link could not be sent. Say /console again."
            tx.add(Notification(text=text, kind="reply", channel=channel.id))
            return
        # A reply to the link then quotes this stand-in, even after a restart.
        stand_in = tx.add(Notification(text="(a sign-in link)", kind="reply", state="delivered"))
        for reference in sent:
            tx.add(
                Post(
                    channel=channel.id, reference=reference, notification=stand_in.id, approval=None
                )
            )


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
