"""Loops and Tasks in words, printed from their rows, for the owner and for the model."""

from collections.abc import Sequence
from dataclasses import replace

from agentd.core.settings import Settings
from agentd.devices.rows import Device
from agentd.gate import grants
from agentd.gate.queries import current_mode, pending_approvals
from agentd.gate.rows import Approval
from agentd.messaging import phone, routing
from agentd.messaging.life import stages
from agentd.messaging.queries import alarms_matching, open_alerts, snooze_of
from agentd.messaging.rows import Notification
from agentd.runs.queries import has_started
from agentd.store.db import Db
from agentd.support.text import one_line
from agentd.tasks import budgets, plans
from agentd.tasks.queries import open_tasks
from agentd.tasks.rows import Task
from agentd.tasks.state import Wait, WaitKind
from agentd.tasks.waits import condition, waits
from agentd.watch.conditions import firing, states
from agentd.watch.queries import live_loops, tag_counts
from agentd.watch.rows import Loop
from agentd.watch.spec import Do
from agentd.watch.values.times import localised

MOST_LISTED = 50
_CONTENT = ("body", "content", "forward", "headers", "mail", "payload", "subject")  # arguments


def loop(db: Db, settings: Settings, loop: Loop, exact: bool = True) -> str:
    """Unless it is to be `exact`, it leaves out filter and command: its `about` speaks."""
    if loop.state == "ended":
        return f"Loop {loop.name} has ended."
    task = db.get(Task, loop.task).name if loop.task else ""
    then = f"wakes Task {task}" if task and loop.then != "notify" else "notifies you"
    if loop.then == "record" and not loop.silence:
        then = "only records"
    if loop.then == "brief":
        then += " with a briefing" + f" on {', '.join(loop.covers)}" * bool(loop.covers)
    if then.startswith("wakes") and (who := _who(settings, loop)) != "you":
        then += f", which reports to {who}"
    if loop.to and exact:
        then = then.replace("notifies you", f"notifies {', '.join(loop.to)}")
    about = f'"{loop.about}": ' if loop.about else ""
    parts = [about + condition(loop, exact), then]
    if loop.do:
        parts[1:] = [f"does: {actions(loop)}", *([] if then == "only records" else parts[1:])]
    if exact or loop.do or loop.then == "brief":
        parts += [*reminding(loop), *["urgent"] * (loop.urgent and not exact)]
        if loop.to and not exact:
            parts = [p.replace("notifies you", f"notifies {_who(settings, loop)}") for p in parts]
    else:
        parts = [_sentence(settings, loop, then)]
    parts += progress(db, settings, loop)
    if loop.state == "paused":
        parts.append(
            f"snoozed until {settings.local(loop.resume_at)}" if loop.resume_at else "paused"
        )
    elif loop.every and loop.listens and not exact:
        parts.append("heard at once")
    elif loop.every:
        parts.append(f"{'heard at once, and ' if loop.listens else ''}checked every {loop.every}")
    elif loop.silence:
        pass  # its next check may be for a deadline that has since moved
    elif loop.next_check and loop.next_check > (loop.last_check or loop.since):
        time = settings.local(loop.next_check)
        parts += [] if time in loop.watching else [f"next on {time}"]
    if loop.current:
        lines = filter(str.strip, localised(settings, loop.current).splitlines())
        parts.append(f"now: {one_line(loop.current if exact else ' · '.join(lines))}")
    if loop.holds and not loop.states:
        is_polled = loop.reading and loop.reading["polled"]
        again = "it has been false and is true again" if is_polled else "more comes"
        warning = f"the condition is true now; a further alert follows when {again}"
        brief = f"true now, so silent until {'it turns true anew' if is_polled else again}"
        parts.append(warning if exact else brief)
    if loop.error and loop.state == "active" and not loop.failures and loop.next_check:
        parts.append(f"waits, since {loop.error}; next try {settings.local(loop.next_check)}")
    elif loop.error:
        parts.append(f"FAILING: {loop.error}{loop.proposal and '. '}{loop.proposal}")
    return f"Loop {loop.name}: {'; '.join(parts)}."


def _sentence(settings: Settings, loop: Loop, then: str) -> str:
    """Its `about` speaks for the filter of a value or a webhook, where no more is claimed."""
    notifies = then == "notifies you"
    does = telling(settings, loop) if notifies else "; ".join([then, *reminding(loop)])
    does += "; urgent" * (loop.urgent and not notifies)
    is_said = loop.about and (loop.kind == "webhook" or loop.watching.startswith("changes in "))
    bare = replace(loop, when="" if is_said else loop.when, clears=loop.clears and not notifies)
    watches = condition(bare, exact=False)
    if not loop.about:
        return f"{watches}; {does}"
    if loop.hook and watches == loop.watching:
        return f'"{loop.about}" {does}'
    watches = watches.removeprefix("changes in ")
    return f'"{loop.about}", {"" if loop.kind == "schedule" else "from "}{watches}, {does}'


def telling(settings: Settings, loop: Loop) -> str:
    """Who gets its alerts, and how often."""
    words = [f"notifies {_who(settings, loop)}{' urgently' * loop.urgent}"]
    if loop.remind:
        others = f", with {' and '.join(loop.escalate)} too," if loop.escalate else ""
        words.append(f"again every {loop.remind}{others} until it is seen")
    if loop.clears:
        words.append("and when it is over")
    return ", ".join(words)


