"""python -m tests.proofs.simulation DAYS SEED..."""

import asyncio
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.proofs.simulation.life import simulate


def main(days, *seeds):
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    counts, failed = Counter(), False
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            world = asyncio.run(simulate(Path(folder) / "home", seed, days))
        counts += world.counts
        if world.broken:
            failed = True
            print(*world.log[-25:], sep="\n")
        print(f"seed {seed}: {world.broken or f'every promise held for {days} days'}", flush=True)
    print(", ".join(f"{what}: {count:,}" for what, count in sorted(counts.items())))
    print(f"{days * len(seeds):,} days in {time.process_time() / 60:.1f} minutes of CPU")
    return failed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
