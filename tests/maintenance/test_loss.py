"""A database that is gone or damaged at a start: the owner hears of it, and of the way back."""

import os
import re
import shlex
from datetime import timedelta

import pytest

from agentd.maintenance import backups
from agentd.store import saved
from tests.channels.adapters.telegram import App
from tests.channels.helpers import caught_up, count, sees, table
from tests.support.daemon import Process
from tests.support.waiting import until

EMPTY, CANNOT = "has begun empty", "agentd cannot start"


def delete(home):
    for file in home.data.glob("agentd.db*"):
        file.unlink()


def command(text):
    return shlex.split(re.search(r"agentd (restore [^`]*)", text)[1])


async def backed_up(agent):
    return (await backups.take(agent.runtime, "scheduled"))[0]


@pytest.fixture
async def phone(tmp_path):
    async with App(tmp_path) as app:
        yield app


@pytest.mark.parametrize("is_paired", [False, True])
async def test_a_deleted_database_is_told_once_with_a_command_that_works(
    tmp_path, phone, is_paired
):
    channel = phone.settings() if is_paired else table(phone)
    async with Process(tmp_path / "my home", channels={"phone": channel}) as agent:
        if is_paired:
            await phone.say(f"/pair {(await agent.post('/channels/phone/pair'))['code']}")
            await sees(phone, "aired")
            await agent.restart()
            await until((agent.home.data / "paired.json").exists)
        await agent.post("/loops", name="mine", kind="webhook")
        await agent.post("/backups")
        await agent.stop()
        delete(agent.home)
        agent.home.outage_mark.touch()
        await agent.start()
        told = (await sees(phone, EMPTY)).text
        assert EMPTY in agent.output and EMPTY in (await agent.cli("status")).out
        await agent.restart()
        await agent.stop()
        assert [await count(phone, text) for text in (EMPTY, "store things again")] == [1, 0]
        assert (await agent.cli(*command(told))).code == 0
        await agent.start()
        assert (await agent.get("/loops/mine"))["name"] == "mine"


async def test_a_new_home_has_lost_nothing_but_one_that_ran_has(agent):
    assert not await agent.told()
    await agent.stop()
    agent.home.heartbeat.touch()
    delete(agent.home)
    assert "is gone" in (await agent.cli("doctor", "--no-models")).out
    await agent.start()
    [told] = await agent.told()
    assert EMPTY in told and "There is no backup" in told


async def test_backups_of_the_empty_database_do_not_push_out_the_last_real_one(agent):
    await agent.restart(backup={"keep": 1})
    real = (await backed_up(agent)).read_bytes()
    await agent.stop()
    delete(agent.home)
    await agent.start()
    [told] = await agent.told()
    await agent.advance("3d")
    assert (saved.folder(agent.home.database) / command(told)[1]).read_bytes() == real


async def test_a_start_that_meets_damage_tells_the_owner_once(tmp_path, phone):
    async with App(tmp_path) as guest:
        tables = {"guest": table(guest) | {"guest": True}, "phone": table(phone)}
        async with Process(tmp_path / "home", channels=tables) as agent:
            await agent.post("/backups")
            await agent.stop()
            agent.home.database.write_bytes(b"No database" * 1000)
            for phone.down in (True, False, False):
                assert (await agent.cli("run")).code == 1
            assert await count(phone, CANNOT) == 1 and not await guest.shown()
            assert (await agent.cli(*command((await sees(phone, CANNOT)).text))).code == 0
            await agent.start()
            await caught_up(phone)
            assert not (agent.home.data / "unstarted").exists()


async def test_a_clock_that_ran_ahead_misleads_neither_advice_nor_rotation(agent):
    await agent.restart(backup={"keep": 2})
    await agent.settle()
    await agent.stop()  # so that no others are made; a backup needs only the files
    start, made = agent.clock.time, []
    for days in (0, 400, 1, 2):
        agent.clock.time = start + timedelta(days=days)
        made.append(await backed_up(agent))
        os.utime(made[-1], (agent.clock.time.timestamp(),) * 2)
        assert command(saved.advice(agent.home.database)) == ["restore", str(made[-1])]
    assert [*backups.made(agent.home, "scheduled")] == made[2:]
    made[-1].write_bytes(b"Cut short")
    assert saved.newest(agent.home.database) == made[-2]
