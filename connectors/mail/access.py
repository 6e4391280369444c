"""An OAuth account's access token, which is kept only in memory."""

import asyncio
from datetime import datetime, timedelta

from agentd.config.accounts import MailSettings
from agentd.core.errors import AgentdError, Permanent
from agentd.core.services import Services
from agentd.support.clock import is_within
from agentd.support.oauth import Client, Denied, NotAdmitted, login_hint


class Access:
    def __init__(self, name: str, settings: MailSettings) -> None:
        self._name, self._settings = name, settings
        self._turn = asyncio.Lock()  # a refresh token may be good for only one use
        self._token = self._refresh_token = ""
        self._renewed: datetime | None = None
        self._lasts = timedelta()
        self._was_refused = False
        self._replaces_refused = False

    async def token(self, services: Services) -> str:
        async with self._turn:
            client = await Client.of(self._name, self._settings, services.http, services.secret)
            try:
                stored = await services.secret(f"secret:{client.secret_name}")
            except Permanent:
                raise Permanent(f"not signed in; {login_hint(self._name)}") from None
            fresh = is_within(self._lasts, self._renewed, services.now())
            if self._was_refused or not fresh or stored != self._refresh_token:
                await self._renew(services, client, stored)
            return self._token

    def refused(self, problem: str) -> AgentdError:
        """A token can lapse early, so only the refusal of its replacement is final."""
        self._was_refused = True
        if self._replaces_refused:
            fix = f"{login_hint(self._name)} and sign in as {self._settings.login}"
            return Permanent(f"{problem}; check that the provider allows IMAP and SMTP, or {fix}")
        return NotAdmitted(f"{problem}; the next try uses a new token")

    def accepted(self) -> None:
        self._replaces_refused = False

    async def close(self) -> None:
        self._token = self._refresh_token = ""

    async def _renew(self, services: Services, client: Client, stored: str) -> None:
        try:
            tokens = await client.refresh(stored)
        except Denied as denial:
            raise Permanent(f"{denial}; {login_hint(self._name)}") from None
        if tokens.refresh and tokens.refresh != stored:
            await asyncio.shield(services.keep_secret(client.secret_name, tokens.refresh))
        self._token, self._refresh_token = tokens.access, tokens.refresh or stored
        self._renewed, self._lasts = services.now(), tokens.lifetime * 0.9
        self._replaces_refused, self._was_refused = self._was_refused, False
