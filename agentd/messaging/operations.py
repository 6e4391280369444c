"""The operations on the conversation, notifications and channels, and the answer to "why?"."""

from base64 import b64decode
from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from agentd.core.channels import MAX_FILE, File
from agentd.core.errors import Invalid, TooLarge
from agentd.core.fields import Strict
from agentd.core.settings import Settings
from agentd.messaging import channels, chat, login, views
from agentd.messaging.hearing.files import MOST_FILES
from agentd.messaging.queries import search_notifications
from agentd.messaging.rows import ChannelState, ChatMessage, Notification
from agentd.models import router
from agentd.models.operations import AmountView, BillView, amount, parts
from agentd.operation import operation
from agentd.runtime import Runtime
from agentd.shapes import Json, Page, TypedDict, copied
from agentd.store.db import Db, Tx


class Upload(Strict):
    name: str = Field(min_length=1, max_length=255)
    content: str = Field(description="in base64")

    def file(self) -> File:
        try:
            return File(self.name, b64decode("".join(self.content.split()), validate=True))
        except ValueError:
            raise Invalid(f"files: send the content of {self.name!r} in base64") from None


class Said(Strict):
    text: str = Field("", max_length=50_000, description="needed unless there are files")
    files: list[Upload] = Field([], max_length=MOST_FILES, description="20 MiB in all")

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not (self.text.strip() or self.files):
            raise ValueError("text: write something, or send a file")
        return self

    def decoded(self) -> list[File]:
        files = [upload.file() for upload in self.files]
        if sum(len(file.content) for file in files) > MAX_FILE:
            raise TooLarge(f"the files are larger than {MAX_FILE >> 20} MiB in all; send less")
        return files


class NotificationQuery(Page):
    only: Literal["alerts", "unread", "open"] | None = Field(
        None, description="`alerts` leaves out replies, requests and reminders; so do the others"
    )
    search: str = Field("", max_length=200, description="words that it must hold")
    read_since: datetime | None = Field(None, description="those read since then count as unread")


class PairingView(TypedDict):
    code: str
    expires: datetime | None


class SignInView(TypedDict):
    url: str
    expires: datetime


class CauseView(TypedDict):
    id: int
    time: datetime
    kind: str
    text: str
    cost: AmountView | None


class WhyView(TypedDict):
    id: int
    kind: str
    chain: list[CauseView]
    outcome: str | None
    cost: BillView


@operation("POST", "/chat", "Talk to the agent; answers when the turn ends or parks", views.reply)
async def say(runtime: Runtime, given: Said) -> ChatMessage:
    return await chat.converse(runtime, given.text, lambda _: None, files=given.decoded())


@operation(
    "POST",
    "/chat/warm",
    "Start the model's worker ahead of a turn",
    not_in_console="it is for programs: it only saves the next turn some time",
)
async def warm(runtime: Runtime) -> Json:
    """A chat has opened, so the model's worker starts while the owner types."""
    await router.warm(runtime)
    return {}


@operation("GET", "/messages", "List the conversation", views.message)
def list_messages(db: Db, given: Page) -> list[ChatMessage]:
    return db.newest(ChatMessage, given.span)


@operation("GET", "/notifications", "List what the agent has told the owner", views.notification)
async def list_notifications(db: Db, given: NotificationQuery) -> list[Notification]:
    return await search_notifications(db, given.span, given.search, given.only, given.read_since)


@operation("GET", "/channels", "List channels and their health", views.channel)
def list_channels(db: Db, settings: Settings) -> list[ChannelState]:
    return list(channels.configured(db, settings))


@operation("POST", "/channels/{name}/pair", "Make a pairing code")
def pair(tx: Tx, settings: Settings, name: str) -> PairingView:
    """Whoever sends the code on that channel in time becomes its owner."""
    code = channels.invite(tx, settings, channel := channels.named(tx, settings, name))
    return {"code": code, "expires": channel.code_expires}


@operation("POST", "/channels/{name}/unpair", "Forget a channel's owner", views.channel)
def unpair(tx: Tx, settings: Settings, name: str) -> ChannelState:
    tx.set(channel := channels.named(tx, settings, name), "unpaired", owner="", code="")
    return channel


@operation("POST", "/channels/{name}/test", "Send a test message", views.channel)
def send_test(tx: Tx, settings: Settings, name: str) -> ChannelState:
    channels.test(tx, settings, channel := channels.named(tx, settings, name))
    return channel


@operation(
    "POST",
    "/console/links",
    "Make a one-time sign-in link for the console",
    status=201,
    not_in_console="a link would outlive the browser's session",
)
def create_link(runtime: Runtime, tx: Tx) -> SignInView:
    """Whoever opens the link in time is signed in as the owner."""
    return {"url": login.link(runtime, tx), "expires": tx.now + login.LINK_LIFE}


@operation("GET", "/why/{id}", "The causes of an event, action, approval or notification")
def get_why(db: Db, settings: Settings, id: int) -> WhyView:
    from agentd.messaging import explain

    found = explain.why(db, settings, id)
    return {
        "id": found.subject.id,
        "kind": found.subject.kind,
        "chain": [
            {**copied(CauseView, link), "cost": amount(link.cost) if link.cost else None}
            for link in found.chain
        ],
        "outcome": found.outcome,
        "cost": parts(found.bill),
    }
