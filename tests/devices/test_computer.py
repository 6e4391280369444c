"""Files and commands on real folders, with the real bubblewrap."""

import asyncio
import os
from pathlib import Path

import pytest

from agentd.core.errors import AgentdError, Conflict, Invalid, Refused
from agentd.devices import files
from agentd.devices.computer import LocalComputer
from agentd.devices.contract import Command
from agentd.devices.sandbox import bubblewrap, layout, seatbelt, shell


@pytest.fixture
def root(tmp_path):
    plain = ["notes.txt", "app/.git/config", "app/.git/hooks/pre-commit", ".bashrc", "kept/a"]
    hidden = [".env", ".ssh/config", ".config/gh/hosts.yml", "state/token", "../outside/notes.txt"]
    for name in plain + hidden:
        (file := tmp_path / "shared" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("planted" if name in hidden else "plain")
    return tmp_path / "shared"


@pytest.fixture
def computer(root):
    return LocalComputer(lambda: {str(root): "exec", str(root / "kept"): "read"}, [root / "state"])


@pytest.fixture
def run(computer, root):
    return lambda line, **more: computer.run("key", Command(line, str(root), [str(root)], **more))


@pytest.mark.parametrize("name", [".env", ".SSH/config", "state/token", "../outside", "link"])
async def test_what_is_not_shared_is_refused(computer, root, name):
    (root / "link").symlink_to(root / ".env")
    with pytest.raises(Refused):
        await computer.read(f"{root}/{name}")


async def test_lists_and_searches_leave_secrets_and_links_alone(computer, root):
    (root / "link").symlink_to(root.parent / "outside")
    os.mkfifo(root / "pipe")

    assert await computer.search(str(root), "planted") == []
    assert f"{root}/notes.txt:1: plain" in await computer.search(str(root), "PLAIN")
    assert {".env", ".ssh/", "state/"}.isdisjoint(await computer.list(str(root)))
    with pytest.raises(Invalid, match="not a plain file"):
        await computer.read(f"{root}/pipe")


@pytest.mark.parametrize("writing", [False, True])
async def test_a_swap_after_the_check_does_not_leave_the_folder(root, writing):
    def swap():  # called once the path has been resolved
        (root / "kept").rename(root / "moved")
        (root / "kept").symlink_to(root.parent / "outside")
        return {str(root): "write"}

    computer, path = LocalComputer(swap, []), f"{root}/kept/notes.txt"
    with pytest.raises(AgentdError):
        await (
            computer.write("key", path, b"", files.digest(b"planted"))
            if writing
            else computer.read(path)
        )
    assert (root.parent / "outside/notes.txt").read_text() == "planted"


async def test_a_write_needs_the_expected_content_and_keeps_the_mode(computer, root):
    (file := root / "notes.txt").chmod(0o750)
    with pytest.raises(Conflict):
        await computer.write("key", str(file), b"new", "")
    await computer.write("key", str(file), b"new", files.digest(b"plain"))
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o750)


async def test_a_command_sees_no_secret_and_no_environment(run, root, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "planted")
    ended = await run(f"env; cat notes.txt; grep -r . {root.parent}")
    assert "plain" in ended.output
    assert "planted" not in ended.output


async def test_a_command_cannot_change_what_is_guarded(run, root):
    (root / "bare/.git").mkdir(parents=True)
    guarded = ".bashrc app/.git/config app/.git/hooks/new bare/.git/hooks/new kept/a state/new"
    lines = [f"echo x > {name}" for name in guarded.split()]
    for line in [*lines, "mv app/.git app/old", "mv .config old", "rm .bashrc"]:
        assert (await run(line)).status, line
    assert (await run("echo new > notes.txt; echo new > app/.git/HEAD")).status == 0
    assert (root / "notes.txt").read_text() == "new\n"


async def test_the_network_is_off_unless_it_is_asked_for(run, site):
    port = site.host.rpartition(":")[2]
    line = f"bash -c ': < /dev/tcp/127.0.0.1/{port}'"
    assert (await run(line)).status == 1
    assert (await run(line, network=True)).status == 0


