"""With a real Radicale. The owner is in Berlin, where the clocks go forward on 28 March 2027."""

import re

import pytest

from agentd.core.errors import Ambiguous, Permanent
from connectors.calendars import accounts, planning, reading
from connectors.calendars.server import Server
from tests.support.model import call, say
from tests.support.owner import WAIT, act, decide, fire, standing
from tests.support.radicale import Radicale, event, ics

pytestmark = pytest.mark.slow
DENTIST = {"title": "Dentist", "start": "2027-03-23T10:00"}
WEEKS = "2027-03-22..2027-04-11"


class Diary:
    def __init__(self, agent, model, server):
        self.agent, self.model, self.server = agent, model, server

    async def use(self, tool, **arguments):
        self.model.script(call(tool, **arguments), say("Done."))
        await self.agent.chat("Go")
        return await self.last()

    async def last(self):
        return (await self.agent.items("/actions"))[-1]

    async def write(self, **arguments):
        await self.use("write_calendar", **arguments)
        if await self.agent.items("/approvals?state=pending"):
            await decide(self.agent)
        return await self.last()

    async def read(self, period=WEEKS, **arguments):
        return (await self.use("read_calendar", period=period, **arguments))["result"]

    async def handles(self):
        return re.findall(r"handle (\S+)", await self.read())

    async def times(self):
        return re.findall(r"(?m)^- (.*?) \|", await self.read())

    async def put(self, title, start=":20270323T090000Z", *lines):
        await self.server.send("PUT", f"home/{title}.ics", ics(event(title, start, *lines)))

    async def undo(self, action):
        return await self.agent.request("POST", f"/actions/{action['id']}/undo", {})

    def stored(self):
        return "".join(f.read_text() for f in self.server.folder.glob("data/*/*/*/*.ics"))


@pytest.fixture
def in_process(monkeypatch):
    async def run(work, **_):
        return work()

    for module in (accounts, planning, reading):
        monkeypatch.setattr(module, "confined", run)


@pytest.fixture
async def server(agent, tmp_path, monkeypatch):
    async with Radicale(tmp_path / "dav") as server:
        monkeypatch.setenv("DAV", server.password)
        await server.send("MKCALENDAR", "home/")
        account = {"url": server.url(), "user": server.user, "password": "env:DAV"}
        await agent.restart(timezone="Europe/Berlin", calendars={"own": account})
        yield server


@pytest.fixture
def diary(agent, model, server, in_process):
    return Diary(agent, model, server)


async def test_an_event_is_added_once_approved_and_undone(agent, model, server):
    diary = Diary(agent, model, server)
    await diary.put("Call", ":20270323T093000Z", "DURATION:PT1H")
    await diary.use("write_calendar", location="Main St; 4", **DENTIST)
    [asked] = await agent.items("/approvals?state=pending")
    assert asked["summary"] == 'Add "Dentist" on Tue 23 Mar 2027 10:00–11:00 to calendar own'
    assert "Dentist" not in diary.stored() and "Calendars: own" in model.requests[-1].text
    await decide(agent)
    added = await diary.last()
    assert 'Clashes with "Call", Tue 23 Mar 2027 10:30–11:30' in added["result"]
    assert "DTSTART;TZID=Europe/Berlin:20270323T100000" in diary.stored()
    assert "BEGIN:VTIMEZONE" in diary.stored()
    await diary.undo(added)
    assert "Dentist" not in diary.stored()


@pytest.mark.parametrize(
    ("start", "stamp", "earlier"),
    [
        (";VALUE=DATE:20270330", "20270330", "20270329T2200"),
        (":20270329T223015Z", "20270330T0030+0200", "20270329T2230"),
    ],
)
async def test_a_handle_has_the_owners_day_and_one_in_utc_still_works(diary, start, stamp, earlier):
    await diary.put("Lease", start)
    [handle] = await diary.handles()
    assert handle.split(":")[1] == stamp
    for each in (handle, handle.replace(stamp, earlier)):
        cancelled = await diary.write(event=each, cancel=True)
        assert not diary.stored()
        await diary.undo(cancelled)


