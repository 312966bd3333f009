"""Inputs that once gave a wrong result without a word. Each runs by `exec` in a new database."""
import json
from pathlib import Path

import pytest

CASES = [json.loads(line) for line in (Path(__file__).parent / "cases/faults.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_right_result(db, case):
    if case.get("raises"):
        assert db.fails("exec", case["source"]).error["code"] in ("exception", "constraint")
    else:
        # As JSON, since Python takes 0 for False.
        assert json.dumps(db.exec(case["source"])) == json.dumps(case["expect"])
