"""The files and mails that a Run can put in a connector's hands."""

from pathlib import PurePath

from agentd.core.errors import Invalid, Refused
from agentd.devices import sharing
from agentd.devices.files import text_of
from agentd.gate import bounds
from agentd.tools.contract import Attached, Lender
from agentd.tools.files.base import located
from agentd.tools.scope import Scope
from agentd.watch.event_queries import got_mail


class LendingScope(Scope, Lender):
    @property
    def is_chat(self) -> bool:
        return not (self.run.task or self.run.loop)

    async def lend(self, path: str) -> tuple[str, Attached]:
        if not bounds.allows(self.runtime.db, self.task, "tools", "read_file"):
            raise Refused("this Task may not read files, so it cannot attach one")
        place = located(path)
        file = await place.stat(self, "read", hashed=False)
        label, real = place.label(file.path), PurePath(file.path)
        if file.kind != "file":
            why = "is a folder; name each file" if file.kind == "folder" else "does not exist"
            raise Invalid(f"{label} {why}")
        content = await place.computer(self).read(file.path)
        text = text_of(content) or content.decode("latin-1")
        if self.runtime.secrets.scrub(text) != text:
            raise Refused(f"{label} holds one of the owner's secrets, so it cannot be attached")
        is_own = place.device == sharing.LOCAL and real.is_relative_to(self.workspace.resolve())
        return "the agent's workspace" if is_own else place.label(real.parent), Attached(
            real.name, content
        )

    def was_handed(self, source: str) -> bool:
        """The owner wrote or approved all that a Loop's `do` names."""
        return bool(self.run.loop) or got_mail(self.runtime.db, source, self.run.id, self.run.task)
