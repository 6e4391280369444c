"""A backup that is restored on another computer."""

import getpass
import hashlib
import json
import sys
import zipfile

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from agentd.cli import backups
from agentd.cli.errors import Failure
from agentd.core.errors import Invalid
from agentd.secrets import sealing
from tests.support.daemon import Client, Simulated
from tests.support.telegram import BotApi
from tests.support.waiting import until

WORDS = "café horse battery".encode()
CONTENTS = {"secrets": {"bot": "7001:planted"}, "token": "abc"}


@pytest.fixture
def new(tmp_path):
    owner = Client(tmp_path / "new")
    owner.home.config.unlink()
    return owner


def skill(folder, text):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(text)


async def test_with_its_secrets_a_channel_works_on_the_new_computer(tmp_path, new):
    file = tmp_path / "b.zip"
    async with BotApi() as bot:
        table = {"kind": "telegram", "token": "secret:bot", "api_base": bot.url}
        old = Simulated(tmp_path / "old", channels={"phone": table})
        await old.cli("secret", "set", "bot", stdin=bot.token.encode())
        async with old:
            made = await old.cli("backup", file, "--secrets", stdin=WORDS + b"\n")
        assert "protects 1 secret" in made.out and "secret:bot" not in made.out
        with zipfile.ZipFile(file) as packed:
            everything = b"".join(map(packed.read, packed.namelist()))
        assert bot.token.encode() not in everything and old.home.token().encode() not in everything

        for given, said in ((b"", "--no-secrets"), (b"not the right one", "passphrase is wrong")):
            refused = await new.cli("restore", file, stdin=given)
            assert refused.code and said in refused.err
            assert not new.home.database.exists() and not new.home.secrets_file.exists()
        restored = json.loads((await new.cli("restore", file, "--json", stdin=WORDS)).out)
        assert restored["dead"] == restored["kept"] == []
        assert new.home.token() == old.home.token()
        bot.calls.clear()
        async with Simulated(new.home.data, channels={"phone": table}) as moved:
            await until(lambda: bot.calls)
            assert not (await moved.items("/channels"))[0]["error"]


async def test_without_them_both_commands_name_what_will_be_dead(agent, tmp_path, new):
    await agent.cli("secret", "set", "hook", stdin=b"planted-value")
    await agent.post("/loops", name="in", kind="webhook", options={"secret": "secret:hook"})
    assert "secret:hook, needed by Loop in" in (await agent.post("/backups"))["lacks"]
    await agent.stop()
    agent.configure(
        channels={"phone": {"kind": "telegram", "token": "env:NO_SUCH_BOT"}},
        mail={"work": {"address": "me@example.org", "provider": "gmail", "client_id": "x"}},
    )
    made = await agent.cli("backup", file := tmp_path / "b.zip")
    for line in ("secret:hook, needed by Loop in", "env:NO_SUCH_BOT, needed by channels.phone"):
        assert line in made.out
    assert "API token" in made.out and "--secrets" in made.out

    dead = (await new.cli("restore", file)).out.partition("Dead until")[2].splitlines()[1:]
    assert [line.split()[0] for line in dead] == ["channels.phone.token,", "Loop", "mail.work:"]
    assert "`agentd secret set hook`" in dead[1] and "`agentd mail login work`" in dead[2]


async def test_skills_come_along_and_what_is_there_is_kept(agent, tmp_path, new):
    for name in ("same", "edited"):
        skill(agent.home.data / "skills" / name, "old")
        skill(new.home.data / "skills" / name, "old" if name == "same" else "newer")
    skill(tmp_path / "elsewhere", "linked")
    (agent.home.data / "skills/linked").symlink_to(tmp_path / "elsewhere")
    assert "its own backup" in (await agent.cli("backup", tmp_path / "elsewhere/b.zip")).err
    for owner, value in ((agent, b"old-value"), (new, b"newer-value")):
        await owner.cli("secret", "set", "key", stdin=value)
    await agent.cli("backup", file := tmp_path / "b.zip", "--secrets", stdin=WORDS)
    (tmp_path / "elsewhere/SKILL.md").unlink()
    new.configure()

    ran = await new.cli("restore", file, "--json", stdin=WORDS)

    assert json.loads(ran.out)["kept"] == ["secret:key", "config.toml", "skills/edited"]
    found = {f.parent.name: f.read_text() for f in new.home.data.glob("skills/*/SKILL.md")}
    assert found == {"same": "old", "edited": "newer", "linked": "linked"}
    assert "newer-value" in new.home.secrets_file.read_text()
    [unused] = new.home.data.glob("replaced-*/unused")
    assert (unused / "skills/edited/SKILL.md").read_text() == "old"
    assert (unused / "config.toml").read_text() == agent.home.config.read_text()


async def test_a_secret_that_cannot_be_read_is_named_and_the_rest_restores(agent, tmp_path, new):
    agent.home.secrets_file.write_text('{"locked": {"keyring": "x"}, "a": {"value": "planted"}}')
    await agent.stop()
    agent.home.config.write_text("not toml")
    file = tmp_path / "b.zip"
    for given, said in ((b"", "needs a passphrase"), (b"short", "at least 12")):
        assert said in (await agent.cli("backup", file, "--secrets", stdin=given)).err
    made = await agent.cli("backup", file, "--secrets", stdin=WORDS)
    assert "Could not read 'secret:locked'" in made.out and "has a mistake" in made.out
    said = (await new.cli("restore", file, "--no-secrets")).out
    assert "stored secrets" in said.partition("left as they are on this computer")[2]
    assert new.home.database.exists() and not new.home.secrets_file.exists()


def test_another_library_opens_the_documented_format():
    line, _, rest = sealing.seal(CONTENTS, "cafe\u0301 horse battery").partition(b"\n")
    key = hashlib.scrypt(WORDS, salt=rest[:16], n=65536, r=8, p=2, maxmem=2**27, dklen=32)
    assert line == b"agentd secrets 1"
    assert json.loads(AESGCM(key).decrypt(rest[16:28], rest[28:], None)) == CONTENTS


def test_altered_secrets_are_refused():
    sealed = sealing.seal(CONTENTS, WORDS.decode())
    for altered in (sealed[:60] + bytes([sealed[60] ^ 1]) + sealed[61:], sealed[:20], b"other"):
        with pytest.raises(Invalid):
            sealing.unseal(altered, WORDS.decode())


def test_a_typed_passphrase_is_asked_for_twice(monkeypatch):
    typed = iter(["one", "one", "one", "two"])
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(getpass, "getpass", lambda _: next(typed))
    assert backups._passphrase("", twice=True) == "one"
    with pytest.raises(Failure, match="differ"):
        backups._passphrase("", twice=True)
