"""`history` and `log`."""
import random
import time

import msgpack
import pytest
from harness import result_of
from past import collect, commit_of


def changes(db, target, **options):
    """Each change, newest commit first, without the fields that name its commit and object."""
    return [{name: value for name, value in change.items() if name not in ("commit", "object", "protos")}
            for row in db.call("history", target, options)["rows"] for change in row["changes"]]


def values(db, target, **options):
    return [(change.get("old"), change.get("value")) for change in changes(db, target, **options)]


def test_history_tells_who_changed_what_from_which_value(server, db):
    db.exec('Class define("Account", slot("balance"); slot("name"); pay := method(n, balance = balance - n)\n'
            'expose("pay", "write")); ada := Account make(balance := 100); nil')
    db.call("user", "add", "root", {"password": "secret-1", "role": "admin"})
    db.call("auth", "root", "secret-1")
    started = time.time()
    db.call("send", "ada", "pay", [30])
    db.call("sweep")
    db.call("set", "ada", "name", "Ada")
    db = server.restart(kill=True)
    db.call("auth", "root", "secret-1")
    page = db.call("history", "ada")
    assert [(row["user"], row["label"]) for row in page["rows"]] == [
        ("root", "set"), ("root", "send Account.pay"), (None, "exec")]
    assert started - 1 < page["rows"][1]["at"].to_unix() < time.time() + 1
    assert changes(db, "ada") == [
        {"op": "set", "slot": "name", "value": "Ada", "old": None, "added": True},
        {"op": "set", "slot": "balance", "value": 70, "old": 100},
        {"op": "create"}, {"op": "set", "slot": "balance", "value": 100, "old": None, "added": True}]
    assert values(db, "ada", slot="balance") == values(db, ["ada", "balance"]) == [(100, 70), (None, 100)]
    assert values(db, "ada", user="root", label="send") == [(100, 70)]
    everything = repr([db.call("log"), db.call("history", None)])
    assert "secret-1" not in everything and "argon" not in everything


def test_a_txn_of_like_ops_has_their_label(db):
    db.exec('Class define("Pot", slot("n"); up := method(n = n + 1)); a := Pot make(n := 0); b := Pot make(n := 0)')
    check, up = ["check", ["send", "a", "type"], "Pot"], ["send", "a", "up"]
    for label, ops in [("set", [check, ["set", "a", "n", 1]]), ("send Pot.up", [check, up]),
                       ("send up", [check, up, ["send", "b", "up"]]),
                       ("set", [["new"], check, ["set", None, "made", result_of(0)]]),
                       ("txn", [["new"], ["set", None, "made", 1]]), ("txn", [up, check]),
                       ("txn", [up, ["send", "b", "delete"]]), ("txn", [up, ["set", "a", "n", 1]])]:
        db.call("txn", ops)
        assert db.call("log", {"limit": 1})["rows"][0]["label"] == label


def test_pages_follow_each_other_across_sweeps(db):
    db.exec("n := 0; other := 0")
    for number in range(1, 24):
        db.call("set", None, "n", number)
        db.call("set", None, "other", number)
        if number % 5 == 0:
            db.call("sweep")
    seen, after = [], None
    while not seen or after:
        page = db.call("history", "n", {"limit": 4, "after": after})
        seen += [(change["old"], change["value"]) for row in page["rows"] for change in row["changes"]]
        after = page["next"]
    assert seen == [(number - 1, number) for number in range(23, 0, -1)] + [(None, 0)]


def test_long_texts_and_dates_are_shown_by_value(db):
    db.exec('o := Object clone; o v := "a" repeated(400); day := Date clone fromNumber(5); nil')
    db.exec("o v = day")
    db.exec("day fromNumber(9)")
    db.exec("o v = 1")
    collect(db)
    assert values(db, ["o", "v"]) == [
        (msgpack.Timestamp(9), 1), ("a" * 400, msgpack.Timestamp(5)), (None, "a" * 400)]


def test_entries_of_large_collections_have_their_old_values(db):
    db.exec("m := Map clone; l := list; s := SortedMap clone; s atPut(list(1, 2), 0); s atPut(4, 0)\n"
            "for(i, 0, 2000, m atPut(i asString, i); l append(i)); nil")
    db.exec('m atPut("7", 70); m atPut("7", 71); m removeAt("8"); l atPut(9, 90); '
            's atPut(list(1, 2), 1); s atPut(4.0, 2); nil')
    assert changes(db, "m") == [
        {"op": "atPut", "key": "7", "value": 70, "old": 7}, {"op": "atPut", "key": "7", "value": 71, "old": 70},
        {"op": "removeAt", "key": "8", "old": 8}, {"op": "create"}]
    assert values(db, ["m", "8"]) == [(8, None), (None, 8)]
    assert values(db, ["l", "9"]) == [(9, 90), (None, 9)]
    assert values(db, "s", slot=[1, 2]) == [(0, 1), (None, 0)]
    assert values(db, "s", slot=4) == [(0, 2), (None, 0)]
    db.exec("l size repeat(i, l atPut(i, 0)); nil")
    row = db.call("history", "l", {"limit": 1})["rows"][0]
    assert (len(row["changes"]), row["more"]) == (1000, 1001)


