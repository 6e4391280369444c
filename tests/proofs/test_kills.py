"""A few rounds. `make kills` deals many blows, in a random order."""

import pytest

from tests.proofs.kills import BLOWS, Trial, trial

pytestmark = pytest.mark.timeout(600)
COMBINED = ("freeze_and_kill", "kill_twice")  # a start is what costs time


async def test_nothing_is_lost_or_done_twice(tmp_path):
    async with trial(tmp_path, seed=1) as made:
        await made.run(blow for blow in BLOWS if blow not in COMBINED)
        await made.finish()
        await made.check()
    assert {"alert", "call", "mail", "unknown outcome"} <= set(+made.counts)


async def test_the_count_catches_a_call_that_is_made_again(tmp_path, monkeypatch):
    async def never(*_):
        return False

    monkeypatch.setattr(Trial, "has_arrived", never)
    async with trial(tmp_path, seed=1) as made:
        await made.run(["kill_as_it_calls"])
        await made.finish()
        with pytest.raises(AssertionError, match=r"arrived twice: .*call-"):
            await made.check()
