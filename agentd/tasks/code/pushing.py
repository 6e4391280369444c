"""Where a Task can push and what a `host` grant means, for the model and for the owner."""

from pathlib import Path

from agentd.core.effects import Target
from agentd.core.errors import AgentdError
from agentd.devices import sharing
from agentd.gate import grants
from agentd.runtime import Runtime
from agentd.tasks.code import remotes

MOST_NAMED = 5  # remotes
NOWHERE = (
    "It cannot push: the repository has no http, https or ssh remote, nor a bare one on this "
    "computer outside the folders that are shared for writing."
)


async def destinations(runtime: Runtime, repo: str) -> dict[str, remotes.Destination]:
    try:
        return await remotes.destinations(Path(repo), sharing.writable(runtime))
    except AgentdError:  # the Task's first Run tells what is wrong with the repository
        return {}


async def powers(runtime: Runtime, repo: str) -> dict[str, str]:
    """By the host to grant: what the Task may then do there."""
    named = await destinations(runtime, repo)
    found = [(name, to) for name, to in named.items() if to.host][:MOST_NAMED]
    try:
        hosts = [_host(to.host) for _, to in found]
    except AgentdError:
        return {}
    able: dict[str, list[str]] = {host: [] for host in hosts}
    for host, (name, to) in zip(hosts, found, strict=True):
        able[host].append(f"push its branches to {to.shown} (the remote {name})")
    machines = {host.partition(":")[0] for host in hosts}  # ssh and the web differ in their ports
    for host in {_host(forge.url) for forge in runtime.settings.forges.values() if forge.token}:
        if host.partition(":")[0] in machines:
            able.setdefault(host, []).append("open pull requests and comment there")
    return {host: " and ".join(each) for host, each in able.items()}


def _host(address: str) -> str:
    return grants.canonical(Target("host", address)).name
