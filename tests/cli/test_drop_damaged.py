"""A running server drops instances whose records are damaged."""
import json

import pytest
from harness import wait_until
from past import assert_sound, collect, commit_of

SHOP = """
Class define("Customer", slot("code"); slot("note"); slot("tags"); uniqueIndex("code"); indexEach("tags"))
Class define("Vip", Customer)
Class define("Order", slot("customer") references("Customer") onDelete("cascade"))
tags := list("a")
for(i, 1, 600, Vip make(code := i, note := if(i == 300, "marked", i asString repeated(20)), tags := tags))
victim := Vip find(code := 300); nil"""
COUNTS = 'list(Customer instances count, Customer where(code > 0) count, Customer where(tags contains("a")) count)'


def damaged(server):
    report = json.loads(server.slotdb("--json", "check", check=False).stdout)
    return [found["object"] for found in report["problems"] if found.get("object")]


def damage(server, loses_page=False):
    server.stop()
    table = server.data / "data.mdb"
    whole = table.read_bytes()
    mark = b"\xa6marked"
    at = whole.index(mark) // 4096 * 4096 + 16
    table.write_bytes(whole[:at] + bytes(4080) + whole[at + 4080:] if loses_page else whole.replace(mark, mark.title()))
    return server.start().connect()


def drop(ids, more=""):
    return f"Customer dropDamaged(list({', '.join(map(str, ids))}){more}); nil"


@pytest.mark.parametrize("loses_page", [False, True])
def test_the_database_is_sound_again_and_referrers_stay(server, db, tmp_path, loses_page):
    db.exec(SHOP)
    db.exec("Order make(customer := victim); nil")
    db = damage(server, loses_page)
    ids = damaged(server)
    assert len(ids) > 1 if loses_page else len(ids) == 1
    assert db.fails("eval", "Vip make(code := 300)").code == "storage"

    db.eval(drop(ids))
    assert db.eval(COUNTS) == [600 - len(ids)] * 3
    assert db.eval("list(victim isDeleted, Order instances map(customer))") == [True, [None]]
    db.eval("Vip make(code := 300, tags := tags); nil")
    wait_until(lambda: db.call("stats")["index_pending"] == 0)
    assert server.slotdb("check").returncode == 0
    db.call("gc", {"grace": 0})
    server.slotdb("backup", tmp_path / "b")
    assert server.restart().eval(COUNTS) == [601 - len(ids)] * 3


def test_a_drop_that_is_refused_or_undone_leaves_the_damage(server, db):
    db.exec(SHOP)
    db.exec('Class define("Bill", slot("to") references("Customer") required); Bill make(to := victim); nil')
    sound = db.eval("Vip find(code := 1) uniqueId")
    db = damage(server)
    ids = damaged(server)
    other = ", Vip find(code := 1)"
    for source, cause in [(f"try({drop(ids)})", "give dropDamaged a substitute"),
                          (drop(ids, ", Lobby"), "Customer"),
                          (drop([*ids, sound], other), "is not damaged"),
                          (drop([*ids, 1], other), "not the id of an instance"),
                          (f"atomic({drop(ids, other)})", "inside atomic"),
                          (drop(ids, other) + '; Exception raise("undo")', "undo")]:
        assert cause in str(db.fails("eval", source))
        assert db.fails("eval", "victim code").code == "storage"
        assert db.eval("Customer instances count") == 600

    db.eval(drop(ids, other))
    db = server.restart(kill=True)
    assert db.eval(COUNTS + ' append(Bill instances first to code)') == [599, 599, 599, 1]
    assert damaged(server) == []


def test_history_has_all_but_the_lost_record_and_no_revert_brings_the_instance_back(server, db):
    db.exec(SHOP)
    ordered = commit_of(db, "order := Order make(customer := victim)")
    renamed = commit_of(db, "victim code = 7000")
    moved = commit_of(db, "order customer = Vip find(code := 1)")
    other = commit_of(db, 'Vip find(code := 2) note = "wrong"')
    last = commit_of(db, "victim code = 7001")
    db = damage(server)
    dropped = commit_of(db, drop(damaged(server)))

    def read(source, commit):
        return db.call("txn", [["eval", source]], {"asOf": commit})[0]

    assert read("list(victim code, order customer code)", ordered) == [300, 300]
    assert read("list(Customer instances count, Vip find(code := 2) note)", last) == [600, "wrong"]
    assert db.fails("txn", [["eval", "victim code"]], {"asOf": last}).code == "storage"
    assert read("list(Customer instances count, victim isDeleted)", dropped) == [599, True]
    assert [db.fails("revert", commit).code for commit in (dropped, last, renamed, moved)] == [
        "storage", "storage", "conflict", "constraint"]
    db.call("revert", other)
    assert db.eval("list(victim isDeleted, order customer code, Vip find(code := 2) note)") == [True, 1, "2" * 20]

    db.exec("victim = nil")
    collect(db)
    for commit in last, dropped:
        server.slotdb("forget", "--before", commit)
    assert db.call("log", {"changes": True, "class": "Customer"})["rows"]
    assert_sound(server)
