"""A Telegram bot, by long polling."""

import asyncio
import contextlib
import json
import re
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from agentd.core.channels import MAX_FILE, Channel, File, Outgoing, Received, Recipient
from agentd.core.errors import AgentdError, Invalid, Permanent, TooLarge, Transient
from agentd.core.fields import SecretRef
from agentd.core.messages import Button, Message
from agentd.core.services import Services
from agentd.support.markup.spans import Span, clipped, split, words
from agentd.support.text import one_line
from connectors.channels.parts import form, send_each
from connectors.channels.telegram.entities import bare, caption, fits, linkable, styled
from connectors.channels.telegram.updates import album_of, messages
from connectors.rows import Row, dig, number, read_json, required, rows, text

POLL, GRACE = 50, 15  # seconds
ALBUM_PAUSE, MOST_IN_ALBUM = 1.0, 10  # the seconds in which its next file is expected
_NO_PREVIEW = {"link_preview_options": {"is_disabled": True}}  # a preview would fetch the link
# No command in a message can be tapped, so the bot's menu has those that need no argument.
MENU = {
    "status": "What is being watched and done",
    "pause": "Start nothing new",
    "resume": "Go on again",
    "kill": "Stop everything now",
    "console": "A link to the console",
    "help": "All commands",
}
_FIXES = {
    401: "check the bot's token",
    403: "open the chat with the bot and press Start",
    404: "check the bot's token and `api_base`",
    409: "another program polls this bot or has set a webhook; give agentd a bot of its own",
}


class _Menu:
    offered = False

    async def close(self) -> None:
        pass


