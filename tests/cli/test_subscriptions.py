"""OPML in and out, and `apply --prune`."""

from xml.etree import ElementTree

import pytest

from tests.support.daemon import Simulated
from tests.support.model import call
from tests.support.web import rss

FOLDERS = """<opml><body><outline text="Tech News"><outline title="C++ &amp; Café">
<outline text="a" xmlUrl="FEED?a" category="/Work/Daily, fun"/></outline>
<outline text="b" xmlUrl="FEED?b"></outline></outline>
<outline text="Again"><outline text="twin" xmlUrl="FEED?b"/></outline>
<outline text="c" xmlUrl="FEED?c&amp;d"/></body></opml>"""
TAGS = {
    "a": ["tech-news", "c++-&-café", "work", "daily", "fun"],
    "b": ["tech-news", "again"],
    "c": [],
}


@pytest.fixture
def apply(agent, site, tmp_path):
    feed = site.serve("/feed", rss("Old"))

    async def apply(name, text, *arguments, to=agent):
        (tmp_path / name).write_text(text.replace("FEED", feed))
        return await to.cli("apply", name, *arguments, cwd=tmp_path)

    return apply


def opml(names):
    return f"""<opml>{"".join(f'<outline text="{n}" xmlUrl="FEED?{n}"/>' for n in names)}</opml>"""


def hook(name, more=""):
    return f'[[loop]]\nname = "{name}"\nkind = "webhook"\n{more}\n'


def task(name):
    return f'[[task]]\nname = "{name}"\ngoal = "Work"\nstart = false\n'


async def feeds(agent):
    return {x["name"]: x["tags"] for x in await agent.items("/loops") if x["kind"] == "feed"}


async def names(agent):
    return {loop["name"] for loop in await agent.items("/loops")}


async def test_folders_and_categories_are_tags_there_and_back(agent, apply, tmp_path):
    await apply("a.opml", FOLDERS)
    assert await feeds(agent) == TAGS
    exported = (await agent.cli("export", "--opml")).out
    assert (await apply("b.opml", exported, "--prune")).out.count("unchanged") == 3
    async with Simulated(tmp_path / "other") as other:
        await apply("b.opml", exported, to=other)
        assert await feeds(other) == TAGS
        assert (await other.cli("export", "--opml")).out == exported


async def test_the_export_has_a_feeds_own_title(agent, apply, site):
    url = site.serve("/ru", rss("Old").replace("News", "Вести"))
    dead = f'<outline text="dead" xmlUrl="{site.url("/gone")}"/>'
    await apply("a.opml", f'<opml><outline text="Вести" xmlUrl="{url}"/>{dead}</opml>')
    exported = ElementTree.fromstring((await agent.cli("export", "--opml")).out)
    assert {outline.get("text") for outline in exported.iter("outline")} == {"Вести", "dead"}


async def test_a_watched_feed_gains_tags_and_loses_some_only_to_prune(agent, apply, site):
    fields = {"source": site.url("/feed?b"), "every": "7m", "tags": ["own"], "say": "${then}"}
    await agent.post("/loops", name="mine", kind="feed", **fields)
    await apply("a.opml", FOLDERS)
    assert (await feeds(agent))["mine"] == ["own", "tech-news", "again"]
    await apply("a.opml", FOLDERS, "--prune")
    loop = await agent.get("/loops/mine")
    assert {name: loop[name] for name in fields} == fields | {"tags": ["tech-news", "again"]}


async def test_a_long_list_is_summed_up_and_an_odd_entry_keeps_out_no_other(agent, apply, site):
    odd = f'<outline text="dead" xmlUrl="{site.url("/gone")}"/><outline xmlUrl="query:unread"/>'
    ran = await apply("a.opml", opml(f"f{n}" for n in range(30)).replace("</", f"{odd}</"))
    assert ran.out.splitlines() == [
        "31 feeds: 31 created.",
        "Saved, but failing: 1. `agentd loop list` shows each.",
        "  dead: 127.0.0.1 answered 404 (nothing is at that address)",
    ]
    assert "line 1: skipped" in ran.err


