"""`revert` on objects and collections."""
import random

import pytest
from harness import ref_id
from past import assert_sound, collect, commit_of


def places(rows):
    return sorted(str(row.get("slot", row.get("key"))) for row in rows)


def test_a_revert_restores_slots_and_keeps_later_changes_to_others(server, db):
    db.exec('ada := Object clone do(a := 1; b := 2.0; gone := "x" repeated(500); born := Date clone fromNumber(5))')
    bad = commit_of(db, 'ada a = 0; ada b = 2; ada removeSlot("gone"); ada extra := 1; ada born addInPlace := nil')
    db.exec("ada later := 7")
    report = db.call("revert", bad)
    assert places(report["changes"]) == ["a", "addInPlace", "b", "extra", "gone"]
    assert report["commit"] == db.call("log", {"limit": 1})["rows"][0]["commit"]
    assert db.call("log", {"limit": 1})["rows"][0]["label"] == f"revert {bad}"
    slots = server.restart(kill=True).call("inspect", "ada")["slots"]
    assert (slots["a"], repr(slots["b"]), slots["gone"], slots["later"]) == (1, "2.0", "x" * 500, 7)
    assert "extra" not in slots


def test_a_later_change_to_the_same_slot_is_a_listed_conflict(db):
    db.exec("a := 1; b := 1; c := 1")
    bad = commit_of(db, "a = 0; b = 0; c = 0")
    db.exec("a = 5; c = 6")
    error = db.fails("revert", bad)
    assert error.code == "conflict" and "2 conflicts" in error.message
    assert [(row["slot"], row["value"], row["now"]) for row in error.error["conflicts"]] == [("a", 0, 5), ("c", 0, 6)]
    assert db.eval("list(a, b, c)") == [5, 0, 6]
    report = db.call("revert", bad, {"skipConflicts": True})
    assert (places(report["changes"]), places(report["conflicts"])) == (["b"], ["a", "c"])
    assert db.eval("list(a, b, c)") == [5, 1, 6]


def test_a_dry_run_shows_the_changes_and_makes_none(db):
    db.exec("things := list(Object clone do(n := 4))")
    bad = commit_of(db, "things = nil")
    collect(db)
    before = db.call("stats")
    report = db.call("revert", bad, {"dryRun": True})
    assert report["commit"] is None
    assert [(row["op"], row["slot"], row["old"]) for row in report["changes"]] == [("set", "things", None)]
    assert db.fails("get", report["changes"][0]["value"], 0).code == "not_found"
    assert (db.eval("things"), db.call("stats")["objects"]) == (None, before["objects"])
    db.call("revert", bad)
    assert db.eval("things first n") == 4


def test_a_revert_can_be_reverted_but_not_repeated(db):
    db.exec('n := 1; items := list(1, 2, 3); m := Map with("k", 1)')
    bad = commit_of(db, 'n = 2; items removeAt(1); m removeAt("k")')
    undo = db.call("revert", bad)["commit"]
    db.exec("items append(4)")
    assert places(db.fails("revert", bad).error["conflicts"]) == ["1", "k", "n"]
    db.call("revert", undo)
    assert db.eval("list(n, items, m)") == [2, [1, 3, 4], {}]


@pytest.mark.parametrize("kill", [False, True])
def test_collected_objects_come_back_with_their_identity_and_last_state(server, db, kill):
    db.exec('shop := Object clone; shop rows := list; 3000 repeat(i, shop rows append(Object clone do(text := "y" '
            "repeated(300)))); shop rows foreach(row, row shop := Lobby shop); removeSlot(\"row\"); nil")
    shop, row = db.call("get", None, "shop"), db.call("get", ["shop", "rows"], 2999)
    count = db.call("stats")["objects"]
    bad = commit_of(db, "shop = nil")
    db.call("set", row, "touched", True)
    collect(db)
    assert db.fails("get", row, "text").code == "not_found"
    db = server.restart(kill=kill)
    db.call("revert", bad)
    for _ in range(2):
        assert (db.call("get", None, "shop"), db.call("get", ["shop", "rows"], 2999)) == (shop, row)
        assert (db.call("get", row, "touched"), db.call("get", row, "shop")) == (True, shop)
        assert db.call("stats")["objects"] == count
        db = server.restart(kill=True)
        collect(db)
    assert_sound(server)


