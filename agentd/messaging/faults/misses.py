"""A reminder whose last time was missed ends without firing, so the owner is told of it."""

from datetime import timedelta

from agentd.core.kinds import Item
from agentd.core.messages import Message
from agentd.messaging.queries import held_notice
from agentd.messaging.rows import Notification
from agentd.store.db import Tx
from agentd.support.text import one_line
from agentd.watch.rows import Loop

KEY = "missed"
GATHERING = timedelta(seconds=5)  # those that were missed together are checked one by one
HEADING = "These reminders were missed, and it is too late for them. They will not come again:"


def tell(tx: Tx, loop: Loop, item: Item) -> None:
    line = f"- {one_line(item.title, 200)} (Loop {loop.name}). {one_line(item.text, 200)}"
    earlier = held_notice(tx, KEY)
    said = Message(plain=f"{earlier.text if earlier else HEADING}\n{line}")
    told = Notification.of(said, kind="health", alarm=KEY, state="held", due=tx.now + GATHERING)
    if earlier:
        tx.set(earlier, text=told.text, parts=told.parts)
    else:
        tx.add(told)
