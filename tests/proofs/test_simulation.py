"""A random world keeps finding every promise kept, and finds each one that is broken on purpose."""

import asyncio

import pytest

from agentd.brain import control
from agentd.core.errors import Transient
from agentd.core.rows import Task
from agentd.gate import grants, ledger, policy
from agentd.store import alarms, runs, store
from agentd.store.db import Tx
from agentd.watch import checks, hooks
from tests.proofs.simulation.life import simulate

SEEDS, DAYS = (1, 2, 3), 12


@pytest.fixture(autouse=True)
def no_keyring(monkeypatch):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")


@pytest.mark.parametrize("seed", SEEDS)
async def test_every_promise_holds(tmp_path, seed):
    world = await simulate(tmp_path / "home", seed, DAYS)
    assert not world.broken, "\n".join(world.log[-25:])
    assert all(world.counts[what] for what in ("crash", "effect", "decision", "model error"))


async def test_a_seed_replays(tmp_path):
    first, second = [await simulate(tmp_path / name, 4, 4) for name in ("first", "second")]
    assert first.counts["crash"] and first.counts["effect"]
    assert (first.log, first.terminal) == (second.log, second.terminal)


def acknowledge_before_the_commit(patch):
    receive, pending = hooks.receive, set()

    async def hasty(*arguments):
        pending.add(storing := asyncio.create_task(receive(*arguments)))
        storing.add_done_callback(lambda done: done.cancelled() or done.exception())
        return []

    patch(hooks, "receive", hasty)


def skip_the_ledger(patch):
    async def try_again(scope, action, tool, why):
        await ledger._try_later(scope, action, Transient(why))

    patch(ledger, "_recover", try_again)


def derive_no_state(patch):
    patch(store, "settle", lambda tx: None)
    add = Tx.add

    def set_by_hand(tx, row, *rest, **named):
        if isinstance(row, Task):
            row.state = "monitoring"
        return add(tx, row, *rest, **named)

    patch(Tx, "add", set_by_hand)


def beat_a_heart(patch):
    record = checks.record

    def check_in(tx, loop, outcome):
        record(tx, loop, outcome)
        if loop.task:
            runs.start(tx, tx.get(Task, loop.task), "Is there anything to do?")

    patch(checks, "record", check_in)


def swallow_alarms(patch):
    patch(alarms, "sound", lambda *_, **__: None)


def skip_the_gate(patch):
    patch(policy, "_unasked", lambda *_: True)


def ignore_a_pause(patch):
    set_mode = control.set_mode
    patch(control, "set_mode", lambda r, tx, mode: mode == "paused" or set_mode(r, tx, mode))


def ignore_a_revocation(patch):
    patch(grants, "revoke", lambda *_: None)


def lose_the_cause(patch):
    write = store.Store.write
    patch(store.Store, "write", lambda self, cause=None: write(self))


SABOTAGE = [
    (acknowledge_before_the_commit, "lost"),
    (skip_the_ledger, "twice"),
    (derive_no_state, "orphan"),
    (beat_a_heart, "quiet"),
    (swallow_alarms, "silence"),
    (skip_the_gate, "authority"),
    (ignore_a_pause, "off"),
    (ignore_a_revocation, "off"),
    (lose_the_cause, "explained"),
]


@pytest.mark.parametrize(("sabotage", "promise"), SABOTAGE)
async def test_a_broken_promise_is_caught(tmp_path, monkeypatch, sabotage, promise):
    sabotage(monkeypatch.setattr)
    world = await simulate(tmp_path / "home", SEEDS[0], 60)
    assert promise in world.broken, world.broken
