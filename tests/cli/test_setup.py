import asyncio
import os
import pty
import re
import sys
import tomllib
from contextlib import asynccontextmanager, suppress

import pytest

from agentd.cli.asking import Asker
from agentd.cli.errors import Failure
from agentd.cli.setup import setup
from agentd.cli.setup.guide import Guide
from agentd.config.loading import load_settings
from agentd.setup.editing import Edit
from agentd.setup.providers import PROVIDERS
from tests.support.daemon import COMMAND, Client, Process
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.model import call, fail, say, think
from tests.support.providers.proof import PROOF, as_ollama
from tests.support.telegram import BotApi
from tests.support.waiting import until
from tests.support.web import rss

ATTACH = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


@pytest.fixture
def owner(tmp_path):
    return Client(tmp_path / "home")


def run(owner, *flags, stdin=""):
    return owner.cli("setup", "--no-service", *flags, stdin=stdin.encode())


class Terminal:
    def __init__(self, descriptor):
        self.descriptor, self.screen, self.seen = descriptor, "", 0

    async def expect(self, pattern):
        def found():
            with suppress(OSError):
                self.screen += os.read(self.descriptor, 2**16).decode()
            return re.compile(pattern).search(self.screen, self.seen)

        match = await until(found, 60)
        self.seen = match.end()
        return match

    async def answer(self, question, text=""):
        await self.expect(f"{question}.*: ")
        os.write(self.descriptor, f"{text}\n".encode())


@asynccontextmanager
async def terminal(owner, *flags):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    env = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    words = (sys.executable, "-c", ATTACH, COMMAND, "setup", "--no-service", *flags)
    process = await asyncio.create_subprocess_exec(*words, stdin=theirs, env=env | owner.env)
    tty = Terminal(ours)
    try:
        yield tty
        assert await asyncio.wait_for(process.wait(), 60) == 0
    finally:
        print(tty.screen)
        if process.returncode is None:
            process.kill()
            await process.wait()
        os.close(ours)
        os.close(theirs)


async def test_the_guided_path_ends_with_a_message_on_the_phone(tmp_path, site):
    base = site.serve("/v1/models", '{"data": [{"id": "scripted"}]}').removesuffix("/models")
    async with BotApi() as bot, Process(tmp_path / "home") as owner:
        flags = ("--chat", "telegram", "--chat-option", f"api_base={bot.url}")
        with Dovecot() as server:
            async with terminal(owner, *flags) as tty:
                await tty.answer("Model", "LOCAL")
                await tty.answer("address", base)
                await tty.answer("Its key")
                await tty.answer(r"The model \[openai/scripted\]")
                await tty.answer("Try again", "y")  # that server lists models, and runs none
                await tty.answer("Model", "key")
                await tty.answer("The provider", "other")
                await tty.answer("PROVIDER/NAME")
                await tty.answer("API key")
                await tty.answer("Try again", "y")
                await tty.answer("Model", "local")
                await tty.answer("address", "not a url")
                await tty.answer("Its key")
                await tty.answer("Try again", "n")
                await tty.answer("mail address", "me@example.org")
                await tty.answer("IMAP", server.url)
                await tty.answer("SMTP")
                await tty.answer("password", PASSWORD)
                await tty.answer("CalDAV or ICS")
                await tty.answer("BotFather", bot.token)
                code = (await tty.expect(r"private chat: (\w+)\s"))[1]
                chat = {"id": 42, "type": "private"}
                bot.push(message={"message_id": 1, "from": {"id": 42}, "chat": chat, "text": code})
                await tty.answer("first Loop", "example")
                await tty.expect("Sent a test message on telegram")
        assert "agentd can reach you here." in [message["text"] for message in bot.sent]
        assert "inbox" in [loop["kind"] for loop in await owner.items("/loops")]
    shown = tty.screen + owner.home.config.read_text()
    assert PASSWORD not in shown and bot.token not in shown
    assert not load_settings(owner.home.config).models


async def test_a_key_is_typed_unseen_and_the_model_is_kept_the_next_time(owner, model):
    model.key = "typed-model-key"
    model.script(*PROOF)
    async with terminal(owner, "--model=scripted", "--api-base", model.url, "--api-key=-") as tty:
        await tty.answer("API key", model.key)
        await tty.expect("can call tools")
        await tty.answer("mail address")
        await tty.answer("CalDAV or ICS")
        await tty.answer("Chat app")
        await tty.expect("agentd run")
    before = owner.home.config.read_text()
    assert model.key not in tty.screen + before
    async with terminal(owner) as tty:
        for question in ("Keep the model openai/scripted", "mail address", "CalDAV", "Chat app"):
            await tty.answer(question)
    assert owner.home.config.read_text() == before


