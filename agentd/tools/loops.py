"""The model's tools for Loops. What a Loop would touch decides whether the owner is asked."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from agentd import plugins
from agentd.core.effects import Effect, Need
from agentd.core.errors import Invalid, Refused
from agentd.core.fetching import Fetching, Sending
from agentd.core.kinds import Context, Found, Item, Kind, Reach
from agentd.core.settings import Settings
from agentd.core.tools import Warned
from agentd.devices import sharing
from agentd.gate import addresses, grants
from agentd.messaging import routing
from agentd.runs import taint
from agentd.secrets import entrusting
from agentd.store.db import Db, Tx
from agentd.support.text import outline
from agentd.support.units import parse_rate
from agentd.tasks import describe
from agentd.tasks.rows import Task
from agentd.tasks.waits import condition
from agentd.tools.scope import RowTool, Scope
from agentd.watch import drafts, loops, sources, wakes
from agentd.watch.briefings.gathering import has_agenda
from agentd.watch.doing import calls
from agentd.watch.previewing import previews, samples, trials
from agentd.watch.queries import loops_reading
from agentd.watch.rows import Event, Loop
from agentd.watch.spec import LoopSpec


class CreateLoop(LoopSpec, RowTool):
    """Set a reminder, or watch a source for news. kind (source): schedule ("weekdays 9am",
    "in 20m", cron), inbox (mail account), feed, page, calendar, mqtt (URL), repo (git URL;
    options.watch for CI, issues), files (path), webhook (none), command, script. when: CEL over
    event.title, text, url, author; a page's price or value is event.data.new. ask: a yes/no
    question, for what CEL cannot tell. every: polling interval. silence: fire if nothing comes for
    26h, or by a time. then=brief on a schedule sends what `record` Loops gathered."""

    tool = "create_loop"

    _loop: Loop
    _trial: trials.Trial
    _preview: previews.Preview | None = None

    async def assess(self, call: Scope) -> Need:
        loops.require_free_name(call.runtime.db, self.name)
        spec = self.model_copy(update={"task": self.task or (call.task and call.task.name)})
        spec.options = {name: value for name, value in spec.options.items() if value is not None}
        self._loop = drafts.draft(call.runtime, spec)
        _require_polling(self._loop, self.every)
        return _need(call, self._loop)

    async def prepare(self, call: Scope) -> None:
        self._trial = await trials.of(call.runtime, self._loop)
        self._preview = await previews.of_new(call.runtime, self._loop, self._trial.items)

    def apply(self, tx: Tx, call: Scope) -> str:
        loop = loops.create(tx, self._loop, self._trial.first or Found())
        taint.spread(tx, call.run, loop.task)
        taint.quote(tx, call.run, loop, previewed=bool(self._trial.items))
        lines = [f"Created {describe.loop(tx, call.runtime.settings, loop)}"]
        if self._preview and not plugins.is_punctual(loop.kind, loop.options):
            lines.append(self._preview.summary)
            tx.note(loop, previews.NOTE, self._preview.finding)
        if loop.kind == "inbox" and "backlog" in loop.current:
            lines.append("For the backlog, end it and create it anew with options.backlog=true.")
        judged = self._preview.events if self._preview else []
        lines += _sample(tx, call, loop, self._trial.items, judged)
        return _result(call, loop, lines)


class ChangeLoop(RowTool):
    """Change a Loop; new conditions need `about`."""

    tool = "change_loop"

    name: str = Field(description="the Loop")
    changes: dict[str, Any] = Field(description='create_loop fields; "" clears one, or an option')

    _old: Loop
    _new: Loop
    _trial: trials.Trial

    async def assess(self, call: Scope) -> Need:
        db = call.runtime.db
        self._old = own_loop(db, call, self.name)
        self.changes = _unfolded(self.changes)
        changes = {name: None if value == "" else value for name, value in self.changes.items()}
        if isinstance(options := changes.get("options"), dict):
            merged = (self._old.options | _unfolded(options)).items()
            changes["options"] = {name: value for name, value in merged if value not in (None, "")}
        if changes.pop("name", self.name) not in (self.name, self._old.name):
            raise Invalid("name: only the owner renames a Loop, under Edit on its console page")
        spec = drafts.changed(db, self._old, changes)
        self._new = drafts.draft(call.runtime, spec, self._old)
        _require_polling(self._new, changes.get("every"))
        return _need(call, self._new, self._old)

    async def prepare(self, call: Scope) -> None:
        self._trial = await trials.of(call.runtime, self._new, self._old)

    def apply(self, tx: Tx, call: Scope) -> str:
        loop = tx.get(Loop, self._old.id)
        if drafts.written(tx, loop) == drafts.written(tx, self._new):
            return f"Nothing changed: Loop {loop.name} has these values already."
        had_about, had_url = loop.about, bool(loop.hook)
        loops.change(tx, loop, self._new, self._trial.first)
        taint.spread(tx, call.run, loop.task)
        taint.quote(tx, call.run, loop, previewed=True)
        lines = [describe.loop(tx, call.runtime.settings, loop)]
        if had_about and not loop.about and "about" not in self.changes:
            lines.append(f"Its `about` ({had_about}) may be untrue now, and is gone. Set it anew.")
        lines += _sample(tx, call, loop, self._trial.items)
        return _result(call, loop, lines, had_url)


def _unfolded(fields: dict[str, Any]) -> dict[str, Any]:
    """A model may put rare fields in `more`, as create_loop has them."""
    if not isinstance(more := fields.get("more"), dict):
        return fields
    return {name: value for name, value in fields.items() if name != "more"} | more


def _sample(
    tx: Tx, call: Scope, loop: Loop, items: Sequence[Item], judged: Sequence[Event] = ()
) -> list[str]:
    """For the model, and through the journal for the owner's receipt."""
    sample = samples.of(call.runtime, loop, items, judged)
    tx.note(loop, samples.GIST, sample.gist(loop.about))
    for line in (lines := sample.lines(call.runtime.settings)):
        tx.note(loop, samples.NOTE, line)
    return lines


