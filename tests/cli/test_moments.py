"""The `slotdb` command reads one moment: in its loops, and with --as-of."""
import json
import subprocess

import pytest
from harness import SLOTDB, environment

ROWS = 12_000
SETUP = f"""Class define("T", slot("n"); slot("pad")); items := list; answer := method(1)
    for(i, 1, {ROWS}, items append(i .. " " repeated(60)); T make(n := i, pad := "x" repeated(60))); nil"""


@pytest.mark.parametrize("command, count", [
    (["export", "--class", "T", "--format", "jsonl"], lambda text: sum(json.loads(row)["n"] > 0 for row in text)),
    (["--json", "inspect", "items", "--all"], lambda text: sum(len(json.loads(page)["items"]) for page in text)),
])
def test_a_loop_does_not_see_what_is_written_while_it_runs(server, db, command, count):
    db.exec(SETUP)
    with subprocess.Popen([SLOTDB, "--connect", server.address, *command], stdout=subprocess.PIPE, text=True,
                          env=environment()) as process:
        first = process.stdout.readline()  # the command now waits for room in the pipe
        db.eval("items empty; T instances foreach(t, t n = 0); T make(n := 1); nil")
        assert count([first, *process.stdout]) == ROWS
    assert process.returncode == 0


def test_as_of_reads_the_data_methods_and_classes_of_that_moment(server, db):
    db.exec('Class define("T", slot("n")); T make(n := 1); answer := method(1); items := list(1)')
    commit = db.call("snapshot")
    db.exec('Class define("T", slot("n"); slot("more")); T make(n := 2); answer := method(2); items append(2)')

    def past(*arguments, **options):
        return server.slotdb("--as-of", commit, *arguments, **options)

    assert past("eval", "list(answer, items size)", "--json").stdout == "[1, 1]\n"
    assert past("export", "--class", "T").stdout == "n\n1\n"
    assert json.loads(past("--json", "inspect", "items").stdout)["items"] == [1]
    assert past(input="T instances count\n").stdout == "1\n"
    assert "denied" in past("eval", "items append(3)", check=False).stderr
    assert db.eval("items") == [1, 2]


def test_a_wrong_moment_is_refused(server):
    for arguments, message in [(["--as-of", "yesterday", "eval", "1"], "such as 10m"),
                               (["--as-of", "1", "gc"], "cannot read the past"),
                               (["--as-of", "99", "eval", "1"], "99")]:
        failed = server.slotdb(*arguments, check=False)
        assert failed.returncode > 0 and message in failed.stderr


def test_the_read_budget_can_be_raised(make_server):
    server = make_server("--budget-ms", 10)
    slow = "n := 0; 5000000 repeat(n = n + 1); n"
    assert "budget" in server.slotdb("eval", slow, check=False).stderr
    assert server.slotdb("--read-budget-ms", 60_000, "eval", slow).stdout == "5000000\n"
