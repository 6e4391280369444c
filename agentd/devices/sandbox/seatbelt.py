"""The sandbox on macOS: a profile for sandbox-exec, in which a later rule wins."""

import re
from pathlib import Path

from agentd.devices import paths
from agentd.devices.sandbox.layout import Layout

PROGRAM = "sandbox-exec"
FIX = "check that /usr/bin/sandbox-exec works, and that agentd is not itself in a sandbox"
# Where xcode-select keeps its choice, by the version of macOS, and what holds without one.
DEVELOPER = (
    Path("/var/select/developer_dir"),
    Path("/var/db/xcode_select_link"),
    Path("/Applications/Xcode.app/Contents/Developer"),
)
_BASE = """(version 1)
(deny default)
(allow process-fork process-exec sysctl-read file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (subpath "/usr") (subpath "/bin") (subpath "/sbin")
  (subpath "/System/Library") (subpath "/System/Volumes/Preboot/Cryptexes")
  (subpath "/Library/Developer") (subpath "/opt/homebrew") (subpath "/private/var/select")
  (subpath "/private/var/db/timezone") (subpath "/private/etc/ssl")
  (subpath "/Library/Apple") (literal "/private/var/db/xcode_select_link")
  (literal "/Library/Preferences/com.apple.dt.Xcode.plist")
  (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write-data (literal "/dev/null") (subpath "/dev/fd"))"""
_NETWORK = """(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))"""
_RULES = {
    "read": "(allow file-read* {0})\n(deny file-write* {0})",
    "write": "(allow file-read* file-write* {0})",
    "hidden": "(deny file-read-data file-write* {0})",
}


def arguments(layout: Layout, scratch: Path, network: bool) -> list[str]:
    """Paths go in as parameters, so that no file's name can become a rule."""
    words, rules = [], [_BASE, *([_NETWORK] if network else [])]
    if xcode := _xcode():
        words += ["-D", f"XCODE={xcode}"]
        rules.append('(allow file-read* (subpath (param "XCODE")))')
    for number, (path, view) in enumerate(sorted({**layout.views, scratch: "write"}.items())):
        words += ["-D", f"P{number}={path}"]
        rules.append(_RULES[view].format(f'(subpath (param "P{number}"))'))
        rules.append(f'(deny file-write-unlink (literal (param "P{number}")))')
    for name in paths.SELF_RUNNING.split():  # also those that do not exist yet
        pattern = re.sub(r"\.", "[.]", name)
        rules.append(f'(deny file-write* (regex #"/{pattern}(/|$)"))')
    return [*words, "-p", "\n".join(rules)]


def _xcode() -> Path | None:
    """/usr/bin/git and python3 run the selected Xcode's, with frameworks from all of its bundle."""
    folder = next((each.resolve() for each in DEVELOPER if each.is_dir()), None)
    return folder.parents[1] if folder and folder.match("*.app/Contents/Developer") else None
