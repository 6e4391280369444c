"""Calendars exported by real programs, against times worked out from their text."""

import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

from connectors.calendars.occurrences import between
from loops.calendar import Calendar
from tests.support.plugins import Watcher, make_services
from tests.support.web import Site

FOLDER = Path(os.environ["SAMPLES"]) / "calendar"
STARTS = [  # in UTC
    ("allenporter-office_356_custom_timezone", "2024-12-17..2025-01-14", "12-17T14 01-14T14"),
    (
        "allenporter-recurring_with_single_change",
        "2026-02-01..2026-02-09",
        "02-01T15 02-02T15 02-03T15",
    ),
    ("icalendar-alarm_google_future", "2024-10-04", "10-04T18"),
    ("icalendar-alarm_thunderbird_future", "2024-10-23", "10-23T14"),
    ("icalendar-issue_165_missing_event", "2015-07-03..2015-07-06", "07-03T08 07-06T08"),
    ("nodeical-exchange_whole_day_moved_recurrence", "2026-02-24..2026-02-28", "02-24T00 02-27T00"),
    ("nodeical-google-calendar-kiev-tz", "2016-08-26..2016-08-30", "08-26T11 08-27T11 08-28T11"),
    ("nodeical-sabredav-school-holidays", "2018-07-02", "07-02T00"),
    ("nodeical-tentative-apple-calendar", "2022-07-04..2022-07-06", "07-04T23 07-05T16"),
    ("nodeical-yearly-recurring-unicode", "2027-07-01..2027-07-31", "07-14T00"),
]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ics")), ids=lambda path: path.stem)
def test_every_event_is_readable(path):
    start, end = datetime(2000, 1, 1, tzinfo=UTC), datetime(2025, 1, 1, tzinfo=UTC)
    assert between([path.read_text()], start, end, UTC, 30).unreadable == []


@pytest.mark.parametrize(("name", "days", "starts"), STARTS)
async def test_occurrences(name, days, starts, tmp_path):
    async with Site() as site:
        url = site.serve("/c", (FOLDER / f"{name}.ics").read_bytes())
        watcher = Watcher(Calendar(), make_services(tmp_path), url)
        items = await watcher.kind.look(watcher.context, days)
    assert [f"{item.time:%m-%dT%H}" for item in items] == starts.split()
