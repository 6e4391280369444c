"""The `mqtt` kind: messages on a broker's topics. The library is imported only when a Loop runs."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from pydantic import Field

from agentd.core.errors import Invalid
from agentd.core.fields import SecretRef
from agentd.core.kinds import Burst, Checkpoint, Context, Found, Item, Reach
from agentd.core.messages import Message
from agentd.core.services import Services
from agentd.support.field_help import Rare
from agentd.tools.contract import Broker
from connectors import wording
from connectors.mqtt.address import Login, parse_address

if TYPE_CHECKING:
    from connectors.mqtt.broker import Subscription


class Mqtt(Broker):
    """Every message on a topic. source: mqtt://[user@]host/topic. data: topic, value (number, JSON
    or text).

    Use mqtts:// for TLS. The topic may hold + and #. data also holds size.
    """

    inbound = True
    every = timedelta(minutes=5)
    listens = True
    told_by_title = False
    secrets = ("password",)

    password: Rare[SecretRef | None] = Field(None, description="secret:NAME")
    ca_file: Rare[str | None] = Field(None, description="path of a private CA")

    @classmethod
    async def recognise(cls, services: Services, source: str) -> int:
        return 100 if source.strip().lower().startswith(("mqtt://", "mqtts://")) else 0

    def vet(self, context: Context) -> str:
        self._login(context.source)
        return context.source.strip()

    def describe(self, context: Context) -> str:
        address = self._login(context.source).address
        return f"messages on {address.topic} at {address.authority}"

    def reach(self, context: Context) -> Reach:
        return Reach(urls=[context.source], paths=[self.ca_file] if self.ca_file else [])

    def listen(self, context: Context) -> AsyncIterator[Burst | None]:
        return self._subscription(context).messages()

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        subscription = self._subscription(context)
        if checkpoint is not None:
            await subscription.probe()
            return Found()
        await subscription.open_session()
        return Found(await subscription.retained())

    async def look(self, context: Context, query: str) -> Sequence[Item]:
        return await self._subscription(context).retained()

    def example(self, context: Context) -> Item:
        topic = re.sub("[+#]", "sensor", parse_address(context.source).topic)
        data = {"topic": topic, "value": 21.5, "size": 4}
        return Item([], f"{topic}: 21.5", "21.5", data=data, subject=topic)

    @classmethod
    def as_message(cls, item: Item) -> Message:
        topic, value = item.data.get("topic"), item.data.get("value")
        if topic and isinstance(value, dict | list):
            return Message(topic, facts=wording.facts(value), details=wording.as_json(value))
        is_long = item.title.endswith("…") or "\n" in item.text
        return Message(topic if topic and is_long else item.title, plain=item.text)

    def fed_by(self, context: Context, tool: str, arguments: Mapping[str, Any]) -> bool:
        if tool != "publish":
            return False
        target = parse_address(str(arguments.get("url", "")), "url", wildcards=False)
        return parse_address(context.source).hears(target)

    def broker_of(self, url: str) -> str:
        return self._login(url, "url", wildcards=False).address.authority

    async def publish(self, services: Services, url: str, payload: bytes, retain: bool) -> bool:
        from connectors.mqtt.broker import publish

        return await publish(services, self._login(url, "url", wildcards=False), payload, retain)

    def _login(self, url: str, field: str = "source", wildcards: bool = True) -> Login:
        address = parse_address(url, field, wildcards)
        if self.password and not address.user:
            raise Invalid(f"{field}: a password needs a user, as in mqtt://user@broker/topic")
        if self.ca_file and not address.tls:
            raise Invalid(f"ca_file: it is for TLS, so begin the {field} with mqtts://")
        return Login(address, self.password, self.ca_file)

    def _subscription(self, context: Context) -> "Subscription":
        from connectors.mqtt.broker import Subscription

        return Subscription(context, self._login(context.source))
