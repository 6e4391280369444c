import json
import shutil
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from agentd.maintenance.operations import MOST_SHOWN
from agentd.setup import checkups
from tests.support.daemon import Client, Process, Simulated
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.model import fail, hang, say
from tests.support.providers.proof import PROOF, as_ollama
from tests.support.telegram import BotApi
from tests.support.waiting import until
from tests.support.web import rss


@pytest.fixture
def owner(tmp_path):
    return Client(tmp_path / "home")


async def examine(owner, *flags):
    ran = await owner.cli("doctor", "--json", *flags)
    report = json.loads(ran.out)
    assert ran.code == (0 if report["ok"] else 1), ran.err
    assert all(item["fix"] for item in report["items"] if item["state"] != "ok")
    return {item["check"]: item for item in report["items"]}, ran


def files(home):
    return {path: path.is_file() and path.read_bytes() for path in home.data.rglob("*")}


async def test_a_healthy_home_passes_and_is_left_as_it_was(tmp_path, model):
    with Dovecot() as server:
        mail = {"work": {"address": "me@example.org", "imap": server.url, "password": "env:PW"}}
        async with Process(tmp_path / "h", models={"main": model.settings()}, mail=mail) as owner:
            owner.env["PW"] = PASSWORD
        model.script(*PROOF)
        before = files(owner.home)
        found, ran = await examine(owner)
    assert ran.code == 0 and "spends a few tokens" in ran.err, ran.out
    for check in ("model main", "mail work", "sandbox", "secret store", "database"):
        assert found[check]["state"] == "ok", found[check]
    assert "agentd run" in found["daemon"]["fix"]
    assert files(owner.home) == before


async def test_an_oauth_account_needs_a_stored_sign_in(owner):
    owner.configure(mail={"work": {"address": "me@outlook.com", "client_id": "app"}})
    found, _ = await examine(owner)
    assert found["mail work"]["fix"] == "run `agentd mail login work`"


async def test_no_home_is_made(owner):
    shutil.rmtree(owner.home.data)
    ran = await owner.cli("doctor")
    assert ran.code == 0 and "Fix: run `agentd setup`" in ran.out
    assert not owner.home.data.exists()


async def test_faults_on_this_computer_are_all_found_despite_a_broken_configuration(owner):
    owner.home.config.write_text('listn = "x"\n')
    owner.home.database.write_bytes(b"not a database" * 100)
    owner.home.secrets_file.write_text("{")
    owner.home.secrets_file.chmod(0o644)
    before = files(owner.home)
    found, ran = await examine(owner)
    assert ran.code == 1 and files(owner.home) == before
    assert found["configuration"]["fix"] == "did you mean listen?"
    assert "agentd restore" in found["database"]["fix"]
    assert "damaged" in found["secret store"]["detail"]
    assert "chmod 600" in found["file modes"]["fix"]


async def test_refused_secrets_are_faults_and_are_not_printed(owner, model):
    model.key, owner.env["WRONG"] = "right-key", "planted-secret-value"
    with Dovecot() as server:
        account = {"address": "me@example.org", "imap": server.url, "password": "env:WRONG"}
        owner.configure(
            models={
                "main": model.settings(api_key="env:WRONG"),
                "judge": model.settings(api_key="secret:absent"),
            },
            mail={"work": account},
        )
        found, ran = await examine(owner)
    assert "api_key" in found["model main"]["fix"]
    assert "password" in found["mail work"]["fix"]
    assert "agentd secret set absent" in found["secret models.judge.api_key"]["fix"]
    assert "planted" not in ran.out + ran.err


@pytest.mark.parametrize(
    ("step", "seconds", "said"), [(say("Hi"), 60, "tool call"), (hang(), 2, "no answer in 2")]
)
async def test_a_model_that_calls_no_tool_is_a_fault(owner, model, step, seconds, said):
    owner.configure(models={"main": model.settings()})
    assert (await examine(owner, "--no-models"))[1].code == 0 and not model.requests
    model.script(step)
    found, ran = await examine(owner, "--timeout", seconds)
    assert ran.code == 1 and said in found["model main"]["detail"]


