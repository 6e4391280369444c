"""Telegram's Bot API for one bot. Leaving it asserts that no request broke the rules."""

import asyncio
import contextlib
import itertools
import json
import re

from aiohttp import web

SECRET = "AAE-made_up_for_tests_0123456789abcd"
_CONTENT = {"entities", "link_preview_options", "reply_markup"}
_STYLES = {"bold", "italic", "strikethrough"}
_TYPES = {*_STYLES, "code", "pre", "text_link", "blockquote"}
_FOUND = re.compile(r"(?<![\w/<>])/[A-Za-z0-9_]{1,64}(?![\w/<>])|(?<!\w)@[A-Za-z0-9_]{4,32}\b")
_FIELDS = {
    "getUpdates": {"offset", "limit", "timeout", "allowed_updates"},
    "sendMessage": {"chat_id", "text", *_CONTENT, "disable_notification"},
    "editMessageText": {"chat_id", "message_id", "text", *_CONTENT},
    "sendDocument": {"chat_id", "document", "caption", "caption_entities", "disable_notification"},
    "setMyCommands": {"commands", "scope"},
    "answerCallbackQuery": {"callback_query_id", "text"},
    "getFile": {"file_id"},
}


def covered(text, entity):
    """Raises if an end lies inside a character."""
    start, end = _bounds(entity)
    return text.encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le")


def written(message):
    if "caption" in message:
        return message["caption"], message["caption_entities"]
    return message.get("text", ""), message.get("entities", [])


def tappable(message):
    """The commands and mentions that Telegram finds by itself: all but those in code or a link."""
    text, entities = written(message)
    taken = [_bounds(e) for e in entities if e["type"] in ("code", "pre", "text_link")]
    found = ((m[0], _units(text[: m.start()])) for m in _FOUND.finditer(text))
    return tuple(word for word, at in found if not any(a <= at < b for a, b in taken))


def _bounds(entity):
    return entity["offset"], entity["offset"] + entity["length"]


def _units(text):
    return len(text.encode("utf-16-le")) // 2


class Refusal(Exception):
    """A status, a description and perhaps `retry_after`."""


