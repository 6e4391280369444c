"""Runs the named measures, or all. Exits with 1 if one misses its target or cannot be taken."""

import argparse
import asyncio
import compileall
import importlib
import os
import pkgutil
import platform
import sys
import tempfile
import traceback
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

from bench import measures
from bench.rows import table


async def take(name):
    module = importlib.import_module(f"{measures.__name__}.{name}")
    # A daemon in this process prints its notifications, which would bury the results.
    with tempfile.TemporaryDirectory(prefix="agentd-bench-") as folder, redirect_stdout(StringIO()):
        return [row async for row in module.measure(Path(folder))]


def main():
    known = [module.name for module in pkgutil.iter_modules(measures.__path__)]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no measure {unknown[0]!r}; use one of {', '.join(known)}")

    # The secrets of a benchmark must stay out of the owner's keyring.
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    # As an installer does, or each start would pay for compiling.
    for package in ("agentd", "connectors", "loops"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"Python {platform.python_version()}, {machine}, load {os.getloadavg()[0]:.1f}\n")
    rows, failed = [], []
    for name in names:
        print(f"Measuring {name}", file=sys.stderr)
        try:
            rows += asyncio.run(take(name))
        except Exception:
            traceback.print_exc()
            failed.append(name)
    print(table(rows))
    if failed:
        print(f"\nNot measured: {', '.join(failed)}")
    return 1 if failed or any(row.missed for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