async def test_a_change_keeps_unknown_fields_and_the_owners_edits(diary, agent):
    alarm = "BEGIN:VALARM", "ACTION:DISPLAY", "DESCRIPTION:Go", "TRIGGER:-PT5M", "END:VALARM"
    await diary.put("Gym", ":20270323T090000Z", "DURATION:PT45M", "X-COLOUR:red", *alarm)
    [first] = await diary.handles()
    moved = await diary.write(event=first, start="2027-03-30", notes="Towel, é\nand soap")
    assert await diary.times() == ["Tue 30 Mar 2027 10:00–10:45 Gym"]
    assert "X-COLOUR:red" in diary.stored() and "TRIGGER:-PT5M" in diary.stored()
    assert await diary.handles() == [moved["result"].split()[-1]]
    assert "read it again" in (await diary.write(event=first, cancel=True))["result"]
    await diary.undo(moved)
    assert await diary.handles() == [first]

    await diary.use("write_calendar", event=first, title="Swim")
    await diary.put("Gym", ":20270323T090000Z", "DURATION:PT45M", "X-COLOUR:blue")
    await decide(agent)
    assert "Swim" not in diary.stored()
    await decide(agent)
    renamed = await diary.last()
    assert "Swim" in diary.stored() and "X-COLOUR:blue" in diary.stored()
    await diary.put("Gym", ":20270324T090000Z")
    assert "left as it is" in str(await diary.undo(renamed))

    cancelled = await diary.write(event=(await diary.handles())[0], cancel=True)
    assert not diary.stored()
    await diary.undo(cancelled)
    assert await diary.times() == ["Wed 24 Mar 2027 10:00 Gym"]


@pytest.mark.parametrize(
    ("rule", "start", "days"),
    [
        ("WEEKLY;BYDAY=TU", "2027-03-25", ["Thu 25 Mar", "Thu 01 Apr"]),
        ("MONTHLY;BYMONTHDAY=23", "2027-03-25", ["Thu 25 Mar", "Sun 25 Apr"]),
        ("MONTHLY;BYMONTHDAY=23", "2027-03-31", []),
        ("WEEKLY;BYDAY=TU,FR", "2027-03-25", []),
    ],
)
async def test_a_rule_that_names_only_its_own_day_moves_along(diary, rule, start, days):
    await diary.write(repeat=f"FREQ={rule};COUNT=2", **DENTIST)
    moved = await diary.write(event=(await diary.handles())[0], start=start, series=True)
    assert all(day in moved["result"] for day in days)
    assert ("give `repeat` too" in moved["result"]) == (not days)


async def test_one_occurrence_and_the_whole_series(diary):
    added = await diary.write(repeat="FREQ=WEEKLY;BYDAY=TU;UNTIL=20270406", **DENTIST)
    assert "Repeats: Tue 23 Mar 2027, Tue 30 Mar 2027, Tue 06 Apr 2027\n" in added["result"]
    first, second, third = await diary.handles()
    await diary.write(event=second, cancel=True)
    await diary.write(event=third, start="2027-04-07T08:00", end="08:30")
    alone = "Wed 07 Apr 2027 08:00–08:30"
    assert await diary.times() == ["Tue 23 Mar 2027 10:00–11:00 Dentist", f"{alone} Dentist"]
    moved = await diary.write(event=first, start="15:00", title="Teeth", series=True)
    assert await diary.times() == ["Tue 23 Mar 2027 15:00–16:00 Teeth", f"{alone} Teeth"]
    await diary.undo(moved)
    cut = await diary.write(event=first, repeat="FREQ=WEEKLY;COUNT=1", series=True)
    assert "removes 1 date" in cut["result"] and len(await diary.times()) == 1
    await diary.write(event=first, cancel=True, series=True)
    assert not diary.stored()


async def test_an_approval_says_when_a_series_ends_and_which_dates_go(diary, agent, model):
    added = await diary.write(repeat="FREQ=WEEKLY;COUNT=20", **DENTIST)
    assert "repeating until Tue 03 Aug 2027," in added["summary"]
    handle = added["result"].split()[-1]
    endless = await diary.write(event=handle, repeat="FREQ=WEEKLY", series=True)
    assert "Ends: never" in endless["result"] and "that go" not in endless["result"]
    third = (await diary.handles())[2]
    assert f'"handle": "{handle}"' in model.requests[-1].text
    await diary.use("write_calendar", event=third, repeat="FREQ=WEEKLY;UNTIL=20270325", series=True)
    [asked] = await agent.items("/approvals?state=pending")
    assert asked["summary"] == 'End the series "Dentist" after Tue 23 Mar 2027 in calendar own'
    assert re.search("Dates that go: Tue 30 Mar 2027, .* and all later ones", asked["detail"])


