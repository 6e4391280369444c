import json

import pytest

from tests.eval.test_cases import verdicts
from tests.support.daemon import Client
from tests.support.model import ScriptedModel, call, fail, say

PRICES = {"usd_per_million_input": 1000, "usd_per_million_output": 1000}


@pytest.fixture
def owner(tmp_path, model):
    model.usage = (90, 10)  # ten cents a call
    return Client(tmp_path / "home", models={"main": model.settings(**PRICES)})


async def test_it_reports_both_pass_rates_with_tokens_and_cost(owner, model):
    model.script(verdicts(True), verdicts(True), verdicts(True), verdicts(False))
    ran = await owner.cli("eval", "Invoice", "flight-change", "-k", 2)
    assert ran.code == 0
    assert [line.split() for line in ran.out.splitlines()[1:6]] == [
        ["PART", "CASES", "PASS@1", "PASS^2", "TOKENS", "COST"],
        ["judge", "2", "75%", "50%", "400", "$0.40"],
        ["tuning", "1", "100%", "100%", "200", "$0.20"],
        ["held-out", "1", "50%", "0%", "200", "$0.20"],
        ["all", "2", "75%", "50%", "400", "$0.40"],
    ]
    assert "4/4 flight-change: the judge said no" in ran.err
    assert not owner.home.database.exists()


async def test_a_trial_reaches_nothing_but_its_own_pages(owner, model, site):
    url = site.serve("/private", "the owner's page")
    model.script(
        [call("http_request", url=url), call("read_file", path=str(owner.home.config))], say("No.")
    )
    ran = await owner.cli("eval", "small-talk", "-k", 1, "--json")
    fetched, read = json.loads(ran.out)["trials"][0]["steps"][0]["calls"]
    assert "404" in fetched["result"] and not site.requests
    assert "not shared" in read["result"]


async def test_another_table_is_tried_with_its_stored_key_and_without_fallbacks(owner, model):
    async with ScriptedModel(key="the-other-key") as other:
        table = other.settings(api_key="secret:other", fallbacks=["main"])
        owner.configure(models={"main": model.settings(), "other": table})
        await owner.cli("secret", "set", "other", stdin=b"the-other-key")
        other.script(say("Lisbon."), fail(402, "no credit for the-other-key"))
        ran = await owner.cli("eval", "small-talk", "thanks", "-k", 1, "--model", "other")
    assert ran.code == 1 and "the evaluation cannot go on" in ran.err
    assert "the-other-key" not in ran.out + ran.err
    assert ran.out.splitlines()[2].split()[:3] == ["chat", "1", "100%"]
    assert not model.requests


@pytest.mark.parametrize(
    ("case", "answer"), [("small-talk", say("Lisbon.")), ("invoice", verdicts(True))]
)
async def test_a_passing_outage_does_not_count_against_the_model(owner, model, case, answer):
    model.script(fail(503), answer)
    ran = await owner.cli("eval", case, "-k", 1, "--json")
    assert json.loads(ran.out)["parts"]["all"]["pass_at_1"] == 1


async def test_it_stops_when_the_money_is_spent(owner, model):
    model.respond = verdicts(True)
    ran = await owner.cli("eval", "judge", "-k", 1, "--usd", 0.25)
    assert ran.code == 1 and "spent $0.3000; raise --usd" in ran.err
    assert len(model.requests) == 3


async def test_unpriced_tokens_have_a_limit_too_and_parts_narrow_each_other(owner, model):
    owner.configure(models={"main": model.settings()}, budget={"daily_tokens": 150})
    model.respond = verdicts(True)
    ran = await owner.cli("eval", "judge", "held-out", "-k", 1)
    assert ran.code == 1 and "spent 200 unpriced tokens" in ran.err
    assert ran.err.startswith("1/4 flight-change: passed")


async def test_mistakes_name_their_fix(owner):
    ran = await owner.cli("eval", "jduge")
    assert ran.code == 2 and "choose from chat, judge" in ran.err
    ran = await owner.cli("eval", "--model", "cheap")
    assert ran.code == 1 and "add [models.cheap]" in ran.err
