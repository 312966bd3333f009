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
