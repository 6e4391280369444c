"""Which paths are shared, which are never readable, and which run code when written."""

import os
import re
from collections.abc import Container, Mapping, Sequence
from pathlib import Path, PurePath

from agentd.core.errors import Invalid, Refused
from agentd.devices.rows import Access
from agentd.support.tilde import expanded

LEVELS: tuple[Access, ...] = ("read", "write", "exec")
# Each name stands for a file, or a folder with all that is in it, at any depth.
CREDENTIALS = """
    .ssh .gnupg .aws .azure .kube .password-store .mozilla .thunderbird .netrc .pgpass .my.cnf
    .npmrc .pypirc .env .env.local .env.production .git-credentials .vault-token .bash_history
    .zsh_history id_rsa id_dsa id_ecdsa id_ed25519 .docker/config.json .cargo/credentials.toml
    .config/gh .config/gcloud .config/rclone .config/google-chrome .config/chromium .config/agentd
    .local/share/agentd .local/share/keyrings Library/Keychains Library/Cookies
    etc/shadow etc/gshadow etc/ssh etc/ssl/private run/credentials run/secrets
"""
SELF_RUNNING = """
    .git/hooks .git/config .git/config.worktree .git/commondir .git/modules .gitconfig .config/git
    .husky .githooks .pre-commit-config.yaml .hg/hgrc .github/workflows .profile .bashrc
    .bash_profile .bash_login .bash_logout .bash_aliases .zshrc .zshenv .zprofile .zlogin .zlogout
    .cshrc .tcshrc .kshrc .config/fish .envrc .xinitrc .xprofile .xsession .vimrc .config/nvim
    .emacs .emacs.d .vscode .local/bin .config/autostart .config/systemd .config/environment.d
    .local/share/systemd Library/LaunchAgents Library/LaunchDaemons sitecustomize.py
    usercustomize.py etc/crontab etc/cron.d etc/profile etc/profile.d etc/systemd var/spool/cron
"""


def _any_of(names: str) -> re.Pattern[str]:
    """Letter case is ignored, as some file systems ignore it."""
    return re.compile(f"/({'|'.join(map(re.escape, names.split()))})(/|$)", re.IGNORECASE)


_CREDENTIAL, _SELF_RUNNING = _any_of(CREDENTIALS), _any_of(SELF_RUNNING)
_PROCESS = re.compile(r"/proc/\d+(/|$)")  # it holds the environment


def is_credential(path: PurePath | str) -> bool:
    return bool(_CREDENTIAL.search(str(path)) or _PROCESS.match(str(path)))


def runs_code(path: PurePath | str) -> bool:
    return bool(_SELF_RUNNING.search(str(path)))


def is_private(path: Path, private: Sequence[Path]) -> bool:
    return any(f"{path}/".casefold().startswith(f"{own}/".casefold()) for own in private)


def real(path: str) -> Path:
    """An absolute path with its links and `..` resolved."""
    try:
        if "\0" not in path and (whole := expanded(path)).is_absolute():
            return Path(os.path.realpath(whole))
    except (OSError, ValueError):
        pass
    raise Invalid(f"{path!r} is not an absolute path")


def listed_as(folders: Container[str], path: str) -> str | None:
    """The one of `folders` that `path` names. It may since have gone, or become a link, so the
    name as it is written comes before the place that it leads to."""
    resolved, written = real(path), Path(os.path.normpath(expanded(path)))
    names = map(str, (written, real(str(written.parent)) / written.name, resolved))
    return next((name for name in names if name in folders), None)


def level(folders: Mapping[str, Access], path: PurePath) -> Access | None:
    """The innermost shared folder around `path` decides."""
    return next((folders[str(f)] for f in (path, *path.parents) if str(f) in folders), None)


def allows(folders: Mapping[str, Access], path: PurePath, access: str) -> bool:
    most = level(folders, path)
    return most is not None and access in LEVELS[: LEVELS.index(most) + 1]


def require(
    folders: Mapping[str, Access], private: Sequence[Path], path: Path, access: str
) -> None:
    """`path` and `private` are real paths."""
    if is_private(path, private):
        raise Refused("agentd's own files are never shared")
    if is_credential(path):
        raise Refused(f"{path} is a place for credentials, and those are never shared")
    if not allows(folders, path, access):
        around = (folder for folder in (path, *path.parents) if str(folder) in folders)
        wanted = next(around, path if os.path.isdir(path) else path.parent)  # noqa: PTH112
        raise Refused(
            f"{path} is not shared for {access} access; only the owner can change that, with "
            f"`agentd device share DEVICE {wanted} --access {access}`"
        )
