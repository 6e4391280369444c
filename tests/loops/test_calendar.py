"""The clock starts on Monday 1 February 2027 at 09:00 UTC, which is 10:00 for the owner."""

from datetime import datetime

import pytest

from agentd.core.errors import Invalid, Permanent, TooLarge, Transient
from agentd.core.fields import validated
from connectors.calendars import occurrences
from loops.calendar import Calendar
from tests.support.clock import VirtualClock
from tests.support.plugins import Watcher, make_services
from tests.support.radicale import Radicale, event, ics
from tests.support.web import Site

TEN = ":20270201T100000Z"
LOGIN = {"user": Radicale.user, "password": "secret:dav"}


def at(time):
    return datetime.fromisoformat(f"2027-{time}Z")


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
async def services(tmp_path, clock):
    services = make_services(tmp_path, clock.now, timezone="Europe/Berlin")
    await services.keep_secret("dav", Radicale.password)
    return services


@pytest.fixture
def watch(site, services):
    def watch(*events, **options):
        return Watcher(Calendar(**options), services, site.serve("/c", ics(*events)))

    return watch


@pytest.fixture
def news(clock):
    async def news(watcher, time="02-01T09:00"):
        clock.set(at(time))
        return [item.title.partition(",")[0] for item in await watcher.check()]

    return news


async def starts(watcher, query):
    return [item.data["start"][:16] for item in await watcher.kind.look(watcher.context, query)]


async def test_a_preview_lists_what_comes_and_each_still_fires_once(watch, news):
    details = ("DURATION:PT1H", "LOCATION:Room 2", "ATTENDEE;CN=Sales:mailto:sales@example.org")
    watcher = watch(event("Review", TEN, *details))
    assert await news(watcher) == []
    [item] = watcher.found.items
    assert item.title == "Review, Mon 01 Feb 2027 11:00–12:00"
    assert item.data["attendees"] == ["Sales <sales@example.org>"]
    assert watcher.found.current == "Mon 01 Feb 2027:\n11:00–12:00 Review (Room 2)"
    assert await news(watcher, "02-01T09:29:59") == []
    assert watcher.found.again == at("02-01T09:30")
    assert await news(watcher, "02-01T09:30") == ["Review"]
    assert await news(watcher, "02-01T09:45") == []


async def test_what_is_due_at_the_first_check_fires_and_what_has_begun_does_not(watch, news):
    begun = event("Begun", ":20270201T085900Z", "DURATION:PT1H")
    assert await news(watch(begun, event("Soon", ":20270201T091000Z"))) == ["Soon"]


async def test_a_reminder_at_the_very_start(watch, news):
    assert await news(watch(event("A", TEN), before="0m"), "02-01T10:00:01") == ["A"]


async def test_a_moved_occurrence_fires_at_its_new_time_and_a_cancelled_one_never(
    watch, news, site
):
    series = event("Daily", TEN, "RRULE:FREQ=DAILY")
    watcher = watch(series)
    assert await news(watcher, "02-01T09:30") == ["Daily"]
    moved = event("Daily", ":20270201T150000Z", f"RECURRENCE-ID{TEN}")
    off = event("Daily", ":20270202T100000Z", "RECURRENCE-ID:20270202T100000Z", "STATUS:CANCELLED")
    site.serve("/c", ics(series, moved, off))
    assert await news(watcher, "02-01T14:30") == ["Daily"]
    assert await news(watcher, "02-02T09:30") == []
    assert await news(watcher, "02-03T09:30") == ["Daily"]


async def test_an_all_day_event_fires_in_the_morning_and_the_agenda_turns_at_midnight(watch, news):
    watcher = watch(event("Fair", ";VALUE=DATE:20270202", "DTEND;VALUE=DATE:20270204"))
    assert await news(watcher, "02-01T22:55") == []
    assert watcher.found.current == "Mon 01 Feb 2027: nothing planned"
    assert watcher.found.again == at("02-01T23:00")
    assert await news(watcher, "02-01T23:00") == []
    assert watcher.found.current == "Tue 02 Feb 2027:\nall day until Wed 03 Feb Fair"
    assert await news(watcher, "02-02T07:30") == ["Fair"]


async def test_zones_floating_times_and_exceptions(watch):
    zone = ";TZID=America/New_York:"
    weekly = event("NY", f"{zone}20000103T090000", "RRULE:FREQ=WEEKLY")
    weekly = weekly.replace("END:", f"EXDATE{zone}20270322T090000\r\nEND:")
    watcher = watch(weekly, event("Floating", ":20270309T233000"))
    assert await starts(watcher, "2027-03-08..2027-03-29") == [
        "2027-03-08T15:00",
        "2027-03-09T23:30",
        "2027-03-15T14:00",
        "2027-03-29T15:00",
    ]


@pytest.mark.parametrize(
    ("query", "days"), [("", range(1, 8)), ("Tomorrow", [2]), ("friday", [5]), ("2 days", [1, 2])]
)
async def test_looking_at_days(watch, query, days):
    watcher = watch(event("Daily", TEN, "RRULE:FREQ=DAILY"))
    assert await starts(watcher, query) == [f"2027-02-0{day}T11:00" for day in days]


@pytest.mark.parametrize("query", ["soon", "9999-12-31", "tomorrow..today", "400d"])
async def test_a_query_that_names_no_days_is_refused(watch, query):
    with pytest.raises(Invalid):
        await starts(watch(), query)