def test_a_revert_does_not_drop_a_new_object_that_holds_later_work(db):
    made = commit_of(db, "orders := list; tidy := list(1)")
    db.exec("orders append(1)")
    error = db.fails("revert", made)
    assert [row["object"] for row in error.error["conflicts"]] == db.call(
        "txn", [["get", None, "orders"]], {"refs": True})
    db.call("revert", made, {"skipConflicts": True})
    assert db.eval('list(orders, Lobby hasLocalSlot("tidy"))') == [[1], False]


@pytest.mark.parametrize("later, expected", [
    ("", [1, 2, 3, 4, 5]),
    ("items prepend(0); items append(6)", [0, 1, 2, 3, 4, 5, 6]),
    ("items removeFirst", [2, 3, 4, 5]),
    ("items atPut(0, 9)", [9, 2, 3, 4, 5]),
])
def test_edits_of_a_list_are_undone_where_later_edits_have_moved_them(db, later, expected):
    db.exec("items := list(1, 2, 3, 4, 5)")
    bad = commit_of(db, "items removeAt(1); items atPut(1, 30); items atInsert(3, 45)")
    db.exec(later + "; nil")
    db.call("revert", bad)
    assert db.eval("items") == expected


@pytest.mark.parametrize("later", ["items atPut(1, 7)", "items removeAt(1)", "items sortInPlace", "items empty"])
def test_a_later_edit_of_the_same_item_is_a_conflict(db, later):
    db.exec("items := list(1, 2, 3)")
    bad = commit_of(db, "items atPut(1, 20)")
    db.exec(later + "; nil")
    assert db.fails("revert", bad).code == "conflict"


@pytest.mark.parametrize("collects", [False, True])
@pytest.mark.parametrize("mistake, later", [
    ("big empty", ""), ("big empty", 'big atPut("new", 1)'), ('big atPut("1", 0); big empty', ""),
    ("long empty", ""), ("long empty", "long append(-1)"), ("long selectInPlace(n, n % 7 == 0)", ""),
    ("long reverseInPlace", ""), ("long append(7); long sortInPlace; long removeFirst", ""),
])
def test_whole_collections_come_back(server, db, mistake, later, collects):
    db.exec("big := Map clone; long := list; for(i, 1, 3000, big atPut(i asString, i); long append(i)); nil")
    big, long = db.eval("list(big, long)")
    bad = commit_of(db, mistake)
    db.exec(later + "; nil")
    watch, _ = db.call("watch", ["eval", 'list(big at("5"), big size, long at(5))'])
    if collects:
        collect(db)
    undo = db.call("revert", bad)["commit"]
    expected = [{**big, "new": 1} if "new" in later else big, long + [-1] if "-1" in later else long]
    method, (watch_id, _, value) = db.notification()
    assert (method, watch_id, value) == ("update", watch, [5, len(expected[0]), 6])
    db = server.restart(kill=True)
    assert db.eval("list(big, long)") == expected
    db.call("revert", db.call("revert", undo)["commit"])
    collect(db)
    assert db.eval("list(big, long)") == expected
    assert_sound(server)


def test_protos_dates_texts_and_odd_keys_are_restored(db):
    db.exec('A := Object clone; B := Object clone; x := A clone; day := Date clone fromNumber(5)\n'
            'text := "abc" asMutable; sorted := SortedMap clone; sorted atPut(list(1, "a"), 1); sorted atPut(4, 2)\n'
            'sorted atPut(nil, 3); sorted atPut("k" repeated(900), 4); sorted atPut(day, 5); nil')
    state = 'list(x proto type, day asNumber, text, sorted values)'
    before = db.eval(state)
    bad = commit_of(db, 'x setProto(B); sorted atPut(day, 0); day setYear(2001); text appendSeq("d")\n'
                        'sorted removeAt(list(1, "a")); sorted atPut(4.0, 0); sorted atPut(4, 9); '
                        'sorted atPut(nil, 0)\n'
                        'sorted atPut("k" repeated(900), 0)')
    collect(db)
    db.call("revert", bad)
    assert db.eval(state) == before


