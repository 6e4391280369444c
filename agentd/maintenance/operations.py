"""The operations on the daemon as a whole: its status, journal, settings and backups."""

from datetime import datetime

from pydantic import Field

from agentd.config import preferences
from agentd.config.home import Home
from agentd.config.preferences import Preference
from agentd.core.errors import BadConfig, Invalid
from agentd.core.fields import Strict
from agentd.core.settings import Settings
from agentd.devices import operations as devices
from agentd.devices.rows import Device
from agentd.gate.action_queries import count_unknown_actions
from agentd.gate.queries import count_pending_approvals, current_mode, pending_approvals
from agentd.gate.rows import Mode
from agentd.gate.views import ApprovalView, approval
from agentd.maintenance import adjusting, backups, reloading, storage
from agentd.messaging import alarms, channels
from agentd.messaging.queries import (
    alarms_matching,
    count_held,
    count_open_alerts,
    count_unsent,
    open_alerts,
)
from agentd.messaging.views import ChannelView, NotificationView, channel, notification
from agentd.models.operations import SpendView, spend
from agentd.operation import call, operation
from agentd.runtime import Runtime
from agentd.shapes import Page, RowView, TypedDict, copied
from agentd.store.db import Db
from agentd.store.rows import Journal
from agentd.tasks.queries import tasks_in_review_first
from agentd.tasks.rows import Task
from agentd.tasks.views import BriefTaskView, in_brief
from agentd.watch.queries import loops_in_trouble_first
from agentd.watch.rows import Loop
from agentd.watch.views import LoopView, loop

MOST_SHOWN = 20


class CountsView(TypedDict):
    tasks: dict[str, int]
    loops: dict[str, int]
    approvals: int
    unknown_actions: int
    undelivered_notifications: int
    held_notifications: int
    open_alerts: int


class HealthView(TypedDict):
    ok: bool
    can_store: bool
    problems: list[str]


class StatusView(TypedDict):
    mode: Mode
    url: str
    timezone: str
    model: str | None
    secrets: str
    counts: CountsView
    health: HealthView
    warnings: list[str]  # those of the problems in `health` that are no fault of the daemon's
    spend: SpendView
    tasks: list[BriefTaskView]
    loops: list[LoopView]
    approvals: list[ApprovalView]
    alerts: list[NotificationView]  # those that are not acknowledged, or are snoozed
    channels: list[ChannelView]
    devices: list[devices.DeviceView]


class EntryView(RowView):
    kind: str
    subject: int
    what: str
    cause: int | None


class ReloadedView(TypedDict):
    changed: list[str]
    needs_restart: list[str]


class NewSetting(Strict):
    name: preferences.Name
    value: str = Field(max_length=500, description="empty for the default")
    tag: str = Field("", description="for a route: a Loop's tag, `urgent` or `low`")


class NewSettings(Strict):
    settings: list[NewSetting] = Field(min_length=1, max_length=100)


class SettingView(TypedDict):
    name: str
    tag: str
    label: str
    value: str


class BackupView(TypedDict):
    file: str
    bytes: int


class ArchiveView(TypedDict):
    file: str
    left_out: list[str]


class NewBackupView(ArchiveView):
    lacks: list[str]  # what is not in it by design, such as each secret and what needs it


def entry(row: Journal) -> EntryView:
    return {**copied(EntryView, row), "what": row.text, "subject": row.subject or row.id}


