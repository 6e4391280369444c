"""Builds the parts and supervises them."""

import asyncio
import gc
import os
import signal
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from socket import gaierror

from aiohttp import web

from agentd.api.server import application, intake
from agentd.config.home import Home
from agentd.config.loading import load_settings
from agentd.console import mount
from agentd.core.errors import AgentdError, Unwritable
from agentd.core.http import Http
from agentd.core.kinds import Found
from agentd.core.settings import Settings, parse_listen
from agentd.devices import sharing
from agentd.devices.links import Links
from agentd.devices.rows import Device
from agentd.gate.network import Network
from agentd.gate.queries import agent_row, current_mode
from agentd.gate.rows import Agent, Mode
from agentd.maintenance import descriptors, failed_start, heap, liveness, logs, loss, reloading
from agentd.maintenance.backups import Backups
from agentd.maintenance.retention import Retention
from agentd.maintenance.scribe import Scribe
from agentd.maintenance.timers import Timers
from agentd.memory.compaction import Compactor
from agentd.messaging import alarms, channels
from agentd.messaging.hearing.voice import Transcriber
from agentd.messaging.life.reminders import Reminders
from agentd.messaging.outbox import Outbox
from agentd.messaging.receiver import Receiver
from agentd.messaging.sender import Sender
from agentd.runs import control, lifecycle
from agentd.runs.runner import Runner
from agentd.runtime import Runtime
from agentd.secrets.store import Secrets
from agentd.store import room
from agentd.store.db import Tx
from agentd.store.store import open_store
from agentd.support.clock import Clock, SystemClock
from agentd.tasks.waits import derive_states
from agentd.watch import drafts, funnel, loops
from agentd.watch.dispatcher import Dispatcher
from agentd.watch.drafts import reword_schedules
from agentd.watch.judging.judge import Judge
from agentd.watch.listeners import Listeners
from agentd.watch.opener import Opener
from agentd.watch.poller import Poller
from agentd.watch.queries import live_loop
from agentd.watch.spec import BUILT_IN, LoopSpec
from agentd.worker import Worker

WORKERS: tuple[type[Worker], ...] = (
    Poller,
    Listeners,
    Opener,
    Judge,
    Dispatcher,
    Timers,
    Reminders,
    Runner,
    Compactor,
    Outbox,
    Sender,
    Receiver,
    Transcriber,
    Backups,
    Retention,
    Scribe,
)
DERIVED = (derive_states, funnel.count)
EXIT_DEADLINE = 4
NetworkFactory = Callable[[frozenset[str] | None], Http]


def main(home: Home) -> None:
    """Run until SIGTERM or SIGINT."""
    gc.set_threshold(10_000)  # at the default, 700, a burst of requests is scanned again and again
    asyncio.run(_serve(home, load_settings(home.config)))


def switch(home: Home, mode: Mode) -> Mode:
    """Pause, kill or resume with no daemon running. A broken config.toml must not prevent it."""

    async def change() -> Mode:
        async with opened(home, Settings(), SystemClock()) as runtime:
            async with runtime.store.write() as tx:
                control.set_mode(runtime, tx, mode)
            return current_mode(runtime.db)

    try:
        return asyncio.run(change())
    except (Unwritable, OSError):
        if mode not in control.STOPS:
            raise
        control.leave_note(home, mode)
        return mode


@asynccontextmanager
async def opened(
    home: Home, settings: Settings, clock: Clock, network: NetworkFactory = Network
) -> AsyncIterator[Runtime]:
    """The home's lock and its database, with nothing running."""
    with room.lent_for_start(home.data), home.lock():
        secrets = Secrets(home)
        async with open_store(home.database, clock.now, secrets.scrub, DERIVED) as store:
            runtime = Runtime(home, settings, store, clock, network, secrets, Links(store))
            if not agent_row(store.db):
                async with store.write() as tx:
                    _furnish(runtime, tx)
            room.take_back(home.data)
            control.follow_notes(runtime)
            try:
                yield runtime
            finally:
                await runtime.connections.close()


@asynccontextmanager
async def running(runtime: Runtime) -> AsyncIterator[None]:
    """The workers and the server."""
    async with AsyncExitStack() as stack:
        runtime.workers = [worker(runtime) for worker in WORKERS]
        mount(app := application(runtime), runtime)
        stack.push_async_callback(runtime.traces.close)
        await _trace(runtime)
        runtime.url = await _listen(runtime, stack, app, "listen")
        if runtime.settings.hooks_listen:
            runtime.intake_url = await _listen(runtime, stack, intake(runtime), "hooks_listen")
        await runtime.store.insist(partial(_start_afresh, runtime))
        await stack.enter_async_context(at_work(runtime))
        runtime.home.announce(runtime.url)
        yield


