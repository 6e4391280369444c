"""What Telegram adds to idle memory while the console stays unopened."""

import asyncio
from statistics import median

from bench.processes import resident_mib
from bench.rows import Row, require
from tests.channels.adapters.telegram import App
from tests.channels.helpers import sees, table
from tests.support.daemon import Process
from tests.support.model import ScriptedModel, say

ROUNDS, REST = 3, 60


async def measure(folder):
    runs = (idle(folder / f"{n}", phone=n < ROUNDS) for n in range(2 * ROUNDS))
    mib = await asyncio.gather(*runs)
    figure, baseline = median(mib[:ROUNDS]), median(mib[ROUNDS:])
    yield Row("Idle memory with Telegram", figure, "MiB", baseline, at_most=1.05)


async def idle(folder, phone):
    folder.mkdir()
    async with ScriptedModel() as model, App(folder) as app:
        settings = {"channels": {"phone": table(app)}} if phone else {}
        async with Process(folder / "home", models={"main": model.settings()}, **settings) as agent:
            model.script(say("Hello."))
            if phone:
                await app.say("hi")
                await sees(app, "Hello.")
            else:
                require(await agent.chat("hi") == "Hello.", "the chat turn failed")
            await asyncio.sleep(REST)
            return resident_mib(agent.process.pid)
