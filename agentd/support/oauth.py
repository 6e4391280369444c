"""OAuth for a mail account: signing in once, and renewing access from then on."""

import asyncio
import base64
import hashlib
import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode, urlsplit

from agentd.config.accounts import PROVIDERS, MailSettings, OAuth
from agentd.core.errors import Invalid, Permanent, Transient
from agentd.core.http import Http, retry_after
from agentd.support.bounded_json import parse_json
from agentd.support.text import one_line

SLOW_DOWN = 5  # seconds, from RFC 8628
_PASSING = ("temporarily_unavailable", "internal_failure", "server_error")
_TOKEN = re.compile(r"[!-~]+")


class Denied(Permanent):
    """The login service said no, with one of OAuth's error codes."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class NotAdmitted(Transient):
    """The mail server was reached, and did not let this sign-in into the mailbox."""


@dataclass(frozen=True, repr=False)
class Tokens:
    access: str
    refresh: str  # empty if the one in use stays
    lifetime: timedelta


@dataclass(frozen=True, repr=False)
class Attempt:
    """What ties a pasted address to the link that was shown."""

    state: str = field(default_factory=lambda: secrets.token_urlsafe(16))
    verifier: str = field(default_factory=lambda: secrets.token_urlsafe(48))


@dataclass(frozen=True, repr=False)
class Client:
    """The owner's registered app, acting for one account."""

    name: str
    account: MailSettings
    service: OAuth
    client_secret: str
    http: Http

    @classmethod
    async def of(
        cls, name: str, account: MailSettings, http: Http, secret: Callable[[str], Awaitable[str]]
    ) -> Self:
        preset = PROVIDERS[account.provider].oauth if account.provider else None
        if not (preset and account.client_id):
            raise Invalid(
                f"[mail.{name}] has no client_id; only gmail and outlook accounts with one sign "
                "in, and the others use a password (`agentd secret set NAME`)"
            )
        service = preset._replace(
            login_url=account.login_url or preset.login_url.format(tenant=account.tenant),
            token_url=account.token_url or preset.token_url.format(tenant=account.tenant),
        )
        client_secret = await secret(account.client_secret) if account.client_secret else ""
        return cls(name, account, service, client_secret, http)

    @property
    def secret_name(self) -> str:
        """Where the refresh token is kept. It is never offered to another service or user."""
        holder = f"{self.account.login.lower()} {self.account.client_id} {self.service.token_url}"
        return secret_prefix(self.name) + hashlib.sha256(holder.encode()).hexdigest()[:8]

    async def refresh(self, token: str) -> Tokens:
        return await self._tokens(grant_type="refresh_token", refresh_token=token)

    async def by_device(self, show: Callable[[str, str], None]) -> Tokens:
        """Show an address and a code, and wait until the owner has entered it there."""
        offer = await self._post(self.service.login_url, scope=self.service.scope)
        try:
            address, code = offer["verification_uri"], offer["user_code"]
            device_code = str(offer["device_code"])
        except KeyError:
            raise Transient("the login service sent no code; try again") from None
        show(one_line(str(address), 500), one_line(str(code)))
        interval = _seconds(offer.get("interval"), 5)
        grant = "urn:ietf:params:oauth:grant-type:device_code"
        try:
            async with asyncio.timeout(_seconds(offer.get("expires_in"), 900)):
                while True:
                    await asyncio.sleep(interval)
                    try:
                        return await self._tokens(grant_type=grant, device_code=device_code)
                    except Denied as denial:
                        if denial.reason == "slow_down":
                            interval += SLOW_DOWN
                        elif denial.reason != "authorization_pending":
                            raise
                    except Transient:
                        interval *= 2
        except TimeoutError:
            raise Permanent(f"the code has expired; {login_hint(self.name)} again") from None

    def link(self, attempt: Attempt) -> str:
        digest = hashlib.sha256(attempt.verifier.encode()).digest()
        query = {
            "client_id": self.account.client_id,
            "response_type": "code",
            "redirect_uri": self.service.redirect,
            "scope": self.service.scope,
            "state": attempt.state,
            "code_challenge": base64.urlsafe_b64encode(digest).rstrip(b"=").decode(),
            "code_challenge_method": "S256",
            "login_hint": self.account.login,
            **dict(self.service.link_query),
        }
        # Microsoft keeps the two ways to sign in side by side.
        address = re.sub("/devicecode$", "/authorize", self.service.login_url)
        return f"{address}?{urlencode(query)}"

    async def by_address(self, attempt: Attempt, pasted: str) -> Tokens:
        """Finish with the address that `link` led the owner's browser to."""
        query = dict(parse_qsl(pasted.strip().strip("'\"<>").partition("?")[2].partition("#")[0]))
        if "error" in query:
            reason = one_line(f"{query['error']} {query.get('error_description', '')}")
            raise Permanent(f"the sign-in was refused ({reason})")
        if query.get("state") != attempt.state or "code" not in query:
            raise Invalid(
                f"that is not where this link led; {login_hint(self.name)} again, and paste "
                f"the whole address, which starts with {self.service.redirect}"
            )
        return await self._tokens(
            grant_type="authorization_code",
            code=query["code"],
            code_verifier=attempt.verifier,
            redirect_uri=self.service.redirect,
        )

    async def _tokens(self, **form: str) -> Tokens:
        if self.client_secret:
            form["client_secret"] = self.client_secret
        answer = await self._post(self.service.token_url, **form)
        access, refresh = answer.get("access_token"), answer.get("refresh_token")
        if not (isinstance(access, str) and _TOKEN.fullmatch(access)):
            raise Transient("the login service sent no usable access token")
        lifetime = timedelta(seconds=_seconds(answer.get("expires_in"), 600))
        return Tokens(access, refresh if isinstance(refresh, str) else "", lifetime)

    async def _post(self, url: str, **form: str) -> dict[str, Any]:
        host = urlsplit(url).hostname
        try:
            response = await self.http.request(
                url,
                method="POST",
                headers={"Content-Type": "application/x-www-form-urlencoded"},
                body=urlencode({"client_id": self.account.client_id, **form}).encode(),
                limit=2**18,
            )
        except Transient as error:  # never Ambiguous, which would cast doubt on a mail not yet sent
            raise Transient(str(error)) from None
        try:
            answer = parse_json(response.body.decode(errors="replace"))
        except Invalid:
            answer = None
        if isinstance(answer, dict):
            if response.status == 200:
                return answer
            reason = one_line(str(answer.get("error", "")), 50)
            detail = str(answer.get("error_description", ""))
            passing = not reason or reason in _PASSING or detail in _PASSING
            if response.status in (400, 401, 403) and not passing:
                for key in form.keys() & {"refresh_token", "client_secret", "code", "device_code"}:
                    detail = detail.replace(form[key], "***")
                raise Denied(f"{host} refused ({reason}: {one_line(detail, 160)})", reason)
        wait = retry_after(response.headers, datetime.now(UTC))
        raise Transient(f"the login service {host} answered {response.status}", wait)


def login_hint(name: str) -> str:
    return f"run `agentd mail login {name}`"


def _seconds(value: object, default: int) -> int:
    return min(max(int(str(value)), 1), 86_400) if re.fullmatch(r"\d{1,9}", str(value)) else default


def secret_prefix(account: str) -> str:
    return f"mail-{re.sub(r'[^A-Za-z0-9_-]', '_', account)[:64]}-"
