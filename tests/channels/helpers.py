"""An owner with a phone."""

from tests.support.waiting import until


def table(app):
    return app.settings() | ({"owner": app.owner} if app.listens else {})


async def sees(app, text):
    """Wait for a message that holds `text`, and return the last such."""

    async def found():
        return [shown for shown in await app.shown() if text in shown.text]

    return (await until(found))[-1]


async def count(app, text):
    return sum(text in shown.text for shown in await app.shown())


async def caught_up(app):
    """Messages are taken in order, so the answer to a last one shows that all were."""
    before = await count(app, "Commands:")
    await app.say("/help")

    async def answered():
        return await count(app, "Commands:") > before

    await until(answered)


async def connect(agent, app, **others):
    await agent.restart(channels={"phone": table(app), **others})
    if app.listens:
        await caught_up(app)


async def health(agent):
    return (await agent.get("/channels"))["items"][0]


async def becomes(agent, state, step=None):
    async def reached():
        if step:
            await agent.advance(step)
        return (await health(agent))["state"] == state

    await until(reached)


async def said(agent):
    return [m["text"] for m in await agent.items("/messages") if m["role"] == "owner"]