async def test_limits(run, monkeypatch):
    assert "more than 0.2 seconds" in (await run("sleep 100", seconds=0.2)).output
    assert (await run("yes")).output.endswith("more than 1 MiB.]")
    assert "memory exhausted" in (await run("dd if=/dev/zero of=/dev/null bs=3G count=1")).output
    monkeypatch.setattr(shell, "MOST_MEMORY", 2**24)
    assert "too much memory" in (await run("dd if=/dev/zero bs=32M count=1 | sleep 100")).output
    monkeypatch.setattr(shell, "MOST_PROCESSES", 4)
    assert "4 processes" in (await run("for n in 1 2 3 4 5; do sleep 100 & done; wait")).output


async def test_nothing_outlives_a_command(run):
    assert (await asyncio.wait_for(run("setsid sleep 100 & echo left"), 60)).output == "left\n"


async def test_without_a_working_sandbox_nothing_runs(run, root, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Refused, match="bwrap is missing; install"):
        await run("touch ran")
    (broken := tmp_path / "bwrap").write_text("#!/bin/sh\necho No permissions; exit 1")
    broken.chmod(0o700)
    with pytest.raises(Refused, match=r"No permissions.*user namespaces"):
        await run("touch ran")
    assert not (root / "ran").exists()


async def test_a_folder_too_large_to_look_through_is_not_shown(run, monkeypatch):
    monkeypatch.setattr(layout, "MOST_ENTRIES", 3)
    with pytest.raises(Refused, match="smaller folder"):
        await run("true")


def test_the_macos_profile_denies_by_default_and_names_no_path():
    seen = layout.Layout({Path('/a"b'): "write", Path('/a"b/.ssh'): "hidden"})
    *words, profile = seatbelt.arguments(seen, Path("/scratch"), network=False)

    assert words == ["-D", 'P0=/a"b', "-D", 'P1=/a"b/.ssh', "-D", "P2=/scratch", "-p"]
    assert profile.startswith("(version 1)\n(deny default)")
    allowed = profile.index('(allow file-read* file-write* (subpath (param "P0")))')
    assert allowed < profile.index('(deny file-read-data file-write* (subpath (param "P1")))')
    assert allowed < profile.index('(deny file-write* (regex #"/[.]git/hooks(/|$)"))')
    assert "network" not in profile
    assert "network-outbound" in seatbelt.arguments(seen, Path("/scratch"), network=True)[-1]


@pytest.mark.parametrize(
    ("chosen", "shown"),
    [("Xcode_26.app/Contents/Developer", "Xcode_26.app"), ("CommandLineTools", None), ("", None)],
)
def test_the_macos_profile_shows_the_selected_xcode(tmp_path, monkeypatch, chosen, shown):
    (tmp_path / chosen).mkdir(parents=True, exist_ok=True)
    (link := tmp_path / "link").symlink_to(tmp_path / chosen)
    monkeypatch.setattr(seatbelt, "DEVELOPER", (tmp_path / "absent", link))
    *words, profile = seatbelt.arguments(layout.Layout(), Path("/scratch"), network=False)
    assert [w for w in words if "XCODE" in w] == ([f"XCODE={tmp_path / shown}"] if shown else [])
    assert ('(allow file-read* (subpath (param "XCODE")))' in profile) == bool(shown)


@pytest.mark.parametrize(
    ("complaint", "restricted", "fix"),
    [
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", "1", "apparmor_parser -r"),
        ("setting up uid map: Permission denied", "0", "allow unprivileged user namespaces"),
        ("No permissions to create new namespace", None, "allow unprivileged user namespaces"),
        ("Unknown option --bind-fd", "1", "upgrade bubblewrap"),
    ],
)
async def test_a_failing_sandbox_names_its_fix(tmp_path, monkeypatch, complaint, restricted, fix):
    (program := tmp_path / "bwrap").write_text(f"#!/bin/sh\necho 'bwrap: {complaint}'; exit 1")
    program.chmod(0o755)
    monkeypatch.setattr(bubblewrap, "PROGRAM", str(program))
    monkeypatch.setattr(bubblewrap, "APPARMOR", tmp_path / "setting")
    if restricted:
        bubblewrap.APPARMOR.write_text(f"{restricted}\n")
    with pytest.raises(Refused, match=f"{complaint}.*{fix}"):
        await shell.run(Command("true", str(tmp_path)), layout.Layout(), {})
