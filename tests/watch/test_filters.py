from tests.support.web import rss


async def test_a_mistake_is_pointed_at(agent):
    mistakes = {
        'event.titel == "x"': 'event.titel == "x"\n | .....^',
        'event.title = "x"': "\n | ............^",
        "event.title > 3": "no matching overload",
        "event.title": "true or false",
        'event.title.matches("(")': "regular expression",
        """'"'.replace("", event.text) == ''""": "undeclared reference to 'replace'",
        '[event.text].join("") == ""': "undeclared reference to 'join'",
        '"%s".format([event.text]) == ""': "undeclared reference to 'format'",
        'true // "': "no comment",
        "[event.text]" + ".map(t, t + t)" * 7 + " == []": "at most 6",
        "(" * 900 + "true" + ")" * 900: "when:",
    }
    for when, hint in mistakes.items():
        loop = {"name": "in", "kind": "webhook", "when": when}
        status, answer = await agent.request("POST", "/loops", loop)
        assert status == 400
        assert hint in answer["error"]["message"]


async def test_each_event_keeps_its_verdict(agent, hook):
    send = await hook(when="event.data.size > 2")
    await send("Large", size=2.5, id=10**30)
    await send("Small", size=1)
    await send("Neither")
    large, small, neither = await agent.items("/events")
    assert [e["state"] for e in (large, small, neither)] == ["pending", "filtered", "filtered"]
    assert small["reason"] == "the filter is false: event.data.size > 2"
    assert "no verdict" in neither["reason"]


async def test_an_event_that_the_filter_cannot_finish_is_still_stored(agent, hook):
    send = await hook(when="event.data.xs.exists(x, x == 1)")
    assert await send("Long", xs=[0] * 50_000) == 202
    [event] = await agent.items("/events")
    assert "no verdict" in event["reason"]


async def test_a_preview_gives_verdicts_and_saves_nothing(agent, site):
    source, before = site.serve("/news", rss("A", "B", "C")), await agent.items("/journal")
    loop = {"name": "n", "kind": "feed", "source": source, "when": 'event.title == "B"'}
    events = (await agent.post("/preview", **loop, limit=2))["items"]
    assert [(e["title"], e["state"]) for e in events] == [("A", "filtered"), ("B", "pending")]
    assert await agent.items("/journal") == before


async def test_texts_can_be_folded_trimmed_and_split(agent, hook):
    when = 'event.title.lowerAscii().split(",").exists(part, part.trim().upperAscii() == "SIGNÉD")'
    send = await hook(when=when)
    for title in ("Re:, SignÉd ", "Re: SignÉd"):
        await send(title)
    assert [event["state"] for event in await agent.items("/events")] == ["pending", "filtered"]


async def test_half_a_character_in_the_data_does_not_hide_an_event(agent, hook):
    send = await hook(when="event.data.size > 2")
    await send("Large", size=3, teaser="Cut in an emoji \ud83d")
    assert [event["state"] for event in await agent.items("/events")] == ["pending"]