def test_a_key_in_the_environment_is_held_for_the_store(owner, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-from-the-shell")
    monkeypatch.setattr("builtins.input", lambda _: "")
    guide = Guide(owner.home, Asker(False))
    guide.ask.present = True
    assert guide._hosted("openai") == ("openai", "secret:model")
    assert guide.prober.unproven == {"secret:model": "key-from-the-shell"}


async def test_flags_keep_edits_and_comments_and_can_be_repeated(owner, model):
    text = (
        '\ufeff# mine\r\n[models.main]  # the big one\r\nmodel = "openai/old"  # why\r\n'
        'api_key = "env:OLD"\r\ntimeout = "9m"\r\n\r\n# thrift\r\n[budget]\r\ndaily_usd = 1.0\r\n'
    )
    owner.home.config.write_bytes(text.encode())
    model.script(*PROOF, *PROOF)
    with Dovecot() as server:
        flags = ["--model", "scripted", "--api-base", model.url, "--mail", "me@example.org"]
        flags += ["--imap", server.url, "--mail-password", "-"]
        ran = await run(owner, *flags, stdin=f"{PASSWORD}\r\n")
        assert ran.code == 0, ran.err
        first = owner.home.config.read_bytes().decode()
        assert (await run(owner, *flags, stdin=PASSWORD)).code == 0
    assert owner.home.config.read_bytes().decode() == first
    for kept in ("\ufeff# mine\r\n", "# the big one", "# why", 'timeout = "9m"', "# thrift"):
        assert kept in first
    settings = load_settings(owner.home.config)
    assert settings.models["main"].api_key is None  # it was another server's
    assert settings.mail["example"].password == "secret:mail-example"


async def test_a_script_creates_one_loop_and_sends_the_message(tmp_path, site):
    async with BotApi() as bot, Process(tmp_path / "home") as owner:
        flags = ["--chat=telegram", "--chat-token=-", f"--chat-option=api_base={bot.url}"]
        flags += ["--chat-option=owner=42", "--watch", site.serve("/feed", rss("Old"))]
        for _ in range(2):
            ran = await run(owner, *flags, stdin=bot.token)
            assert ran.code == 0, ran.err
        assert len(bot.sent) == 2
        assert [loop["kind"] for loop in await owner.items("/loops")] == ["webhook", "feed"]
        ran = await run(owner, *flags, stdin="7001:wrong-token")
        assert ran.code == 1 and "check the bot's token" in ran.err


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([say("Hello")], "tool call"),
        ([PROOF[0], fail(400, "Thinking is bound to another request")], "Thinking is bound"),
        ([PROOF[0], call("report", word="guess"), say("guess")], "did not use a tool's result"),
        ([*PROOF[:2], say("")], "no final answer"),
        ([PROOF[0], *[PROOF[1]] * 5], "no final answer"),
    ],
)
async def test_a_model_that_fails_a_step_of_the_proof_is_not_saved(owner, model, steps, said):
    before = owner.home.config.read_text()
    model.script(*steps)
    ran = await run(owner, "--model=x", "--api-base", model.url, "--api-key=-", stdin="some-key")
    assert ran.code == 1 and said in ran.err
    assert owner.home.config.read_text() == before and not owner.home.secrets_file.exists()


def saved(owner):
    return tomllib.loads(owner.home.config.read_text())["models"]["main"]


async def test_the_proof_replays_thinking_and_results(owner, model):
    model.script([think("Let me read."), call("read_note")], *PROOF[1:])
    assert (await run(owner, "--model=x", "--api-base", model.url)).code == 0
    first, _, last = model.requests
    assert "marigold" not in first.text and "marigold" in last.results[0]
    assert last.messages[2]["reasoning_content"] == "Let me read."


@pytest.mark.parametrize(
    ("given", "listed", "name"),
    [
        ("Qwen/Qwen3-8B", "other", "openai/Qwen/Qwen3-8B"),
        ("google/gemma", "google/gemma", "openai/google/gemma"),
        ("openai/gpt-oss-20b", "openai/gpt-oss-20b", "openai/openai/gpt-oss-20b"),
        ("openai/qwen3", "qwen3", "openai/qwen3"),
        (None, "Qwen/Qwen3-8B", "openai/Qwen/Qwen3-8B"),
    ],
)
async def test_a_slash_may_be_a_part_of_a_servers_name(owner, model, given, listed, name):
    model.listings["/v1/models"] = {"data": [{"id": listed}]}
    model.script(*PROOF)
    ran = await run(owner, "--api-base", model.url, *["--model", given] * bool(given))
    assert ran.code == 0 and saved(owner)["model"] == name
    assert model.requests[0].body["model"] == name.removeprefix("openai/")


async def test_with_no_model_named_the_servers_models_are_shown(owner, model):
    model.listings["/v1/models"] = {"data": [{"id": "one"}, {"id": "two"}]}
    ran = await run(owner, "--api-base", model.url)
    assert ran.code == 1 and "--model" in ran.err and not model.requests
    assert "openai/one" in ran.out and "openai/two" in ran.out