async def test_opml_prunes_only_feeds_and_names_each(agent, apply):
    every = [f"f{n:02}" for n in range(14)]
    await apply("a.toml", task("job") + hook("in"))
    await apply("a.opml", opml(every))
    ran = await apply("a.opml", opml(every[:2]), "--prune", "--dry-run")
    assert f"Would end: {', '.join(every[2:])}" in ran.out
    assert len(await feeds(agent)) == 14
    await apply("a.opml", opml(every[:2]), "--prune")
    assert await names(agent) == {"hello", "in", "f00", "f01"}
    assert not (await agent.get("/tasks/job"))["outcome"]


async def test_prune_ends_what_the_file_no_longer_has(agent, apply):
    stays = task("job") + hook("a")
    await apply("a.toml", stays + task("old") + hook("b") + hook("c", 'task = "old"'))
    for flags, result in (["--dry-run"], "would be ended"), ([], "ended"):
        assert await names(agent) == {"hello", "a", "b", "c"}
        assert (await apply("a.toml", stays, "--prune", *flags)).out.splitlines()[2:] == [
            f"Task old: {result}",
            f"Loop b: {result}",
            f"Loop c: {result}",
            "Loop hello: kept (it is built in)",
        ]
    assert await names(agent) == {"hello", "a"}
    assert (await agent.get("/tasks/old"))["outcome"] == "cancelled"


async def test_prune_spares_what_the_agent_made_and_what_is_needed(agent, apply, model, site):
    price = site.serve("/price", "<p>5</p>", content_type="text/html")
    await agent.post("/loops", name="price", kind="page", source=price, options={"select": "p"})
    model.script([call("create_loop", name="own", kind="schedule", source="in 2d"), call("wait")])
    await agent.post("/tasks", name="busy", goal="Work")
    await agent.settle()
    await agent.post("/loops", name="given", kind="webhook", task="busy")
    ran = await apply(
        "a.toml", task("job") + hook("a", "when = 'loops.price.value > 1'"), "--prune"
    )
    assert await names(agent) == {"hello", "price", "own", "given", "a"}, ran.err
    assert "Task busy: kept (it has made Loops or Tasks of its own)" in ran.out


async def test_prune_refuses_an_empty_file_a_wrong_one_and_a_recipe(agent, apply):
    await apply("a.toml", hook("a"))
    assert "is empty" in (await apply("a.toml", "", "--prune")).err
    assert "Nothing was changed" in (await apply("a.toml", hook("b", "evry = 1"), "--prune")).err
    assert "recipe" in (await agent.cli("apply", "morning-briefing", "--prune")).err
    assert await names(agent) == {"hello", "a"}


async def test_a_feed_whose_address_holds_a_secret_is_recognised(agent, apply):
    await agent.cli("secret", "set", "key", stdin=b"private-feed-key")
    await apply("a.opml", opml(["private-feed-key"]).replace('text="private-feed-key"', 'text="p"'))
    assert "[secret]" in (await agent.cli("export")).out
    ran = await apply("a.opml", opml(["private-feed-key"]), "--prune")
    assert ran.out == "Loop p: unchanged\n"


async def test_prune_spares_all_that_a_spared_loop_reads(agent, apply, site):
    page = {"kind": "page", "source": site.serve("/n", "<p>5</p>", content_type="text/html")}
    await apply("a.toml", task("old"))
    await agent.post("/loops", name="first", task="old", then="record", **page)
    await agent.post("/loops", name="second", when="loops.first.value > 9", **page)
    await agent.post("/loops", name="third", when="loops.second.value > 9", **page)
    file = task("job") + hook("a", "when = 'loops.third.value > 1'")
    ran = await apply("a.toml", file, "--prune")
    assert await names(agent) == {"hello", "first", "second", "third", "a"}, ran.err
    assert "Task old: kept (one of its Loops stays)" in ran.out
