"""After an upgrade, the stored code and classes that a changed rule touches are listed, and nothing else is."""
import json
import re
import tarfile
import time

import pytest

from harness import PATIENCE_SECONDS, ROOT, slotdb

FIXTURE = ROOT / "tests/fixtures/upgrade"
FAULTS = [json.loads(line) for line in (ROOT / "tests/lang/cases/faults.jsonl").read_text().splitlines()]

MARKED = [
    ("old.io", number, *found.groups())
    for number, line in enumerate((FIXTURE / "old.io").read_text().splitlines(), 1)
    if (found := re.search(r"\S +// (\S+) (.+)", line))
]
WAITING = [(13, "not", "Order.fulfil"), (25, "extra-arguments", "Order.surplus"), (26, "variable", "Order.counted")]
METHODS = [("tasks.io", line, rule, name) for line, rule, name in WAITING]
TASKS = [("tasks.io", line, rule, "a task in " + name) for line, rule, name in WAITING]
CLASSES = [("", 0, "class", name) for name in ("Box", "Box", "Cart", "Visit")]
ALL = sorted(MARKED + METHODS + TASKS + CLASSES + [("", 0, "unreadable", "endless")])
NEW_CODE = "fresh := method(not(1)); nil"


def findings(db):
    answer = db.call("lint")
    assert answer["total"] == len(answer["rows"])
    return sorted((row["file"] or "", row["line"] or 0, row["rule"], row["name"]) for row in answer["rows"])


def is_pending(db):
    return db.call("stats")["review_pending"]


def until(is_so):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def correct(db):
    db.call("exec", (FIXTURE / "corrected.io").read_text(), "corrected.io")


def finish_tasks(db):
    return dict(db.eval("gate resolve(true); tasks map(name, task, list(name, task await))"))


@pytest.fixture
def data(tmp_path):
    with tarfile.open(FIXTURE / "upgrade.tar.xz") as archive:
        archive.extractall(tmp_path)
    return tmp_path / "data"


@pytest.fixture
def old(make_server, data):
    return make_server(data=data)


def test_the_fixture_has_code_for_every_rule(old):
    table = re.findall(r'\{"[a-z-]+", check_\w+,\n +"(.*)",', (ROOT / "core/lint/rules.c").read_text())
    messages = [row["message"] for row in old.connect().call("lint")["rows"]]
    patterns = [re.escape(change).replace("%s", ".+") for change in table]
    assert len(patterns) > 30
    assert [pattern for pattern in patterns if not any(re.match(pattern, text) for text in messages)] == []


@pytest.mark.parametrize("command, file", [(None, None), ("restore", "backup"), ("load", "dump.jsonl")])
def test_what_the_release_stored_is_listed(make_server, data, command, file):
    if command:
        data = data.with_name(command)
        slotdb("--data", data, command, data.with_name(file))
    server = make_server(data=data)
    db = server.connect()
    assert findings(db) == ALL
    db.exec(NEW_CODE)
    assert findings(server.restart(kill=True)) == ALL


def test_a_finding_names_its_object_and_place(old):
    db = old.connect()
    rows = {row["name"]: row for row in db.call("lint")["rows"]}
    assert (rows["Account.withdraw"]["line"], rows["Account.withdraw"]["column"]) == (15, 13)
    assert rows["Account.withdraw"]["object"] == db.eval('Account getSlot("withdraw") uniqueId')
    assert rows["a task in Order.surplus"]["object"] == db.eval('tasks at("surplus") uniqueId')
    assert rows["Cart"]["object"] == db.eval("Cart uniqueId")


@pytest.mark.parametrize("save, rebuild", [("backup", "restore"), ("dump", "load")])
@pytest.mark.parametrize("accepts", [False, True])
def test_the_watermark_travels(make_server, old, tmp_path, save, rebuild, accepts):
    db = old.connect()
    db.exec(NEW_CODE)
    db.call("lint", {"accept": accepts})
    copy = tmp_path / "copy"
    if save == "backup":
        old.slotdb("backup", copy)
    else:
        copy.write_text(old.slotdb("dump").stdout)
    slotdb("--data", tmp_path / "rebuilt", rebuild, copy)
    assert findings(make_server(data=tmp_path / "rebuilt").connect()) == ([] if accepts else ALL)


def test_the_watermark_makes_no_commit_of_its_own(old):
    db = old.connect()
    before = db.call("stats")["commit"]
    assert findings(db) == ALL
    db.exec("Account balance")
    db.fails("exec", NEW_CODE + '; Exception raise("undone")')
    assert db.call("stats")["commit"] == before
    assert '"system"' not in old.slotdb("dump").stdout
    db.exec(NEW_CODE)
    assert db.call("stats")["commit"] == before + 1
    assert '{"system":"upgrade"' in old.slotdb("dump").stdout


