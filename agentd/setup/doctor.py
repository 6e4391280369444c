"""The doctor: what is wrong, and the fix. It changes nothing."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from agentd import plugins
from agentd.config.home import Home
from agentd.config.loading import load_settings
from agentd.core.errors import AgentdError, BadConfig, Transient
from agentd.core.services import Services
from agentd.core.settings import Settings
from agentd.models.speech import sound, transcribing
from agentd.secrets.references import in_settings
from agentd.setup import checkups, probes, providers
from agentd.setup.finding import Finding, Part
from agentd.support import extras
from agentd.support.oauth import Client
from agentd.support.text import plural

Json = dict[str, Any]
Named = tuple[str, Finding]
START = "start it with `agentd service install`, or in the foreground with `agentd run`"


class Doctor:
    """`status` is the daemon's, or why it has none. With `spends`, models are called."""

    def __init__(self, home: Home, seconds: float, status: Json | Finding, spends: bool) -> None:
        self.home, self.prober, self.spends = home, probes.Prober(home, seconds), spends
        self.absent = status if isinstance(status, Finding) else None
        self.status = {} if isinstance(status, Finding) else status
        self.settings, self.mistakes = Settings(), list[str]()
        try:
            self.settings = load_settings(home.config)
        except BadConfig as error:
            self.mistakes = str(error).splitlines()

    def examine(self, part: Part) -> list[Json]:
        checks = {
            "daemon": self._daemon(),
            "configuration": self._configuration(),
            "models": chain(self._models(self.spends), self._speech(self.spends)),
            "mail": self._mail(),
            "calendars": self._calendars(),
            "channels": self._channels(),
            "computer": self._computer(),
        }
        scrub = self.prober.scrub
        return [
            {"check": check, "state": state, "detail": scrub(detail), "fix": scrub(fix) or None}
            for check, (state, detail, fix) in list(checks[part])
        ]

    def _configuration(self) -> Iterator[Named]:
        file = self.home.config
        for line in self.mistakes:
            yield "configuration", _fault(line, f"correct it in {file}")
        if self.mistakes:
            detail = "they depend on the configuration"
            yield "models, accounts, channels", Finding("skipped", detail, "correct it first")
        else:
            found = str(file) if file.exists() else "no file; the defaults apply"
            yield "configuration", Finding("ok", found)
            yield from self._references()

    def _computer(self) -> Iterator[Named]:
        home, seconds = self.home, self.prober.deadline
        for name, why in plugins.tools().broken.items():
            yield f"plug-in {name}", Finding("fault", why, "mend or uninstall it")
        yield "secret store", self._try(self._store, "check who owns the file")
        sandbox = self._try(checkups.sandbox, "see docs/sandbox.md")
        # Everything but `run_command` works without one.
        yield "sandbox", sandbox._replace(state="warning") if sandbox.fix else sandbox
        local: dict[str, Callable[[], Finding]] = {
            "file modes": partial(checkups.privacy, home),
            "clock": partial(checkups.clock, home, seconds, self.settings.zone),
            "disk": partial(checkups.disk, home),
            "database": partial(checkups.database, home, seconds),
        }
        for name, check in local.items():
            try:
                yield name, check()
            except OSError as error:
                yield name, Finding("fault", str(error), f"run as the owner of {home.data}")

    def _try(self, probe: Callable[[Services], Awaitable[str]], fix: str) -> Finding:
        try:
            return Finding("ok", asyncio.run(self.prober.run(self.settings, probe)))
        except AgentdError as error:
            if isinstance(error, Transient):
                fix = f"check that it is running and can be reached, or {fix}"
            return _fault(str(error), fix)

    def _daemon(self) -> Iterator[Named]:
        if self.absent:
            yield "daemon", self.absent
            return
        mode = self.status["mode"]
        if mode == "running":
            yield "daemon", Finding("ok", f"running at {self.status['url']}")
        else:
            yield "daemon", Finding("warning", f"it is {mode}", "run `agentd resume`")
        for problem in self.status["health"]["problems"]:
            if problem in self.status.get("warnings", ()):  # an older daemon may still be running
                yield "work", _fault(problem, "see `agentd status`")._replace(state="warning")
            else:
                yield "daemon", _fault(problem, "see `agentd status` and `agentd service logs`")

    async def _store(self, _: Services) -> str:
        count = len(self.prober.secrets.names())
        return f"{plural(count, 'secret')} in {self.prober.secrets.describe()}"

    def _references(self) -> Iterator[Named]:
        async def read(reference: str, services: Services) -> str:
            await services.secret(reference)
            return "it can be read"

        for key, reference in in_settings(self.settings):
            yield f"secret {key}", self._try(partial(read, reference), "set the secret again")

    def _models(self, call: bool) -> Iterator[Named]:
        if "main" not in self.settings.models and not self.mistakes:
            detail = "there is no main model, which chat and Tasks need"
            yield "model", Finding("warning", detail, "run `agentd setup`")
        for name, model in self.settings.models.items():
            finding = Finding("skipped", "it was not called", "leave out --no-models")
            offered: providers.Offered = {}
            if call:
                finding = self._try(partial(probes.model, model), f"correct [models.{name}]")
                listing = partial(probes.offered, model)
                with suppress(AgentdError):  # the call's finding says what is wrong
                    offered = asyncio.run(self.prober.run(self.settings, listing))
            yield f"model {name}", finding
            found = providers.findings(model, offered, self.settings)
            yield from ((f"model {name} {aspect}", each) for aspect, each in found.items())

    def _speech(self, call: bool) -> Iterator[Named]:
        async def probe(services: Services) -> str:
            speech = transcribing.required(services.settings)
            if speech.is_local:
                extras.require("whisper")
            if call:
                await transcribing.once(speech, services, sound.silence())
            return f"{speech.model} took a second of silence"

        if self.settings.speech:
            finding = self._try(probe, "correct [models.speech]")
            if finding.state == "ok" and not call:
                finding = Finding("skipped", "it was not called", "leave out --no-models")
            yield "model speech", finding

    def _mail(self) -> Iterator[Named]:
        for name, account in self.settings.mail.items():
            if account.client_id:
                finding = self._try(partial(_signed_in, name), f"run `agentd mail login {name}`")
            elif account.imap:
                finding = self._try(partial(probes.mail_both_ways, name), f"correct [mail.{name}]")
            else:
                fix = f"to have the login checked, add imap to [mail.{name}]"
                finding = Finding("skipped", "it has no IMAP server", fix)
            yield f"mail {name}", finding

    def _calendars(self) -> Iterator[Named]:
        for name in self.settings.calendars:
            fix = f"correct [calendars.{name}]"
            yield f"calendar {name}", self._try(partial(probes.calendar, name), fix)

    def _channels(self) -> Iterator[Named]:
        """Only the daemon is asked, because a second reader would take its messages."""
        live = {channel["name"]: channel for channel in self.status.get("channels", ())}
        for name in self.settings.channels:
            channel = live.get(name)
            if self.absent and self.absent.state == "fault":
                why = "only the daemon can tell, and it gives no status"
                finding = Finding("skipped", why, "mend the daemon's fault first")
            elif not self.status:
                finding = Finding("skipped", "only the running daemon can tell", START)
            elif not channel:
                finding = Finding("warning", "the daemon has not loaded it", "run `agentd reload`")
            elif channel["error"]:
                finding = _fault(channel["error"], f"check [channels.{name}] and its service")
            elif channel["state"] == "unpaired":
                finding = Finding("warning", "it has no owner", f"run `agentd channel pair {name}`")
            else:
                finding = Finding("ok", "the daemon reports no failure")
            yield f"channel {name}", finding


async def _signed_in(name: str, services: Services) -> str:
    """A login could replace the refresh token, which would be a change."""
    account = await Client.of(name, services.settings.mail[name], services.http, services.secret)
    try:
        await services.secret(f"secret:{account.secret_name}")
    except AgentdError:
        raise AgentdError("no OAuth sign-in can be read") from None
    return "an OAuth sign-in is stored; it was not tried"


def _fault(message: str, fix: str) -> Finding:
    """Errors are written "cause; fix". `fix` is for one that names only its cause."""
    cause, _, own = message.rpartition("; ")
    if cause and all(part.count("(") == part.count(")") for part in (cause, own)):
        return Finding("fault", cause, own)
    return Finding("fault", message, fix)
