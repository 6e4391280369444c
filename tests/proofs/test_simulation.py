"""A random world keeps finding every promise kept, and finds each one that is broken on purpose."""

import asyncio
import shutil
from dataclasses import replace
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from agentd import daemon
from agentd.core.errors import Transient
from agentd.devices import links
from agentd.gate import bounds, grants, policy
from agentd.gate.rows import Grant
from agentd.maintenance import setbacks
from agentd.messaging import alarms, attention, receiver
from agentd.messaging.faults import damping, reports
from agentd.messaging.rows import Notification
from agentd.messaging.sending import carrying
from agentd.runs import control, lifecycle
from agentd.runs.attempts import Attempt
from agentd.store import store
from agentd.store.db import Tx
from agentd.tasks import tasks
from agentd.tasks.rows import Task
from agentd.watch import checks, dispatcher, hooks, outages
from agentd.watch.conditions import firing, states
from agentd.watch.doing import calls
from agentd.watch.rows import Event
from connectors.mail import folders, smtp
from loops import schedule
from tests.proofs.simulation.life import simulate

SEEDS, DAYS = (1, 2, 3), 8


@pytest.fixture(autouse=True)
def no_keyring(monkeypatch):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")


async def test_every_promise_holds(tmp_path):
    met = set()
    for seed, often in zip(SEEDS, ("", "flicker", ""), strict=True):  # or few alerts are held
        world = await simulate(tmp_path / str(seed), seed, DAYS, often)
        assert not world.broken, "\n".join([f"seed {seed}", *world.log[-25:]])
        met |= set(+world.counts)
    assert met >= {"crash", "effect", "decision", "model error", "child Task", "channel chat"}
    assert met >= {"occurrence fired", "occurrence missed", "channel repeat"}
    assert met >= {"condition met", "state ended", "Loop spent", "call of a Loop"}
    assert met >= {"urgent event", "incident", "told flapping", "told held"}
    assert met >= {"mail", "mail sent", "line on a Device", "dropped link", "new time zone"}
    assert met >= {"jump back", "occurrence made up for", "occurrence as summer time turns"}


async def test_a_seed_replays(tmp_path):
    first = await simulate(home := tmp_path / "home", 4, 3)
    shutil.rmtree(home)  # messages name the Device's file, so the place must be the same
    second = await simulate(home, 4, 3)
    assert first.counts["crash"] and first.counts["effect"]
    assert (first.log, first.terminal) == (second.log, second.terminal)
    assert first.phone.shown == second.phone.shown


def acknowledge_before_the_commit(patch):
    receive, pending = hooks.Hooks.receive, set()

    async def hasty(*arguments):
        pending.add(storing := asyncio.create_task(receive(*arguments)))
        storing.add_done_callback(lambda done: done.cancelled() or done.exception())
        return [], None

    patch(hooks.Hooks, "receive", hasty)


def skip_the_ledger(patch):
    async def try_again(attempt, tool, why):
        await attempt._try_later(Transient(why))

    patch(Attempt, "_recover", try_again)


def derive_no_state(patch):
    patch(daemon, "DERIVED", ())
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
            lifecycle.start(tx, tx.get(Task, loop.task), "Is there anything to do?")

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


def forget_what_has_fired(patch):
    patch(schedule, "_cursor", lambda context, *_: context.created)
    patch(schedule, "_keys", lambda *_: [])


def run_the_schedule_fast(patch):
    check = schedule.Schedule.check

    def ahead(self, context, checkpoint):
        now = context.services.now() + timedelta(hours=5)
        services = replace(context.services, now=lambda: now)
        return check(self, replace(context, services=services), checkpoint)

    patch(schedule.Schedule, "check", ahead)


def call_every_occurrence_late(patch):
    patch(schedule.Schedule, "_too_late", lambda *_: "missed")


def record_no_misses(patch):
    patch(schedule, "MOST_MISSES", -1)


def stop_a_parent_alone(patch):
    stop = tasks.stop
    patch(tasks, "stop", lambda *given: "Its parent stopped." in given or stop(*given))


