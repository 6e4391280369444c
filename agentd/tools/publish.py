"""Sending a message to an MQTT broker."""

import json
from typing import Any, cast

from pydantic import Field, field_validator

from agentd import plugins
from agentd.core.effects import Effect, Need, Target
from agentd.core.fields import SecretRef, validated
from agentd.core.services import Services
from agentd.core.tools import Tool
from agentd.gate import addresses, grants
from agentd.tools.contract import Broker
from agentd.tools.scope import Scope


class Publish(Tool[Scope]):
    """Send an MQTT message."""

    tool = "publish"
    result_source = "own"
    on_demand = True
    fills = {"payload": "data"}

    url: str = Field(max_length=2000, description="mqtt(s)://[user@]host/topic")
    payload: str = Field(max_length=2**16, description="text or JSON")
    retain: bool = Field(False, description="the broker keeps it")
    password: SecretRef | None = Field(None, description="secret:NAME")
    ca_file: str | None = Field(None, max_length=4096, description="path of a private CA")

    @field_validator("payload", mode="before")
    @classmethod
    def _as_text(cls, payload: Any) -> Any:
        is_json = isinstance(payload, dict | list | int | float)
        return json.dumps(payload, ensure_ascii=False) if is_json else payload

    async def assess(self, call: Scope) -> Need:
        host = self._broker.broker_of(self.url)
        summary = f"Publish to {self.url.strip()}{', retained' if self.retain else ''}"
        # What could not be sent is not asked for. But a name to look up can carry data too.
        if not (call.run.taint or call.run.loop):
            await self._services(call).http.resolve(host)
        targets = (grants.canonical(Target("host", host)),)
        summary += addresses.sending([self.password], [self.url]) if self.password else ""
        summary += f", trusting {self.ca_file}" if self.ca_file else ""
        effect: Effect = "authority" if self.password or self.ca_file else "change"
        return Need(effect, summary, self.payload, targets)

    async def perform(self, call: Scope) -> str:
        payload = self.payload.encode(errors="replace")
        heard = await self._broker.publish(self._services(call), self.url, payload, self.retain)
        return "Published." if heard else "Published, but nobody is subscribed to that topic."

    @property
    def _broker(self) -> Broker:
        login = {"password": self.password, "ca_file": self.ca_file}
        return cast(Broker, validated(plugins.kind("mqtt"), login))

    def _services(self, call: Scope) -> Services:
        if call.run.loop:
            return call.services
        return call.runtime.services(
            addresses.private_hosts(call.runtime.db, call.task, [self.url])
        )