@asynccontextmanager
async def at_work(runtime: Runtime) -> AsyncIterator[None]:
    """The runtime's workers alone."""
    tasks = [asyncio.create_task(worker.run()) for worker in runtime.workers]
    try:
        yield
    finally:
        for task in reversed(tasks):
            task.cancel()
        await asyncio.wait(tasks)


async def _serve(home: Home, settings: Settings) -> None:
    heap.prepare()
    descriptors.claim()
    stop, hangup = asyncio.Event(), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hangup.set)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    clock = SystemClock()
    async with failed_start.told(home, settings), opened(home, settings, clock) as runtime:
        logs.to_stderr(runtime.secrets.scrub)
        async with running(runtime), AsyncExitStack() as stack:
            with runtime.store.health.despite_damage():
                await loss.tell_former_owner(runtime)
            await stack.enter_async_context(liveness.shown(runtime))
            failed_start.forget(home)
            _greet(runtime)
            chores = (
                reloading.follow(runtime, hangup),
                heap.follow(runtime.store),
                descriptors.follow(runtime),
                clock.follow(),
            )
            following = [asyncio.create_task(chore) for chore in chores]
            await stop.wait()
            for chore in following:
                chore.cancel()
            # Everything accepted is on disk, so a thread stuck on a socket is not waited for.
            # Not an alarm signal: one that came while Python exits would end it as a failure.
            deadline = threading.Timer(EXIT_DEADLINE, os._exit, [0])
            deadline.daemon = True
            deadline.start()


def _furnish(runtime: Runtime, tx: Tx) -> None:
    tx.add(Agent())
    tx.add(Device(name=sharing.LOCAL))
    loops.create(tx, drafts.draft(runtime, LoopSpec.model_validate(BUILT_IN)), Found())
    loss.tell(runtime.home, tx)


def _start_afresh(runtime: Runtime, tx: Tx) -> None:
    lifecycle.retry_delayed(tx)
    channels.register(tx, runtime.settings)
    reword_schedules(runtime, tx)


async def _trace(runtime: Runtime) -> None:
    """The agent's work matters more than its spans, so it starts without them if it must."""
    if settings := runtime.settings.traces:
        try:
            headers = {key: await runtime.secrets.resolve(v) for key, v in settings.headers.items()}
            runtime.traces.open(settings, headers, runtime.secrets.scrub)
        except AgentdError as error:
            text = f"No traces are sent: {error}. Then restart agentd."
            await runtime.store.insist(lambda tx: alarms.sound(tx, "traces", text))
            return
    await runtime.store.insist(lambda tx: alarms.clear(tx, "traces"))


async def _listen(runtime: Runtime, stack: AsyncExitStack, app: web.Application, key: str) -> str:
    """Serve `app` at the address in the setting `key`, and return its URL."""
    server = web.AppRunner(app, access_log=None, shutdown_timeout=0.5, handler_cancellation=True)
    await server.setup()
    stack.push_async_callback(server.cleanup)
    runtime.servers.append(server)
    host, port = parse_listen(address := getattr(runtime.settings, key))
    try:
        await web.TCPSite(server, host, port).start()
    except OSError as error:
        # asyncio's own words repeat the address; a failed look-up's number is not the system's.
        why = error.strerror if isinstance(error, gaierror) else os.strerror(error.errno or 0)
        raise AgentdError(
            f"cannot listen on {address}: {why}; set another `{key}` in {runtime.home.config}"
        ) from None
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{server.addresses[0][1]}"


def _greet(runtime: Runtime) -> None:
    mode = current_mode(runtime.db)
    said = [f"agentd is {mode} at {runtime.url}, with its data in {runtime.home.data}"]
    if "main" not in runtime.settings.models:
        said.append("Loops work without a model. For chat and Tasks, run `agentd setup`.")
    hello = live_loop(runtime.db, "hello")
    if hello and hello.hook and hello.state == "active":
        curl = f"curl -d 'Hello from curl' {runtime.url}/hooks/{hello.hook}"
        said.append(f"Try the built-in Loop from another terminal:\n\n  {curl}\n")
    with suppress(OSError):  # the log may be on a full disk
        print("\n".join(said), flush=True)
