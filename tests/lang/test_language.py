"""The language, on core alone. The work is done by the C runner beside this file; run it bare for its usage."""
import os
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, environment

HERE = Path(__file__).resolve().parent
LENGTHY = {"class_conditions", "depth", "long_chain", "query_plans", "search"}
SCRIPTS = [pytest.param(path, id=path.stem, marks=[pytest.mark.lengthy] * (path.stem in LENGTHY))
           for path in sorted(HERE.glob("cases/*.io"))]
RANDOM_PROGRAMS = int(os.environ.get("SLOTDB_RANDOM_PROGRAMS", 20))


def lang(*arguments):
    done = subprocess.run([BUILD / "tests/lang/lang", *arguments], capture_output=True, env=environment(),
                          encoding="utf-8", errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("script", SCRIPTS)
def test_script(script):
    lang("script", script)


def test_programs_give_what_io_gives():
    lang("cases", HERE / "cases/io.jsonl")


def test_every_slot_of_io_exists():
    lang("slots", HERE / "slots.txt")


def test_examples_give_their_answers():
    lang("examples")


def test_primitives_survive_wrong_receivers_and_arguments():
    lang("misuse")


def test_no_built_in_ignores_an_argument():
    lang("arguments")


def test_every_mutation_is_undone_replayed_and_swept():
    lang("mutations")


def test_random_programs_agree_in_every_mode():
    lang("random", "1", str(RANDOM_PROGRAMS))


def test_library_reference_is_current():
    current = lang("reference") == (ROOT / "docs/reference/library.md").read_text(encoding="utf-8")
    assert current, f"run: {BUILD}/tests/lang/lang reference > docs/reference/library.md"


@pytest.mark.parametrize("line", ["1 + 1 // => 3", "1 // raises: anything", "nil spin", 'write(1) // prints: "2"'])
def test_runner_notices_a_wrong_result(tmp_path, line):
    (tmp_path / "wrong.io").write_text(line + "\n")
    with pytest.raises(AssertionError, match="wrong.io:1"):
        lang("script", tmp_path / "wrong.io")
