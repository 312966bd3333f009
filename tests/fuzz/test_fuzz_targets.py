"""Each fuzz target, on the inputs that once broke it and on a short seeded run. `./dev fuzz` does the long ones."""
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, environment

FUZZ = BUILD / "tests/fuzz/fuzz"
KEPT = Path(__file__).parent / "kept"
RUNS = {"scanner": 3000, "requests": 150, "parser": 3000, "evaluator": 100, "record": 60, "change": 40, "frames": 60,
        "log": 20, "backup": 40, "websocket": 3000, "http": 3000}


def fuzz(directory, *arguments):
    done = subprocess.run([FUZZ, *map(str, arguments)], cwd=directory, env=environment(), capture_output=True,
                          text=True, errors="replace")
    assert done.returncode == 0, f"see {directory}\n{done.stderr}"
    return done.stdout.splitlines()


def test_every_target_is_run(tmp_path):
    assert sorted(fuzz(tmp_path, "list")) == sorted(RUNS)


@pytest.mark.parametrize("name", sorted(str(path.relative_to(KEPT)) for path in KEPT.glob("*/*")))
def test_a_kept_input(tmp_path, name):
    assert fuzz(tmp_path, "replay", Path(name).parent, KEPT / name)[-1] == "ran 1"


@pytest.mark.parametrize("target", RUNS)
def test_a_seeded_run(tmp_path, target):
    assert fuzz(tmp_path, "mutate", target, 1, RUNS[target])[-1] == f"ran {RUNS[target]}"