@operation("GET", "/status", "The mode, counts, health and today's spend")
def status(runtime: Runtime, db: Db, settings: Settings, now: datetime) -> StatusView:
    """Counts of everything, and the Tasks, Loops and decisions that matter most."""
    main, by_state = settings.models.get("main"), db.count_by_state(Loop)
    shown = sorted(alarms_matching(db), key=alarms.is_warning)[:MOST_SHOWN]
    problems = [outage] if (outage := storage.problem(runtime)) else []
    problems += [alarm.text for alarm in shown]
    return {
        "mode": current_mode(db),
        "url": runtime.url,
        "timezone": settings.timezone,
        "model": main.model if main else None,
        "secrets": runtime.secrets.describe(),
        "counts": {
            "tasks": dict(db.count_by_state(Task)),
            "loops": dict(by_state),
            "approvals": count_pending_approvals(db),
            "unknown_actions": count_unknown_actions(db),
            "undelivered_notifications": count_unsent(db),
            "held_notifications": count_held(db),
            "open_alerts": count_open_alerts(db),
        },
        "health": {
            "ok": not (problems or "failing" in by_state),
            "can_store": not outage,
            "problems": problems,
        },
        "warnings": [alarm.text for alarm in shown if alarms.is_warning(alarm)],
        "spend": spend(db, settings, now),
        "tasks": [call(runtime, in_brief, row=r) for r in tasks_in_review_first(db, MOST_SHOWN)],
        "loops": [call(runtime, loop, row=r) for r in loops_in_trouble_first(db, MOST_SHOWN)],
        "approvals": [approval(db, row) for row in pending_approvals(db, MOST_SHOWN)],
        "alerts": [notification(db, settings, now, row) for row in open_alerts(db, MOST_SHOWN)],
        "channels": [channel(settings, row) for row in channels.configured(db, settings)],
        "devices": [devices.view(runtime.links, row) for row in db.every(Device)],
    }


@operation("GET", "/journal", "List every change", entry)
def list_journal(db: Db, given: Page) -> list[Journal]:
    return db.newest(Journal, given.span)


def setting(settings: Settings, row: Preference) -> SettingView:
    return {"name": row.name, "tag": row.tag, "label": row.label, "value": row.shown(settings)}


@operation(
    "GET",
    "/settings",
    "List the settings that can be changed here",
    setting,
    not_in_console="the form of preferences in Set-up shows them",
)
def list_settings(settings: Settings) -> list[Preference]:
    return preferences.listed(settings)


@operation("POST", "/settings", "Change one in config.toml, at once", setting)
async def change_setting(runtime: Runtime, given: NewSetting) -> Preference:
    preference = Preference.of(given.name, given.tag)
    await adjusting.carry_out(runtime, adjusting.plan(runtime, preference, given.value))
    return preference


@operation("PATCH", "/settings", "Change several, or none if one is refused", setting)
async def change_settings(runtime: Runtime, given: NewSettings) -> list[Preference]:
    plans: dict[Preference, adjusting.Plan] = {}
    for each in given.settings:
        preference = Preference.of(each.name, each.tag)
        try:
            if preference in plans:
                raise Invalid("it is given twice")
            plans[preference] = adjusting.plan(runtime, preference, each.value)
        except Invalid as error:
            why = str(error).removeprefix("value: ").rstrip(".")
            raise Invalid(f"{preference.label}: {why}. Nothing was saved") from None
    await adjusting.carry_out_all(runtime, [*plans.values()])
    return [*plans]


@operation("POST", "/reload", "Read config.toml again")
async def reload(runtime: Runtime) -> ReloadedView:
    try:
        return copied(ReloadedView, await reloading.reload(runtime))
    except BadConfig as error:
        raise Invalid(f"{error}\nThe last good settings stay in use.") from None


@operation("GET", "/backups", "List the backups in the data folder")
def list_backups(home: Home) -> list[BackupView]:
    files = sorted(backups.folder(home).glob("*.zip"), reverse=True)
    return [{"file": str(file), "bytes": file.stat().st_size} for file in files]


@operation("POST", "/backups", "Take a backup", status=201)
async def create_backup(runtime: Runtime) -> NewBackupView:
    """The daemon chooses the path, so that a token is no way to write files elsewhere."""
    from agentd.maintenance import gaps

    file, left_out = await backups.take(runtime, "requested")
    return {"file": str(file), "left_out": left_out, "lacks": gaps.of_backup(runtime.home)}
