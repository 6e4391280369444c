"""The rules that can be chosen from lists: their CEL, and their words."""

import json
import re
from typing import NamedTuple

from agentd.core.errors import Invalid


class Clause(NamedTuple):
    words: str
    cel: str


def _tools(*names: str) -> str:
    return f"tool in {json.dumps(names)}" if names[1:] else f'tool == "{names[0]}"'


DEEDS = {
    "send": Clause("send mail", _tools("send_email")),
    "draft": Clause("draft or file mail", _tools("draft_mail", "draft_reply", "file_mail")),
    "read": Clause("search or open mail", _tools("search_mail", "read_mail", "save_attachment")),
    "calendar": Clause("change a calendar", _tools("write_calendar")),
    "files": Clause(
        "write or edit files in shared folders",
        _tools("write_file", "edit_file", "save_attachment") + ' && effect != "own"',
    ),
    "commands": Clause("run commands", _tools("run_command")),
    "web": Clause("open or search websites", _tools("http_request", "web_search")),
    "post": Clause("send data to websites", _tools("http_request") + ' && effect == "change"'),
    "code": Clause(
        "push code, comment or open pull requests",
        _tools("push", "post_comment", "open_pull_request"),
    ),
    "home": Clause("publish to smart-home devices (MQTT)", _tools("publish")),
    "tools": Clause("use connected tools (MCP)", _tools("mcp_call")),
    "change": Clause("send or change anything", 'effect in ["change", "authority"]'),
}
MOMENTS = {
    "marked": Clause("after reading others' text", "marked"),
    "unmarked": Clause("if it has read only your words", "!marked"),
}
_CHOSEN = re.compile(r'(.+?)(?: && task == "([\w.-]*)")?(?: && (!?marked))?')


def cel(deed: str, task: str | None, moment: str) -> str:
    """A `task` of None is anywhere, and an empty one is outside Tasks."""
    if deed not in DEEDS or (moment and moment not in MOMENTS):
        raise Invalid("choose what the rule is about from the lists")
    where = "" if task is None else f"task == {json.dumps(task, ensure_ascii=False)}"
    return " && ".join(filter(None, (DEEDS[deed].cel, where, moment and MOMENTS[moment].cel)))


def words(when: str) -> str | None:
    """None for a rule that the lists could not have made."""
    known = {clause.cel: clause.words for clause in (*DEEDS.values(), *MOMENTS.values())}
    if not (parts := _CHOSEN.fullmatch(when)) or parts[1] not in (d.cel for d in DEEDS.values()):
        return None
    deed, task, moment = parts.groups()
    where = f"in Task {task}" if task else "" if task is None else "outside Tasks"
    return ", ".join(filter(None, (known[deed], where, known.get(moment))))