def _result(call: Scope, loop: Loop, lines: list[str], had_url: bool = False) -> str:
    result = "\n".join([*lines, *_caveats(call.runtime.settings, loop, had_url)])
    if not samples.blind_spot(call.runtime, loop):
        return result
    return Warned(f"{result}\nIf the owner means what it will not see, use change_loop now.")


def _require_polling(loop: Loop, every: str | None) -> None:
    """Else a reminder that was meant to repeat would be taken, and fire once."""
    if every and not loop.every:
        raise Invalid(
            f"every: a {loop.kind} is not polled, so leave that out. A schedule repeats if its "
            'source is a cron line, or an interval such as "every 2h"'
        )


def _caveats(settings: Settings, loop: Loop, had_url: bool = False) -> list[str]:
    """Where the Loop may not do what its maker expects."""
    caveats = []
    if loop.error:
        caveats.append("It cannot read its source. Mend or end it, or tell the owner so.")
    if loop.holds and not loop.lasting:
        caveats.append("No alert comes for what is true already, so tell the owner of that now.")
    if re.search(r"author\s*(==|!=|in\b|\.(endsWith|startsWith|contains))", loop.when):
        caveats.append("Senders write their address in any case: use event.author.lowerAscii().")
    if (
        loop.wakes_task
        and loop.wakes == wakes.DEFAULT
        and not plugins.is_punctual(loop.kind, loop.options)
    ):
        caveats.append(f"Past {loop.wakes} wakes, events wait and come together; see `wakes`.")
    if loop.task and loop.then == "notify":
        caveats.append('It does not wake its Task; then="wake" would.')
    if loop.silence and loop.then != "record" and (loop.when or loop.ask):
        caveats.append(
            "Events that do not match count as silence. To hear of both a failure and no run, "
            "wake a Task with no filter."
        )
    if has_agenda(settings, loop):
        caveats.append("It has the day's appointments of every calendar; they need no Loop.")
    elif loop.then == "brief" and settings.calendars:
        caveats.append("It has no calendar's appointments, since it has `covers` or a guest.")
    if loop.hook and not had_url:
        caveats.append("The owner is shown its URL with your reply.")
    return caveats


def own_loop(db: Db, call: Scope, name: str) -> Loop:
    loop = db.named(Loop, name)
    if call.task and loop.task != call.task.id:
        raise Refused(f"Loop {name} does not belong to this Task")
    return loop


