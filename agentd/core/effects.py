"""What a call would do, in the terms that the gate decides on."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Effect = Literal["read", "own", "change", "authority"]
TargetKind = Literal[
    "folder", "site", "host", "recipient", "mailbox", "calendar", "command", "tool"
]
# Who wrote a tool's result: agentd; anyone, the model included; or only someone outside, so that
# the addresses in it may be followed.
Source = Literal["own", "outside", "inbound"]
MAX_TRACED = 8 * 2**20  # a larger file is not read to see whether the agent wrote it


class Target(NamedTuple):
    """Something that a grant can name."""

    kind: TargetKind
    name: str


@dataclass(frozen=True)
class Need:
    effect: Effect
    summary: str = ""  # one line for the owner: "Send mail to name@example.org"
    detail: str = ""  # what the owner needs to decide: the diff, the whole message
    targets: tuple[Target, ...] = ()  # what grants must cover for it to run unasked
    always_ask: bool = False  # no grant or rule covers it
    state: str = ""  # a fingerprint of the target; if it changes, an approval no longer holds
    trace: str = ""  # how the effect looks to a Loop (see `Item.trace`)
    heading: str = ""  # stands above `detail` where the summary would repeat it: "Send mail"
    brief: str = ""  # what a chat app shows, if `detail` is to wait behind its Details button


def file_trace(path: str, sha256: str) -> str:
    """The trace of a file with this real path and content. With no `sha256`, it is absent."""
    return f"file:{sha256}:{path}"