def pause_a_parent_alone(patch):
    patch(tasks, "pause", lambda tx, task, until=None: tx.set(task, paused=True))


def end_a_parent_with_its_first_child(patch):
    patch(
        tasks,
        "_hear_of",
        lambda tx, task, _: task.outcome or tasks.stop(tx, task, "failed"),
    )


def tell_no_parent(patch):
    patch(tasks, "_hear_of", lambda *_: None)


def start_children_at_once(patch):
    place = tasks.Place
    patch(tasks, "Place", lambda parent, after, only: place(parent, [], only))


def inherit_no_limits(patch):
    patch(bounds, "lineage", lambda db, task: [task] if task else [])


def share_every_grant(patch):
    patch(grants, "of", lambda db, task: db.all(Grant, "NOT revoked"))


def take_a_failed_send_for_delivered(patch):
    async def hopeful(work, guarded=carrying.guarded):
        return [] if isinstance(outcome := await guarded(work), Transient) else outcome

    patch(carrying, "guarded", hopeful)


def forget_what_was_heard(patch):
    take = receiver._take
    patch(receiver, "_take", lambda r, tx, *rest: (tx.sql("DELETE FROM heard"), take(r, tx, *rest)))


def count_one_short(patch):
    counted = firing.count_counted
    patch(firing, "count_counted", lambda *given: counted(*given) + 1)


def let_no_match_lapse(patch):
    patch(firing, "lapse", lambda *_: None)


def halve_what_must_last(patch):
    lasting = states._lasting
    patch(states, "_lasting", lambda loop: lasting(loop) / 2)


def set_no_time_for_a_state(patch):
    patch(states, "schedule", lambda *_: None)


def tell_of_no_end(patch):
    end = states._end
    patch(states, "_end", lambda tx, loop, state, e: end(tx, loop, state._replace(told=False), e))


def spend_no_times(patch):
    patch(firing, "_spend", lambda *_: None)


def act_twice(patch):
    start = calls.start
    patch(calls, "start", lambda *given: (start(*given), start(*given)))


def never_act(patch):
    patch(calls, "start", lambda *_: None)


def act_on_the_end_of_a_state(patch):
    def act(tx, settings, loop, real=dispatcher._act):
        for event in tx.all(Event, "loop = ? AND state = 'pending' AND fired IS NULL", loop.id):
            calls.start(tx, settings, loop, event)
        return real(tx, settings, loop)

    patch(dispatcher, "_act", act)


def collapse_the_same_words(patch):
    def sort(tx, settings, notification, real=attention.sort):
        if tx.count(Notification, "text = ? AND urgent", notification.text) > 1:
            tx.set(notification, text="As before.", parts={})
        return real(tx, settings, notification)

    patch(attention, "sort", sort)


def let_the_urgent_wait(patch):
    patch(Notification, "is_pressing", False)
    patch(attention, "count_interruptions", lambda *_: 1000)


def tell_of_no_settling(patch):
    patch(damping, "FLAPPING", 2)  # so that it shows sooner
    patch(damping, "lapse", lambda tx, flap: tx.set(flap, due=tx.now + timedelta(days=99)))
    patch(alarms, "settle", damping.lapse)


def settle_as_it_began(patch):
    keep = alarms._keep_for_later
    patch(alarms, "_keep_for_later", lambda tx, k, m: "again" in m.text or keep(tx, k, m))


def call_every_member_well(patch):
    standing = reports._standing

    def hopeful(members):
        if any(fault.over for fault, _ in members):
            members = [each._replace(fault=replace(each.fault, over=True)) for each in members]
        return standing(members)

    patch(reports, "_standing", hopeful)


def forget_that_a_service_is_back(patch):
    follow = outages._follow
    patch(outages, "_follow", lambda tx, loop, e, a: follow(tx, loop, replace(e, fault=True), a))


def overlook_a_clock_set_back(patch):
    patch(setbacks, "mend", lambda *_: None)


