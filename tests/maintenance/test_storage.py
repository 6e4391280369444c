"""When nothing can be stored, the owner hears of it and can still stop the agent."""

import asyncio
import os
import sqlite3
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from agentd.core.errors import Transient
from agentd.maintenance import liveness, storage
from agentd.messaging.phone import KILL, PAUSE
from agentd.runs import control
from agentd.runs.runner import Runner
from agentd.store import room
from agentd.store.health import FAULT
from tests.channels.adapters.telegram import App
from tests.channels.helpers import caught_up, connect, count, said, sees, table
from tests.support import faults
from tests.support.faults import damage, read_only, refuse, watched
from tests.support.model import hang, say
from tests.support.waiting import until

CANNOT, AGAIN, GIB = "cannot store anything", "can store things again", 2**30


@pytest.fixture(autouse=True)
def disk(monkeypatch):
    """What the file system says is left, whatever this computer has."""
    faults.hurry(monkeypatch)
    left = {"bytes": room.Left(50 * GIB, 100 * GIB), "files": room.Left(0, 0)}
    monkeypatch.setattr(room, "left", lambda _: tuple(left.values()))
    return left


@pytest.fixture
async def phone(agent, tmp_path, caplog):
    async with App(tmp_path) as app:
        await connect(agent, app)
        await agent.settle()
        async with watched(agent):
            yield app
        await agent.stop()
    unexpected = [r for r in caplog.get_records("call") if r.levelname == "ERROR"]
    assert all(CANNOT in record.getMessage() for record in unexpected)
    caplog.get_records("call").clear()


@pytest.fixture
def looks(monkeypatch):
    """Wait until the disk has been looked at a few times more."""
    done, look = [], storage.Lookout._look

    async def counted(self):
        await look(self)
        done.append(1)

    async def some_more():
        done.clear()
        await until(lambda: len(done) >= 4)

    monkeypatch.setattr(storage.Lookout, "_look", counted)
    return some_more


async def health(agent):
    return await agent.send(f"{agent.url}/healthz", "GET")


async def mode(agent):
    return (await agent.get("/status"))["mode"]


async def provoke(agent):
    assert (await agent.request("POST", "/console/links")).status == 503


async def test_a_filling_disk_is_told_when_low_when_nearly_full_and_when_over(
    agent, phone, disk, looks
):
    for mib, told in ((1100, 0), (1000, 1), (1100, 1), (900, 1), (40, 2), (30, 2)):
        disk["bytes"] = room.Left(mib * 2**20, 100 * GIB)
        await looks()
        await agent.settle()
        assert await count(phone, "Free some space") == told
    assert "only 40 MiB free" in (await agent.get("/status"))["health"]["problems"][0]
    assert (await health(agent)).status == 200 and not await count(phone, "room again")
    disk["bytes"] = room.Left(2 * GIB, 100 * GIB)
    await sees(phone, "has room again")


