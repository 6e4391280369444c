import pytest

from tests.support.dovecot import PASSWORD
from tests.support.smtp import SmtpServer

ME = "me@example.org"


@pytest.fixture
async def smtp(agent, dovecot, user, monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    with SmtpServer() as server:
        account = {"address": ME, "user": user, "password": "env:MAIL_PASSWORD"}
        await agent.restart(mail={"work": account | {"imap": dovecot.url, "smtp": server.url}})
        yield server


@pytest.fixture
def held(dovecot, user):
    def held(folder):
        with dovecot.client(user) as client:
            client.select_folder(folder, readonly=True)
            return [row[b"BODY[]"] for row in client.fetch(client.search(), ["BODY[]"]).values()]

    return held
