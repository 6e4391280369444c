import email
import email.policy
from email.message import EmailMessage

import pytest

from agentd.core.effects import Target
from agentd.core.errors import (
    Ambiguous,
    Conflict,
    Invalid,
    NotFound,
    Permanent,
    Refused,
    TooLarge,
    Transient,
)
from agentd.core.tools import Call
from connectors.mail import folders, searching
from connectors.mail.mailbox_tools import FileMail, ReadMail, SearchMail
from connectors.mail.tools import DraftMail, DraftReply
from loops.inbox import Inbox
from tests.support.dovecot import PASSWORD, compose
from tests.support.plugins import Watcher, make_services

MAILBOX = (Target("mailbox", "work"),)


@pytest.fixture
async def call(tmp_path, monkeypatch, proxy, user):
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    work = {"address": "me@example.org", "user": user, "password": "env:MAIL_PASSWORD"}
    work["imap"] = f"imap://127.0.0.1:{proxy.port}"
    services = make_services(tmp_path, mail={"work": work})
    yield Call(services, "action-1")
    await services.connections.close()


@pytest.fixture
def arrive(dovecot, user, call):
    """Deliver a mail, and return the handle that its event carries."""

    async def arrive(raw, folder="INBOX"):
        dovecot.deliver(user, raw, folder)
        watcher = Watcher(Inbox(folder=folder), call.services, "work")
        await watcher.check()
        return watcher.found.items[-1].data["handle"]

    return arrive


@pytest.fixture
def held(dovecot, user):
    """What a folder holds, as pairs of message and flags."""

    def held(folder):
        with dovecot.client(user) as client:
            client.select_folder(folder, readonly=True)
            rows = client.fetch(client.search(), ["BODY.PEEK[]", "FLAGS"]).values()
        return [
            (
                email.message_from_bytes(row[b"BODY[]"], policy=email.policy.default),
                set(row[b"FLAGS"]) - {b"\\Recent"},
            )
            for row in rows
        ]

    return held


async def test_search_and_read_leave_mail_unread(call, arrive, held, monkeypatch):
    message = EmailMessage()
    message["From"], message["Subject"] = "Bob <bob@example.org>", "Größe (neu)"
    message.set_content("Zwölf Stück")
    message.add_attachment("a;1", filename="list.csv")
    handle = await arrive(message.as_bytes())
    await arrive(compose("Other"))

    for criteria in {"words": 'größe "(neu)" {Stück}\r\n'}, {"sender": "bob@", "unread": True}:
        found, excerpt = (await SearchMail(**criteria).perform(call)).split("\n\n", 1)
        assert [excerpt] == await ReadMail(mail=handle).perform_parts(call)
        count, row = found.splitlines()
        assert count == "1 of 1 mail. Only INBOX was searched."
        assert row.startswith(handle)
        assert row.endswith("| unread | bob@example.org: Größe (neu)")
    count, row, names, *_ = (await SearchMail(limit=1).perform(call)).splitlines()
    assert count == "1 of 2 mails. Only INBOX was searched."
    assert "Other" in row and "Drafts" in names
    for search in SearchMail(since="2300-01-01"), SearchMail(sender="nobody"):
        assert await search.perform(call) == f"0 of 0 mails. Only INBOX was searched.\n{names}"

    [text] = await ReadMail(mail=handle).perform_parts(call)
    assert "Attachment 1: list.csv (text/plain" in text
    assert text.endswith("\n\nZwölf Stück")
    assert await ReadMail(mail=handle, attachment=1).perform_parts(call) == ["list.csv:\na;1"]
    assert [flags for _, flags in held("INBOX")] == [set(), set()]
    monkeypatch.setattr(folders, "LARGEST_DOWNLOAD", 100)
    with pytest.raises(TooLarge):
        await ReadMail(mail=handle, attachment=1).perform_parts(call)


async def test_only_a_single_hit_is_quoted_and_a_cut_is_marked(call, arrive, proxy):
    await arrive(compose("Long", "word " * 1000))
    await arrive(compose("Short", "word"))
    assert "word" not in await SearchMail().perform(call)
    long = await SearchMail(words="Long").perform(call)
    assert long.endswith("word…\n[read_mail has the rest.]") and len(long) < 2500
    refusal = b" NO Request is throttled\r\n"
    proxy.answer = lambda line: line.split()[0] + refusal if b"BODY.PEEK[]" in line else None
    assert (await SearchMail(words="Long").perform(call)).endswith(": Long")