def _need(call: Scope, loop: Loop, old: Loop | None = None) -> Need:
    runtime, db = call.runtime, call.runtime.db
    if call.task and loop.task != call.task.id:
        raise Refused(f"a Task's Loops belong to it; leave out `task` or write {call.task.name}")
    moved = old is None or loops.moves(old, loop)
    kind = sources.kind_of(loop)
    reach = _reach(kind, sources.context_of(runtime, loop))
    loop.private_hosts = addresses.private_hosts(db, call.task, reach.urls)
    if old and old.source == loop.source:
        loop.private_hosts = old.private_hosts
    entrusted = _entrusted(kind, loop.source, reach) if moved else ""
    for step in loop.do:
        if names := [route.reference for route in entrusting.of_call(step["arguments"])]:
            url = step["arguments"].get("url")
            entrusted += addresses.sending(names, [str(url)] if url else [])
    for path in reach.paths if moved else ():
        if loop.kind != "repo":
            sharing.require(runtime, kind.remote() or sharing.LOCAL, path, "read")
        elif sharing.lacks(runtime, path):  # such as an origin, which is better left unshared
            entrusted += ", reading the history of a repository that is not shared"
    if old and old.options.get("proxy") and not loop.options.get("proxy"):
        entrusted += ", no longer through its proxy"
    if guests := routing.guests_of(runtime.settings, loop):  # any change may change what they get
        entrusted += f", telling someone else ({', '.join(guests)})"
    runs = f"does `{reach.command}`, outside the sandbox"
    if reach.command == loop.source:
        runs = "runs that outside the sandbox with your rights, and can read your secrets"
    runs = f"Each check {runs}" if moved and reach.command else ""
    detail, brief = _terms(db, loop, runs, exact=bool(loop.do or guests)), ""
    detail = "\n".join([*calls.doubts(loop), detail])
    if guests:
        told = f"It {describe.telling(runtime.settings, loop)}."
        detail = f"{told}\n{detail}"
        if loop.about and not loop.do:
            brief = _in_brief(loop, told, runs)

    def need(effect: Effect, reason: str = "", doing: str = "") -> Need:
        """`reason` is why it asks. The heading leaves to the detail all that is shown there."""
        what = f"{'Change' if old else 'Create'} Loop {loop.name}"
        summary = f"{what}: {condition(loop, exact=False)}{entrusted}{reason}{doing}"
        summary += f". {runs}" if runs else ""
        return Need(effect, summary, detail, heading=what + entrusted + reason, brief=brief)

    if loop.do:  # whatever changes may change when it acts, and with which values
        doing = f", and then do this each time without asking: {describe.actions(loop)}"
        return need("authority", doing=doing)
    if moved and (steered := [other for other in loops_reading(db, loop.name) if other.do]):
        return need("authority", f", whose value makes Loop {steered[0].name} act")
    usual = [wakes.usual(loop.urgent, acts=False), *([old.wakes] if old else [])]
    if _exceeds(loop.wakes, usual):
        return need("authority", f", with up to {loop.wakes} wakes")
    if entrusted:
        return need("authority")
    if runs:
        return replace(need("change"), always_ask=True)
    older = loop.task and loop.task < call.run.id  # than this turn, which did not set it up
    if not call.task and call.run.taint and older and grants.of(db, loop.task):
        return need("authority", ", for a Task that holds grants")
    suspect = moved and call.run.taint
    if suspect and (reach.roams or addresses.unoffered(db, call.run, call.task, loop.source)):
        sites = dict.fromkeys(map(addresses.site_of, reach.urls))
        return replace(need("own"), targets=tuple(sites))
    return need("own")


def _terms(db: Db, loop: Loop, runs: str, exact: bool) -> str:
    """All that the Loop would reach, uncut. Its `about` comes last, and stands for none of it."""
    watches = condition(loop, exact)  # where the filter decides what leaves agentd
    is_shown = loop.source in watches or loop.kind == "schedule"  # which is put in words
    terms = {"Watches": watches, "Source": "" if is_shown else loop.source}
    rest: dict[str, Any] = {
        "Options": loop.options,
        "Checked every": loop.every,
        "For Task": db.name_of(Task, loop.task),
        "Alerts go to": loop.to,
        "Then also to": loop.escalate,
        "Text of its alerts": exact and loop.say,
    }
    if loop.do:
        rest["Each time, without asking"] = {
            f"{number}. {step['tool'].replace('_', ' ')}": step["arguments"]
            for number, step in enumerate(loop.do, 1)
        }
        rest["At most"] = loop.wakes
    rest["The agent calls it"] = loop.about
    top, bottom = (outline({k: v for k, v in each.items() if v}) for each in (terms, rest))
    return "\n".join(filter(None, [top, runs and f"{runs}.", bottom]))


def _in_brief(loop: Loop, told: str, runs: str) -> str:
    """Who gets what, and how often. The filter is left to the details."""
    watches = condition(replace(loop, when="", clears=False))
    terms = {
        "Watches": watches,
        "Source": "" if loop.source in watches or loop.kind == "schedule" else loop.source,
        "Options": loop.options,
        "Text of its alerts": loop.say,
    }
    rule = "; the details have the exact rule" if loop.when else ""
    lines = [f'"{loop.about}" (the agent\'s words{rule})', told]
    lines += [outline({name: term for name, term in terms.items() if term}), runs and f"{runs}."]
    return "\n".join(filter(None, lines))


def _reach(kind: Kind, context: Context) -> Reach:
    """With what the options of a fetch add, so that no kind can forget them."""
    reach = kind.reach(context)
    if isinstance(kind, Fetching):
        paths = [*reach.paths, *filter(None, [kind.ca_file])]
        # A header can carry data out, just as an address can.
        reach = replace(reach, paths=paths, roams=reach.roams or bool(kind.headers))
    if isinstance(kind, Sending) and not kind.reads_only:
        reach = replace(reach, command=f"{kind.verb} {context.source}")
    return reach


def _entrusted(kind: Kind, source: str, reach: Reach) -> str:
    """Which secrets would go where, and by which way. Only the owner decides that."""
    names = list(kind.references())
    urls = kind.homes(source) if isinstance(kind, Fetching) else reach.urls
    said = addresses.sending(names, urls) if names else ""
    if isinstance(kind, Fetching):
        if names:
            said += f", trusting the CA in {kind.ca_file}" * bool(kind.ca_file)
        said += f", through the proxy {kind.proxy}" * bool(kind.proxy)
    return said


def _exceeds(rate: str, usual: list[str]) -> bool:
    def per_second(text: str) -> float:
        most, per = parse_rate(text)
        return most / per.total_seconds()

    return per_second(rate) > max(map(per_second, usual))
