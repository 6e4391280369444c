import re

import pytest

from agentd.watch.briefings import gathering, parts
from tests.support.model import call, fail, say
from tests.support.web import post, rss_of
from tests.watch.test_judge import ASK, judge


async def daily(agent):
    await agent.post("/loops", name="daily", kind="schedule", source="0 10 * * *", then="brief")


async def briefs(agent):
    return [text for text in await agent.told() if text.startswith("Briefing")]


async def test_an_event_that_is_judged_after_a_briefing_is_in_the_next(agent, model, hook):
    await daily(agent)
    model.respond = say("No verdict")
    await (await hook(then="record", ask=ASK))("a cat")
    await agent.advance("2h")
    model.respond = judge
    await agent.advance("2d")
    assert ["a cat" in text for text in await briefs(agent)] == [False, True, False]


@pytest.fixture
def feed(agent, site, watch):
    """A `record` Loop that has gathered these entries."""

    async def feed(name, *entries, **fields):
        await watch(name, then="record", every="30d", **fields)
        site.serve(f"/{name}", rss_of(*entries))
        await agent.post(f"/loops/{name}/poll")

    return feed


async def brief(agent, **fields):
    """The body of a briefing that is made and run now."""
    await agent.post("/loops", name="b", kind="schedule", source="in 9d", then="brief", **fields)
    await agent.post("/loops/b/fire")
    await agent.settle()
    return "".join(text.partition("\n\n")[2] for text in await briefs(agent))


async def many(feed, feeds, each):
    titles = [[f"Story {n}x{m}y" for m in range(each)] for n in range(feeds)]
    for n, own in enumerate(titles):
        await feed(f"f{n}", *map(post, own), tags=["news"])
    return sorted(title for own in titles for title in own)


def stories_in(*texts):
    return sorted(re.findall(r"Story \d+x\d+y", " ".join(texts).replace("About Story", "")))


async def test_every_story_of_every_feed_is_told(agent, feed):
    titles = await many(feed, 35, 20)
    await feed("quiet")
    text = await brief(agent)
    assert stories_in(text) == titles
    assert "quiet" not in text


async def test_a_flood_is_counted_and_crowds_out_no_other_loop(agent, feed, monkeypatch):
    monkeypatch.setattr(gathering, "MOST_EVENTS", 5)
    await feed("flood", *(post(f"Noise {n}") for n in range(40)))
    await feed("rare", post("One"), post("Two"))
    text = await brief(agent)
    assert (text.count("- Noise"), "- One" in text, "- Two" in text) == (3, True, True)
    assert "- and 37 earlier, on the Loop's page in the console" in text
    assert len(await agent.items("/events?loop=flood")) == 40


async def test_it_groups_by_tag_and_tells_a_story_once(agent, feed):
    long = "The council votes to close the old bridge"
    await feed("a", post("Alone", link=""), post("Theirs", link="http://www.x.example/1/?utm_id=2"))
    await feed("b1", post("Ours", link="https://x.example/1"), tags=["tech", "daily"])
    await feed("c", post(long, link="https://c.example/1"), tags=["city"])
    await feed("d", post(f"{long.upper()}!", link="https://d.example/1"), tags=["tech"])
    assert (await brief(agent)).split("\n\n") == [
        "— city —",
        f"c:\n- {long} (also in d: https://d.example/1 ) https://c.example/1",
        "— tech —",
        "b1:\n- Ours (also in a) https://x.example/1",
        "— everything else —",
        "a:\n- Alone",
    ]


async def test_a_short_title_or_a_home_page_makes_no_two_stories_one(agent, feed):
    for name in "xy":
        notes = post("Weekly notes", link=f"https://{name}.example/notes")
        await feed(name, notes, post(f"From {name}", link="https://host.example/"))
    assert "also in" not in await brief(agent)


async def test_stories_that_only_look_alike_stay_two(agent, feed):
    for name, language in (("x", "C++"), ("y", "C#")):
        notes = post(
            f"Release notes of the {language} client library", link=f"https://{name}.test/1"
        )
        await feed(name, notes, post(f"From {name}", link=f"https://git.example/log?ref={name}"))
    assert "also in" not in await brief(agent)


