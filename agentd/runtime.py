"""What every part of a running daemon shares."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar, Protocol, TypeVar

from aiohttp import web

from agentd.config.home import Home
from agentd.core.http import Http
from agentd.core.services import Connections, Services
from agentd.core.settings import ModelSettings, Settings
from agentd.devices.links import Links
from agentd.maintenance.traces import Traces
from agentd.models import figures
from agentd.models.routes import Routes
from agentd.secrets.store import Secrets
from agentd.store.db import Db
from agentd.store.store import Store
from agentd.support.clock import Clock
from agentd.support.traffic.visits import Traffic

W = TypeVar("W")


class Supervised(Protocol):
    """A `Worker`, as the other parts see it."""

    watches: ClassVar[tuple[str, ...]]

    @property
    def trouble(self) -> str | None: ...

    async def run(self) -> None: ...


@dataclass
class Runtime:
    home: Home
    settings: Settings
    store: Store
    clock: Clock
    network: Callable[[frozenset[str] | None], Http]
    secrets: Secrets
    links: Links
    url: str = ""  # where the daemon listens
    intake_url: str = ""  # where it listens for webhooks alone, if it does
    # What follows may be lost at any moment without harm.
    workers: list[Supervised] = field(default_factory=list)
    servers: list[web.AppRunner] = field(default_factory=list)
    connections: Connections = field(default_factory=Connections)
    traffic: Traffic = field(default_factory=Traffic)
    traces: Traces = field(default_factory=Traces)
    routes: Routes = field(default_factory=Routes)
    audience: dict[int, Callable[[str], None]] = field(default_factory=dict)  # of each chat Run
    refused: Counter[str] = field(default_factory=Counter)  # webhooks not stored, by hook

    @property
    def db(self) -> Db:
        return self.store.db

    def now(self) -> datetime:
        return self.clock.now()

    def hook_url(self, hook: str) -> str:
        base = self.settings.hooks_url or self.intake_url or self.url
        return f"{base.rstrip('/')}/hooks/{hook}"

    def model_settings(self, name: str) -> ModelSettings:
        """A [models] table, with the limits that are known by now."""
        served = self.routes[name].served if name in self.routes else figures.UNKNOWN
        return figures.resolved(self.settings.models[name], served)

    def worker(self, kind: type[W]) -> W:
        return next(worker for worker in self.workers if isinstance(worker, kind))

    def services(self, private_hosts: Iterable[str] | None = None) -> Services:
        """For a plug-in, which may reach only the named private hosts, or with None any."""
        http = self.network(None if private_hosts is None else frozenset(private_hosts))
        return Services(
            self.settings,
            self.now,
            http,
            self.secrets.resolve,
            self.secrets.set,
            self.connections,
            self.home.cache,
            self.secrets.scrub,
            self.home.data / "connectors",
        )
