"""`do`: actions with no model."""

import asyncio

import pytest
from aiohttp import web

from tests.support.model import call, say
from tests.support.owner import act, decide, shared, states
from tests.support.ports import free_port


class Lights:
    """Answers as Home Assistant's webhooks do."""

    status, port = 200, 0

    async def start(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._answer)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()

    async def _answer(self, request):
        self.calls.append((request.method, request.raw_path, await request.text()))
        self.reached.set()
        await self.may_answer.wait()
        return web.Response(status=self.status)

    def step(self, path="/api/webhook/on", late=None, **more):
        arguments = {"url": f"http://127.0.0.1:{self.port}{path}", "method": "POST", **more}
        return {"tool": "http_request", "arguments": arguments} | ({"late": late} if late else {})


@pytest.fixture
async def lights():
    lights = Lights()
    lights.port, lights.calls = free_port(), []
    lights.reached, lights.may_answer = asyncio.Event(), asyncio.Event()
    lights.may_answer.set()
    await lights.start()
    yield lights
    await lights._runner.cleanup()


async def refusal(agent, *do, **fields):
    answer = await agent.request(
        "POST", "/loops", {"name": "x", "kind": "webhook", "do": do} | fields
    )
    assert answer.status == 400, answer.json
    return answer.json["error"]["message"]


async def test_each_event_that_fires_is_acted_on_once_in_order(agent, hook, lights, model):
    step = lights.step("/room/{{ event.title }}", body='{"by": "{{ event.data.by }}"}')
    send = await hook(do=[step], then="record", mentions=["hall"], batch="2s")
    await send("hall/1", by='A "B"'), await send("garden", by="C"), await send("hall 2", by="D")
    await agent.advance("1h")
    await agent.restart()
    await agent.advance("1h")

    assert lights.calls == [
        ("POST", "/room/hall%2F1", '{"by": "A \\"B\\""}'),
        ("POST", "/room/hall%202", '{"by": "D"}'),
    ]
    assert not model.requests and not await agent.told()
    assert await states(agent, "/actions") == ["done", "done"]
    why = await agent.get(f"/why/{(await agent.items('/events'))[0]['id']}")
    assert why["outcome"].endswith("/room/hall%2F1: done")
    assert any("allowed by Loop in" in link["text"] for link in why["chain"])


async def test_an_alert_says_what_was_started_and_keeps_its_address(agent, hook, lights):
    send = await hook(do=[lights.step()], when="event.data.on", clears=True)
    for is_on in (True, False):
        await send("Motion", on=is_on)
        await agent.advance("1h")

    alert, all_clear = await agent.told()
    assert "\nStarted by agentd itself: call a web address." in alert
    assert "/api/webhook" not in alert and "Started" not in all_clear


async def test_it_acts_on_all_of_a_count_and_not_on_the_end_of_a_state(agent, hook, lights):
    send = await hook(do=[lights.step()], when="event.data.on", clears=True, count=2)
    for on in (True, False, True, False):
        await send(f"On: {on}", on=on)
        await agent.advance("1m")
    assert len(lights.calls) == 2 and len(await agent.told()) == 2


async def test_with_silence_it_acts_on_the_silence_and_not_on_arrivals(agent, hook, lights):
    send = await hook(do=[lights.step()], silence="1h")
    await send("Alive")
    await agent.advance("59m")
    assert not lights.calls
    await agent.advance("2m")
    await send("Alive")
    await agent.advance("1m")
    assert len(lights.calls) == 1


async def test_a_failure_is_told_stops_the_rest_and_is_not_repeated(agent, hook, lights):
    send = await hook(do=[lights.step("/a"), lights.step("/b")], then="record")
    lights.status = 500
    await send("1"), await send("2")
    await agent.advance("1h")
    [told] = await agent.told()
    assert told.startswith("Loop in could not do this: POST http") and "answered 500" in told
    assert [path for _, path, _ in lights.calls] == ["/a", "/a"]

    lights.status = 200
    await send("3")
    await agent.settle()
    assert (await agent.told())[1:] == ["The actions of Loop in work again."]


