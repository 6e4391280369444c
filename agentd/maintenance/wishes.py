"""Whether the owner's own words bear out a setting's new value, which outside text then did not
choose. It compares values and understands nothing, so digits hold in any language."""

import re
from datetime import time
from itertools import pairwise

from agentd.config.attention import parse_hour, parse_hours
from agentd.maintenance.adjusting import Plan
from agentd.messaging import routing
from agentd.support.schedules import clocks
from agentd.watch.conditions import mentions

_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


def bear_out(words: str, plan: Plan) -> bool:
    old, new = plan.values
    if not new:
        return False
    match plan.preference.name:
        case "quiet_hours":
            return _has_hours(words, old, new)
        case "digest":
            said = {each for readings in _times(words) for each in readings}
            before, after = ({*map(parse_hour, filter(None, v.split(", ")))} for v in (old, new))
            return bool(after & said) and after <= said | before
        case "timezone":
            return _names(words, new.rpartition("/")[2].replace("_", " "))
        case "route":
            return _has_channels(words, plan)
    return float(new) in (float(each.replace(",", "")) for each in _NUMBER.findall(words))


def _times(words: str, twelve_hours: bool = True) -> list[set[time]]:
    """The readings of each time of day. By `twelve_hours`, a bare "10" may also be 22:00."""
    return [
        {
            parse_hour(clocks.show_clock(each))
            for each in (readings if twelve_hours else readings[:1])
        }
        for readings in clocks.mentioned_in(words)
    ]


def _has_hours(words: str, old: str, new: str) -> bool:
    """Both ends in their order, or one if the other stays: "22 to 7" is not most of the day."""
    start, end = parse_hours(new)
    times = _times(words, twelve_hours=(end.hour - start.hour) % 24 <= 12)
    if old and len(times) == 1:
        old_start, old_end = parse_hours(old)
        return (start == old_start and end in times[0]) or (end == old_end and start in times[0])
    return any(start in first and end in second for first, second in pairwise(times))


def _has_channels(words: str, plan: Plan) -> bool:
    """Each new channel is named, or is the only one that "the other" can mean."""
    before, after = ({*plan.preference.shown(each).split(", ")} for each in (plan.old, plan.new))
    own = {name for name in plan.new.channels if not routing.is_guest(plan.new, name)}
    meant = {name for name in own if _names(words, name)}
    if not meant - before and len(own - before) == 1:
        meant |= own - before
    return bool(after & meant) and after <= meant | before


def _names(words: str, name: str) -> bool:
    return not mentions.objection([name.lstrip("-")], words)
