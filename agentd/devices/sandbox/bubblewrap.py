"""The sandbox on Linux."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from agentd.devices import files
from agentd.devices.sandbox.layout import Layout

PROGRAM = "bwrap"
FIX = "install the package bubblewrap"
APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_PROFILE = "bwrap-userns-restrict"
SCRATCH = 512 * 2**20
_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache /etc/localtime
    /etc/passwd /etc/group /etc/nsswitch.conf /etc/ssl/certs /etc/ssl/openssl.cnf
    /etc/pki/tls/certs /etc/pki/ca-trust /etc/ca-certificates
"""


def fix(complaint: str) -> str:
    """For a bwrap that is installed, and has failed with these words."""
    if "Unknown option" in complaint:
        return "upgrade bubblewrap to one that has --bind-fd, such as 0.10"
    with suppress(OSError):  # only Ubuntu's kernels have the setting
        if APPARMOR.read_text().strip() == "1":
            return (
                "AppArmor denies it user namespaces, so load its profile with "
                "`sudo apt install apparmor-profiles && sudo install -m 644 "
                f"/usr/share/apparmor/extra-profiles/{_PROFILE} /etc/apparmor.d/ && "
                f"sudo apparmor_parser -r /etc/apparmor.d/{_PROFILE}`"
            )
    return "allow unprivileged user namespaces"


def arguments(
    layout: Layout, folder: Path, network: bool, stack: ExitStack
) -> tuple[list[str], list[int]]:
    """Also the descriptors to pass on. Mounting by descriptor leaves no moment for a swap."""
    words = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    words += ["--share-net"] if network else []
    for name in _SYSTEM.split() + (["/etc/resolv.conf", "/etc/hosts"] if network else []):
        words += ["--ro-bind-try", name, name]
    words += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    for name in ("/tmp", "/dev/shm"):
        words += ["--size", str(SCRATCH), "--tmpfs", name]
    descriptors, sealed = [], ["/dev", "/"]
    for path, view in sorted(layout.views.items()):
        if view != "hidden":
            descriptors.append(opened := files.descriptor(path))
            stack.callback(os.close, opened)
            words += ["--bind-fd" if view == "write" else "--ro-bind-fd", str(opened), str(path)]
        elif path.is_dir() or not path.exists():
            words += ["--tmpfs", str(path)]
            sealed.append(str(path))
        else:
            words += ["--ro-bind", "/dev/null", str(path)]
    for name in sealed:  # last, as a workspace is mounted inside the hidden home
        words += ["--remount-ro", name]
    return [*words, "--chdir", str(folder)], descriptors
