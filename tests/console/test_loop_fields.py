"""Each of a Loop's fields is on every surface."""

import json
import re
from pathlib import Path

import pytest
from pydantic import BaseModel
from pydantic.json_schema import SkipJsonSchema

from agentd.cli import commands
from agentd.core.fields import Name
from agentd.support.field_help import described, entry
from agentd.tools import schemas
from agentd.tools.loops import CreateLoop
from agentd.watch.spec import FIELDS, LoopSpec
from tests.support.web import rss

# A value that is not the default. A new field needs one here.
SAMPLE = {
    "name": "tea",
    "kind": "feed",
    "source": None,  # the test's own site
    "about": "News of tea",
    "tags": ["drinks", "daily-life"],
    "open": True,
    "mentions": ["green tea", "-coffee"],
    "when": "event.title != ''",
    "ask": "Is it about tea?",
    "count": "2/d",
    "lasting": "10m",
    "clears": True,
    "times": 4,
    "say": "Tea: {{ event.title }}",
    "to": [],
    "remind": "15m",
    "escalate": [],
    "do": [{"tool": "write_file", "arguments": {"path": "tea.txt", "content": "x"}}],
    "then": "brief",
    "covers": ["drinks"],
    "task": "brew",
    "every": "7m",
    "wakes": "3/h",
    "batch": "9s",
    "urgent": True,
    "silence": "26h",
    "grace": "1h",
    "options": {},
}


async def test_every_field_is_offered_everywhere(agent, owner):
    api = (await agent.get("/openapi.json"))["components"]["schemas"]
    manual = (Path(__file__).parents[2] / "docs/reference/loop-fields.md").read_text()
    hidden = {
        name
        for name, field in LoopSpec.model_fields.items()
        if any(type(each) is SkipJsonSchema for each in field.metadata)
    }

    def flags(*words):
        return {*vars(commands.parser(words[:1]).parse_args(words)), "options"}

    offered = schemas.full(CreateLoop).parameters["properties"]
    rare = re.findall(r"(\w+): ", offered["more"]["description"])
    surfaces = {
        "the sample": SAMPLE,
        "the answer": await agent.get("/loops/hello"),
        "OpenAPI's request": api["NewLoop"]["properties"],
        "OpenAPI's answer": api["Loop"]["required"],
        "agentd watch": flags("watch", "x"),
        "agentd loop add": flags("loop", "add", "x", "y"),
        "agentd loop set": {*flags("loop", "set", "x"), "kind"},
        "the form": re.findall(r'name="(\w+)"', await owner.read("/new-loop?job=other")),
        "create_loop": {*offered, *rare, *hidden},
        "the reference": re.findall(r"^\| `(\w+)`", manual, re.M),
    }
    missing = {name: set(FIELDS) - set(named) for name, named in surfaces.items()}
    assert not {name: fields for name, fields in missing.items() if fields}


def items(value):
    """As they are typed."""
    if isinstance(value, dict):
        return [f"{key}={json.dumps(each)}" for key, each in value.items()]
    if isinstance(value, list):
        return [each if isinstance(each, str) else json.dumps(each) for each in value]
    return [str(value)]


async def by_form(agent, owner, written):
    form = {name: "\n".join(items(value)) for name, value in written.items()}
    answer = await owner.ask("POST", "/new-loop", form)
    assert answer.status == 200, answer.html


async def by_flags(agent, owner, written):
    words = [written[name] for name in FIELDS[:3]]
    for name in FIELDS[3:]:
        flag = "--option" if name == "options" else f"--{name.replace('_', '-')}"
        words += [flag] if written[name] is True else [f"{flag}={x}" for x in items(written[name])]
    ran = await agent.cli("loop", "add", *words)
    assert ran.code == 0, ran.err


@pytest.mark.parametrize("create", [by_form, by_flags])
async def test_every_field_is_stored_and_shown(agent, owner, site, create):
    written = SAMPLE | {"source": site.serve("/feed", rss())}
    await agent.post("/tasks", name="brew", goal="Brew", start=False)
    await create(agent, owner, written)
    await agent.restart()
    loop, shown = await agent.get("/loops/tea"), (await agent.cli("loop", "show", "tea")).out
    assert {name: loop[name] for name in FIELDS} == written
    for name in filter(written.get, FIELDS):
        assert re.search(rf"^{name.replace('_', ' ').capitalize()}  ", shown, re.M), name


async def test_null_restores_a_default(agent):
    await agent.post("/loops", name="in", kind="webhook", urgent=True, when="true")
    answer = await agent.request("PATCH", "/loops/in", {"urgent": None, "when": None})
    assert (answer.json["urgent"], answer.json["when"]) == (False, "")
    assert (await agent.request("PATCH", "/loops/in", {"urgnt": None})).status == 400


def test_a_type_says_how_a_value_is_typed_in():
    class Step(BaseModel):
        tool: str

    kinds = [int | None, bool, list[Name], list[Step] | None, dict[str, int]]
    assert [*map(entry, kinds)] == ["text", "switch", "list", "objects", "table"]
    with pytest.raises(TypeError, match=r"Step\.tool has no Help"):
        described(Step)
