from hashlib import sha256

from agentd.core.errors import Invalid
from agentd.core.kinds import Checkpoint, Context, Found, Item, Kind, Reach


class Lines(Kind):
    """New lines in a UTF-8 text file. `source` is its URL; `event.data.number` is the line's."""

    comment: str = "#"

    def vet(self, context: Context) -> str:
        if not context.source.startswith(("http://", "https://")):
            raise Invalid("source: write a URL, such as https://example.org/list.txt")
        return context.source

    def describe(self, context: Context) -> str:
        return f"new lines in {context.source}"

    def reach(self, context: Context) -> Reach:
        return Reach(urls=[context.source])

    async def check(self, context: Context, checkpoint: Checkpoint | None) -> Found:
        response = await context.services.http.request(context.source, limit=2**18)
        response.raise_for_status(context.services.now())
        version = {"digest": sha256(response.body).hexdigest()}
        if version == checkpoint:
            return Found(checkpoint=version)
        lines = response.body.decode("utf-8-sig", errors="replace").splitlines()
        items = [
            Item([sha256(line.encode()).hexdigest()], title=line, data={"number": number})
            for number, line in enumerate(lines, 1)
            if line.strip() and not line.startswith(self.comment)
        ]
        return Found(items, version)