async def yoga(diary, rule="FREQ=WEEKLY;COUNT=4"):
    """Tuesdays at 10 from 16 March. Returns the handle of the 30th."""
    await diary.put("Yoga", ";TZID=Europe/Berlin:20270316T100000", "DURATION:PT1H", f"RRULE:{rule}")
    return (await diary.handles())[1]


@pytest.mark.parametrize("rule", ["FREQ=WEEKLY;COUNT=4", "FREQ=WEEKLY;UNTIL=20270406T080000Z"])
async def test_a_series_changes_from_one_date_on_and_is_joined_again(diary, rule):
    handle = await yoga(diary, rule)
    before = await diary.times()
    moved = await diary.write(event=handle, start="07:00", following=True)
    assert moved["summary"] == (
        'Move "Yoga" on Tue 30 Mar 2027 10:00–11:00, and all later ones, '
        "to Tue 30 Mar 2027 07:00–08:00 in calendar own"
    )
    later = [f"Tue {day} 2027 07:00–08:00 Yoga" for day in ("30 Mar", "06 Apr")]
    assert await diary.times() == [before[0], *later]
    assert "4 appointments" in await diary.read("2027-03-01..2027-12-31")
    assert moved["result"].split()[-1] == (await diary.handles())[1]
    await diary.undo(moved)
    assert await diary.times() == before and diary.stored().count("BEGIN:VEVENT") == 1

    ended = await diary.write(event=handle, cancel=True, following=True)
    assert await diary.times() == before[:1] and "and all later ones" in ended["summary"]
    await diary.undo(ended)
    assert await diary.times() == before


@pytest.mark.parametrize("start", [";VALUE=DATE:20270322", ":20270322T100000", ":20270322T100000Z"])
async def test_each_part_of_a_split_series_keeps_its_exceptions(diary, start):
    await diary.put("Run", start, "RRULE:FREQ=DAILY;COUNT=7")
    days = await diary.handles()
    for cancelled, renamed in ((1, 2), (4, 5)):
        await diary.write(event=days[cancelled], cancel=True)
        await diary.write(event=days[renamed], title="Race")
    before = await diary.times()
    await diary.write(event=days[3], title="Walk", following=True)
    assert await diary.times() == before[:2] + [day.replace("Run", "Walk") for day in before[2:]]


async def test_following_from_the_first_date_is_the_whole_series(diary):
    await diary.write(repeat="FREQ=WEEKLY", **DENTIST)
    await diary.write(event=(await diary.handles())[0], cancel=True)
    await diary.write(event=(await diary.handles())[0], cancel=True, following=True)
    assert not diary.stored()


async def test_a_split_is_never_left_half_done(diary, monkeypatch):
    handle, put, faults = await yoga(diary), Server.put, []
    before = await diary.times()

    async def failing(self, url, *arguments):
        if url.endswith("Yoga.ics") and faults:
            raise faults.pop()
        return await put(self, url, *arguments)

    monkeypatch.setattr(Server, "put", failing)
    faults.append(Permanent("refused"))
    assert (await diary.write(event=handle, start="10:30", following=True))["state"] == "failed"
    assert await diary.times() == before
    faults.append(Ambiguous("no answer"))
    split = await diary.write(event=handle, start="10:30", following=True)
    assert split["state"] == "done"
    assert await diary.times() == [before[0], *(t.replace(":00", ":30") for t in before[1:])]

    await diary.write(event=(await diary.handles())[2], cancel=True)
    stored = diary.stored()
    assert "left as it is" in str(await diary.undo(split)) and diary.stored() == stored


async def watching(diary, **options):
    """Task job may write, and its Loop mine and the Loop other watch the calendar."""
    await diary.agent.post("/rules", verdict="allow", when="true")
    await standing(diary.agent)
    fields = {"kind": "calendar", "source": "own", "options": options, "then": "record"}
    await act(diary.agent, "/loops", name="mine", task="job", every="1m", **fields)
    await act(diary.agent, "/loops", name="other", every="1m", **fields)


async def task_writes(diary, *wishes):
    diary.model.script(*(call("write_calendar", **wish) for wish in wishes), WAIT)
    await fire(diary.agent)