class Telegram(Channel):
    edits: ClassVar[bool] = True

    token: SecretRef = Field(description="the bot's, as a secret")
    owner: int | None = Field(None, gt=0, description="a user's number; pairing sets it too")
    api_base: str = Field(
        "https://api.telegram.org",
        pattern=r"^https?://[^\s/]\S*$",
        description="the Bot API server",
    )

    async def send(self, services: Services, to: Recipient, message: Outgoing) -> Sequence[str]:
        bot = await self._bot(services)
        shown = message.message

        async def post(method: str, **fields: Any) -> str:
            if shown.priority == "low":
                fields["disable_notification"] = True
            sent = await self._call(services, method, chat_id=to.owner, **fields)
            return f"{bot}:{required(sent, 'message_id')}"

        async def say(piece: list[Span], **keyboard: Any) -> str:
            write = partial(post, "sendMessage", **_NO_PREVIEW)
            with contextlib.suppress(Invalid):  # for a link that it dislikes, say
                return await write(**styled(piece), **keyboard)
            *firsts, last = split(bare(piece), fits)
            for first in firsts:
                await write(text=words(first))
            return await write(text=words(last), **keyboard)

        sends = [partial(say, piece) for piece in split(linkable(shown.spans), fits)]
        if sends and shown.buttons:
            sends[-1] = partial(sends[-1], reply_markup=_keyboard(shown.buttons))
        if message.file:
            beneath = {} if shown.buttons else caption(linkable(shown.spans))
            upload = partial(post, "sendDocument", file=message.file, **beneath)
            sends = [upload] if beneath else [upload, *sends]
        return await send_each(services, (bot, to.owner), message.key, sends)

    async def receive(
        self, services: Services, to: Recipient | None, cursor: Row | None
    ) -> Received:
        bot = await self._bot(services)
        if to and not self.guest:
            await self._offer_menu(services, bot, to)
        poll = partial(self._updates, services, (cursor or {}).get(bot, 0))
        updates = await poll(POLL)
        for _ in range(MOST_IN_ALBUM if updates and album_of(updates[-1]) else 0):
            await asyncio.sleep(ALBUM_PAUSE)
            before, updates = updates, await poll(0)
            if updates == before:
                break
        for update in updates:
            if to and text(update, "callback_query.from.id") == to.owner:
                id = text(update, "callback_query.id")
                with contextlib.suppress(AgentdError):  # this only stops the button's spinner
                    await self._call(services, "answerCallbackQuery", 3, callback_query_id=id)
        # An offset is forgotten once it is confirmed: after a quiet week, ids start anywhere.
        onward = {bot: number(updates[-1], "update_id") + 1} if updates else {}
        return Received(messages(bot, updates), onward)

    async def download(self, services: Services, handle: str) -> File:
        id, _, name = handle.partition("/")
        path = required(await self._call(services, "getFile", file_id=id), "file_path")
        url = f"{self.api_base.rstrip('/')}/file/bot{await self._token(services)}/{path}"
        response = await services.http.request(url, limit=MAX_FILE, timeout=120, follow=False)
        if response.status == 404:
            raise Permanent("the server has no such file; a self-hosted Bot API server serves none")
        if response.status != 200:
            raise Transient(f"Telegram answered {response.status}")
        return File(name or path.rpartition("/")[2], response.body)

    async def edit(self, services: Services, to: Recipient, id: str, message: Message) -> None:
        bot, _, message_id = id.partition(":")
        if bot != await self._bot(services):
            return
        fields: Row = {"chat_id": to.owner, "message_id": int(message_id), **_NO_PREVIEW}
        if message.buttons:
            fields["reply_markup"] = _keyboard(message.buttons)
        replace = partial(self._call, services, "editMessageText", **fields)
        shown = clipped(linkable(message.spans), fits)
        for content in (styled(shown), {"text": words(clipped(bare(shown), fits))}):
            try:
                await replace(**content)
                return
            except Invalid as refusal:
                if "message is not modified" in str(refusal):
                    return
                if "entities" not in content:
                    raise

    async def _updates(self, services: Services, offset: int, wait: int) -> list[Row]:
        """The same offset brings the same updates again, with any that came since."""
        listed = await self._call(
            services,
            "getUpdates",
            wait + GRACE,
            offset=offset,
            timeout=wait,
            allowed_updates=["message", "callback_query"],
        )
        if not isinstance(listed, list):
            raise Transient("Telegram sent no list of updates; check `api_base`")
        return [update for update in rows(listed) if number(update, "update_id")]

    async def _offer_menu(self, services: Services, bot: str, to: Recipient) -> None:
        """Once for each start. Commands can be typed without it, so it may fail."""
        menu = services.connections.get((_Menu, bot, to.owner), _Menu)
        if not menu.offered:
            commands = [{"command": name, "description": use} for name, use in MENU.items()]
            scope = {"type": "chat", "chat_id": to.owner}
            with contextlib.suppress(AgentdError):
                await self._call(services, "setMyCommands", 3, commands=commands, scope=scope)
                menu.offered = True

    async def check(self, services: Services) -> None:
        await self._call(services, "getMe")

    async def _token(self, services: Services) -> str:
        token = (await services.secret(self.token)).strip()
        if not re.fullmatch(r"\d+:[\w-]+", token, re.ASCII):
            raise Permanent(f"{self.token} is not a bot's token; copy all of it from @BotFather")
        return token

    async def _bot(self, services: Services) -> str:
        """Its public number. Ids carry it, since those of another bot mean other messages."""
        return (await self._token(services)).partition(":")[0]

    async def _call(
        self,
        services: Services,
        method: str,
        deadline: float = 30,
        file: File | None = None,
        **fields: Any,
    ) -> Any:
        token = await self._token(services)
        kind, body = "application/json", json.dumps(fields).encode()
        if file:
            kind, body = form(fields, "document", file)
        response = await services.http.request(
            f"{self.api_base.rstrip('/')}/bot{token}/{method}",
            method="POST",
            headers={"Content-Type": kind},
            body=body,
            timeout=120 if file else deadline,
        )
        try:
            answer = read_json(response.body)
        except Invalid:
            answer = None
        if dig(answer, "ok"):
            return dig(answer, "result")
        said = text(answer, "description") or "not in the Bot API's format"
        said = one_line(said.replace(token, "…"))
        problem = f"Telegram answered {response.status} ({said})"
        if fix := _FIXES.get(response.status):
            raise Permanent(f"{problem}; {fix}")
        if response.status == 413 or "too big" in said:
            raise TooLarge(problem)
        if "chat not found" in said:
            raise Permanent(f"{problem}; check `owner`, then {_FIXES[403]}")
        if response.status == 400:
            raise Invalid(problem)
        wait = min(number(answer, "parameters.retry_after"), 86_400)
        raise Transient(problem, timedelta(seconds=wait))


def _keyboard(buttons: Sequence[Button]) -> Row:
    """Two in a row, so that a phone cuts no label."""
    keys = [{"text": label, "callback_data": word} for label, word in buttons]
    return {"inline_keyboard": [keys[at : at + 2] for at in range(0, len(keys), 2)]}
