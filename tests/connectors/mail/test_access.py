import asyncio
import logging
from datetime import UTC, datetime, timedelta

import pytest
from aiosmtpd.smtp import AuthResult

from agentd.core.errors import Permanent, Transient
from agentd.support.oauth import Client
from connectors.mail.account import Account
from connectors.mail.tools import SearchMail, SendEmail
from tests.support.dovecot import Dovecot
from tests.support.oauth import LoginService
from tests.support.plugins import TaskCall, make_services
from tests.support.smtp import SmtpServer

ME = "me@example.org"
SEND = SendEmail(to=["ann@example.org"], subject="Hi", body="Text")


@pytest.fixture
async def service():
    async with LoginService("outlook", ME) as service:
        yield service


@pytest.fixture
def time():
    return [datetime.now(UTC)]


@pytest.fixture
async def call(tmp_path, service, time):
    with Dovecot(oauth=service) as dovecot, SmtpServer(oauth=service) as smtp:
        work = service.settings() | {"imap": dovecot.url, "smtp": smtp.url}
        services = make_services(tmp_path, lambda: time[0], mail={"work": work})
        yield TaskCall(services, "action-1")
        await services.connections.close()


async def sign_in(call, service):
    services = call.services
    client = await Client.of("work", services.settings.mail["work"], services.http, services.secret)
    await services.keep_secret(client.secret_name, service.issue())
    return f"secret:{client.secret_name}"


async def test_one_token_serves_both_protocols_until_it_lapses(call, service, time, caplog):
    caplog.set_level(logging.DEBUG)
    reference = await sign_in(call, service)
    found, sent = await asyncio.gather(SearchMail().perform(call), SEND.perform(call))
    assert found.startswith("0 of 0")
    assert sent.startswith("Sent to")
    assert len(service.access_tokens) == 1

    time[0] += timedelta(hours=1)
    await SEND.perform(call)
    assert len(service.access_tokens) == 2
    assert {await call.services.secret(reference)} == service.refresh_tokens
    assert not any(token in caplog.text for token in service.access_tokens | service.refresh_tokens)


@pytest.mark.parametrize("tool", [SEND, SearchMail()], ids=["smtp", "imap"])
async def test_a_missing_or_revoked_token_names_the_command(call, service, tool):
    with pytest.raises(Permanent, match="agentd mail login work"):
        await tool.perform(call)
    await sign_in(call, service)
    await Account.find(call.services, "work", "imap").server(call.services, "imap")  # gets a token

    service.revoke()
    with pytest.raises(Transient, match="refused the token"):
        await tool.perform(call)
    with pytest.raises(Permanent, match=r"invalid_grant.*agentd mail login work"):
        await tool.perform(call)
    await sign_in(call, service)
    assert await tool.perform(call)


async def test_a_token_for_another_user_is_tried_only_twice(call, service):
    await sign_in(call, service)
    service.user = "other@example.org"
    with pytest.raises(Transient):
        await SEND.perform(call)
    with pytest.raises(Permanent, match=f"sign in as {ME}"):
        await SEND.perform(call)


async def test_an_outage_of_the_login_service_passes(call, service):
    await sign_in(call, service)
    service.down = True
    with pytest.raises(Transient, match="503") as failure:
        await SEND.perform(call)
    assert failure.type is Transient
    service.down = False
    assert (await SEND.perform(call)).startswith("Sent to")


@pytest.mark.parametrize("tool", [SEND, SearchMail()], ids=["smtp", "imap"])
async def test_a_good_login_clears_a_refusal(call, service, tool):
    await sign_in(call, service)
    await SEND.perform(call)
    for _ in range(2):
        service.access_tokens.clear()
        with pytest.raises(Transient, match="refused the token"):
            await SEND.perform(call)
        assert await tool.perform(call)


@pytest.mark.parametrize("error", ["internal_failure", "server_error"])
async def test_a_passing_error_of_the_login_service_is_tried_again(call, service, error):
    await sign_in(call, service)
    service.error = error
    with pytest.raises(Transient):
        await SEND.perform(call)


async def test_outlook_gets_no_second_copy_of_sent_mail(call, service):
    await sign_in(call, service)
    await SEND.perform(call)
    assert (await SearchMail(folder="Sent").perform(call)).startswith("0 of 0")


async def test_smtp_that_is_turned_off_names_the_cure(call, service, monkeypatch):
    async def refuse(self, server, args):
        await server.push("535 5.7.139 SmtpClientAuthentication is disabled for the Tenant.")
        return AuthResult(success=False, handled=True)

    monkeypatch.setattr(SmtpServer, "auth_XOAUTH2", refuse)
    await sign_in(call, service)
    with pytest.raises(Permanent, match="turn on Authenticated SMTP"):
        await SEND.perform(call)