class BotApi:
    def __init__(self, bot=7001):
        self.token = f"{bot}:{SECRET}"
        self.queue, self.history, self.sent, self.files = [], [], [], {}
        self.calls, self.faults, self.unanswered = [], [], set()
        self.menus, self.file_failures = {}, []  # the statuses of the next downloads
        self.down = self.hanging = self.hasty = False
        self.refuse = lambda method: None  # may return a Refusal
        self.update_ids, self.ids = itertools.count(5000), itertools.count(1)
        self._news, self._allowed = asyncio.Event(), []

    async def __aenter__(self):
        app = web.Application(client_max_size=50 * 2**20)
        app.router.add_post("/bot{token}/{method}", self._serve)
        app.router.add_get("/file/bot{token}/documents/{id}", self._file)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        assert not self.faults, self.faults

    def push(self, **update):
        self.queue.append(update := {"update_id": next(self.update_ids), **update})
        self.history.append(update)
        self._news.set()

    async def _serve(self, request):
        method = request.match_info["method"]
        self.calls.append(method)
        if self.down:  # a proxy's page, which repeats the address
            return web.Response(status=502, text=f"<h1>Bad Gateway</h1>{request.path}")
        try:
            if request.match_info["token"] != self.token:
                raise Refusal(401, "Unauthorized")
            if refusal := self.refuse(method):
                raise refusal
            is_json = request.content_type == "application/json"
            body = await request.json() if is_json else dict(await request.post())
            self._require(set(body) <= _FIELDS.get(method, set()), f"fields of {method}: {body}")
            result = await getattr(self, f"_{method.lower()}")(**body)
            return web.json_response({"ok": True, "result": result})
        except Refusal as refusal:
            status, description, *wait = refusal.args
            more = {"parameters": {"retry_after": wait[0]}} if wait else {}
            answer = {"ok": False, "error_code": status, "description": description, **more}
            return web.json_response(answer, status=status)

    def _require(self, condition, description):
        if not condition:
            self.faults.append(description)
            raise Refusal(400, f"Bad Request: {description}")

    async def _getme(self):
        return {"id": int(self.token.partition(":")[0]), "is_bot": True, "first_name": "agentd"}

    async def _getupdates(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        self._allowed = self._allowed if allowed_updates is None else allowed_updates
        self.queue = [u for u in self.queue if u["update_id"] >= offset or u.get("again")]
        if not self.queue and not self.hasty:
            self._news.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), min(timeout, 50))
        if self.hanging:
            await asyncio.Future()
        for update in self.queue:
            update.pop("again", None)
        return [u for u in self.queue if not self._allowed or set(u) & set(self._allowed)][:limit]

    def _content(self, text, entities=(), link_preview_options=None, reply_markup=None):
        self._require(text.strip(), "message text is empty")
        self._require(_units(text) <= 4096, "message is too long")
        self._require(link_preview_options == {"is_disabled": True}, "link previews are on")
        self._require(len(entities) <= 100, "entities would be ignored")
        for entity in entities:
            self._check_entity(text, entity)
        for one, other in itertools.combinations(entities, 2):
            self._check_nesting(one, other)
        for button in itertools.chain(*(reply_markup or {}).get("inline_keyboard", [])):
            self._require(button["text"], "text buttons are unallowed")
            self._require(0 < len(button["callback_data"].encode()) <= 64, "BUTTON_DATA_INVALID")
        return {"text": text, "entities": list(entities), "reply_markup": reply_markup}

    def _check_entity(self, text, entity):
        start, end = _bounds(entity)
        self._require(entity["type"] in _TYPES, "unsupported type of entity")
        self._require(0 <= start < end <= _units(text), "entity ends after the end of the text")
        try:
            covered(text, entity)
        except UnicodeError:
            self._require(False, "entity begins or ends in the middle of a UTF-16 symbol")
        self._require(("url" in entity) == (entity["type"] == "text_link"), "entity's url")
        if "url" in entity and not re.match(r"https?://[\w-]+\.[\w.-]+", entity["url"]):
            raise Refusal(400, f"Bad Request: entity URL '{entity['url']}' is invalid")

    def _check_nesting(self, one, other):
        (a, b), (c, d), types = _bounds(one), _bounds(other), {one["type"], other["type"]}
        if a < d and c < b:
            self._require((a <= c and d <= b) or (c <= a and b <= d), "entities cross")
            may_nest = types & _STYLES and not types & {"code", "pre"}
            self._require(len(types) == 2 and (may_nest or "blockquote" in types), "entities nest")

    def _add(self, chat_id, **fields):
        chat = {"id": int(chat_id), "type": "private"}
        self.sent.append({"message_id": next(self.ids), "date": 1, "chat": chat, **fields})
        return self.sent[-1]

    async def _sendmessage(self, chat_id, disable_notification=False, **content):
        return self._add(chat_id, silent=disable_notification, **self._content(**content))

    async def _editmessagetext(self, chat_id, message_id, **content):
        content = self._content(**content)
        for message in self.sent:
            if (message["chat"]["id"], message["message_id"]) == (int(chat_id), message_id):
                if "text" not in message:
                    raise Refusal(400, "Bad Request: there is no text in the message to edit")
                if message | content == message:
                    raise Refusal(400, "Bad Request: message is not modified")
                message.update(content)
                return message
        raise Refusal(400, "Bad Request: message to edit not found")

    async def _setmycommands(self, commands, scope):
        self._require(scope["type"] == "chat", "the menu is offered to strangers")
        for command in commands:
            self._require(re.fullmatch(r"[a-z0-9_]{1,32}", command["command"]), "COMMAND_INVALID")
            self._require(0 < len(command["description"]) <= 256, "DESCRIPTION_INVALID")
        self.menus[int(scope["chat_id"])] = [command["command"] for command in commands]
        return True

    async def _senddocument(
        self, chat_id, document, disable_notification=False, caption="", caption_entities="[]"
    ):
        self._require(_units(caption) <= 1024, "message caption is too long")
        for entity in (entities := json.loads(caption_entities)):
            self._check_entity(caption, entity)
        with document.file as file:
            if not (content := file.read()):
                raise Refusal(400, "Bad Request: file must be non-empty")
        self.files[id := f"file{next(self.ids)}"] = content
        stored = {"file_id": id, "file_name": document.filename}
        return self._add(chat_id, document=stored, caption=caption, caption_entities=entities)

    async def _answercallbackquery(self, callback_query_id, text=""):
        if callback_query_id not in self.unanswered:
            raise Refusal(400, "Bad Request: query is too old or query ID is invalid")
        self.unanswered.remove(callback_query_id)
        return True

    async def _getfile(self, file_id):
        if len(self.files[file_id]) > 20 * 2**20:
            raise Refusal(400, "Bad Request: file is too big")
        return {"file_id": file_id, "file_path": f"documents/{file_id}"}

    async def _file(self, request):
        if request.match_info["token"] != self.token:
            raise web.HTTPNotFound
        if self.file_failures:
            return web.Response(status=self.file_failures.pop(0))
        return web.Response(body=self.files[request.match_info["id"]])
