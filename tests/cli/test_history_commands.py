"""`slotdb history`, `log` and `revert`. The guide's walk-through covers their usual output."""
import json

from past import commit_of


def test_stored_text_cannot_steer_the_terminal(server, db):
    db.call("set", None, "\x1b[2Jname", "a\x1b[31m\nb")
    commit = db.call("log", {"limit": 1})["rows"][0]["commit"]
    for command in ["history", "@1"], ["revert", str(commit), "--dry-run"]:
        shown = server.slotdb(*command).stdout
        assert "name" in shown and "\x1b" not in shown


def test_a_long_history_comes_in_pages_up_to_the_limit(server, db):
    for number in range(130):
        db.call("set", None, "n", number)
    done = server.slotdb("--json", "history", "n", "--limit", "120")
    assert [row["changes"][0]["value"] for row in json.loads(done.stdout)] == list(range(129, 9, -1))
    assert "raise --limit" in server.slotdb("history", "n").stderr


def test_several_commits_are_reverted_from_the_newest_back(server, db):
    db.exec("n := 0")
    commits = [str(commit_of(db, f"n = {number}")) for number in (1, 2, 3)]
    refused = server.slotdb("--json", "revert", commits[0], check=False)
    assert refused.returncode == 1 and json.loads(refused.stdout)["conflicts"][0]["now"] == 3
    server.slotdb("revert", *commits, commits[0])
    assert db.eval("n") == 0


def test_a_commit_must_be_a_number(server):
    assert server.slotdb("revert", "last", check=False).returncode == 2
    assert server.slotdb("log", "--since", "tuesday", check=False).returncode == 2


def test_the_login_is_no_filter(server, db):
    db.call("user", "add", "ada", {"password": "secret-1", "role": "admin"})
    db.call("auth", "ada", "secret-1")
    db.call("user", "add", "bob", {"password": "secret-2", "role": "write"})
    db.call("set", None, "n", 1)
    db.call("auth", "bob", "secret-2")
    db.call("set", None, "n", 2)

    def users(*command):
        done = server.slotdb("--json", "--user", "ada", *command, env={"SLOTDB_PASSWORD": "secret-1"})
        return [row["user"] for row in json.loads(done.stdout)]

    assert users("history", "n") == users("log", "--label", "set") == ["bob", "ada"]
    assert users("history", "n", "--by", "bob") == users("log", "--by", "bob") == ["bob"]


def test_digits_name_the_key_that_the_collection_takes(server, db):
    db.exec('sorted := SortedMap clone atPut(5, "a"); plain := Map with("5", "b"); nil')
    assert '[5]: (none) -> "a"' in server.slotdb("history", "sorted", "--slot", "5").stdout
    assert '["5"]: (none) -> "b"' in server.slotdb("history", "plain", "--slot", "5").stdout


def test_a_refusal_tells_that_the_newer_commits_stay_reverted(server, db):
    db.exec("a := 0; b := 0")
    older, newer = commit_of(db, "a = 1"), commit_of(db, "b = 1")
    db.exec("a = 2")
    refused = server.slotdb("revert", str(older), str(newer), check=False)
    assert refused.returncode == 1 and f"above {older} stay reverted" in refused.stderr
    assert db.eval("list(a, b)") == [2, 0]