async def heard(agent):
    await agent.advance("1m")
    lists = [await agent.items(f"/events?loop={name}") for name in ("mine", "other")]
    return [sum(each["state"] != "filtered" for each in events) for events in lists]


async def test_a_task_hears_every_change_but_its_own(diary, agent):
    handle = await yoga(diary)
    await watching(diary, changes=True)
    await task_writes(diary, DENTIST | {"start": "2027-03-25T10:00"})
    assert await heard(agent) == [0, 1]
    await task_writes(diary, {"event": handle, "start": "07:00", "following": True})
    assert await heard(agent) == [0, 3]
    await diary.write(event=(await diary.handles())[1], start="12:00")  # in chat
    assert await heard(agent) == [1, 4]
    await diary.write(event=(await diary.handles())[1], start="13:00")
    await task_writes(diary, {"event": (await diary.handles())[1], "end": "2h"})
    assert await heard(agent) == [2, 5]
    await task_writes(diary, {"event": (await diary.handles())[1], "cancel": True})
    assert await heard(agent) == [2, 6]


async def test_a_task_is_reminded_of_its_own_event_unless_that_is_due_at_once(diary, agent):
    await watching(diary, before="2h")
    await task_writes(
        diary,
        {"title": "Travel", "start": "in 1h", "end": "10m"},
        {"title": "Tea", "start": "in 125m"},
    )
    assert await heard(agent) == [0, 1]
    await agent.advance("5m")
    assert await heard(agent) == [1, 2]


async def test_a_briefing_is_run_unasked_after_outside_text(diary, agent):
    await act(agent, "/loops", name="morning", kind="schedule", source="in 9d", then="brief")
    fired = call("control", name="morning", action="fire")
    diary.model.script(call("read_calendar"), fired, say("Done."))
    await agent.chat("Show me the briefing now")
    assert (await diary.last())["result"] == "It runs now."


async def test_a_grant_covers_all_but_what_others_may_hear_of(diary, agent, model):
    await diary.put("Board", ":20270325T090000Z", "ATTENDEE:mailto:ann@example.org")
    [board] = await diary.handles()
    await standing(agent)
    await diary.use("request_grant", task="job", calendars=["own"])
    await decide(agent)
    model.script(call("write_calendar", **DENTIST), WAIT)
    await fire(agent)
    assert "Dentist" in diary.stored()
    before = diary.stored()
    invitation = DENTIST | {"invite": ["bo@example.org"]}
    for wish in (invitation, {"event": board, "cancel": True}, {"event": board, "notes": "x"}):
        model.script(call("write_calendar", **wish), WAIT)
        await fire(agent)
        [asked] = await agent.items("/approvals?state=pending")
        assert "@example.org" in asked["detail"] and "itself mails nobody" in asked["detail"]
        await decide(agent, "deny")
    assert diary.stored() == before


async def test_a_lost_answer_is_reconciled_and_a_race_is_lost_to_the_owner(diary, monkeypatch):
    put, sent = Server.put, []

    async def unanswered(self, *arguments):
        sent.append(await put(self, *arguments))
        raise Ambiguous("no answer")

    async def overtaken(self, *arguments):
        await diary.put("Gym", ":20270324T090000Z")
        return await put(self, *arguments)

    monkeypatch.setattr(Server, "put", unanswered)
    assert (await diary.write(**DENTIST))["state"] == "done"
    for wish in ({"start": "11:00"}, {"cancel": True}):
        assert (await diary.write(event=(await diary.handles())[0], **wish))["state"] == "done"
    assert sent == [True] * 3

    monkeypatch.setattr(Server, "put", overtaken)
    await diary.put("Gym")
    assert (await diary.write(event=(await diary.handles())[0], cancel=True))["state"] == "failed"
    assert await diary.times() == ["Wed 24 Mar 2027 10:00 Gym"]


