"""A real Radicale on loopback, and calendars to put on it."""

import asyncio
import base64
import sys

from agentd.core.errors import Transient
from agentd.gate.network import Network
from tests.support.ports import free_port
from tests.support.waiting import until


class Radicale:
    """`async with Radicale(folder) as server`, with one account."""

    user, password = "owner", "correct horse"

    def __init__(self, folder):
        self.folder, self.host = folder, f"127.0.0.1:{free_port()}"

    async def __aenter__(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "users").write_text(f"{self.user}:{self.password}\n")
        (self.folder / "config").write_text(
            f"[server]\nhosts = {self.host}\n"
            "[auth]\ntype = htpasswd\nhtpasswd_encryption = plain\ndelay = 0\n"
            f"htpasswd_filename = {self.folder / 'users'}\n"
            f"[storage]\nfilesystem_folder = {self.folder / 'data'}\n"
            "[logging]\nlevel = error\n"
        )
        self._process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "radicale", "--config", self.folder / "config"
        )
        try:
            await until(self._answers, 60)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        if self._process.returncode is None:
            self._process.kill()
        await self._process.wait()

    def url(self, path="/"):
        return f"http://{self.host}{path}"

    async def send(self, method, path, body=""):
        """`path` is within the account: MKCALENDAR "work/", PUT or DELETE "work/a.ics"."""
        login = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
        answer = await Network().request(
            self.url(f"/{self.user}/{path}"),
            method=method,
            headers={"Authorization": f"Basic {login}"},
            body=body.encode(),
        )
        assert answer.status < 300, answer

    async def _answers(self):
        assert self._process.returncode is None, "Radicale did not start"
        try:
            return await Network().request(self.url(), method="OPTIONS")
        except Transient:
            return None


def event(title, start, *lines):
    """`start` follows DTSTART, as in ":20270201T100000Z". The title is also the UID."""
    head = ["BEGIN:VEVENT", f"UID:{title}", f"SUMMARY:{title}", "DTSTAMP:20270101T000000Z"]
    return "\r\n".join([*head, f"DTSTART{start}", *lines, "END:VEVENT\r\n"])


def ics(*events):
    return f"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:test\r\n{''.join(events)}END:VCALENDAR\r\n"
