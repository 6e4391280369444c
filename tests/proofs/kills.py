"""A real daemon is killed, frozen and has its clock set while it works. The receivers count.

python -m tests.proofs.kills ROUNDS SEED
"""

import asyncio
import itertools
import math
import random
import re
import signal
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.channels.adapters.telegram import App
from tests.channels.helpers import table
from tests.support.daemon import Process
from tests.support.dovecot import PASSWORD
from tests.support.model import ScriptedModel, say
from tests.support.smtp import SmtpServer
from tests.support.waiting import until
from tests.support.web import Site, rss

TITLE = re.compile(r"\b(?:alert|call|mail|entry|chat|reminder)-\d+")
FAKETIME = "faketime/libfaketimeMT.so.1"
AT_ONCE = {"batch": "0s", "wakes": "1000/m"}
TOLD = {"urgent": True, "say": "{% for event in events %}{{ event.title }} {% endfor %}"}
BLOWS = ("kill", "freeze", "kill_as_it_calls", "freeze_and_kill", "kill_twice")
if sys.platform == "linux":  # where libfaketime can give one process a clock of its own
    BLOWS += ("set_the_clock",)


@asynccontextmanager
async def trial(root, seed):
    with SmtpServer() as smtp:
        async with Site() as site, App(root) as phone, ScriptedModel() as model:
            made = Trial(root, seed, smtp, site, phone, model)
            async with made.agent:
                await made.set_up()
                yield made