async def test_a_draft_joins_the_thread(call, arrive, held):
    headers = {"message_id": "<2@x>", "references": "<0@x> <1@x>", "reply_to": "desk@example.org"}
    handle = await arrive(compose("Größe", cc="bob@example.org", **headers))
    tool = DraftReply(mail=handle, body="Zwölf", reply_all=True)
    need = await tool.assess(call)
    assert (need.effect, need.targets) == ("change", MAILBOX)
    assert await tool.reconcile(call) is False

    await tool.perform(call)
    ((draft, flags),) = held("Drafts")
    assert b"\\Draft" in flags
    assert (draft["To"], draft["Cc"]) == ("desk@example.org", "bob@example.org")
    assert (draft["Subject"], draft.get_content().strip()) == ("Re: Größe", "Zwölf")
    assert (draft["In-Reply-To"], draft["References"]) == ("<2@x>", "<0@x> <1@x> <2@x>")
    assert (draft["Message-ID"], draft["Auto-Submitted"]) == (need.trace, None)
    assert await tool.reconcile(call) is True


JANA = {"to": ["jana@example.org"], "subject": "Visit"}


async def test_a_new_draft_replaces_an_earlier_one_and_keeps_its_thread(call, arrive, held):
    reply = DraftReply(mail=await arrive(compose(message_id="<2@x>")), body="7 January")
    first = (await reply.perform(call)).split()[-1]
    tool = DraftMail(body="14 January", replaces=first, **JANA)
    later = Call(call.services, "action-2")
    assert (await tool.assess(later)).heading.startswith('Replace the draft "Re: ')
    assert await tool.reconcile(later) is False
    second = (await tool.perform(later)).split()[-1]
    ((draft, _),) = held("Drafts")
    assert (draft.get_content().strip(), draft["In-Reply-To"]) == ("14 January", "<2@x>")
    assert await tool.reconcile(later) is True
    row = (await SearchMail(folder="Drafts").perform(call)).splitlines()[1]
    assert row.startswith(second) and row.endswith("| to jana@example.org: Visit")
    with pytest.raises(Conflict, match="cannot be put back"):
        await tool.undo(later)
    with pytest.raises(Invalid, match="no longer in Drafts"):
        await DraftMail(body="21 January", replaces=first, **JANA).assess(later)


async def test_no_mail_of_the_owners_is_replaced(call, arrive, held):
    for folder, why in ("Drafts", "not as it was saved"), ("INBOX", "handle of a draft"):
        handle = await arrive(compose("Mine"), folder)
        tool = DraftMail(body="New", replaces=handle, **JANA)
        for step in tool.assess, tool.perform:
            with pytest.raises(Invalid, match=why):
                await step(call)
        assert [mail["Subject"] for mail, _ in held(folder)] == ["Mine"]


async def test_a_replaced_draft_that_stays_is_reported(call, held, proxy):
    first = (await DraftMail(body="Old", **JANA).perform(call)).split()[-1]
    proxy.answer = lambda line: line.split()[0] + b" NO Busy\r\n" if b"UID STORE" in line else None
    tool, later = DraftMail(body="New", replaces=first, **JANA), Call(call.services, "action-2")
    assert "could not be removed" in await tool.perform(later)
    assert (len(held("Drafts")), await tool.reconcile(later)) == (2, None)


async def test_a_flag_is_set_and_cleared(call, arrive, held):
    handle = await arrive(compose())
    for action, flags in ("flag", {b"\\Flagged"}), ("unflag", set()):
        tool = FileMail(mail=handle, action=action)
        assert (await tool.assess(call)).targets == MAILBOX
        assert await tool.reconcile(call) is False
        await tool.perform(call)
        assert held("INBOX")[0][1] == flags
        assert await tool.reconcile(call) is True


