"""Runs a quick share of the simulation of whole clusters. SLOTDB_SIM_SEEDS asks for more."""

import os
import re
import subprocess

import pytest

from harness import BUILD

PROGRAM = BUILD / "tests/sim/cluster/slotdb-cluster-sim"

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="the server is built without libraft")


def simulate(*flags):
    return subprocess.run([PROGRAM, *map(str, flags)], capture_output=True, text=True, errors="replace")


def expect_passes(first, seeds):
    run = simulate("--first", first, "--seeds", seeds)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.startswith(f"{seeds} seeds passed")
    return run


def test_a_few_seeds_pass():
    """These are all that a slow build runs."""
    expect_passes(1, 5)


@pytest.mark.lengthy
def test_more_seeds_pass_and_reach_every_path():
    run = expect_passes(6, max(int(os.environ.get("SLOTDB_SIM_SEEDS", "0")), 215))
    counts = {path: int(count) for count, path in re.findall(r"(\d+) reached: (.*)", run.stdout)}
    assert len(counts) > 30
    assert [path for path, count in counts.items() if count == 0] == []


@pytest.mark.lengthy
def test_a_seed_replays_exactly():
    def trace(*flags):
        return [line for line in simulate(*flags, "--verbose").stdout.splitlines() if re.match(r" *\d+\.\d+  ", line)]

    whole, last = trace("--seeds", 8), trace("--first", 5, "--seeds", 4)
    assert len(last) > 1000
    assert whole[-len(last):] == last


@pytest.mark.lengthy
def test_the_seeds_do_not_depend_on_the_processes_or_the_trace():
    def totals(*flags):
        return simulate("--seeds", 10, *flags).stdout.rpartition("of CPU: ")[2]

    assert " commits, " in totals()
    assert totals() == totals("--jobs", 3) == totals("--verbose")