def test_a_slot_shows_the_edits_of_the_value_that_it_holds(db):
    db.exec('day := Date clone fromNumber(5); m := Map with("k", "a" asMutable); l := list("x" asMutable); nil')
    db.exec('day fromNumber(9); m at("k") appendSeq("b"); l first appendSeq("y"); nil')
    assert values(db, "day") == [(msgpack.Timestamp(5), msgpack.Timestamp(9)), (None, msgpack.Timestamp(5))]
    assert values(db, ["m", "k"]) == [("a", "ab"), (None, "a")]
    assert values(db, ["l", 0]) == [("x", "xy"), (None, "x")]


def test_an_index_follows_its_item_as_others_come_and_go(db):
    chance = random.Random(1)
    first = commit_of(db, "l := list(0, 1, 2, 3, 4, 5); nil")
    items = [[(first, None, value)] for value in range(6)]  # each item's writes, as (commit, old, value)
    fresh = iter(range(100, 1000))
    for commit in range(first + 1, first + 30):
        edits = []
        for _ in range(chance.randint(1, 4)):
            at, value = chance.randrange(len(items)), next(fresh)
            op = chance.choice(["atPut", "atPut", "atInsert", "removeAt"][:4 if len(items) > 4 else 3])
            edits.append(f"l {op}({at})" if op == "removeAt" else f"l {op}({at}, {value})")
            if op == "atPut":
                items[at].append((commit, items[at][-1][2], value))
            elif op == "atInsert":
                items.insert(at, [(commit, None, value)])
            else:
                del items[at]
        assert commit_of(db, "; ".join(edits) + "; nil") == commit

    def writes(index, **options):
        seen, page = [], {"next": None}
        while not seen or page["next"]:
            page = db.call("history", ["l", index], {"limit": 2, "after": page["next"], **options})
            seen += [(row["commit"], change["old"], change["value"])
                     for row in page["rows"] for change in row["changes"]]
            assert seen
        return sorted(seen, key=lambda write: write[0])

    for index, expected in enumerate(items):
        assert writes(index) == writes(index - len(items)) == expected
        assert writes(index, until=expected[0][0]) == [write for write in expected if write[0] == expected[0][0]]
    db.exec("l reverseInPlace; l atPut(0, 7); nil")
    assert [change["op"] for change in changes(db, ["l", 0])] == ["rewrite", "atPut"]


def test_a_deleted_and_collected_instance_has_its_history(db):
    db.exec('Class define("T", slot("n"); slot("total") allocation("class") initValue(0))')
    row = db.eval("T make(n := 1)")
    db.call("set", row, "total", 4)
    db.call("send", row, "delete")
    collect(db)
    assert [(change["op"], change.get("deleted")) for change in changes(db, row)] == [
        ("free", None), ("setProtos", True), ("create", None), ("set", None)]
    assert values(db, "T", slot="total") == [(0, 4), (None, 0)]


def test_a_path_to_a_method_gives_the_deploys_that_changed_it(db):
    first = commit_of(db, "f := method(1)")
    second = commit_of(db, "f := method(2)")
    assert [row["commit"] for row in db.call("history", "f")["rows"]] == [second, first]


def test_the_log_lists_commits_by_time_and_label(db):
    commits = [commit_of(db, f"a := {number}; b := {number}") for number in range(5)]
    rows = db.call("log", {"label": "exec"})["rows"]
    assert [(row["commit"], row["writes"]) for row in rows] == [(commit, 2) for commit in reversed(commits)]

    def listed(**options):
        return [row["commit"] for row in db.call("log", {"label": "exec", **options})["rows"]]

    assert listed(since=commits[1], until=commits[3]) == commits[3:0:-1]
    assert listed(since=rows[3]["at"], until=rows[1]["at"]) == commits[3:0:-1]
    assert listed(since=msgpack.Timestamp(0)) == commits[::-1]
    assert listed(until=msgpack.Timestamp(0)) == listed(user="nobody") == []
    assert listed(limit=2, after=db.call("log", {"label": "exec", "limit": 2})["next"]) == commits[2:0:-1]


@pytest.mark.parametrize("params, code", [
    (["nothing"], "not_found"), ([["nothing", "x"]], "not_found"), (["n", {"slot": "x"}], "bad_request"),
    (["n", {"limit": 0}], "bad_request"), (["n", {"since": "yesterday"}], "bad_request"), ([5], "bad_request"),
    (["n", {"slots": "x"}], "bad_request"),
])
def test_a_wrong_question_gets_an_error(shared_db, params, code):
    shared_db.exec("n := 1")
    assert shared_db.fails("history", *params).code == code
