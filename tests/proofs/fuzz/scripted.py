"""A web service in memory, since a socket for each damaged answer would be slow."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from agentd.core.errors import TooLarge
from agentd.core.http import MAX_BODY, Response
from tests.proofs.fuzz.inputs import written
from tests.support.plugins import make_services

NOW = datetime(2027, 4, 1, tzinfo=UTC)


class Scripted:
    """`answer(method, url)` returns a `Response`, or JSON."""

    def __init__(self, answer):
        self._answer = answer

    async def request(self, url, *, method="GET", limit=MAX_BODY, **_):
        answer = self._answer(method, url)
        if not isinstance(answer, Response):
            answer = Response(200, {}, written(answer), url)
        if len(answer.body) > limit:
            raise TooLarge("past the limit")
        return answer


def serving(answer, **settings):
    async def secret(_):
        return "1:token"

    services = make_services(Path("/nonexistent"), lambda: NOW, **settings)
    return replace(services, http=Scripted(answer), secret=secret)
