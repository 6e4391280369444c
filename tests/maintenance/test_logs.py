import logging
import os
import subprocess
import sys

import pytest

from agentd.maintenance.logs import MOST_FROM_ONE_PLACE, SPELL, Floods, Lines


def test_a_record_is_one_line_with_no_secret():
    secret = 'pass"word'
    error = ValueError(f"{secret} at /hooks/abc-123")
    record = logging.LogRecord(
        "agentd.x", logging.ERROR, "", 0, "a\n<0>%s\x9b", (secret,), (ValueError, error, None)
    )
    record.loop = "news"
    assert Lines(lambda text: text.replace(secret, "***"), journal=True).format(record) == (
        r'<3>level=error logger=agentd.x msg="a\n<0>***\u009b" loop=news '
        'error="ValueError: *** at /hooks/[hidden]"'
    )


@pytest.mark.parametrize(("other", "start"), [(0, "<4>level=warning"), (1, "time=")])
def test_only_the_journals_own_stream_gets_priorities(tmp_path, other, start):
    code = "from agentd.maintenance import logs; logs.to_stderr(str); logs.logging.warning('hi')"
    with (log := tmp_path / "log").open("w") as file:
        stream = {"JOURNAL_STREAM": f"{log.stat().st_dev}:{log.stat().st_ino + other}"}
        subprocess.run([sys.executable, "-c", code], stderr=file, env=os.environ | stream)
    assert log.read_text().startswith(start)


def test_a_flood_is_held_back_and_counted_and_hides_nothing_else():
    now = 0
    floods = Floods(lambda: now)

    def passed(texts, place=1, level=logging.ERROR):
        records = [logging.LogRecord("x", level, "x.py", place, "%s", (t,), None) for t in texts]
        return [Lines(str, journal=True).format(r) for r in records if floods.filter(r)]

    assert ["muted=true" in line for line in passed(["full"] * 1000)] == [False, False, True]
    assert len(passed(range(1000), place=2)) == MOST_FROM_ONE_PLACE
    assert len(passed(["done"] * 10, place=3, level=logging.INFO)) == 10
    assert passed(["other"]) == ["<3>level=error logger=x msg=other held_back=997"]
    now = SPELL
    assert passed(["full"]) == ["<3>level=error logger=x msg=full"]
    assert passed([0], place=2)[0].endswith("held_back=800")