@pytest.mark.parametrize(
    "rule", ["FREQ=SECONDLY", "FREQ=MINUTELY", "FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30;BYHOUR=23"]
)
async def test_a_runaway_rule_is_named(watch, monkeypatch, rule):
    monkeypatch.setattr(occurrences, "SECONDS_FOR_A_RULE", 0.5)
    with pytest.raises(TooLarge, match="'Flood'"):
        await watch(event("Flood", TEN, f"RRULE:{rule}")).check()


@pytest.mark.parametrize("flaw", [(":soon",), (TEN, "RRULE:FREQ=OFTEN"), (TEN, "DTEND:x")])
async def test_one_bad_event_hides_no_other(watch, news, flaw):
    watcher = watch(event("Bad", *flaw), event("Good", TEN))
    assert await news(watcher, "02-01T09:30") == ["Good"]
    assert watcher.found.current.endswith("1 event could not be read: Bad")


async def test_an_event_that_breaks_the_parser_is_named(watch, news):
    alarm = ("BEGIN:VALARM", "TRIGGER:soon", "END:VALARM")
    watcher = watch(event("Bad", TEN, *alarm), event("Good", TEN))
    assert await news(watcher, "02-01T09:30") == ["Good"]
    assert watcher.found.current.endswith("1 event could not be read: Bad")


@pytest.mark.parametrize("body", ["", "<html>Back soon", ics(event("A", TEN))[:-30]])
async def test_a_broken_answer_is_retried(watch, site, body):
    watcher = watch()
    site.serve("/c", body)
    with pytest.raises(Transient):
        await watcher.check()


@pytest.mark.parametrize(
    "body",
    [
        ("\ufeff\n" + ics(event("Café", TEN))).replace("\r", "").encode(),
        ics(event("Café", TEN)).replace("\r\n", " \r").encode(),
        ics(event("Café", TEN)).encode("utf-16"),
        ics(event("Café", TEN)).encode("cp1252"),
        ics(event("Café", TEN)).encode().replace(b"\xc3", b"\xc3\r\n "),
    ],
)
async def test_a_file_reads_however_it_was_saved(watch, site, news, body):
    watcher = watch()
    site.serve("/c", body)
    assert await news(watcher, "02-01T09:30") == ["Café"]


async def test_addresses_and_options(services, site):
    url = "webcal://example.org/a.ics"
    assert Watcher(Calendar(), services, url).context.source == "https://example.org/a.ics"
    assert await Calendar.recognise(services, url) == 100
    assert await Calendar.recognise(services, site.serve("/c", ics())) == 95
    assert await Calendar.recognise(services, site.serve("/p", "<p>Hi")) == 0
    assert await Calendar.recognise(services, "every 2h") == 0
    for options in ({"user": "a"}, {"user": "a", "password": "plain"}, {"before": "91d"}):
        with pytest.raises(Invalid):
            Watcher(validated(Calendar, options), services, url)


async def test_caldav(tmp_path, services, news):
    async with Radicale(tmp_path / "dav") as server:
        for name, start in (("work", ":20260105T100000Z"), ("home", TEN)):
            await server.send("MKCALENDAR", f"{name}/")
            await server.send("PUT", f"{name}/a.ics", ics(event(name, start, "RRULE:FREQ=WEEKLY")))
        one = Watcher(Calendar(**LOGIN), services, server.url("/owner/work"))
        assert await news(one, "02-01T09:30") == ["work"]
        account = Watcher(Calendar(**LOGIN), services, server.url())
        assert await news(account, "02-01T09:30") == ["home", "work"]
        await server.send("DELETE", "home/a.ics")
        assert await news(account, "02-08T09:30") == ["work"]
        assert await starts(account, "tomorrow") == []

        await services.keep_secret("dav", "wrong")
        with pytest.raises(Permanent, match="password"):
            await account.check()


async def test_the_password_stays_with_its_server(services, site):
    async with Site() as other:
        with pytest.raises(Permanent, match=other.host):
            await Watcher(Calendar(**LOGIN), services, site.redirect("/c", other.url())).check()
        assert not other.requests


async def test_through_the_daemon_on_time_and_after_downtime(agent, site):
    first, second = event("First", ":20270201T094000Z"), event("Second", ":20270201T120000Z")
    source = site.serve("/c", ics(first, event("Missed", ":20270201T110000Z"), second))
    await agent.post("/loops", name="meetings", kind="calendar", source=source)
    await agent.advance("20m")
    await agent.stop()
    agent.clock.set(at("02-01T11:50"))
    await agent.start()
    await agent.settle()
    await agent.restart()
    await agent.advance("20m")
    told = await agent.items("/notifications")
    assert [n["created"][11:19] for n in told] == ["09:10:00", "11:50:00"]
    assert "First" in told[0]["text"] and "Second" in told[1]["text"]


async def test_changed_options_are_vetted_like_new_ones(agent, site):
    source = site.serve("/empty.ics", "BEGIN:VCALENDAR\nEND:VCALENDAR\n")
    await agent.post("/loops", name="meetings", kind="calendar", source=source)
    status, answer = await agent.request("PATCH", "/loops/meetings", {"options": {"user": "me"}})
    assert status == 400 and "or neither" in answer["error"]["message"]
