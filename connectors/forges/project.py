"""Which forge holds a repository, and so where its token may go."""

import re
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from agentd.core.errors import Invalid
from agentd.core.settings import ForgeSettings, Settings
from connectors.git.address import Address, parse_address

_PUBLIC = {
    "https://github.com": "github",
    "https://gitlab.com": "gitlab",
    "https://codeberg.org": "forgejo",
}
_API_PATHS = {"github": "/api/v3", "gitea": "/api/v1", "forgejo": "/api/v1", "gitlab": "/api/v4"}
_SEGMENT = re.compile(r"(?!\.+$)[\w.-]+", re.ASCII)


@dataclass(frozen=True)
class Project:
    forge: ForgeSettings
    path: str  # owner/name

    @property
    def url(self) -> str:
        return f"{parse_address(self.forge.url).location}/{self.path}"

    @property
    def host(self) -> str:
        return parse_address(self.forge.url).host

    @property
    def api_base(self) -> str:
        if self.forge.api_base:
            return self.forge.api_base.rstrip("/")
        if self.host == "github.com":
            return "https://api.github.com"
        return self.forge.url.rstrip("/") + _API_PATHS[self.forge.kind]

    @property
    def api(self) -> str:
        if self.forge.kind == "gitlab":
            return f"{self.api_base}/projects/{quote(self.path, safe='')}"
        return f"{self.api_base}/repos/{self.path}"


def find_project(settings: Settings, source: str) -> Project:
    """`source` is a repository's clone address, its web address or that of one of its pages."""
    address = parse_address(re.split("[?#]", source)[0])
    public = [ForgeSettings.model_validate({"kind": k, "url": url}) for url, k in _PUBLIC.items()]
    for forge in (*settings.forges.values(), *public):
        if (path := _path_on(forge, address)) is not None:
            parts = path.partition("/-/")[0].strip("/").split("/")
            if forge.kind != "gitlab":  # only GitLab has groups within groups
                parts = parts[:2]
            parts[-1] = parts[-1].removesuffix(".git")
            if len(parts) < 2 or not all(map(_SEGMENT.fullmatch, parts)):
                raise Invalid(f"write the repository as {forge.url.rstrip('/')}/OWNER/NAME")
            return Project(forge, "/".join(parts))
    raise Invalid(
        f"{address.location} is on no known forge; "
        "add a [forges.NAME] table with its kind and url to config.toml"
    )


def _path_on(forge: ForgeSettings, address: Address) -> str | None:
    home = parse_address(forge.url)
    if address.scheme in ("ssh", "git") and address.name == home.name:
        is_url = "://" in address.location
        return urlsplit(address.location).path if is_url else address.location.rpartition(":")[2]
    path, prefix = urlsplit(address.location).path, urlsplit(home.location).path
    if address.host == home.host and f"{path}/".startswith(f"{prefix}/"):
        return path.removeprefix(prefix)
    return None
