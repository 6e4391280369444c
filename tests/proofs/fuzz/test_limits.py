"""Hostile input ends in a clear error within 512 MiB and 30 seconds of processor time."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from agentd.core.confined import MEMORY, SMALL, confined
from agentd.core.errors import TooLarge, Transient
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


def test_only_large_input_gets_a_process():
    assert confined(partial(os.getpid), SMALL) == os.getpid()
    assert confined(partial(os.getpid), SMALL + 1) != os.getpid()


def test_a_parser_that_fails_is_told_from_one_that_overruns():
    with pytest.raises(Transient, match="crashed: ValueError"):
        confined(partial(int, "x"), SMALL + 1)
    with pytest.raises(TooLarge, match="memory"):
        confined(partial(bytes, MEMORY if sys.platform == "linux" else 2**60), SMALL + 1)
