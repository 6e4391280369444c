"""A clock that is set back would stretch every wait for a span by as much.

How far it went is not known after a restart, so nothing is shifted. The daemon's own delays end,
and a span that the owner chose begins anew if it seems to begin in the future. Times that someone
named, such as a schedule's or a snooze's, stay.
"""

import logging
from datetime import timedelta

from agentd.devices import joining
from agentd.devices.queries import INVITATION_EXPIRIES
from agentd.gate import approvals
from agentd.gate.queries import APPROVAL_EXPIRIES, APPROVAL_REMINDERS
from agentd.gate.rows import Agent
from agentd.messaging import channels, login
from agentd.messaging.faults.queries import FAULT_TIMES
from agentd.messaging.queries import (
    ALARM_EXPIRIES,
    CHANNEL_DELAYS,
    PAIRING_EXPIRIES,
    move_future_reminders_to_now,
    weigh_held_again,
)
from agentd.runs.queries import RUN_DELAYS
from agentd.runtime import Runtime
from agentd.secrets.queries import LINK_EXPIRIES
from agentd.store.db import Tx
from agentd.store.queries import SET_BACK
from agentd.support.units import parse_duration
from agentd.watch import silence
from agentd.watch.event_queries import COUNTED_TIMES
from agentd.watch.queries import LOOP_TIMES, live_loops, move_future_starts_to_now

log = logging.getLogger(__name__)


def mend(runtime: Runtime, tx: Tx) -> None:
    log.warning("the clock was set back")
    tx.note(tx.every(Agent)[0], SET_BACK)
    runtime.routes.forgive()
    for times in (*LOOP_TIMES, COUNTED_TIMES, RUN_DELAYS, *CHANNEL_DELAYS, *FAULT_TIMES):
        times.bring_forward(tx, SET_BACK)
    lifetime = parse_duration(runtime.settings.limits.approval_expiry)
    for expiries, longest in (
        (APPROVAL_EXPIRIES, lifetime),
        (APPROVAL_REMINDERS, approvals.patience(lifetime)),
        (ALARM_EXPIRIES, timedelta(days=1)),
        (LINK_EXPIRIES, login.LINK_LIFE),
        (PAIRING_EXPIRIES, channels.CODE_LIFETIME),
        (INVITATION_EXPIRIES, joining.LIFETIME),
    ):
        expiries.bring_forward(tx, SET_BACK, longest)
    move_future_starts_to_now(tx)
    move_future_reminders_to_now(tx)
    weigh_held_again(tx)
    for loop in live_loops(tx):
        silence.shorten(tx, loop)
