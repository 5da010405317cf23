"""The seeds that CI runs. `make soak` runs many more."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulator.seeds import failure_of

_BATCH = 25


@pytest.mark.parametrize("first", range(0, 300, _BATCH))
def test_every_invariant_holds_under_random_faults(first):
    failures = [failure for seed in range(first, first + _BATCH) if (failure := failure_of(seed))]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(2595, id="a leader that begins in an outage lists again soon after"),
        pytest.param(4255, id="a status that the former leader stores late keeps its places"),
        pytest.param(15296, id="an adopted service with a computed lock is found in a deadlock"),
        pytest.param(17586, id="a node that failed while no one led asks again for a lock that it waited for"),
    ],
)
def test_a_rare_order_of_events(seed):
    assert failure_of(seed) is None


def test_a_seed_replays_alike_in_another_process_with_other_hashes():
    """Also after other seeds have run, which must leave nothing behind."""
    for seed in (8, 9):
        lines = []
        failure_of(seed, lines.append)
        replay = subprocess.run(
            [sys.executable, "-m", "tests.simulator", "--seed", str(seed)],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": str(seed)},
            capture_output=True,
            text=True,
            check=True,
        )
        assert len(lines) > 20
        assert replay.stdout.splitlines() == lines