async def test_several_calendars_a_file_and_a_failure(diary, agent, site, server):
    await server.send("MKCALENDAR", "work/")
    fair = site.serve("/a.ics", ics(event("Fair", ";VALUE=DATE:20270324", "LOCATION:Town hall")))
    own = {"url": server.url(), "user": server.user, "password": "env:DAV"}
    more = {"town": {"url": fair}, "gone": {"url": site.serve("/b.ics", "<html>")}}
    await agent.restart(calendars={"own": own, **more})
    assert "name one of own/" in (await diary.write(**DENTIST))["result"]
    assert "only be read" in (await diary.write(calendar="town", **DENTIST))["result"]
    added = await diary.write(calendar="own/work", **DENTIST)
    assert "Calendar gone could not be checked" in added["result"]
    listed = await diary.read()
    assert "in own/work" in listed and "Calendar gone could not be read" in listed
    found = await diary.read(words="HALL")
    assert "all day Fair | at Town hall | in town | read-only" in found and "Dentist" not in found
    assert "0 appointments" in await diary.read(calendar="own/home")


async def test_a_briefing_has_the_agenda_once_or_says_why_not(diary, agent, server):
    today = agent.runtime.now().astimezone(agent.runtime.settings.zone)
    await diary.put("Fair", f";VALUE=DATE:{today:%Y%m%d}")
    briefing = {"kind": "schedule", "source": "every 1m", "then": "brief"}
    await act(agent, "/loops", name="brief", **briefing)
    await agent.advance("1m")
    assert f"Calendar own, {today:%a %d %b %Y}:\n- all day Fair" in (await agent.told())[-1]
    assert (await agent.told())[-1].count("all day Fair") == 1
    made = await diary.use("create_loop", name="late", **briefing | {"source": "in 9d"})
    assert "appointments of every calendar" in made["result"]
    await diary.use("create_loop", name="soon", kind="calendar", source="own", then="record")
    assert "all day Fair" in (await agent.get("/loops/soon"))["current"]
    await agent.advance("1m")
    assert (await agent.told())[-1].count("all day Fair") == 1
    await act(agent, "/loops/brief/pause")
    await act(agent, "/loops", name="tech", covers=["tech"], **briefing)
    await agent.advance("1m")
    assert "Briefing" in (last := (await agent.told())[-1]) and "Fair" not in last
    await act(agent, "/loops/tech/pause")
    await act(agent, "/loops", name="again", **briefing)
    await server.__aexit__()
    await agent.advance("1m")
    assert "Calendar own:\n- It could not be read" in (await agent.told())[-1]


async def test_setup_saves_only_a_login_that_works_and_doctor_tries_it(agent, server):
    words = ["setup", "--no-service", "--calendar", server.url(), "--calendar-name", "second"]
    words += ["--calendar-user", server.user, "--calendar-password", "-"]
    await agent.cli(*words, stdin=b"wrong\n")
    assert "second" not in agent.home.config.read_text()
    done = await agent.cli(*words, stdin=f"{server.password}\n".encode())
    assert "It works: 0 appointments in the next 7 days, over CalDAV" in str(done)
    assert "secret:calendar-second" in agent.home.config.read_text()
    assert re.search("calendar second.*over CalDAV", str(await agent.cli("doctor", "--no-models")))


async def test_without_a_calendar_neither_tool_is_offered(agent, model):
    model.script(call("read_calendar"), say("Done."))
    await agent.chat("Go")
    result = (await agent.items("/actions"))[-1]["result"]
    assert "there is no tool" in result and "write_calendar" not in result


async def test_chat_undoes_an_event(agent, model, server):
    diary = Diary(agent, model, server)
    await diary.write(**DENTIST)
    await diary.use("control", action="undo", name="dentist")
    assert "Dentist" in diary.stored()
    await decide(agent)
    assert "Dentist" not in diary.stored()


async def test_a_series_is_listed_with_its_rule(diary):
    await diary.write(repeat="FREQ=WEEKLY;COUNT=2", **DENTIST)
    assert (await diary.read()).count("| repeats FREQ=WEEKLY;COUNT=2 |") == 2


async def test_a_run_does_not_end_before_the_model_has_seen_a_clash(diary, agent, model):
    await diary.put("Call", ":20270323T093000Z", "DURATION:PT1H")
    await agent.post("/rules", verdict="allow", when="true")
    model.script([call("notify", text="Booked"), call("write_calendar", **DENTIST), WAIT], WAIT)
    await standing(agent)
    await fire(agent)
    assert 'Clashes with "Call"' in model.requests[-1].text
    states = [each["state"] for each in await agent.items("/actions")]
    assert states == ["failed", "done", "failed", "done"] and "Booked" not in await agent.told()