def test_a_new_database_has_nothing_to_review(server, db):
    assert not is_pending(db)
    db.exec(NEW_CODE)
    db = server.restart(kill=True)
    assert (findings(db), is_pending(db)) == ([], False)
    db.call("lint", {"accept": True})
    assert db.call("stats")["commit"] == 1


def test_corrected_code_ends_the_review(old):
    db = old.connect()
    correct(db)
    assert findings(db) == sorted(TASKS)
    assert db.eval("list(Account withdraw(-1), Account fee(1), Account net(10, 3))") == [False, 3, 7]
    finish_tasks(db)
    assert is_pending(db)
    assert (findings(db), is_pending(db)) == ([], False)
    db.exec(NEW_CODE)
    assert not is_pending(old.restart(kill=True))


def test_tasks_that_the_release_suspended_finish(old):
    assert finish_tasks(old.connect()) == {
        "fulfil": False, "second": False, "surplus": "then", "counted": 6,
        "inSum": 14, "inAverage": 7, "inMax": True, "inMapFromKey": 2, "inInterpolate": "a7b2", "inSortBy": [1, 2, 3],
        "inForeach": [1, 2, 3], "inReverseForeach": [3, 2, 1], "eachByte": [97, 98, 99], "inQuery": [200, 90],
    }
    old.slotdb("check")


def test_a_new_task_in_old_code_is_listed(old):
    db = old.connect()
    db.exec("late := spawn(Order fulfil); yield; nil")
    db.exec('list("fulfil", "second") foreach(name, tasks at(name) cancel; try(tasks at(name) await)); nil')
    db.exec('Order removeSlot("fulfil"); nil')
    rows = [(row["name"], row["object"]) for row in db.call("lint")["rows"] if "fulfil" in row["name"]]
    assert rows == [("a task in Order.fulfil", db.eval("late uniqueId"))]


def test_each_start_logs_the_findings_until_they_are_accepted(old):
    for starts in 1, 2:
        until(lambda: old.log().count("`slotdb lint --accept`") == starts)
        assert old.log().count("upgrade: old.io:15:13: Account.withdraw: 'and' now joins") == starts
        db = old.restart()
    assert is_pending(db)
    assert db.call("lint", {"accept": True}) == {"rows": [], "total": 0}
    db = old.restart(kill=True)
    assert (findings(db), is_pending(db)) == ([], False)


def test_a_start_that_finds_nothing_ends_the_review_with_the_next_commit(old):
    db = old.connect()
    correct(db)
    finish_tasks(db)
    db = old.restart()
    before = db.call("stats")["commit"]
    until(lambda: not is_pending(db))
    db.exec(NEW_CODE)
    assert db.call("stats")["commit"] == before + 1
    assert not is_pending(old.restart(kill=True))


def test_only_an_admin_may_lint(old):
    db = old.connect()
    assert db.fails("lint", {"acept": True}).code == "bad_request"
    db.call("user", "add", "root", {"password": "a long password", "role": "admin"})
    db.call("auth", "root", "a long password")
    db.call("user", "add", "clerk", {"password": "a long password", "role": "write"})
    db.call("auth", "clerk", "a long password")
    assert db.fails("lint").code == "denied"


def test_the_command(data):
    listed = slotdb("--data", data, "lint", check=False)
    lines = listed.stdout.splitlines()
    assert (listed.returncode, len(lines), listed.stderr.count("\n")) == (1, len(ALL), 1)
    assert any(line.startswith("old.io:15:13: Account.withdraw: 'and' now joins two lines") for line in lines)
    assert any(line.startswith("Cart: the initValue of 'lines'") for line in lines)
    as_json = slotdb("--data", data, "--json", "lint", check=False)
    assert (as_json.returncode, json.loads(as_json.stdout)["total"]) == (1, len(ALL))

    noted = slotdb("--data", data, "eval", "Account balance")
    assert (noted.stdout, noted.stderr.count("\n")) == ("10\n", 1)
    assert f"touch {len(ALL)} places" in noted.stderr

    assert slotdb("--data", data, "lint", "--accept").stdout == listed.stdout
    assert slotdb("--data", data, "lint").stdout == ""
    assert slotdb("--data", data, "eval", "1").stderr == ""


@pytest.mark.parametrize("case", FAULTS, ids=lambda case: case["name"])
def test_a_mended_fault_stays_mended_on_an_old_database(old, case):
    db = old.connect()
    if case.get("raises"):
        assert db.fails("exec", case["source"]).code in ("exception", "constraint")
    else:
        assert json.dumps(db.exec(case["source"])) == json.dumps(case["expect"])