async def test_a_small_disk_is_not_always_low_and_files_run_out_too(agent, phone, disk, looks):
    disk["bytes"] = room.Left(GIB // 2, GIB)
    await looks()
    assert (await agent.get("/status"))["health"]["ok"]
    disk["files"] = room.Left(12, 10**6)
    await sees(phone, "room for only 12 more files")


@pytest.mark.parametrize(
    ("what", "free", "words"),
    [("bytes", 600 * 1024, "has only 600 KiB free"), ("files", 0, "has no room for another file")],
)
async def test_little_is_not_called_zero(agent, phone, disk, what, free, words):
    disk[what] = room.Left(free, GIB)
    await sees(phone, words)


async def test_a_full_disk_is_a_fault_though_nothing_is_written(agent, phone, disk, monkeypatch):
    await agent.post("/pause")
    await agent.settle()
    with monkeypatch.context() as patch:
        patch.setattr(room, "can_grow", lambda _: False)
        disk["bytes"] = room.Left(0, GIB)
        await sees(phone, "the disk is full")
        assert (await health(agent)).status == 503
        disk["bytes"] = room.Left(GIB, GIB)
    assert "but is paused until you resume it" in (await sees(phone, AGAIN)).text


async def test_a_restart_does_not_end_an_outage_with_too_little_room(agent, monkeypatch, caplog):
    agent.home.outage_mark.touch()
    monkeypatch.setattr(room, "can_grow", lambda _: False)
    async with watched(agent):
        await until(lambda: agent.runtime.store.health.fault)
        assert not await agent.told()
    caplog.clear()


async def test_an_outage_is_told_once_and_so_is_its_end(agent, phone, looks):
    await agent.post(
        "/loops", name="pill", kind="schedule", source="in 1m", options={"text": "Pill"}
    )
    await agent.settle()
    async with read_only(agent):
        agent.clock.set(agent.clock.time + timedelta(minutes=2))
        await sees(phone, CANNOT)
        await looks()
        status, answer = await health(agent)
        assert status == 503 and str(agent.home.data) not in answer["error"]["message"]
        shown = (await agent.cli("status")).out
        assert shown.startswith("agentd can do no work") and "permissions" in shown
        assert not await count(phone, "Pill")
    await sees(phone, AGAIN)
    await sees(phone, "Pill")
    await looks()
    assert [await count(phone, text) for text in (CANNOT, AGAIN, "Pill")] == [1, 1, 1]
    assert (await health(agent)).status == 200 and (await agent.get("/status"))["health"]["ok"]


async def test_a_fault_that_keeps_returning_is_no_storm(agent, phone, looks):
    for _ in range(5):
        async with read_only(agent):
            await provoke(agent)
            await sees(phone, CANNOT)
            await looks()
        await looks()
    await agent.settle()
    assert [await count(phone, text) for text in (CANNOT, AGAIN)] == [2, 1]


async def test_a_short_lock_is_told_only_if_it_returns(agent, phone, looks, monkeypatch):
    monkeypatch.setattr(storage, "GRACE", 1)
    with closing(sqlite3.connect(agent.home.database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        await provoke(agent)
        other.execute("ROLLBACK")
        await looks()
        assert not await count(phone, CANNOT)
        other.execute("BEGIN IMMEDIATE")
        await provoke(agent)
        await sees(phone, "another program holds it")


async def test_the_word_is_tried_again_until_a_channel_takes_it(agent, phone, caplog):
    phone.down = True
    async with read_only(agent):
        await provoke(agent)
        await until(lambda: "cannot send" in caplog.text)
        phone.down = False
        await sees(phone, CANNOT)


async def test_another_channel_steps_in_but_never_a_guests(agent, tmp_path, caplog):
    async with App(tmp_path) as guest, App(tmp_path) as first, App(tmp_path) as second:
        tables = {"guest": table(guest) | {"guest": True}, "a": table(first), "b": table(second)}
        await agent.restart(channels=tables)
        await agent.settle()
        first.down = True
        async with watched(agent), read_only(agent):
            await guest.say("/kill")
            await provoke(agent)
            await sees(second, CANNOT)
            await second.say("/kill", who="stranger")
            await second.say("/status")
            await sees(second, "agentd is running, but")
            assert not await guest.shown() and await mode(agent) == "running"
        await agent.stop()
    caplog.clear()


@pytest.mark.parametrize("turns", range(4))
async def test_a_stop_just_as_a_fault_ends_is_not_lost(agent, turns):
    looking = asyncio.create_task(storage.Lookout(agent.runtime).run())
    await until(room.reserve(agent.home.data).exists)
    agent.runtime.store.hints.give({FAULT})
    for _ in range(turns):
        await asyncio.sleep(0)
    looking.cancel()
    await until(looking.done, 5)


async def test_a_message_is_not_sent_again_and_again(agent, phone, looks, monkeypatch):
    sender = type(faults.receiver.channels.plugins.channel(table(phone)))
    send = sender.send

    async def filling(self, services, to, message):
        if "can reach you" in message.text and not await count(phone, "can reach you"):
            await refuse(agent)
        return await send(self, services, to, message)

    monkeypatch.setattr(sender, "send", filling)
    monkeypatch.setattr("agentd.worker.PAUSE_AFTER_FAULT", 0)
    await agent.post("/channels/phone/test")
    await sees(phone, CANNOT)
    await looks()
    assert await count(phone, "can reach you") == 1


async def test_the_ping_stops_but_the_watchdog_has_no_cause(agent, site, monkeypatch, caplog):
    monkeypatch.setattr(liveness, "PING_EVERY", 0.01)
    await agent.restart(deadman=site.serve("/ping"))
    await refuse(agent)
    await provoke(agent)
    async with liveness.shown(agent.runtime):
        await until(lambda: CANNOT in caplog.text)
        assert not site.requests and not liveness.troubles(agent.runtime)
        await refuse(agent, False)
        await until(lambda: site.requests)
    caplog.clear()


async def test_a_kill_ends_work_at_once_and_is_stored_before_anything_else(agent, model):
    model.script(hang())
    turn = asyncio.create_task(agent.chat("Think long"))
    await until(lambda: model.requests)
    async with read_only(agent):
        ran = await agent.cli("kill")
        assert ran.code == 0 and "agentd is killed" in ran.out and CANNOT in ran.err
        await until(lambda: not agent.runtime.worker(Runner).jobs)
        assert (await agent.post("/pause"))["mode"] == await mode(agent) == "killed"
        assert (await agent.request("POST", "/resume")).status == 503
        await refuse(agent, False)
        assert await agent.post("/resume") == {"mode": "running"}
    assert "the kill switch was pressed" in await turn
    await agent.restart()
    assert await mode(agent) == "running"


@pytest.mark.parametrize(("command", "held"), [("/pause", "paused"), ("/kill now", "killed")])
async def test_a_switch_in_the_terminals_chat_outlasts_a_restart(agent, command, held):
    await refuse(agent)
    assert (await agent.chat(command)).startswith(f"agentd is {held}.")
    assert (await agent.request("POST", "/chat", {"text": "Hello"})).status == 503
    await agent.restart()
    assert await mode(agent) == held and not agent.runtime.db.held


async def test_a_switch_that_cannot_even_be_noted_holds_and_says_so(agent, monkeypatch):
    monkeypatch.setattr(control, "_note", lambda home, mode: home.data / "gone" / mode)
    await refuse(agent)
    assert "A restart would forget" in (await agent.post("/kill"))["warning"]
    assert await mode(agent) == "killed"


async def test_commands_are_answered_once_and_other_messages_wait(agent, phone, model):
    model.script(say("Hello to you"))
    async with read_only(agent):
        await phone.say("Hello")
        await sees(phone, "Your message waits")
        await phone.say("/resume")
        await sees(phone, "Nothing was resumed")
        await phone.say("/status")
        await sees(phone, "agentd is running, but can do no work")
    await sees(phone, "Hello to you")
    await caught_up(phone)
    assert await said(agent) == ["/help", "Hello", "/help"]
    assert await count(phone, "Your message waits") == 1


async def test_a_refused_resume_undoes_no_kill_after_a_restart(agent, tmp_path):
    async with App(tmp_path) as phone:
        await connect(agent, phone)
        await agent.settle()
        await refuse(agent)
        await agent.post("/kill")
        await phone.say("/resume")
        await sees(phone, "Nothing was resumed")
        await agent.restart()
        await caught_up(phone)
        assert await mode(agent) == "killed" and not [*agent.home.data.glob("refused-*")]
        await phone.say("/resume")
        await sees(phone, "agentd is running")
        await agent.stop()


@pytest.mark.parametrize("where", ["loop", None])
async def test_damage_that_a_read_meets_is_told_and_a_kill_still_works(agent, phone, where):
    await damage(agent, where)
    status, answer = await agent.request("GET", "/loops")
    assert status == 503 and "agentd restore" in answer["error"]["message"]
    assert "The fix takes a terminal" in (await sees(phone, "is damaged")).text
    before = agent.home.database.read_bytes()
    await phone.say("/pause")
    await sees(phone, "agentd is paused")
    assert (await agent.post("/kill"))["mode"] == "killed"
    assert (await health(agent)).status == 503 and not liveness.troubles(agent.runtime)
    ran = await agent.cli("status")
    assert "is damaged" in ran.out + ran.err
    assert agent.home.database.read_bytes() == before


async def test_doctor_does_not_advise_a_restart_that_would_fail(agent, phone):
    await damage(agent)
    found = (await agent.cli("doctor", "--no-models")).out
    assert "mend that first" in found and "restart it" not in found
    assert "Fix: there is no backup in" in found
    assert "it gives no status" in found and "start it with" not in found


async def test_a_kill_with_a_damaged_database_and_no_daemon_outlasts_the_restore(agent, tmp_path):
    await agent.cli("backup", file := tmp_path / "b.zip")
    await damage(agent, "loop")
    await agent.stop()
    assert "it will be killed" in (await agent.cli("kill")).out
    assert (await agent.cli("resume")).code == 1
    assert "and is killed." in (await agent.cli("restore", file)).out
    await agent.start()
    assert await mode(agent) == "killed"


async def test_a_database_that_is_deleted_takes_no_more_input(agent, phone):
    agent.home.database.unlink()
    await sees(phone, "deleted or replaced")
    await provoke(agent)


@pytest.mark.slow
async def test_a_disk_that_is_really_full(tmp_path):
    """bubblewrap gives the scene a small disk of its own."""
    (disk := tmp_path / "disk").mkdir()
    command = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent"]
    command += ["--size", str(16 * 2**20), "--tmpfs", disk]
    command += [sys.executable, "-m", "tests.maintenance.full_disk", disk]
    scene = await asyncio.create_subprocess_exec(
        *map(os.fspath, command), cwd=Path(__file__).parents[2]
    )
    assert await scene.wait() == 0


async def test_refused_webhooks_are_counted_and_are_no_silence(agent, phone, hook):
    send = await hook(silence="100s")
    await agent.post("/loops", name="dead", kind="webhook", silence="100s")
    await agent.settle()
    async with read_only(agent):
        for _ in range(12):
            assert await send("Ping") == 503
            agent.clock.set(agent.clock.time + timedelta(seconds=20))
        await sees(phone, CANNOT)
    assert "must be sent again: 12 for in." in (await sees(phone, AGAIN)).text
    await agent.advance("70s")
    assert (await agent.get("/loops/in"))["silent_at"]
    assert not (await agent.get("/loops/dead"))["silent_at"]
    await agent.advance("20s")
    assert not (await agent.get("/loops/in"))["silent_at"]


async def test_missed_reminders_are_told_in_one_message(agent, phone):
    for text, source in (("Pill", "in 1m"), ("Bread", "in 2m"), ("Stretch", "every 1h")):
        options = {"text": text, "late": "1m"}
        await agent.post(
            "/loops", name=text.lower(), kind="schedule", source=source, options=options
        )
    await agent.settle()
    agent.clock.set(agent.clock.time + timedelta(minutes=90))
    await agent.settle()
    await agent.advance("10s")
    told = (await sees(phone, "reminders were missed")).text
    assert "Pill" in told and "Bread" in told and "Stretch" not in told
    assert await count(phone, "were missed") == 1 and told.startswith("These reminders")


async def test_a_resume_is_refused_though_its_write_would_fit(agent, phone, monkeypatch):
    await agent.post("/pause")
    monkeypatch.setattr(room, "can_grow", lambda _: False)
    agent.runtime.store.health.look_for_room()
    ran = await agent.cli("resume")
    assert ran.code and "nothing was resumed" in ran.err and await mode(agent) == "paused"
    assert "does not mean that it is over" in (await agent.post("/kill"))["warning"]


async def test_the_alarms_buttons_work_without_a_write_and_afterwards(agent, phone):
    async with read_only(agent):
        await provoke(agent)
        await phone.choose(alarm := await sees(phone, CANNOT), PAUSE)
        await sees(phone, "agentd is paused")
    await sees(phone, "but is paused")
    await phone.choose(alarm, KILL)
    await sees(phone, "agentd is killed")


async def test_the_alarm_comes_bare_if_buttons_cannot_be_made(agent, phone, monkeypatch):
    sender = type(faults.receiver.channels.plugins.channel(table(phone)))
    send = sender.send

    async def keyless(self, services, to, message):
        if message.message.buttons:
            raise Transient("cannot store the key")
        return await send(self, services, to, message)

    monkeypatch.setattr(sender, "send", keyless)
    async with read_only(agent):
        await provoke(agent)
        await sees(phone, CANNOT)