async def test_a_providers_default_is_taken_only_while_it_is_listed(owner, model):
    default, flags = PROVIDERS["openai"].default, ("--model=openai", "--api-base", model.url)
    model.listings["/v1/models"] = {"data": [{"id": "newer"}, {"id": "newest"}]}
    ran = await run(owner, *flags)
    assert ran.code == 1 and "openai/newest" in ran.out and not model.requests

    model.listings["/v1/models"]["data"].append({"id": default.removeprefix("openai/")})
    model.script(*PROOF)
    assert (await run(owner, *flags)).code == 0 and saved(owner)["model"] == default


async def test_the_settings_follow_the_window_that_ollama_loads(owner, model):
    flags, keys = ("--model=scripted", "--api-base", model.url), model.settings()
    as_ollama(model, 2048, *PROOF)
    ran = await run(owner, *flags)
    assert ran.code == 1 and "OLLAMA_CONTEXT_LENGTH" in ran.err

    as_ollama(model, 4096, *PROOF)
    ran = await run(owner, *flags)
    assert saved(owner) == keys | {"context_tokens": 4096, "prompt": "lean", "temperature": 0.2}
    assert "OLLAMA_CONTEXT_LENGTH" in ran.out and "1,000,000 tokens a day" in ran.out

    as_ollama(model, 32_768, *PROOF)
    ran = await run(owner, *flags)
    assert saved(owner) == keys | {"context_tokens": 32_768, "temperature": 0.2}
    assert "OLLAMA_CONTEXT_LENGTH" not in ran.out


async def test_another_model_does_not_inherit_the_old_ones_figures(owner, model):
    limits = {"context_tokens": 4096, "max_output_tokens": 256, "prompt": "lean", "effort": "low"}
    prices = {f"usd_per_million_{of}": 1 for of in ("input", "output", "cache_read")}
    owner.configure(
        models={"main": model.settings(timeout="9m", temperature=1, **limits, **prices)}
    )
    model.script(*PROOF)
    ran = await run(owner, "--model=openai/next")
    assert saved(owner) == model.settings(model="openai/next", timeout="9m")
    assert all(key in ran.out for key in (*limits, *prices))


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        ("--api-key=planted", 2, "other users can see arguments"),
        ("--chat=telegram --chat-option=token=planted", 1, "never the secret itself"),
        ("--chat=telegram --chat-token=-", 2, "pipe in one line"),
        ("--chat=signal", 1, "channels.signal.socket"),
        ("--mail=me@example.org", 1, "--imap"),
        ("--imap=imap://127.0.0.1", 2, "--imap needs --mail"),
        ("--model=x --api-base=nowhere", 1, "starts with http"),
        ("", 0, ""),
    ],
)
async def test_without_a_terminal_nothing_is_asked_or_wrongly_saved(owner, flags, code, said):
    before = owner.home.config.read_text()
    ran = await run(owner, *flags.split())
    assert ran.code == code and said in ran.err and "planted" not in ran.out + ran.err
    assert owner.home.config.read_text() == before


async def test_a_broken_configuration_is_left_alone(owner):
    owner.home.config.write_text("listen = \n")
    ran = await run(owner, "--chat=signal", "--chat-option=socket=s")
    assert ran.code == 78 and owner.home.config.read_text() == "listen = \n"


@pytest.mark.parametrize(
    "text",
    [
        'models = {judge = {model = "j"}}\nrules = ["r"]',
        'models.judge.model = "j"\nrules = ["r"]',
        'models.main.model = "old"\nrules = ["r"]',
        '[models.judge]\nmodel = "j"\n[budget]\n[models.worker]\nmodel = "w"',
        '[models.judge]\nmodel = "j"\n[budget]\n[models.main]\nmodel = "w"',
    ],
)
def test_an_edit_changes_only_its_table_however_the_file_is_written(owner, tmp_path, text):
    (real := tmp_path / "dotfile").write_text(text)
    owner.home.config.unlink()
    owner.home.config.symlink_to(real)
    Edit("models", "main", keys := {"model": "m", "timeout": "1m"}).save(owner.home)
    expected = tomllib.loads(text)
    expected["models"]["main"] = keys
    assert tomllib.loads(real.read_text()) == expected


def test_the_service_is_installed_only_where_a_manager_runs(owner, monkeypatch, capsys):
    def refuse(*words):
        raise Failure(f"{' '.join(words)} failed")

    monkeypatch.setattr(setup, "_command", refuse)
    monkeypatch.setattr(setup, "_has_manager", lambda: False)
    assert not setup._start(owner.home, Asker(False), service=True)
    assert "agentd run" in capsys.readouterr().out
    monkeypatch.setattr(setup, "_has_manager", lambda: True)
    assert not setup._start(owner.home, Asker(False), service=False)
    with pytest.raises(Failure, match=r"(?s)service install failed.*agentd run"):
        setup._start(owner.home, Asker(False), service=True)