def believe_a_wrong_clock_for_ever(patch):
    cursor = schedule._cursor

    def stubborn(context, checkpoint, *rest):
        kept = checkpoint and {key: checkpoint[key] for key in ("after", "zone")}
        return cursor(context, kept, *rest)

    patch(schedule, "_cursor", stubborn)


def stay_in_utc(patch):
    patch(schedule.Schedule, "_zone", lambda *_: ZoneInfo("UTC"))


def miss_a_move_while_down(patch):
    patch(daemon, "reword_schedules", lambda *_: None)


def know_mail_by_its_number(patch):
    patch(folders.Stub, "fingerprint", property(lambda stub: f"mail:{stub.uid:024}"))


def take_no_answer_for_a_refusal(patch):
    patch(smtp, "Ambiguous", Transient)


def take_a_dropped_link_for_no_write(patch):
    patch(links, "Ambiguous", Transient)


SABOTAGE = [
    (acknowledge_before_the_commit, "lost", "deliver crash"),
    (skip_the_ledger, "twice", "deliver decide"),
    (derive_no_state, "orphan", ""),
    (beat_a_heart, "quiet", ""),
    (swallow_alarms, "silence", "outage"),
    (skip_the_gate, "authority", ""),
    (ignore_a_pause, "off", "switch_off"),
    (ignore_a_revocation, "off", "grant_or_revoke deliver"),
    (lose_the_cause, "explained", ""),
    (forget_what_has_fired, "fired twice", ""),
    (run_the_schedule_fast, "fired early", ""),
    (call_every_occurrence_late, "missed", ""),
    (record_no_misses, "unrecorded", "jump"),
    (stop_a_parent_alone, "left behind", "delegate meddle"),
    (pause_a_parent_alone, "off", "delegate meddle"),
    (end_a_parent_with_its_first_child, "cut short", "delegate"),
    (tell_no_parent, "overslept", "delegate"),
    (start_children_at_once, "out of turn", "delegate"),
    (inherit_no_limits, "overreach", "delegate"),
    (share_every_grant, "authority", "delegate"),
    (take_a_failed_send_for_delivered, "undelivered", "channel_outage"),
    (forget_what_was_heard, "heard twice", "text text_again"),
    (count_one_short, "condition", "measure"),
    (let_no_match_lapse, "condition", "measure"),
    (halve_what_must_last, "condition", "measure"),
    (set_no_time_for_a_state, "condition", "measure"),
    (tell_of_no_end, "condition", "measure"),
    (spend_no_times, "condition", "measure"),
    (act_twice, "twice", "measure"),
    (never_act, "acted", "measure"),
    (act_on_the_end_of_a_state, "acted", "measure"),
    (collapse_the_same_words, "urgent", "knock"),
    (let_the_urgent_wait, "urgent", "knock"),
    (tell_of_no_settling, "last word", ""),
    (settle_as_it_began, "silence", "flicker"),
    (call_every_member_well, "silence", "shared_outage"),
    (forget_that_a_service_is_back, "last word", "shared_outage"),
    (overlook_a_clock_set_back, "silence", "jump"),
    (believe_a_wrong_clock_for_ever, "skipped", "wrong_clock"),
    (stay_in_utc, "fired early", ""),
    (miss_a_move_while_down, "unrecorded", "travel"),
    (know_mail_by_its_number, "twice", "publish renumber"),
    (take_no_answer_for_a_refusal, "twice", "ask_for_a_letter decide"),
    (take_a_dropped_link_for_no_write, "twice", "ask_for_a_note decide"),
]


@pytest.mark.parametrize(("sabotage", "promise", "often"), SABOTAGE)
async def test_a_broken_promise_is_caught(tmp_path, monkeypatch, sabotage, promise, often):
    sabotage(monkeypatch.setattr)
    for seed in SEEDS:  # one life may never come to the broken part
        world = await simulate(tmp_path / str(seed), seed, DAYS, often, awaited=promise)
        if promise in world.broken:
            break
    assert promise in world.broken, world.broken