async def test_a_target_that_is_away_is_tried_again(agent, hook, lights):
    await lights._runner.cleanup()
    send = await hook(do=[lights.step()], then="record")
    await send("1")
    await agent.advance("20s")
    await lights.start()
    await agent.advance("10m")
    assert len(lights.calls) == 1 and not await agent.told()


async def test_an_interrupted_call_is_not_made_again_even_by_get(agent, hook, lights):
    send = await hook(do=[lights.step(method="GET")], then="record")
    lights.may_answer.clear()
    await send("1")
    await lights.reached.wait()
    await agent.restart()
    lights.may_answer.set()
    await agent.advance("1h")
    await send("2")  # it is not held up
    await agent.settle()

    assert len(lights.calls) == 2 and await states(agent, "/actions") == ["unknown", "done"]
    [told] = await agent.told()
    assert "It is unknown whether this happened" in told


@pytest.mark.parametrize("off", ["/pause", "/kill", "/loops/in/pause"])
async def test_off_means_off_and_what_is_too_late_is_skipped(agent, hook, lights, off):
    send = await hook(do=[lights.step("/light", late="5m"), lights.step("/log")], then="record")
    await agent.post(off)
    await send("Motion")
    await agent.advance("1h")
    assert not lights.calls

    await act(agent, off.replace("pause", "resume").replace("kill", "resume"))
    assert [path for _, path, _ in lights.calls] == ["/log"]
    skipped, _ = await agent.items("/actions")
    assert (skipped["state"], skipped["result"]) == (
        "skipped",
        "Skipped: it was 55m past `late`.",
    )


async def test_a_time_that_passed_while_the_daemon_was_down_is_late(agent, lights):
    fields = {"kind": "schedule", "source": "in 1h", "then": "record"}
    await agent.post("/loops", name="dusk", do=[lights.step(late="10m")], **fields)
    await agent.stop()
    agent.clock.time = agent.clock.time.replace(hour=23)
    await agent.start()
    await agent.settle()
    assert await states(agent, "/actions") == ["skipped"]


async def test_rules_hold(agent, hook, lights):
    send = await hook(do=[lights.step("/{{ event.title }}")], then="record")
    await agent.post("/rules", verdict="deny", when="arguments.url.endsWith('/no')")
    await agent.post("/rules", verdict="ask", when="arguments.url.endsWith('/maybe')")
    await send("no"), await send("maybe")
    await agent.settle()
    assert not lights.calls
    denied, asked = await agent.told()
    assert "forbids this" in denied and asked.startswith("Loop in asks: POST")

    await decide(agent)
    assert [path for _, path, _ in lights.calls] == ["/maybe"]


async def test_a_template_that_fails_is_told_and_the_alert_still_comes(agent, hook, lights):
    send = await hook(do=[lights.step(), lights.step("/{{ event.data.room }}")])
    await send("Motion")
    await agent.settle()
    alert, fault = await agent.told()
    assert alert.startswith("in: Motion\nStarted by agentd itself: ")
    assert "its template failed: there is no 'room'" in fault
    assert not lights.calls


async def test_a_file_stays_in_its_folder_which_must_be_shared(agent, hook, tmp_path):
    arguments = {"path": f"{tmp_path}/in/{{{{ event.title }}}}.txt", "content": "{{ event.text }}"}
    step = {"tool": "write_file", "arguments": arguments}
    assert "share" in await refusal(agent, step)

    folder = await shared(agent, tmp_path / "in")
    send = await hook(do=[step])
    await send("../out", text="Hi")
    await agent.settle()
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"_._out.txt": "Hi"}


@pytest.mark.slow
async def test_a_command_runs_in_the_sandbox_and_its_failure_is_told(agent, hook):
    line = 'echo "{{ event.title }}" >> log && test {{ event.title }} != bad'
    send = await hook(do=[{"tool": "run_command", "arguments": {"command": line}}], then="record")
    await send("$(echo x); y"), await send("bad")
    await agent.settle()
    [log] = agent.home.data.rglob("log")
    assert log.read_text() == "$(echo x); y\nbad\n"
    [told] = await agent.told()
    assert "exit status 1" in told