def test_tasks_promises_and_queues_are_left_as_they_are(db):
    db.exec("n := 0; jobs := Queue clone; p := Promise clone; "
            "w := Object clone do(go := method(p await; Lobby done := 1))")
    bad = commit_of(db, 'n = 1; jobs put("a"); p resolve(1); t := w @@go')
    db.eval("wait(0.01)")
    report = db.call("revert", bad)
    assert places(report["changes"]) == ["n", "t"]
    assert len(report["kept"]) == 3
    assert db.eval('list(n, jobs take(1) at("value"), p state, done)') == [0, "a", "resolved", 1]


def test_what_cannot_be_reverted_says_why(db):
    db.exec("a := Object clone; b := Object clone; junk := list(1)")
    db.exec("junk = nil")
    assert "become" in db.fails("revert", commit_of(db, "a become(b)")).message
    collect(db)
    last = db.call("log", {"label": "gc", "limit": 1})["rows"][0]["commit"]
    assert "changed nothing that a revert undoes" in db.fails("revert", last).message
    assert db.fails("revert", last + 1000).code == db.fails("revert", 0).code == "gap"
    assert db.fails("revert", last, {"force": True}).code == "bad_request"


def test_a_revert_follows_the_edits_that_are_made_while_it_is_planned(server, db):
    db.exec("items := list; for(i, 1, 20000, items append(i)); nil")
    bad = commit_of(db, "for(i, 10, 19999, items atPut(i, 0))")
    with server.connect() as other:
        revert = db.start("revert", bad)
        for number in range(1, 201):
            other.eval("items prepend(n); nil", n=-number)
        db.finish(revert)
    assert db.eval("items") == list(range(-200, 0)) + list(range(1, 20001))


@pytest.mark.lengthy
def test_reverting_each_commit_in_turn_leads_back_through_every_state(server, db):
    rng = random.Random(5)
    db.exec("l := list; m := Map clone; o := Object clone; for(i, 1, 600, l append(i)); nil")
    state = ('show := block(v, if(v hasSlot("n"), list(v uniqueId, v n), v))\n'
             'list(l map(v, show call(v)), m keys, m values map(v, show call(v)), o slotNames sort)')

    def edit():
        value = rng.choice([str(rng.randrange(5)), "Object clone do(n := 1)", '"t" repeated(400)', "list(1)"])
        at, key = f"{rng.randrange(1000)} % l size", f'"k{rng.randrange(6)}"'
        return rng.choice([f"l atInsert({at}, {value})", f"l atPut({at}, {value})", f"l removeAt({at})",
                           "l removeFirst",
                           f"l append({value})", f"m atPut({key}, {value})", f"m removeAt({key})", "l reverseInPlace",
                           f"o setSlot({key}, {value})", f"o removeSlot({key})", "m empty"])

    past = []
    for step in range(40):
        before = db.eval(state)
        edits = "; ".join(edit() for _ in range(rng.randint(1, 6)))
        past.append((commit_of(db, f"o step := {step}; {edits}"), before))
        if step % 15 == 14:
            collect(db)
    for commit, before in reversed(past):
        db.call("revert", commit)
        assert db.eval(state) == before
    assert_sound(server)


def test_a_revival_past_the_memory_budget_is_refused_with_advice(make_server):
    db = make_server("--budget-memory", "4M").connect()
    db.exec("all := list")
    for _ in range(6):
        db.eval('1000 repeat(all append("z" repeated(1000) .. all size)); nil')
    every = ref_id(db.call("txn", [["get", None, "all"]], {"refs": True})[0])
    bad = commit_of(db, "all = nil")
    collect(db)
    error = db.fails("revert", bad)
    assert error.code == "limit" and "restore --until" in error.message
    assert db.eval("Collector objectWithUniqueId(id)", id=every) is None


def test_a_changed_object_that_has_been_freed_since_is_listed(db):
    db.exec('n := 1; m := Map with("a", 1, "b", 2); l := list(1); o := Object clone do(x := 1)')
    gone = db.call("get", None, "o")
    bad = commit_of(db, 'n = 0; m removeAt("a"); m removeAt("b"); l pop; o x = 0')
    db.exec("m = Map clone; l = list; o = nil")
    collect(db)
    report = db.call("revert", bad)
    assert places(report["changes"]) == ["n"]
    assert ["freed since" in row["reason"] for row in report["kept"]] == [True] * 3
    assert gone in [row["object"] for row in report["kept"]]
