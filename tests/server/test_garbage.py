"""The collector of stored garbage."""
import random

import pytest
from harness import RpcError, ref_id, wait_until

THOUSAND = "things := List clone; 1000 repeat(things append(Object clone do(n := 1))); nil"


@pytest.fixture
def server(make_server):
    return make_server("--gc-grace", 0, "--budget-ms", 60000)


def collect(db):
    return db.call("gc")["freed"]


def exists(db, reference):
    try:
        db.call("send", reference, "hasSlot", ["n"])
    except RpcError as error:
        assert error.code == "not_found"
        return False
    return True


def test_dropped_objects_are_freed_and_counted_as_users_count_them(server, db):
    db.exec('things := List clone; 1000 repeat(o := Object clone; o text := "x" repeated(300); things append(o))')
    db.exec('removeSlot("o"); nil')
    assert collect(db) == 0
    assert db.call("stats")["objects"] == 1001
    db.exec("things = nil")
    assert collect(db) == 1001
    stats = server.restart(kill=True).call("stats")
    assert (stats["objects"], stats["resident"], stats["gc_condemned"]) == (0, 0, 0)


def test_a_cycle_is_freed_and_its_references_are_refused(server, db):
    first = db.eval("a := Object clone; a n := 1; a other := Object clone; a other other := a; a")
    assert collect(db) == 2
    for db in db, None:
        db = db or server.restart(kill=True)
        assert db.fails("get", first, "n").code == "not_found"
        assert db.fails("set", None, "back", [first]).code == "not_found"
    assert ref_id(db.call("new")) > ref_id(first) + 1


def test_every_kind_of_root_keeps_its_objects(server, db):
    db.exec("""
        Number helper := Object clone do(n := 1)
        child := Object clone do(n := 2) clone
        counter := method(n := 2; block(n = n + 1)) call
        Class define("Person", slot("n"); index("n"))
        Person make(n := 4)
        long := Map clone atPut("k" repeated(600), Object clone do(n := 5))
        nil""")
    kept = db.call("txn", [["new", None, {"n": 6}]], {"key": "once"})[0]
    collect(db)
    db = server.restart()
    assert collect(db) == 0
    values = db.eval('list(1 helper n, child n, counter call, Person find(n := 4) n, long at("k" repeated(600)) n)')
    assert values == [1, 2, 3, 4, 5]
    assert db.call("get", kept, "n") == 6


def test_a_weak_link_keeps_nothing(db):
    db.exec("held := Object clone do(n := 1); weak := WeakLink clone setLink(held); nil")
    assert collect(db) == 0
    assert db.eval("weak link n") == 1
    db.exec("held = nil")
    assert collect(db) == 1
    assert db.eval("weak link") is None


def test_the_heap_does_not_bring_freed_objects_back(server, db):
    db.exec("gone := Object clone do(mark := Object clone); nil")
    db.eval("unstored := gone clone; unstored mark := gone mark; nil")
    db.exec("gone = nil")
    assert collect(db) == 2
    assert db.eval('Collector allObjects select(o, getSlot("o") hasLocalSlot("mark")) size') == 0


def test_a_method_suspends_again_after_the_stored_copy_of_its_code_is_freed(server, db):
    db.exec("worker := Object clone do(work := method(n, yield; n + 1)); nil")
    for n in range(3):
        assert db.call("send", "worker", "work", [n]) == n + 1
        assert collect(db) > 0
    server.slotdb("check")


def test_an_unfinished_task_is_a_root(server, db):
    db.exec("gate := Promise clone; Object clone do(work := method(Lobby got := gate await)) spawn(work); nil")
    collect(db)
    db = server.restart(kill=True)
    collect(db)
    db.exec("gate resolve(7)")
    wait_until(lambda: db.eval('Lobby getSlot("got")') == 7)


def test_a_restart_renews_every_grace(server, db):
    loose = db.call("new", None, {"n": 1})
    server.options = ["--gc-grace", "3600"]
    db = server.restart()
    assert collect(db) == 0
    assert exists(db, loose)


def test_the_background_collects_unasked(db):
    db.exec(THOUSAND)
    db.exec("things = nil")
    wait_until(lambda: db.call("stats")["objects"] == 0)


def test_references_that_move_all_through_collections_are_kept(server, db):
    db.exec("""
        ballast := List clone; 30000 repeat(ballast append(Object clone))
        boxes := List clone; 200 repeat(boxes append(list))
        for(i, 0, 999, t := Object clone; t inner := Object clone; t inner n := i; boxes at(i % 200) append(t))
        t = nil
        move := method(from, to, t := boxes at(from) pop; if(t, boxes at(to) append(t)); Lobby junk := list(1); nil)
        nil""")
    collector, chance, moves = server.connect(), random.Random(1), 0
    for _ in range(5):
        runs, request = db.call("stats")["gc_runs"], collector.start("gc")
        while db.call("stats")["gc_runs"] == runs:
            pairs = [[chance.randrange(200), chance.randrange(200)] for _ in range(20)]
            db.call("txn", [["send", None, "move", pair] for pair in pairs])
            moves += 1
        collector.finish(request)
    assert moves > 5
    db = server.restart(kill=True)
    collect(db)
    server.slotdb("check")
    assert sorted(db.eval("boxes flatten map(inner n)")) == list(range(1000))


def test_a_crash_while_deleting_leaves_no_dangling_reference(server, db):
    head = db.eval("o := nil; 30000 repeat(next := Object clone; next n := o; o = next); o")
    db.start("gc")
    wait_until(lambda: db.call("stats")["gc_runs"] > 0 or db.call("stats")["gc_condemned"] > 0)
    server.options = ["--gc-grace", "3600"]
    db = server.restart(kill=True)
    assert not exists(db, head)
    server.slotdb("check")
    wait_until(lambda: db.call("stats")["objects"] == 0)


def test_files_stop_growing_under_churn(make_server):
    server = make_server("--gc-grace", 0, "--retention", "256K", "--sweep-after", "256K")
    db = server.connect()
    sizes = []
    for _ in range(24):
        db.exec(THOUSAND)
        collect(db)
        sizes.append((server.data / "data.mdb").stat().st_size)
    assert sizes[-1] <= sizes[7] * 1.25