@pytest.mark.parametrize(
    ("tool", "arguments", "hint"),
    [
        ("http_request", {"url": "{{ event.url }}"}, "must begin with the host"),
        ("http_request", {"url": "http://127.0.0.1{{ event.url }}"}, "must begin with the host"),
        ("http_request", {"url": "http://{{ event.title }}.test/"}, "must begin with the host"),
        ("http_request", {"url": "http://127.0.0.1/", "method": "{{ event.title }}"}, "is fixed"),
        ("http_request", {"url": "127.0.0.1"}, "not a web address"),
        ("http_request", {"address": "http://127.0.0.1/"}, "has no address; it takes url"),
        ("run_command", {"command": "{{ event.text }}"}, "must begin with the program"),
        ("run_command", {"command": "sh -c '{{ event.text }}'"}, "not a program"),
        ("create_loop", {}, "use one of"),
    ],
)
async def test_a_do_that_cannot_work_or_could_move_its_target_is_refused(
    agent, tool, arguments, hint
):
    assert hint in await refusal(agent, {"tool": tool, "arguments": arguments})


async def test_a_do_that_feeds_its_own_source_is_refused(agent):
    def post(loop):
        return [{"tool": "http_request", "arguments": {"url": loop["url"], "method": "POST"}}]

    a = await agent.post("/loops", name="a", kind="webhook")
    b = await agent.post("/loops", name="b", kind="webhook", do=post(a))
    for target, hint in ((a, "come back to this Loop,"), (b, "through Loop b")):
        answer = await agent.request("PATCH", "/loops/a", {"do": post(target)})
        assert hint in answer.json["error"]["message"]


async def test_the_model_needs_one_approval_and_another_for_a_change(agent, model, lights):
    model.script(call("create_loop", name="in", kind="webhook", do=[lights.step()]), say("Done"))
    asked = await agent.chat("Lights on when it is called")
    assert (
        f"asking:\n  1. http request:\n    url: http://127.0.0.1:{lights.port}/api/webhook/on"
        in asked
    )
    await decide(agent)
    url = (await agent.get("/loops/in"))["url"]
    for _ in range(2):
        await agent.send(url, json={"title": "Motion"})
    await agent.settle()
    assert len(lights.calls) == 2 and len(model.requests) == 2

    model.script(call("change_loop", name="in", changes={"when": "true"}))
    assert "asks: Change Loop in" in await agent.chat("Change it")


async def test_a_call_that_hangs_holds_up_neither_chat_nor_another_loop(agent, hook, lights, model):
    send = await hook(do=[lights.step()], then="record")
    lights.may_answer.clear()
    await send("1")
    await lights.reached.wait()
    model.script(say("Hello."))
    assert await agent.chat("hi") == "Hello."
    lights.may_answer.set()
    await agent.settle()


async def test_ending_the_loop_ends_what_it_has_not_done(agent, hook, lights):
    await lights._runner.cleanup()
    send = await hook(do=[lights.step()], then="record")
    await send("1")
    await agent.settle()
    await agent.call("DELETE", "/loops/in")
    await lights.start()
    await agent.advance("1h")
    assert not lights.calls and not await agent.told()


async def test_its_last_firing_waits_out_a_pause(agent, hook, lights):
    send = await hook(times=1, do=[lights.step()])
    await agent.post("/loops/in/pause")
    await send("x")
    await agent.advance("1m")
    assert (lights.calls, await agent.told()) == ([], [])


async def test_calls_that_ask_keep_their_order(agent, hook, lights):
    await agent.post("/rules", verdict="ask", when="arguments.url.startsWith('http')")
    send = await hook(do=[lights.step("/{{ event.title }}")], then="record")
    for title in ("on", "on", "off"):
        await send(title)
        await agent.advance("5s")
    for _ in range(3):
        [approval] = await agent.items("/approvals?state=pending")
        await agent.post(f"/approvals/{approval['id']}/approve")
        await agent.advance("5s")
    assert [path for _, path, _ in lights.calls] == ["/on", "/on", "/off"]


async def test_a_failure_names_its_event(agent, hook, lights):
    lights.status = 404
    send = await hook(do=[lights.step(), lights.step("/next")], then="record")
    await send("Invoice 7")
    await agent.advance("1m")
    [told] = await agent.told()
    assert 'It was for "Invoice 7". Any later actions for it were left out.' in told
