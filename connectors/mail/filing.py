"""Operations for `Connection.run` that change a mailbox. None loses a mail of the owner's."""

import contextlib
import hashlib
import re
from collections.abc import Iterator

from imapclient import DELETED, DRAFT, FLAGGED, SEEN, IMAPClient
from imapclient.exceptions import IMAPClientError
from imapclient.imapclient import ALL, ARCHIVE, DRAFTS, SENT

from agentd.core.errors import Conflict, Invalid, Permanent, Refused
from agentd.support.text import one_line
from connectors.mail import folders
from connectors.mail.account import Account
from connectors.mail.handle import Handle
from connectors.mail.imap import is_refusal

RECENT = 200  # how far back a moved mail is looked for
# Providers empty these by themselves. Not every server marks them, so names count too.
_BIN_FLAGS = {b"\\trash", b"\\junk", b"\\spam"}
_BIN_NAME = re.compile(
    r"trash|bin|deleted( items| messages)?|junk( e-?mail| mail)?|spam|bulk( mail)?|papierkorb"
    r"|gelöschte (elemente|objekte)|junk-e-mail|corbeille|éléments supprimés|courrier indésirable"
    r"|papelera|elementos eliminados|correo no deseado|cestino|posta eliminata|lixeira|prullenbak",
    re.IGNORECASE,
)


def drafts(client: IMAPClient, account: Account) -> str:
    name = account.settings.drafts_folder or client.find_special_folder(DRAFTS)
    if not name:
        raise Invalid(f"there is no Drafts folder; set drafts_folder in [mail.{account.name}]")
    return destination(client, name)


def archive(client: IMAPClient, account: Account) -> str:
    name = account.settings.archive_folder or client.find_special_folder(ARCHIVE)
    if not name and client.has_capability("X-GM-EXT-1"):  # Gmail archives by moving to All Mail
        name = client.find_special_folder(ALL)
    if not name:
        raise Invalid(f"there is no Archive folder; set archive_folder in [mail.{account.name}]")
    return destination(client, name)


def destination(client: IMAPClient, wanted: str) -> str:
    """The folder as the server spells it, if mail is safe there."""
    listed = {name: (flags, mark) for flags, mark, name in client.list_folders()}
    matches = [wanted] if wanted in listed else [n for n in listed if n.lower() == wanted.lower()]
    if len(matches) != 1:
        raise Invalid(f"there is no folder {wanted!r}; the folders are: {folders.names(client)}")
    name = str(matches[0])
    separator = (listed[name][1] or b"/").decode()
    parts = name.split(separator)
    for depth, part in enumerate(parts, 1):
        flags, _ = listed.get(separator.join(parts[:depth]), ((), None))
        if _BIN_NAME.fullmatch(part) or _BIN_FLAGS & {flag.lower() for flag in flags}:
            raise Refused(f"moving mail to {name} counts as deleting it; archive it instead")
    return name


def save_draft(client: IMAPClient, folder: str, raw: bytes) -> None:
    with _final("save the draft"):
        client.append(folder, _sealed(raw), [DRAFT, SEEN])


def with_id(client: IMAPClient, folder: str, message_id: str) -> list[folders.Stub]:
    found = folders.examine(client, folder)
    uids = folders.search(client, found, ["HEADER", "Message-ID", message_id])
    return folders.stubs(client, uids) if uids else []


def sent_copies(client: IMAPClient, message_id: str) -> list[folders.Stub]:
    sent = client.find_special_folder(SENT)
    return with_id(client, sent, message_id) if sent else []


def replaceable(client: IMAPClient, folder: str, handle: Handle) -> folders.Stub:
    if not (stub := folders.find(client, handle)):
        raise Conflict(f"the draft is no longer in {folder}; it was sent, edited or removed")
    _require_removable(client, [stub])
    return stub


def remove_replaced(client: IMAPClient, folder: str, handle: Handle) -> None:
    _expunge(client, folder, [replaceable(client, folder, handle)])


def remove_draft(client: IMAPClient, folder: str, message_id: str) -> None:
    if not (stubs := with_id(client, folder, message_id)):
        raise Conflict(f"the draft is no longer in {folder}; it was sent, edited or removed")
    _require_removable(client, stubs)
    _expunge(client, folder, stubs)


def remove_sent(client: IMAPClient, handle: Handle) -> None:
    """Only that version of the draft, since a later one has not gone out."""
    if stub := folders.find(client, handle):
        _require_uidplus(client)
        _expunge(client, handle.folder, [stub])


def _require_removable(client: IMAPClient, stubs: list[folders.Stub]) -> None:
    """Only as `save_draft` left it: a mail program may keep the Message-ID of one that it edits."""
    for stub in stubs:
        raw = folders.download(client, stub)
        if raw != _sealed(raw.partition(b"\r\n")[2]):
            raise Conflict("the draft is not as it was saved, and was left as it is")
    _require_uidplus(client)


def _require_uidplus(client: IMAPClient) -> None:
    if not client.has_capability("UIDPLUS"):
        raise Permanent("this server cannot remove one mail safely; use your mail program")


def _expunge(client: IMAPClient, folder: str, stubs: list[folders.Stub]) -> None:
    uids = [stub.uid for stub in stubs]
    with _final("remove the draft"):
        client.select_folder(folder)
        client.add_flags(uids, [DELETED], silent=True)
        client.uid_expunge(uids)


def _sealed(raw: bytes) -> bytes:
    return b"X-Draft-Digest: %b\r\n%b" % (hashlib.sha256(raw).hexdigest()[:32].encode(), raw)


def flag(client: IMAPClient, handle: Handle, on: bool) -> None:
    with _final("change the flag"):
        client.select_folder(handle.folder)
        (client.add_flags if on else client.remove_flags)([handle.uid], [FLAGGED], silent=True)


def is_flagged(client: IMAPClient, handle: Handle) -> bool:
    return FLAGGED in folders.locate(client, handle).flags


def move(client: IMAPClient, handle: Handle, target: str) -> None:
    atomic = client.has_capability("MOVE")
    # A plain EXPUNGE would also destroy whatever else is marked as deleted.
    if not atomic and not client.has_capability("UIDPLUS"):
        raise Permanent("this server cannot move mail safely: it has neither MOVE nor UIDPLUS")
    with _final("move the mail"):
        client.select_folder(handle.folder)
        (client.move if atomic else client.copy)([handle.uid], target)
    if not atomic:
        client.add_flags([handle.uid], [DELETED], silent=True)
        client.uid_expunge([handle.uid])


def was_moved(client: IMAPClient, handle: Handle, target: str) -> bool | None:
    if folders.find(client, handle):
        return False
    return bool(latest_copy(client, handle, target)) or None


def latest_copy(client: IMAPClient, handle: Handle, target: str) -> Handle | None:
    uids = folders.newest(client, folders.examine(client, target), RECENT)
    copies = [stub for stub in folders.stubs(client, uids) if stub.mark == handle.mark]
    return copies[-1].handle(handle.account, target) if copies else None


@contextlib.contextmanager
def _final(doing: str) -> Iterator[None]:
    try:
        yield
    except IMAPClientError as error:
        if not is_refusal(error):
            raise
        raise Permanent(f"the server refused to {doing}: {one_line(str(error))}") from None
