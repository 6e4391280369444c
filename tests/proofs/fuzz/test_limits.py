"""Hostile input ends in a clear error within 512 MiB and 30 seconds of processor time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.proofs.fuzz import hostile


@pytest.mark.parametrize("name", hostile.FORMATS)
def test_input_past_a_limit_is_refused_under_caps(name, tmp_path):
    child = subprocess.run(
        [sys.executable, "-m", hostile.__name__, name, tmp_path],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"MALLOC_ARENA_MAX": "1"},  # each thread would reserve 64 MiB
        capture_output=True,
        text=True,
    )
    assert child.returncode == 0, child.stderr[-2000:]