@pytest.mark.parametrize("hidden", [b" NOTHING", b" MOVE"])
async def test_archiving_moves_one_mail_and_no_other(
    call, arrive, held, dovecot, user, proxy, hidden
):
    proxy.rewrite = lambda line: line.replace(hidden, b"")
    tool = FileMail(mail=await arrive(compose("Done")), action="archive")
    with dovecot.client(user) as client:
        client.append("INBOX", compose("Marked by the owner"), [b"\\Deleted"])
    assert await tool.reconcile(call) is False

    result = await tool.perform(call)
    assert [(mail["Subject"], flags) for mail, flags in held("Archive")] == [("Done", set())]
    assert [mail["Subject"] for mail, _ in held("INBOX")] == ["Marked by the owner"]
    assert bool(proxy.count(b"UID COPY")) == (hidden == b" MOVE")
    assert "Subject: Done" in (await ReadMail(mail=result.split()[-1]).perform_parts(call))[0]
    assert await tool.reconcile(call) is True


async def test_a_move_whose_answer_is_lost_is_reconciled(call, arrive, proxy):
    await arrive(compose(), "Büro")
    tool = FileMail(mail=await arrive(compose("Bill")), action="move", folder="büro")
    proxy.rewrite = lambda line: proxy.hang_up() or b"" if b"Move completed" in line else line
    with pytest.raises(Ambiguous):
        await tool.perform(call)
    assert await tool.reconcile(call) is True


async def test_a_refused_move_leaves_the_mail(call, arrive, held, proxy):
    tool = FileMail(mail=await arrive(compose()), action="archive")
    no = b" NO [OVERQUOTA] Full\r\n"
    proxy.answer = lambda line: line.split()[0] + no if b"UID MOVE" in line else None
    with pytest.raises(Permanent, match="OVERQUOTA"):
        await tool.perform(call)
    assert len(held("INBOX")) == 1


@pytest.mark.parametrize("folder", ["Rubbish", "Rubbish.Old", "spam", "Deleted Items"])
async def test_nothing_is_moved_to_trash_or_junk(call, arrive, held, folder):
    await arrive(compose(), folder)
    tool = FileMail(mail=await arrive(compose()), action="move", folder=folder)
    for step in tool.assess, tool.perform:
        with pytest.raises(Refused, match="counts as deleting"):
            await step(call)
    assert len(held("INBOX")) == 1


async def test_a_handle_never_names_another_mail(call, arrive, dovecot, user):
    handle = await arrive(compose("First"), "Work")
    with pytest.raises(Invalid, match=r"the folders are: .*Work"):
        await FileMail(mail=handle, action="move", folder="Play").assess(call)
    with pytest.raises(Invalid, match="give a handle"):
        await ReadMail(mail="1").assess(call)
    with dovecot.client(user) as client:
        client.delete_folder("Work")
    assert (await arrive(compose("Second"), "Work")).startswith("work:1:")
    with pytest.raises(NotFound):
        await FileMail(mail=handle, action="archive").perform(call)


async def test_a_server_that_searches_only_ascii_finds_any_word(call, arrive, proxy, monkeypatch):
    await arrive(compose("One", "Danke FÜR den Einkauf", "Jürgen <j@example.org>"))
    await arrive(compose("Two", "Der Einkauf"))
    refusal = b" NO [BADCHARSET (US-ASCII)] The specified charset is not supported.\r\n"
    proxy.answer = lambda line: line.split()[0] + refusal if b"CHARSET" in line else None
    for search in SearchMail(words="für Einkauf"), SearchMail(sender="jürgen"):
        count, found, *_ = (await search.perform(call)).splitlines()
        assert (count, found[-5:]) == ("1 of 1 mail. Only INBOX was searched.", ": One")
    monkeypatch.setattr(searching, "MOST_READ", 1)
    assert "1 older mail went unsearched" in await SearchMail(words="für").perform(call)


@pytest.mark.parametrize("attachment", [None, 1])
async def test_a_throttled_read_is_no_empty_mail(call, arrive, proxy, attachment):
    handle, refusal = await arrive(compose()), b" NO Request is throttled\r\n"
    proxy.answer = lambda line: line.split()[0] + refusal if b"BODY.PEEK[]" in line else None
    with pytest.raises(Transient, match="throttled"):
        await ReadMail(mail=handle, attachment=attachment).perform_parts(call)
