"""Telegram's Bot API for one bot. Leaving it asserts that no request broke the rules."""

import asyncio
import contextlib
import itertools

from aiohttp import web

SECRET = "AAE-made_up_for_tests_0123456789abcd"
_FIELDS = {
    "getUpdates": {"offset", "limit", "timeout", "allowed_updates"},
    "sendMessage": {"chat_id", "text", "link_preview_options", "reply_markup"},
    "editMessageText": {"chat_id", "message_id", "text", "link_preview_options"},
    "sendDocument": {"chat_id", "document"},
    "answerCallbackQuery": {"callback_query_id", "text"},
    "getFile": {"file_id"},
}


class Refusal(Exception):
    """A status, a description and perhaps `retry_after`."""


class BotApi:
    def __init__(self, bot=7001):
        self.token = f"{bot}:{SECRET}"
        self.queue, self.history, self.sent, self.files = [], [], [], {}
        self.calls, self.faults, self.unanswered = [], [], set()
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

    def _check(self, text, link_preview_options):
        self._require(text.strip(), "message text is empty")
        self._require(len(text.encode("utf-16-le")) <= 2 * 4096, "message is too long")
        self._require(link_preview_options == {"is_disabled": True}, "link previews are on")

    def _add(self, chat_id, **fields):
        chat = {"id": int(chat_id), "type": "private"}
        self.sent.append({"message_id": next(self.ids), "date": 1, "chat": chat, **fields})
        return self.sent[-1]

    async def _sendmessage(self, chat_id, text, link_preview_options=None, reply_markup=None):
        self._check(text, link_preview_options)
        for button in itertools.chain(*(reply_markup or {}).get("inline_keyboard", [])):
            self._require(0 < len(button["callback_data"].encode()) <= 64, "BUTTON_DATA_INVALID")
        return self._add(chat_id, text=text.strip(), reply_markup=reply_markup)

    async def _editmessagetext(self, chat_id, message_id, text, link_preview_options=None):
        self._check(text, link_preview_options)
        for message in self.sent:
            if (message["chat"]["id"], message["message_id"]) == (int(chat_id), message_id):
                message.update(text=text, reply_markup=None)
                return message
        raise Refusal(400, "Bad Request: message to edit not found")

    async def _senddocument(self, chat_id, document):
        with document.file as file:
            if not (content := file.read()):
                raise Refusal(400, "Bad Request: file must be non-empty")
        self.files[id := f"file{next(self.ids)}"] = content
        return self._add(chat_id, document={"file_id": id, "file_name": document.filename})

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
        return web.Response(body=self.files[request.match_info["id"]])
