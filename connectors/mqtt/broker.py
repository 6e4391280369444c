"""A Loop's subscription, and publishing, in the newest version of MQTT that the broker speaks.

aiomqtt offers no late acknowledgement, no choice of address and no word of a refused message, so
`_Client` gets them from the paho client inside it.
"""

import asyncio
import hashlib
import logging
import secrets
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast

import aiomqtt
from aiomqtt import ProtocolVersion
from aiomqtt.exceptions import MqttConnectError
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from agentd.core.errors import AgentdError, Ambiguous, Invalid, Permanent, Transient
from agentd.core.kinds import Burst, Context, Item
from agentd.core.services import Services
from agentd.support.tilde import expanded
from connectors.mqtt.address import Address, Login
from connectors.mqtt.incoming import Waiting, item_of

TIMEOUT = 10
SESSION_LIFE = 7 * 86_400
UNCLAIMED_SESSION_LIFE = 3600  # the first check may be a preview, which no listener follows
MAX_PACKET = 2**20
MAX_UNACKNOWLEDGED = 20
RETAINED_WAIT = 0.5  # nothing marks the last retained message
_BAD_LOGIN = ("Bad user name or password", "Not authorized")
_UNSUPPORTED = "Unsupported protocol version"
_VERSIONS = (ProtocolVersion.V5, ProtocolVersion.V311, ProtocolVersion.V31)


@dataclass(frozen=True)
class Subscription:
    context: Context
    login: Login

    async def probe(self) -> None:
        """Raise unless the broker takes our login and the subscription."""
        async with self._subscribed():
            pass

    async def retained(self) -> list[Item]:
        items: list[Item] = []
        async with self._subscribed(retained=True) as client:
            with suppress(TimeoutError):
                async with asyncio.timeout(RETAINED_WAIT):
                    while len(items) < self.context.limit:
                        if (message := await anext(client.messages)).retain:
                            items.append(item_of(message))
        return items

    async def open_session(self) -> None:
        """Have the broker keep messages from now on, before the listener first connects."""
        async with self._subscribed(UNCLAIMED_SESSION_LIFE):
            pass

    async def messages(self) -> AsyncIterator[Burst | None]:
        async with self._subscribed(SESSION_LIFE) as client:
            waiting = client.waiting
            waiting.refuses = self.context.refuses
            yield None  # if the Loop was failing, a check now shows that it works again
            async for first in client.messages:
                messages = await waiting.along_with(first)
                yield waiting.burst_of(messages)
                for message in messages:  # the host asks for more only once it has taken these
                    client.acknowledge(message)
                if waiting.is_overrun and waiting.empty():
                    return  # the next connection gets what was not acknowledged

    @asynccontextmanager
    async def _subscribed(self, life: int = 0, retained: bool = False) -> AsyncIterator["_Client"]:
        """With a `life`, in the Loop's own session, which outlasts the connection by so long."""
        address, session = self.login.address, self._session() if life else None
        try:
            async with _connected(self.context.services, self.login, session, life) as client:
                answer = await client.listen(address.topic, 1 if life else 0, retained)
                if isinstance(answer, ReasonCode) and answer.is_failure:
                    raise Permanent(
                        f"{address.authority} refuses the topic {address.topic} ({answer}); "
                        "check the user's rights on the broker"
                    )
                yield client
        except aiomqtt.MqttError as error:
            raise _failure(address, error) from None

    def _session(self) -> str:
        context = self.context
        owner = (
            str(context.services.cache),
            context.key,
            context.source,
            f"{context.created:%F %T}",
        )
        # Every broker must accept 23 letters and digits.
        return "agentd" + hashlib.sha256(ascii(owner).encode()).hexdigest()[:17]


async def publish(services: Services, login: Login, payload: bytes, retain: bool) -> bool:
    """With QoS 1 and in no session, so that nothing is sent again. False: nobody is subscribed."""
    address, is_sent = login.address, False
    try:
        async with _connected(services, login) as client:
            is_sent = True
            await client.publish(address.topic, payload, qos=1, retain=retain)
    except aiomqtt.MqttError as error:
        if not is_sent:
            raise _failure(address, error) from None
    if client.receipt is None:
        raise Ambiguous(f"{address.authority} did not confirm the message")
    if client.receipt.is_failure:
        raise Permanent(
            f"{address.authority} refuses the message to {address.topic} ({client.receipt}); "
            "check the user's rights on the broker"
        )
    return str(client.receipt) != "No matching subscribers"


def _reason(error: aiomqtt.MqttError) -> str:
    return str(error.rc if isinstance(error, MqttConnectError) else error)


