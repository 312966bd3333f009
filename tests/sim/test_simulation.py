"""Runs a quick share of the simulation. SLOTDB_SIM_SEEDS asks for more."""

import os
import re
import subprocess

import pytest

import plant_faults
from harness import BUILD

PROGRAM = BUILD / "tests/sim/slotdb-sim"
PARTS = 4


def simulate(*flags):
    return subprocess.run([PROGRAM, *map(str, flags)], capture_output=True, text=True, errors="replace")


@pytest.mark.parametrize("part", range(PARTS))
def test_seeds_pass(part):
    seeds = int(os.environ.get("SLOTDB_SIM_SEEDS", "200")) // PARTS
    run = simulate("--first", 1 + part * seeds, "--seeds", seeds)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.startswith(f"{seeds} seeds passed")


@pytest.mark.lengthy
def test_a_seed_replays_exactly():
    def trace():
        *lines, _totals = simulate("--seeds", 10, "--verbose").stdout.splitlines()
        return lines

    first = trace()
    assert len(first) > 1000
    assert first == trace()


@pytest.mark.lengthy
def test_the_seeds_do_not_depend_on_the_processes_or_the_trace():
    def totals(*flags):
        return simulate("--seeds", 10, *flags).stdout.rpartition("of CPU: ")[2]

    assert " commits, " in totals()
    assert totals() == totals("--jobs", 3) == totals("--verbose")


@pytest.mark.parametrize("patch", plant_faults.PATCHES, ids=lambda patch: patch.stem)
def test_a_planted_fault_still_applies(patch):
    run = plant_faults.apply(patch, plant_faults.ROOT, "--dry-run")
    assert run.returncode == 0, f"write the same fault into today's code:\n{run.stdout}"


@pytest.mark.parametrize("patch", plant_faults.PATCHES, ids=lambda patch: patch.stem)
def test_a_planted_fault_has_only_one_place(patch):
    """Otherwise it still applies once the code has moved, but somewhere else."""
    for section in patch.read_text().split("\n+++ b/")[1:]:
        name, *hunks = re.split(r"\n@@ .*", section)
        source = (plant_faults.ROOT / name).read_text()
        for hunk in hunks:
            old = re.findall(r"^(?:-(?!-- a/)| )(.*\n)", hunk + "\n", re.MULTILINE)
            assert old and source.count("\n" + "".join(old)) == 1, "replace lines that the file has only once"