def _who(settings: Settings, loop: Loop) -> str:
    names = routing.of_loop(settings, loop, loop.urgent)
    guests = routing.guests(settings, names)
    own = ", ".join(name for name in names if name not in guests)
    return " and ".join([f"you ({own})", *guests] if own else guests) or "you"


def reminding(loop: Loop) -> list[str]:
    others = f", and {', '.join(loop.escalate)} too," if loop.escalate else ""
    return [f"reminds you{others} every {loop.remind} until it is seen"] if loop.remind else []


def _open_alerts(db: Db, settings: Settings, exact: bool) -> list[str]:
    """The latest of each Loop. Only the owner gets its words, which are outside text."""

    def worded(alert: Notification) -> str:
        name = db.name_of(Loop, alert.loop)
        what = f"An alert of Loop {name}" if name else "An alert"
        what += "" if exact else f' ("{stages.excerpt(alert)}")'
        if alert.snoozed_until:
            return f"{what} is snoozed until {settings.local(alert.snoozed_until)}."
        return f"{what} is not acknowledged; /ack {stages.names(db, alert)[0]} does that."

    latest = {(a.loop or a.id, a.snoozed_until): a for a in open_alerts(db, MOST_LISTED)}
    return [*map(worded, latest.values())]


def progress(db: Db, settings: Settings, loop: Loop) -> list[str]:
    """How far it has come towards firing, and towards its end."""
    parts = [*states.progress(db, settings, loop), *firing.progress(db, loop)]
    if until := snooze_of(db, loop.id):
        parts.append(f"its alerts are snoozed until {settings.local(until)}, unless urgent")
    return parts


def actions(loop: Loop) -> str:
    """Each call of its `do`, with its targets."""

    def worded(step: Do) -> str:
        targets = (value for name, value in step["arguments"].items() if name not in _CONTENT)
        words = (
            " ".join(map(str, each)) if isinstance(each, list) else str(each)
            for each in targets
            if each is not True
        )
        forwards = ["forwarding the mail"] if "forward" in step["arguments"] else []
        return one_line(" ".join([step["tool"].replace("_", " "), *words, *forwards]), 300)

    return ", then ".join(map(worded, loop.do))


def standing(db: Db, task: Task) -> str:
    """Its state, unless that would ask for a review of work that has not begun."""
    is_fine = task.state == "needs_review" and not (task.trouble or task.overdue)
    return "not_started" if is_fine and not has_started(db, task.id) else task.state


def task(db: Db, settings: Settings, task: Task, exact: bool = True) -> str:
    if task.outcome:
        return f"Task {task.name} has stopped ({task.outcome})."
    if task.resume_at:
        return f"Task {task.name} is snoozed until {settings.local(task.resume_at)}."
    waited = waiting_for(db, settings, task, exact=exact)
    reasons = "; ".join(dict.fromkeys(waited)) or "nothing, so nothing will wake it"
    text = f"Task {task.name} ({standing(db, task).replace('_', ' ')}) waits for {reasons}."
    if not exact and (rest := waiting_for(db, settings, task, ["run"], exact)) != waited:
        later = f", and also waits for {'; '.join(dict.fromkeys(rest))}" if rest else ""
        text = f"Task {task.name} is at work{later}."
    if (tally := plans.progress(task)).total():
        text += f" {plans.wording(tally)}."
    return f"{text} Budget: {budgets.wording(task)}." if task.budget else text


def waiting_for(
    db: Db, settings: Settings, task: Task, but: Sequence[WaitKind] = (), exact: bool = True
) -> list[str]:
    def worded(wait: Wait) -> str:
        is_the_models = (wait.kind, wait.text) == ("time", task.wait_reason)  # so any phrase
        if wait.until and is_the_models and not exact:
            return settings.local(wait.until) + f" ({wait.text})" * bool(wait.text)
        return f"{wait.text}, until {settings.local(wait.until)}" if wait.until else wait.text

    return [worded(wait) for wait in waits(db, task, exact) if wait.kind not in but]


def may_touch(db: Db, task: Task) -> list[str]:
    """What the Task may do outside its own record and workspace without asking."""
    if task.outcome:
        return []
    shared = [f"read {path} on {d.name}" for d in db.every(Device) for path in d.folders]
    return shared + [grants.wording(grant) for grant in grants.of(db, task.id)]


def overview(db: Db, settings: Settings, exact: bool = True) -> str:
    """Everything that the agent is responsible for."""
    tasks = open_tasks(db, MOST_LISTED + 1)
    loops = live_loops(db, MOST_LISTED + 1)
    approvals = pending_approvals(db, MOST_LISTED)
    alarms = alarms_matching(db, most=MOST_LISTED)
    lines = [
        f"agentd is {current_mode(db)}.",
        *(each.text if exact else phone.of_alarm(each.text) for each in alarms),
        *(_pending(approval, exact) for approval in approvals),
        *_open_alerts(db, settings, exact),
        *(task(db, settings, row, exact) for row in tasks[:MOST_LISTED]),
        *(loop(db, settings, row, exact) for row in loops[:MOST_LISTED]),
    ]
    if tags := [f"{tag} ({count})" for tag, count in tag_counts(db).items()]:
        lines.append(f"Tags, with their numbers of Loops: {one_line(', '.join(tags), 2000)}")
    if max(len(tasks), len(loops)) > MOST_LISTED:
        lines.append("Older ones are left out; the console lists all.")
    return ("\n" if exact else "\n\n").join(lines)


def _pending(approval: Approval, exact: bool) -> str:
    how = "" if exact else "\nSay /review to see it again and decide."
    return f"Approval {f'{approval.id} ' * exact}is pending: {approval.summary}{how}"