def _failure(address: Address, error: aiomqtt.MqttError) -> AgentdError:
    if (reason := _reason(error)) in _BAD_LOGIN:
        return Permanent(
            f"{address.authority} refuses the login ({reason}); "
            "check the user in the address and the `password` option"
        )
    fix = "; name its authority in `ca_file`" if "CERTIFICATE_VERIFY" in reason else ""
    return Transient(f"no MQTT connection to {address.authority}: {reason}{fix}")


@asynccontextmanager
async def _connected(
    services: Services, login: Login, session: str | None = None, life: int = 0
) -> AsyncIterator["_Client"]:
    async with AsyncExitStack() as stack:
        for version in _VERSIONS:
            client = await _client(services, login, version, session, life)
            try:
                await stack.enter_async_context(client)
                break
            except aiomqtt.MqttError as error:
                if _reason(error) != _UNSUPPORTED:
                    raise
        else:
            hint = "" if login.address.tls else ", and whether it needs mqtts://"
            raise aiomqtt.MqttError(f"it hangs up on MQTT 5, 3.1.1 and 3.1; check the port{hint}")
        yield client


async def _client(
    services: Services, login: Login, version: ProtocolVersion, session: str | None, life: int
) -> "_Client":
    address = login.address
    terms: dict[str, Any] = {"clean_session": not life}
    if version == ProtocolVersion.V5:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = life
        properties.ReceiveMaximum = MAX_UNACKNOWLEDGED
        properties.MaximumPacketSize = MAX_PACKET
        terms = {"clean_start": not life, "properties": properties}
    addresses = await services.http.resolve(address.authority)
    client = _Client(
        address.host,
        address.port,
        username=address.user or None,
        password=await services.secret(login.password) if login.password else None,
        identifier=session or f"agentd{secrets.token_hex(8)}",  # a broker need not make one up
        protocol=version,
        queue_type=Waiting,
        timeout=TIMEOUT,
        # An acknowledgement that the kernel holds back is lost when the connection closes.
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        tls_context=await asyncio.to_thread(_tls, login.ca_file) if address.tls else None,
        logger=_QUIET,
        **terms,
    )
    client.prepare(addresses)
    return client


def _tls(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file and expanded(ca_file))
    except (OSError, ValueError):
        raise Invalid(f"ca_file: {ca_file} is not a readable PEM certificate") from None


# The library logs as an error what is also raised, and so shown on the Loop.
_QUIET = logging.Logger("mqtt", logging.CRITICAL)


class _Client(aiomqtt.Client):
    receipt: ReasonCode | None = None  # the broker's answer to a message of ours

    def prepare(self, addresses: list[str]) -> None:
        """Connect only to the `addresses` that were checked, and acknowledge only when told."""

        def connect() -> socket.socket:
            for address in addresses[:-1][:3]:
                with suppress(OSError):
                    return socket.create_connection((address, self._port), TIMEOUT)
            return socket.create_connection((addresses[-1], self._port), TIMEOUT)

        self._client._create_socket_connection = connect  # type: ignore[method-assign]
        self._client.manual_ack_set(True)
        # The library leaves a broken connection's error unread, which asyncio would log.
        self._disconnected.add_done_callback(lambda ended: ended.cancelled() or ended.exception())

    @property
    def waiting(self) -> Waiting:
        return cast(Waiting, self._queue)

    async def listen(self, topic: str, qos: int, retained: bool) -> int | ReasonCode:
        """Return the broker's answer. Before MQTT 5, what is `retained` comes in any case."""
        if self._client.protocol != ProtocolVersion.V5.value:
            return (await self.subscribe(topic, qos))[0]
        handling = (
            SubscribeOptions.RETAIN_SEND_ON_SUBSCRIBE
            if retained
            else SubscribeOptions.RETAIN_DO_NOT_SEND
        )
        options = SubscribeOptions(qos=qos, retainHandling=handling)
        return (await self.subscribe(topic, options=options))[0]

    def acknowledge(self, message: aiomqtt.Message) -> None:
        self._client.ack(message.mid, message.qos)

    def _on_publish(
        self, client: Any, userdata: Any, mid: int, reason_code: ReasonCode, properties: Properties
    ) -> None:
        self.receipt = reason_code
        super()._on_publish(client, userdata, mid, reason_code, properties)

    def _on_disconnect(self, *details: Any, **named: Any) -> None:
        """Many brokers just hang up on a version that they lack, which the library sits out."""
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttError(_UNSUPPORTED))
        elif not self._connected.cancelled():
            super()._on_disconnect(*details, **named)

    async def __aenter__(self) -> "_Client":
        """The library leaves its socket open if connecting fails or is cancelled."""

        def close(attempt: asyncio.Future["_Client"]) -> None:
            if not attempt.cancelled():
                attempt.exception()
            self._client._sock_close()

        attempt = asyncio.ensure_future(super().__aenter__())
        try:
            return await asyncio.shield(attempt)
        except BaseException:
            attempt.add_done_callback(close)
            raise