async def test_it_covers_only_its_tags_and_says_if_one_is_unused(agent, feed):
    await feed("in", post("Wanted", link=""), tags=["daily", "tech"])
    await feed("out", post("Unwanted"), tags=["daily"])
    assert await brief(agent, covers=["Tech", "sprot"]) == (
        "Problems:\n- This briefing covers the tag sprot, which no Loop has.\n\n"
        "— tech —\n\nin:\n- Wanted"
    )


async def test_only_a_briefing_covers_tags(agent):
    fields = {"name": "x", "kind": "webhook", "covers": ["a"]}
    assert (await agent.request("POST", "/loops", fields)).status == 400


async def test_the_last_event_of_a_loop_that_has_had_its_times_is_told(agent, feed):
    await feed("once", post("At last"), times=1)
    assert (await agent.get("/loops/once"))["state"] == "ended"
    assert "At last" in await brief(agent)


@pytest.mark.parametrize("parts_answered", [99, 1, 0])
async def test_a_task_is_given_every_story_and_what_it_misses_comes_plain(
    agent, model, feed, parts_answered
):
    await agent.restart(models={"main": model.settings(context_tokens=8000)})
    await agent.post("/tasks", name="writer", goal="Write it up", start=False)
    titles, lists = await many(feed, 4, 60), []

    def write(request):
        if len(lists) == parts_answered:
            return fail(400, "Bad")
        lists.append(request.last.partition("Why you woke")[2])
        return [call("notify", text=", ".join(stories_in(lists[-1]))), call("wait")]

    model.respond = write
    await brief(agent, task="writer")
    told = await agent.items("/notifications")
    assert stories_in(*(each["text"] for each in told)) == titles
    assert all(each["urgent"] for each in told if stories_in(each["text"]))
    assert len(lists) > 1 or len(lists) == parts_answered


@pytest.mark.parametrize("room", [1, 30, 45, 60, 1000])
def test_parts_hold_each_line_once_under_its_headings(room):
    text = (
        "Briefing\n\n— t —\n\na:\n- a t 1\n- a t 2\n\nb:\n- b t 3\n\n— u —\n\nc:\n- c u 4\n- c u 5"
    )
    seen = []
    while text:
        part = parts.first(text, room)
        for loop, tag, number in re.findall(r"- (.) (.) (.)", part):
            assert f"\n{loop}:" in part
            assert f"— {tag} —" in part
            seen.append(number)
        text = parts.rest(text, len(part)) if part != text else ""
    assert seen == list("12345")


@pytest.mark.parametrize(("feeds", "each"), [(1, 250), (25, 90)])
async def test_a_busy_feed_and_a_busy_week_are_told_whole(agent, feed, feeds, each):
    titles = await many(feed, feeds, each)
    assert stories_in(await brief(agent)) == titles


async def test_it_and_the_status_show_data_in_words(agent, site):
    order = '{"eta": null, "steps": [{"id": 0, "place": "Leeds"}, {"id": 1, "place": "York"}]}'
    url = site.serve("/p", order, content_type="application/json")
    await agent.post("/loops", name="p", kind="page", source=url, about="The parcel moves")
    lines = ["eta: none", "steps: place Leeds", "steps: place York"]
    assert " · ".join(lines) in await agent.chat("/status")
    assert await brief(agent) == "\n- ".join(['p (watching for "The parcel moves"):', *lines])


async def test_an_alert_that_is_not_acknowledged_needs_the_owner(agent, site):
    fields = {"about": "It is warm", "when": "event.data.new > -10", "clears": True}
    url = site.serve("/f", "-18", content_type="application/json")
    await agent.post("/loops", name="f", kind="page", source=url, remind="1h", **fields)
    site.serve("/f", "-2", content_type="application/json")
    await agent.post("/loops/f/poll")
    await agent.advance("3s")
    text = await brief(agent)
    assert text.startswith('Needs you:\n- "It is warm" is not acknowledged: /ack f')
    assert "- Now: -2\n- It has matched since" in text
