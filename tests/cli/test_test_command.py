"""`slotdb test`, and the example applications under the tools."""
import json
from xml.etree import ElementTree

import pytest

from harness import ROOT, slotdb

APP = """mail := Queue clone
mail put("first")
go := Promise clone
sent := 0
send := method(go await; Lobby sent = sent + 1)
sender := spawn(send)
double := method(n,
    n * 3
)
"""


def run(tmp_path, source, *options):
    (tmp_path / "app.io").write_text(APP)
    (tmp_path / "t.io").write_text(source)
    return slotdb("test", "app.io", "t.io", *options, cwd=tmp_path, check=False)


@pytest.mark.parametrize("body, message", [
    ('test("inner", assert(false))', "a test inside a test"),
    ("Lobby check := method(assert(1 == 2)); Lobby spawn(check)", "1 == 2 is false"),
])
def test_an_assertion_that_fails_out_of_sight_fails_the_test(tmp_path, body, message):
    done = run(tmp_path, f'test("outer", {body})')
    assert done.returncode == 1 and message in done.stdout and "0 passed, 1 failed" in done.stdout


def test_each_test_starts_from_the_same_state_and_no_other_database_is_used(tmp_path, server, db):
    body = """assertEqual(sender state, "waiting"); assertEqual(mail take(60) at("attempts"), 1)
              go resolve; waitForTasks; assert(sent == 1)"""
    done = run(tmp_path, f'test("one", {body})\ntest("two", {body})', "--connect", server.address)
    assert (done.returncode, done.stdout) == (0, "ok    t.io:1: one\nok    t.io:3: two\n2 passed, 0 failed\n")
    assert db.call("stats")["commit"] == 0


def test_failures_show_values_and_lines_and_go_into_the_report(tmp_path):
    source = """test("equal <&\\"\\e",
        writeln("said \\e")
        assertEqual(double(2), 4)
    )
    test("raises", double("x" asMutable) nope)
    test("hangs", go await)
    test("task", spawn(double(nil)); waitForTasks)
    """
    done = run(tmp_path, source, "--junit", "report.xml", "--timeout", "1")
    assert done.returncode == 1
    for part in ["actual:   6\n", "expected: 4\n", "at t.io:3:9\n", "assertEqual(double(2), 4)", "said",
                 "did not end within 1 s", "at t.io:6\n", "a task failed in double", "1 passed, 3 failed"]:
        assert part in done.stdout
    assert "\x1b" not in done.stdout
    report = ElementTree.parse(tmp_path / "report.xml").getroot()
    assert [report.get(name) for name in ("tests", "failures", "errors")] == ["4", "1", "2"]
    first = report.find("testsuite/testcase")
    assert (first.get("name"), first.get("file"), first.get("line")) == ('equal <&"\ufffd', "t.io", "1")
    assert "expected: 4" in first.find("failure").text


def test_a_filter_chooses_tests_and_a_run_of_none_fails(tmp_path):
    assert "its last item" in run(tmp_path, 'list(1, 2) foreach(n, test("case " .. n, assert(n == 2)))').stdout
    source = 'case := method(n, test("case " .. n, assert(n == 1))); list(1, 2) foreach(n, case(n))'
    answer = json.loads(run(tmp_path, source, "--filter", "case 1", "--json").stdout)
    assert [(test["name"], test["outcome"]) for test in answer["tests"]] == [("case 1", "passed")]
    for done in run(tmp_path, source, "--filter", "other"), run(tmp_path, "nil"):
        assert done.returncode == 1 and "no test" in done.stderr


def test_a_file_that_does_not_load_fails_the_run(tmp_path):
    done = run(tmp_path, 'test("a", nil)\nnope', "--filter", "zzz")
    assert done.returncode == 1 and "at t.io:2:1" in done.stdout
    assert run(tmp_path, "nil", "--junit", "t.io").returncode == 2
    assert (tmp_path / "t.io").read_text() == "nil"


@pytest.mark.parametrize("source, message", [
    ('assert(1 + 1 > 2)', "1 + 1 > 2 is false\n  left:  2\n  right: 2"),
    ('n := 1; assert("#{n}" interpolate == 1)', 'left:  "1"\n  right: 1'),
    ('assert(list isEmpty and nil)', "is false"),
    ('assert(nil)', "nil is nil"),
    ('assertEqual(Map with("a", list(1)), Map with("a", list(2)))', 'actual:   Map with("a", list(1))'),
    ('assertEqual(list setSize(101), nil)', "nil, ... 1 more)"),
    ('assertEqual(0.1 + 0.2, 0.3)', "0.30000000000000004"),
    ('assertRaises(Constraint, 1)', "actual:   no exception\n  expected: Constraint"),
    ('assertRaises("high", Exception raise("low"))', "actual:   Exception: low"),
    ('assertRaises(Exception, assert(false))', "false is false"),
    ('assertEventually(1 == 2, 0.02)', "after 0.02 s, 1 == 2 is false"),
])
def test_an_assertion_says_what_is_wrong(shared_db, source, message):
    error = shared_db.fails("eval", source).error
    assert error["type"] == "AssertionFailed"
    assert message in error["message"]


def test_assertions_evaluate_once_and_tests_do_nothing_in_a_deploy(db):
    assert db.eval("n := 0; assert((n = n + 1) == 1); assert(n = n + 1); assertEqual(n = n + 1, 3); n") == 3
    assert db.exec('n := 0; test("a", Lobby n = 1); n') == 0


@pytest.mark.parametrize("files", [
    "invoicing/invoicing.io invoicing/invoicing_test.io",
    "board/board.io board/board_test.io",
    "orders/shop.io orders/shop_test.io",
    "orders/shop.io orders/shop_v2.io orders/shop_test.io",
    "packages/packages.io packages/packages_test.io",
    "subscriptions/subscriptions.io subscriptions/subscriptions_test.io",
    "tracker/tracker.io tracker/tracker_test.io",
    "world/world.io world/world_test.io",
])
def test_an_example_application_is_linted_tested_and_deployed(server, files):
    paths = [ROOT / "clients/examples" / name for name in files.split()]
    assert server.slotdb("lint", *paths).stdout == ""
    done = slotdb("test", *paths, check=False)
    assert done.returncode == 0, done.stdout
    for path in paths[:-1]:
        assert server.slotdb("exec", path).stderr == ""
