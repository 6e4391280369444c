"""Messages between the broker and the host: how they wait, which give way, and what they become."""

import asyncio
from collections.abc import Callable, Sequence

import aiomqtt

from agentd.core.kinds import Burst, Item
from agentd.support.text import one_line, plural
from connectors.values import value_of

MAX_PAYLOAD = 64 * 1024
MAX_WAITING, MAX_WAITING_BYTES = 5000, 8 * 2**20
OVERRUN = 4  # times those
MAX_BURST, MAX_BURST_BYTES = 250, 2**18  # one write, which holds up all else
MOST_TOPICS = 1000  # whose last verdict is remembered in a flood


class Waiting(asyncio.Queue[aiomqtt.Message]):
    """Once it is full, it sheds what the filter refuses. At `OVERRUN` it takes nothing more.

    Only QoS 0 is dropped. MQTT 5 bounds the other messages, but an older broker may not: once it
    `is_overrun` none of them is taken, so that the broker can send the rest again in order.
    """

    def __init__(self, maxsize: int = 0) -> None:
        super().__init__(maxsize)
        self.refuses: Callable[[Item], bool] = lambda _: False
        self.is_overrun = False
        self._bytes = self._shed = self._lost = 0
        self._refused: set[str] = set()  # the topics whose last waiting message is refused

    def put_nowait(self, item: aiomqtt.Message) -> None:
        fullness = max(self.qsize() / MAX_WAITING, self._bytes / MAX_WAITING_BYTES)
        topic = item.topic.value
        if item.qos and (self.is_overrun or fullness >= OVERRUN):
            self.is_overrun = True
            return
        is_refused = fullness >= 1 and not item.qos and self.refuses(item_of(item))
        # A topic's first refusal is kept, since it may end a state.
        if is_refused and (topic in self._refused or len(self._refused) >= MOST_TOPICS):
            self._shed += 1
        elif fullness >= OVERRUN:
            self._shed += is_refused
            self._lost += not is_refused
        else:
            (self._refused.add if is_refused else self._refused.discard)(topic)
            self._bytes += _size(item)
            super().put_nowait(item)

    def get_nowait(self) -> aiomqtt.Message:
        item = super().get_nowait()
        self._bytes -= _size(item)
        if self.empty():
            self._refused.clear()
        return item

    async def along_with(self, first: aiomqtt.Message) -> list[aiomqtt.Message]:
        """It, and what has come behind it. The library reads one in each turn of the event loop."""
        messages, size = [first], _size(first)
        while len(messages) < MAX_BURST and size < MAX_BURST_BYTES:
            if self.empty():
                await asyncio.sleep(0)
            if self.empty():
                break
            messages.append(message := self.get_nowait())
            size += _size(message)
        return messages

    def burst_of(self, messages: Sequence[aiomqtt.Message]) -> Burst:
        """With the drops since the last. What the broker had retained is no news."""
        shed, lost, self._shed, self._lost = self._shed, self._lost, 0, 0
        return Burst([item_of(each) for each in messages if not each.retain], shed, lost)


def _size(message: aiomqtt.Message) -> int:
    return len(message.payload) + len(message.topic.value)


def item_of(message: aiomqtt.Message) -> Item:
    """It has no key, since a door that opens twice sends the same message twice."""
    topic, size = message.topic.value, len(message.payload)
    if size > MAX_PAYLOAD:
        text, value = f"({plural(size, 'byte')}, over the limit of 64 KiB)", None
    else:
        text = message.payload.decode("utf-8-sig", "replace").strip()
        text, value = (
            (f"({plural(size, 'byte')})", None) if "\0" in text else (text, value_of(text))
        )
    data = {"topic": topic, "value": value, "size": size}
    return Item([], title=f"{topic}: {one_line(text, 120)}", text=text, data=data, subject=topic)
