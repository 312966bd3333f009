"""A draft is a dry run that goes on from one `txn` to the next."""
import pytest
from harness import ref, result_of, wait_until

ADD = ["send", "counter", "add", [1]]


@pytest.fixture
def db(make_server):
    db = make_server("--test-clock").connect()
    db.exec("counter := Object clone do(value := 0; add := method(n, value = value + n))")
    return db


def draft(after, name=1, **options):
    return {"dryRun": True, "draft": name, "after": after, **options}


def drafts(db):
    return db.call("stats")["drafts"]


def test_a_draft_goes_on_at_its_own_moment_and_stores_nothing(db):
    assert db.call("txn", [ADD, ["new", None, {"n": 7}]], draft(0)) == [1, ref(0)]
    assert db.eval("counter add(100)") == 100
    assert db.call("txn", [["get", result_of(1), "n"], ADD], draft(2)) == [7, 2]
    assert db.call("txn", [ADD], draft(0, name=2)) == [101]
    assert db.call("txn", [["check", result_of(3), 2], ADD], draft(4, results=[1])) == [None, 3]
    assert (db.eval("counter value"), drafts(db)) == (100, 2)
    assert db.call("txn", [], draft(0)) == []
    assert (db.fails("txn", [ADD], draft(6)).code, drafts(db)) == ("gap", 1)


def test_a_last_op_that_reads_is_left_out_and_may_find_nothing(db):
    assert db.call("txn", [ADD, ["get", "counter", "value"]], draft(0)) == [1, 1]
    assert db.fails("txn", [ADD, ["get", "counter", "missing"]], draft(1)).code == "not_found"
    assert db.call("txn", [ADD], draft(2)) == [3]


@pytest.mark.parametrize("ops, after, code", [
    ([ADD], 2, "gap"),
    ([["send", "counter", "missing"]], 1, "exception"),
    ([["get", "counter", "missing"], ADD], 1, "not_found"),
    ([["eval", "counter add(1); wait(1)"]], 1, "exception"),
    ([7], 1, "bad_request"),
])
def test_any_other_failure_ends_it(db, ops, after, code):
    db.call("txn", [ADD], draft(0))
    assert db.fails("txn", ops, draft(after)).code == code
    assert (db.fails("txn", [ADD], draft(1)).code, drafts(db)) == ("gap", 0)


def test_a_draft_of_the_past(db):
    then = db.call("stats")["commit"]
    db.eval("counter add(5)")
    read = ["send", "counter", "getSlot", ["value"]]
    assert [db.call("txn", [read], draft(after, asOf=then)) for after in (0, 1)] == [[0], [0]]
    assert db.fails("txn", [ADD], draft(2, asOf=then)).code == "denied"


def test_drafts_belong_to_their_connection_and_are_bounded(server):
    db, other = server.connect(), server.connect()
    write = ["set", None, "n", 1]
    for name in range(32):
        other.call("txn", [write], draft(0, name))
    assert db.fails("txn", [write], draft(1)).code == "gap"
    assert db.fails("txn", [write], draft(0)).code == "limit"
    other.start("txn", [["eval", "loop(nil)"]], draft(1))
    other.close()
    wait_until(lambda: drafts(db) == 0)
    db.call("txn", [write], draft(0))
    server.stop()


def test_a_cancelled_draft_is_gone(db):
    db.call("txn", [ADD], draft(0))
    running = db.start("txn", [["eval", "loop(nil)"]], draft(1))
    assert db.fails("txn", [ADD], draft(1)).code == "gap"
    assert db.call("cancel", running)
    wait_until(lambda: drafts(db) == 0)


@pytest.mark.parametrize("options", [{"draft": 1}, {"dryRun": True, "after": 1}, {"dryRun": True, "draft": "a"}])
def test_its_options_go_together(db, options):
    assert db.fails("txn", [ADD], options).code == "bad_request"