class Trial:
    def __init__(self, root, seed, smtp, site, phone, model):
        self.chance, self.numbers, self.counts = random.Random(seed), itertools.count(), Counter()
        self.smtp, self.site, self.phone = smtp, site, phone
        self.sent, self.entries, self.hooks = set(), ["Old"], {}
        self.is_busy, self.is_armed, self.offset = True, False, root / "offset"
        model.respond = lambda request: say(f"About {TITLE.findall(request.text)[-1]}")
        account = {"address": "me@example.org", "smtp": smtp.url, "password": "env:MAIL_PASSWORD"}
        self.agent = Process(
            root / "home",
            models={"main": model.settings()},
            mail={"work": account},
            channels={"phone": table(phone)},
            budget={"daily_tokens": 10**9},
        )
        self.agent.env |= {"MAIL_PASSWORD": PASSWORD, **self._own_clock()}

    def _own_clock(self):
        if "set_the_clock" not in BLOWS:
            return {}
        found = [
            file for lib in ("lib*", "lib/*") for file in Path("/usr").glob(f"{lib}/{FAKETIME}")
        ]
        assert found, "libfaketime is missing; run tests/install-servers"
        self._set_offset("+0")
        return {
            "LD_PRELOAD": str(found[0]),
            "FAKETIME_TIMESTAMP_FILE": str(self.offset),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def _set_offset(self, text):
        (draft := self.offset.with_suffix(".new")).write_text(f"{text}\n")
        draft.replace(self.offset)

    async def set_up(self):
        title, pager = "{{ event.title }}", self.site.handle("/pager", self._paged)
        call = {"url": pager, "method": "POST", "body": title}
        mail = {"to": ["desk@example.org"], "subject": title, "body": "Hello."}
        for name, fields in {
            "alert": TOLD,
            "call": {"then": "record", "do": [{"tool": "http_request", "arguments": call}]},
            "mail": {"then": "record", "do": [{"tool": "send_email", "arguments": mail}]},
        }.items():
            made = await self.agent.post("/loops", name=name, kind="webhook", **AT_ONCE, **fields)
            self.hooks[name] = made["url"]
        feed = {"kind": "feed", "source": self.site.serve("/feed", rss("Old")), "every": "1s"}
        await self.agent.post("/loops", name="entry", **feed, **AT_ONCE, **TOLD)

    async def run(self, blows):
        async with asyncio.TaskGroup() as senders:
            for name in self.hooks:
                senders.create_task(self._keep_sending(name))
            for blow in blows:
                enough = len(self.sent) + self.chance.randint(10, 25)
                await self._prompt()
                await until(lambda enough=enough: len(self.sent) >= enough, 120)
                await asyncio.sleep(self.chance.uniform(0, 0.2))  # to any instruction
                await getattr(self, blow)()
                self.counts[blow] += 1
            self.is_busy = False

    # The outside

    def _title(self, kind):
        self.sent.add(title := f"{kind}-{next(self.numbers)}")
        return title

    async def _keep_sending(self, name):
        while self.is_busy:
            await until(partial(self._is_acknowledged, name, self._title(name)), 120)
            await asyncio.sleep(self.chance.uniform(0, 0.2))

    async def _is_acknowledged(self, name, title):
        """Its patience is shorter than a long freeze, so a thawed daemon finds repeats waiting."""
        given = {"json": {"title": title}, "headers": {"Idempotency-Key": title}}
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(2):
                status = (await self.agent.send(self.hooks[name], **given)).status
            assert status < 300 or status in (429, 503), status
            return status < 300
        await asyncio.sleep(0.1)
        return False

    async def _prompt(self):
        self.entries.append(self._title("entry"))
        self.site.serve("/feed", rss(*self.entries[::-1]))
        await self.phone.say(self._title("chat"))
        name = self._title("reminder")
        await self.agent.post("/loops", name=name, kind="schedule", source="in 2s", urgent=True)

    async def _paged(self, _):
        if self.is_armed:
            self.is_armed = False
            self.agent.process.kill()
        return web.Response()

    # The blows

    async def kill(self):
        await self.agent.kill()
        self.counts["death"] += 1
        await self.agent.start()

    async def kill_as_it_calls(self):
        """The receiver has the call, and the daemon never hears so."""
        self.is_armed = True
        await until(lambda: self.agent.process.returncode is not None, 120)
        await self.kill()

    async def kill_twice(self):
        """The second time, it is still taking up what the first left."""
        await self.kill()
        await asyncio.sleep(self.chance.uniform(0, 0.1))
        await self.kill()

    async def freeze(self):
        await self._frozen()
        self.agent.process.send_signal(signal.SIGCONT)

    async def freeze_and_kill(self):
        await self._frozen()
        await self.kill()

    async def _frozen(self):
        self.agent.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self.chance.uniform(0.5, 3))

    async def set_the_clock(self):
        """Back an hour until the feed has been checked five times, and then right again."""
        self._set_offset("-1h")
        checks = len(self._requests("/feed"))
        await until(lambda: len(self._requests("/feed")) >= checks + 5, 120)
        self._set_offset("+0")

    # The count

    def _requests(self, path):
        return [request for request in self.site.requests if request.path == path]

    def effects(self):
        calls = [request.body.decode() for request in self._requests("/pager")]
        return Counter(calls + [mail.message["Subject"] for mail in self.smtp.received])

    async def messages(self):
        """Each text on the phone that names something that was sent."""
        return [shown.text for shown in await self.phone.shown() if TITLE.search(shown.text)]

    async def has_arrived(self, title):
        return title in self.effects()

    async def finish(self):
        """The owner settles what is unknown by asking the receiver, until all has come."""

        async def missing():
            for action in await self.agent.items("/actions?state=unknown"):
                title = TITLE.search(str(action["arguments"]))[0]
                outcome = "done" if await self.has_arrived(title) else "retry"
                await self.agent.post(f"/actions/{action['id']}/settle", outcome=outcome)
                self.counts["unknown outcome"] += 1
            told = {t for t in TITLE.findall(" ".join(await self.messages())) if not _acts(t)}
            return self.sent - told - self.effects().keys()

        async def has_ended():
            await asyncio.sleep(0.2)  # asking costs the daemon time
            lost = await missing()
            states = {action["state"] for action in await self.agent.items("/actions")}
            is_busy = states & {"intended", "started", "unknown"}
            assert time.monotonic() < deadline, f"never arrived: {sorted(lost)}; actions: {states}"
            return not (lost or is_busy)

        deadline = time.monotonic() + 300
        await until(has_ended, math.inf)

    async def check(self):
        twice = [title for title, count in self.effects().items() if count > 1]
        assert not twice, f"arrived twice: {twice}"
        stored = Counter(event["title"] for event in await self.agent.items("/events"))
        assert stored == Counter(title for title in self.sent if not title.startswith("chat"))
        # Telegram takes no key against repeats, so the one message under way may come twice.
        told = [[t for t in TITLE.findall(m) if not _acts(t)] for m in await self.messages()]
        heard, repeats = set(), 0
        for titles in told:
            repeats += not heard.isdisjoint(titles)
            heard.update(titles)
        assert repeats <= self.counts["death"], f"{repeats} messages came again"
        await self.agent.kill()
        assert "Traceback" not in self.agent.output, self.agent.output
        with closing(sqlite3.connect(self.agent.home.database)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert not db.execute("PRAGMA foreign_key_check").fetchall()
            said = db.execute("SELECT text FROM message WHERE role = 'owner'").fetchall()
        assert sorted(said) == sorted((t,) for t in self.sent if t.startswith("chat"))
        self.counts["repeated message"] = repeats
        self.counts.update(title.partition("-")[0] for title in self.sent)


def _acts(title):
    return title.startswith(("call", "mail"))


async def main(rounds, seed):
    with tempfile.TemporaryDirectory() as folder:
        async with trial(Path(folder), seed) as made:
            await made.run(made.chance.choices(BLOWS, k=rounds))
            await made.finish()
            await made.check()
    print(f"Nothing was lost or done twice in {rounds} rounds.")
    print(", ".join(f"{what}: {count:,}" for what, count in sorted(made.counts.items())))


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
