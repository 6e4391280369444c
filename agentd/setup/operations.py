"""The operations that set up the model, accounts and chat apps, and that check them."""

import asyncio
import json
import logging
import pickle
import sys
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field

from agentd.core.errors import Conflict, Invalid, NotFound, Permanent, Refused, Transient
from agentd.core.fields import Name, Strict
from agentd.maintenance import adjusting
from agentd.maintenance.operations import reload, status
from agentd.messaging import channels, views
from agentd.messaging.rows import ChannelState, Notification
from agentd.operation import call, operation
from agentd.runtime import Runtime
from agentd.secrets.keeping import Typed
from agentd.setup.finding import Part, State
from agentd.shapes import TypedDict
from agentd.store.tables import columns
from agentd.support import processes
from agentd.support.text import one_line

log = logging.getLogger(__name__)
LONGEST_JOB, SENDING, RECOVERING = 30 * 60, 60, 10  # seconds
_turns = asyncio.Semaphore(3)
_ERRORS = {each.code: each for each in (Invalid, Refused, Conflict, Transient)}
Text = Annotated[Typed, Field(max_length=2000)]
Encryption = Literal["", "tls", "starttls"]
_KEPT = "the value itself; empty keeps the stored one, if the address stays"


class NewModel(Strict):
    provider: Literal["anthropic", "openai", "gemini", "openrouter", "local", "other"] = Field(
        description="`local` is any OpenAI-compatible server"
    )
    model: Text = Field("", description="default: the provider's usual one")
    api_base: Text = ""
    api_key: Typed = Field("", description=_KEPT)
    context_tokens: int | None = Field(None, ge=4000, description="if a `local` server states none")
    usd_per_million_input: float | None = Field(
        None, ge=0, description="give both prices or neither"
    )
    usd_per_million_output: float | None = Field(None, ge=0, description="default: as it is")


class NewMail(Strict):
    address: Text = Field(description="an account that has it is changed")
    imap: Text = Field("", description="a host or URL; default: the provider's")
    smtp: Text = ""
    imap_encryption: Encryption = Field("", description="default: by the URL or the port")
    smtp_encryption: Encryption = ""
    user: Text = ""
    password: Typed = Field("", description=_KEPT)


class NewCalendar(Strict):
    name: Name = "personal"
    replace: bool = Field(False, description="change the calendar that has this name")
    url: Text = Field("", description="empty keeps the address")
    user: Text = ""
    password: Typed = Field("", description=_KEPT)


class NewChannel(Strict):
    """The other fields are keys of the kind's table."""

    kind: Text
    name: Name | Literal[""] = Field(
        "", description="default: your channel of the kind, or the kind"
    )
    guest: bool = False
    token: Typed = Field("", description=_KEPT)
    app_token: Typed = Field("", description=_KEPT)
    password: Typed = Field("", description=_KEPT)
    urls: Typed = Field("", description="one Apprise URL; empty keeps them")
    topic: Typed = Field("", description="empty keeps it, or makes a random one")
    user: Text = ""
    homeserver: Text = ""
    server: Text = ""
    socket: Text = ""
    api_base: Text = ""


class Examination(Strict):
    part: Part
    models: bool = Field(False, description="call the models, which spends a few tokens")


class ProvedView(TypedDict):
    said: list[str]


class FindingView(TypedDict):
    check: str
    state: State
    detail: str
    fix: str | None


@operation("POST", "/setup/model", "Prove a main model, and then save and use it")
async def set_model(runtime: Runtime, given: NewModel) -> ProvedView:
    return await _save(runtime, "model", given.model_dump())


@operation("POST", "/setup/mail", "Prove a mail account, and then save and use it")
async def set_mail(runtime: Runtime, given: NewMail) -> ProvedView:
    return await _save(runtime, "mail", given.model_dump())


@operation("POST", "/setup/calendars", "Prove a calendar, and then save and use it")
async def set_calendar(runtime: Runtime, given: NewCalendar) -> ProvedView:
    return await _save(runtime, "calendar", given.model_dump())


@operation("POST", "/setup/channels", "Prove a chat app, and then save and use it")
async def set_channel(runtime: Runtime, given: NewChannel) -> ProvedView:
    return await _save(runtime, "channel", given.model_dump())