async def test_a_window_that_is_smaller_than_configured_is_a_warning(owner, model):
    owner.configure(models={"main": model.settings(context_tokens=32_000)})
    as_ollama(model, 4096, *PROOF)
    found, ran = await examine(owner)
    assert ran.code == 0 and "4,096" in found["model main limits"]["detail"]
    assert "OLLAMA_CONTEXT_LENGTH" in found["model main limits"]["fix"]
    assert "1,000,000 tokens a day" in found["model main cost"]["detail"]


async def test_a_model_that_is_gone_is_named_as_the_cause(owner, model):
    owner.configure(models={"main": model.settings()})
    model.listings["/v1/models"] = {"data": [{"id": "newer"}]}
    model.script(fail(404, "The model does not exist", "model_not_found"))
    found, ran = await examine(owner)
    assert ran.code == 1 and "does not list" in found["model main availability"]["detail"]


async def test_a_shutdown_is_known_without_a_call(owner):
    owner.configure(models={"main": {"model": "openai/gpt-3.5-turbo"}})
    found, ran = await examine(owner, "--no-models")
    assert ran.code == 1 and "has passed" in found["model main availability"]["detail"]


async def test_the_running_daemon_is_asked_about_channels(tmp_path, monkeypatch):
    monkeypatch.setenv("BOT", "7001:wrong-token")
    async with BotApi() as bot:
        table = {"kind": "telegram", "token": "env:BOT", "api_base": bot.url}
        async with Simulated(tmp_path / "home", channels={"phone": table}) as owner:

            async def failed():
                return (await owner.items("/channels"))[0]["error"]

            await until(failed)
            found, ran = await examine(owner)
    assert found["channel phone"]["fix"] == "check the bot's token"
    assert found["database"]["state"] == "ok" and "wrong-token" not in ran.out


async def test_dead_feeds_are_warnings_and_hide_no_fault_of_the_daemon(agent, site):
    site.serve("/news", rss("Old"))
    for n in range(MOST_SHOWN + 1):
        await agent.post("/loops", name=f"f{n}", kind="feed", source=site.url("/news"), every="6h")
    site.serve("/news", "Gone", status=410)
    await agent.advance("20h")
    found, _ = await examine(agent, "--no-models")
    assert found["work"]["state"] == "warning" and "410" in found["work"]["detail"]
    assert found["daemon"]["state"] == "ok"

    (agent.home.data / "backups").touch()
    await agent.advance("5h")
    _, ran = await examine(agent, "--no-models")
    _, fault = [item for item in json.loads(ran.out)["items"] if item["check"] == "daemon"]
    assert fault["state"] == "fault" and "backup failed" in fault["detail"]


def test_a_clock_behind_the_journal_and_a_newer_format_are_faults(owner):
    with closing(sqlite3.connect(owner.home.database)) as db:
        db.executescript(
            "PRAGMA user_version = 9999; CREATE TABLE journal (id, created);"
            f"INSERT INTO journal VALUES (1, {time.time() + 3600})"
        )
    assert checkups.clock(owner.home, 30).state == "fault"
    assert checkups.database(owner.home, 30).fix == "upgrade agentd"


@pytest.mark.parametrize(("mib", "state"), [(1, "fault"), (500, "warning"), (5000, "ok")])
def test_free_space(owner, monkeypatch, mib, state):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=mib * 2**20))
    assert checkups.disk(owner.home).state == state


async def test_a_tool_plug_in_that_cannot_be_loaded_is_a_fault(owner, tmp_path):
    (package := tmp_path / "lib/weather-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: weather\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[agentd.tools]\nweather = no_such_module:TOOLS\n")
    owner.env["PYTHONPATH"] = str(package.parent)
    found, _ = await examine(owner)
    assert found["plug-in weather"]["state"] == "fault"
    assert "no_such_module" in found["plug-in weather"]["detail"]
