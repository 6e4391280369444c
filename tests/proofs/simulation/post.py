"""A mail account in memory. It stands in for the libraries' clients, under all of agentd's code."""

import email
import smtplib
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from imapclient.exceptions import IMAPClientAbortError

from connectors.mail import idle, imap, line, smtp

ACCOUNT = {  # nothing is dialled
    "address": "me@example.org",
    "imap": "imap://127.0.0.1:1",
    "smtp": "smtp://127.0.0.1:1",
}


class Post:
    def __init__(self, world):
        self.world, self.inbox = world, world.feeds["inbox"]
        self.validity, self.first_uid, self.sent = 1, 1, set()

    def renumber(self):
        """As when the account has moved to another server."""
        self.validity, self.first_uid = self.validity + 1, self.world.chance.randint(1, 9)

    @contextmanager
    def installed(self):
        world = self.world

        async def run(_, work):  # threads would not replay
            await world.alive()
            outcome = work()
            await world.latency(3)
            return outcome

        with ExitStack() as stack:
            for place, name, stand_in in (
                (line.Line, "run", run),
                (line.Line, "attach", lambda *_: None),
                (imap, "_Client", lambda *_, **__: Imap(self)),
                (imap, "IMAPClient", Imap),
                (idle, "IMAPClient", Imap),
                (smtp, "_connect", lambda _: Smtp(world)),
            ):
                stack.enter_context(patch.object(place, name, stand_in))
            yield


def _nothing(*_):
    return None


class Imap:
    """One connection. It sees a folder as it was when that was opened, and has no IDLE."""

    login = noop = has_capability = close = _nothing

    def __init__(self, post):
        self.post = post

    def socket(self):
        return self

    def select_folder(self, name, readonly):
        post = self.post
        self.mails = dict(enumerate(post.inbox.titles, post.first_uid))
        return {b"UIDVALIDITY": post.validity, b"EXISTS": len(self.mails)}

    def folder_status(self, name, what):
        return {b"UNSEEN": len(self.mails)}

    def search(self, criteria, charset=None):
        match criteria:
            case ["HEADER", "Message-ID", id]:
                return [1] * (id in self.post.sent)
            case [_, "UNDELETED", "UNSEEN"]:
                return [*self.mails]
        first, last = criteria.removeprefix("UID ").split(":")
        if criteria.startswith("UID "):
            return [uid for uid in self.mails if int(first) <= uid <= int(last)]
        if not self.post.world.answers("inbox"):  # each check asks once for the newest
            raise IMAPClientAbortError("socket error: EOF")
        return [*self.mails][int(first) - 1 :]

    def fetch(self, uids, what):
        return {uid: self._fetched(uid, what) for uid in uids if uid in self.mails}

    def _fetched(self, uid, what):
        title = self.mails[uid]
        head = f"Message-ID: <{title}@x.example>\r\nFrom: ann@x.example\r\nSubject: {title}\r\n\r\n"
        whole = f"{head}Hello.\r\n".encode()
        if "RFC822.SIZE" in what:
            return {b"RFC822.SIZE": len(whole), b"BODY[HEADER.FIELDS]": head.encode()}
        return {b"BODY[]": whole}

    def find_special_folder(self, flag):
        return "Sent"

    def append(self, folder, raw, flags):
        if self.post.world.mishap(0.2):
            raise IMAPClientAbortError("socket error: EOF")
        self.post.sent.add(email.message_from_bytes(raw)["Message-ID"].strip())


class Smtp:
    """It takes a mail as often as it is sent."""

    ehlo_or_helo_if_needed = has_extn = putcmd = close = _nothing

    def __init__(self, world):
        self.world, self.esmtp_features = world, {}
        self.sock = SimpleNamespace(settimeout=_nothing)

    def mail(self, sender, options):
        return (451, b"Try again later") if self.world.mishap(0.1) else (250, b"OK")

    def rcpt(self, recipient):
        return 250, b"OK"

    def data(self, raw):
        world, title = self.world, email.message_from_bytes(raw)["Subject"]
        key = world.sets_out(title)
        if not world.mishap(0.1):
            world.arrives(title, key)
            world.counts["mail sent"] += 1
            if not world.mishap(0.25):
                return 250, b"Queued"
        world.note("lost answer", title)
        raise smtplib.SMTPServerDisconnected("Connection unexpectedly closed")
