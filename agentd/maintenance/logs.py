"""Log lines as key=value, without secrets, and with a priority when journald reads them."""

import json
import logging
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

_PRIORITIES = {"CRITICAL": 2, "ERROR": 3, "WARNING": 4, "INFO": 6}  # syslog's
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_BARE = re.compile(r"[\w.,:/@+-]+", re.ASCII)
_UNGUESSABLE = re.compile(r"(/hooks/|/console/login\?code=|agentd_(?=[0-9a-f]{12}))[\w-]+")
SPELL = 300.0  # seconds
MOST_ALIKE, MOST_FROM_ONE_PLACE = 3, 200  # in a spell


class Floods(logging.Filter):
    """Holds back warnings and errors that repeat, so that a lasting fault cannot fill the disk.

    The last line to pass says `muted`, and the next from that place in the code how many did not.
    """

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._now, self._began = now, now()
        self._written, self._held = Counter[object](), Counter[object]()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        if self._now() - self._began >= SPELL:
            self._began = self._now()
            self._written.clear()
        place, error = (record.pathname, record.lineno), record.exc_info and record.exc_info[1]
        heading = str(record.msg).partition("\n")[0]  # asyncio adds lines that never repeat
        line = hash((place, heading, *map(repr, (record.args, _extra(record), error))))
        room = min(MOST_ALIKE - self._written[line], MOST_FROM_ONE_PLACE - self._written[place])
        if room <= 0:
            self._held[place] += 1
            return False
        self._written.update((line, place))
        if held := self._held.pop(place, 0):
            record.held_back = held
        if room == 1:
            record.muted = "true"
        return True


class Lines(logging.Formatter):
    """One line a record, whatever it quotes. What is given as `extra` becomes more keys."""

    def __init__(self, scrub: Callable[[str], str], journal: bool) -> None:
        super().__init__()
        self._scrub, self._journal = scrub, journal

    def format(self, record: logging.LogRecord) -> str:
        fields = {"level": record.levelname.lower(), "logger": record.name}
        fields["msg"] = record.getMessage()
        fields |= _extra(record)
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        line = " ".join(f"{key}={self._value(text)}" for key, text in fields.items())
        if self._journal:
            return f"<{_PRIORITIES.get(record.levelname, 7)}>{line}"
        return f"time={datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%SZ} {line}"

    def _value(self, text: str) -> str:
        """Scrubbed before it is quoted, since quoting would disguise a secret."""
        text = _UNGUESSABLE.sub(r"\1[hidden]", self._scrub(text))
        return (
            text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=not text.isprintable())
        )


def _extra(record: logging.LogRecord) -> dict[str, str]:
    return {key: str(value) for key, value in vars(record).items() if key not in _STANDARD}


def to_stderr(scrub: Callable[[str], str]) -> None:
    # The variable is inherited, so it counts only if it names this very stream.
    stream = os.fstat(sys.stderr.fileno())
    journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Lines(scrub, journal))
    handler.addFilter(Floods())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("agentd").setLevel(logging.INFO)