@operation("DELETE", "/setup/mail/{name}", "Remove a mail account; its secrets stay")
async def remove_mail(runtime: Runtime, name: str) -> ProvedView:
    return await _remove(runtime, "mail", name)


@operation("DELETE", "/setup/calendars/{name}", "Remove a calendar; its secrets stay")
async def remove_calendar(runtime: Runtime, name: str) -> ProvedView:
    return await _remove(runtime, "calendars", name)


@operation("DELETE", "/setup/channels/{name}", "Remove a chat app; its secrets stay")
async def remove_channel(runtime: Runtime, name: str) -> ProvedView:
    return await _remove(runtime, "channels", name)


@operation("POST", "/doctor", "Check one part of the set-up, and change nothing")
async def examine(runtime: Runtime, given: Examination) -> list[FindingView]:
    known = call(runtime, status.function)
    told = {
        key: value for key, value in known.items() if key in ("mode", "url", "health", "channels")
    }
    found: list[FindingView] = await _work(runtime, "doctor", given.model_dump() | {"status": told})
    return found


@operation("POST", "/channels/{name}/prove", "Send a test, and wait until it is out", views.channel)
async def prove_channel(runtime: Runtime, name: str) -> ChannelState:
    """What reaches the owner on another channel meanwhile proves nothing."""
    db, channel = runtime.db, channels.named(runtime.db, runtime.settings, name)
    if not channels.recipient(runtime.settings, channel):
        raise Conflict(f"{name} has no owner to write to; pair it first")
    # Failing once more leaves no sign, so only a success ends the wait for one that was failing.
    was_failing = bool(channel.send_error)
    with runtime.store.hints.of(
        columns(Notification, "state") + columns(ChannelState, "send_error")
    ) as hint:
        async with runtime.store.write() as tx:
            test = channels.test(tx, runtime.settings, tx.get(ChannelState, channel.id))
        with suppress(TimeoutError):
            async with asyncio.timeout(RECOVERING if was_failing else SENDING):
                while was_failing or not channel.send_error:
                    await hint.wait()
                    hint.clear()
                    channel = db.get(ChannelState, channel.id)
                    if (
                        db.get(Notification, test.id).state == "delivered"
                        and not channel.send_error
                    ):
                        return channel
    why = channel.send_error or channel.receive_error or f"no answer in {SENDING} seconds"
    raise Permanent(f"the test message was not sent on {name}: {why}")


async def _remove(runtime: Runtime, section: str, name: str) -> ProvedView:
    if name not in getattr(runtime.settings, section):
        raise NotFound(f"config.toml has no [{section}.{one_line(name, 100)}]")
    return await _save(runtime, "remove", {"section": section, "name": name})


async def _save(runtime: Runtime, job: str, given: dict[str, Any]) -> ProvedView:
    adjusting.in_file(runtime)
    said = await _work(runtime, job, given)
    await reload(runtime)
    return {"said": said}


async def _work(runtime: Runtime, job: str, given: dict[str, Any]) -> Any:
    if _turns.locked():
        raise Transient("other checks are still running; try again when one has ended")
    try:
        async with _turns:
            ended = await processes.run(
                (sys.executable, "-P", "-m", "agentd.setup.worker"),
                seconds=LONGEST_JOB,
                limit=2**22,
                given=pickle.dumps((runtime.home, job, given)),
            )
    except TimeoutError:
        raise Transient(f"the check did not end in {LONGEST_JOB // 60} minutes") from None
    except OSError as error:
        raise Transient(f"the check could not start: {error.strerror}") from None
    if ended.status:
        errors = runtime.secrets.scrub(ended.errors.decode(errors="replace"))
        # Not the last line: an exception's message may repeat what was typed.
        log.error("set-up crashed: %s", one_line(errors.rstrip().rpartition("\n")[0][-1000:], 1000))
        raise Permanent(f"the check crashed with status {ended.status}; the log says where")
    outcome = json.loads(ended.output)
    if "error" in outcome:
        ending = "" if job == "doctor" else ". Nothing was saved"
        raise _ERRORS.get(outcome["code"], Permanent)(f"{outcome['error'].rstrip('.')}{ending}")
    return outcome["answer"]
