"""Watches, the change feed, and keys."""
import pytest
from harness import ref, result_of
from msgpack import Timestamp


def updates(client):
    """The notifications that the commits so far have caused: a watch of our own goes stale last."""
    client.exec("barrier := 0")
    barrier, _ = client.call("watch", ["get", None, "barrier"])
    client.exec("barrier := 1")
    seen = []
    while (notification := client.notification())[1][0] != barrier:
        seen.append((notification[0], notification[1][0], notification[1][-1]))
    client.call("unwatch", barrier)
    return seen


@pytest.fixture
def watcher(shared_server):
    with shared_server.connect() as client:
        yield client


def test_a_watch_gives_the_value_then_each_change_with_its_commit(shared_db, watcher):
    shared_db.exec("n := 1")
    watch, value = watcher.call("watch", ["get", None, "n"])
    assert value == 1
    shared_db.exec("n = 2")
    assert watcher.notification() == ("update", [watch, shared_db.call("stats")["commit"], 2])
    shared_db.exec("n = 2")
    shared_db.fails("exec", "n = 3; nothing")
    assert updates(watcher) == []
    assert watcher.call("unwatch", watch) is None
    shared_db.exec("n = 4")
    assert updates(watcher) == [] and watcher.fails("unwatch", watch).code == "not_found"


WORLD = """
Base := Object clone do(colour := "red"; describe := method(colour .. " " .. parts size))
Other := Object clone do(colour := "green")
thing := Base clone do(parts := list(1); note := "a" asMutable; made := Date clone fromNumber(0))
table := Map clone
for(i, 1, 2000, table atPut(i asString, i))
pick := "1"
"""


@pytest.mark.parametrize("op, change, expected", [
    (["get", "thing", "colour"], 'Base colour = "blue"', "blue"),
    (["get", "thing", "colour"], 'thing colour := "own"', "own"),
    (["get", "thing", "colour"], "thing setProto(Other)", "green"),
    (["get", "thing", "colour"], "thing = Other clone", "green"),
    (["get", "thing", "colour"], "thing become(Other)", "green"),
    (["get", "thing", "parts"], "thing parts append(2)", [1, 2]),
    (["get", "thing", "note"], 'thing note appendSeq("b")', "ab"),
    (["get", "thing", "made"], "thing made setSecond(5)", Timestamp(5)),
    (["send", "thing", "describe"], "thing parts append(2)", "red 2"),
    (["send", "thing", "describe"], 'Base describe := method("new")', "new"),
    (["send", "thing", "describe"], 'Base getSlot("describe") setMessage(message(7))', 7),
    (["send", "thing", "describe"], 'Base getSlot("describe") message setName("note")', "a 1"),
    (["get", "table", "1500"], 'table atPut("1500", 0)', 0),
    (["eval", 'table at("new")'], 'table atPut("new", 1)', 1),
    (["send", "table", "size"], 'table removeAt("7")', 1999),
    (["eval", "table values sum"], 'table atPut("900", 901)', 2001001),
    (["eval", "table at(pick)"], 'pick = "2"', 2),
    (["eval", "thing slotNames size"], "thing more := 1", 4),
], ids=lambda value: str(value)[:40])
def test_a_watch_hears_of_whatever_it_read(shared_db, watcher, op, change, expected):
    shared_db.exec(WORLD)
    for _ in range(2):
        shared_db.call(*op)
    watch, _ = watcher.call("watch", op)
    shared_db.exec(change + "; nil")
    assert updates(watcher) == [("update", watch, expected)]


@pytest.mark.parametrize("index", ['index("age")', "nil"])
def test_a_watched_query_hears_of_rows_that_come_change_and_go(db, index):
    db.exec(f'''Class define("Person", slot("name"); slot("age"); {index})
        for(i, 1, 1000, Person make(name := "child", age := i % 18))''')
    watch, _ = db.call("watch", ["query", "Person", {"where": [["age", ">=", 30]], "select": ["name"]}])
    for change, names in [
        ('ada := Person make(name := "Ada", age := 36)', ["Ada"]), ('bo := Person make(name := "Bo", age := 29)', None),
        ("bo age = 40", ["Ada", "Bo"]), ('ada name = "Augusta"', ["Augusta", "Bo"]), ("bo delete", ["Augusta"]),
        ('Class define("Elder", Person); Elder make(name := "Cy", age := 90)', ["Augusta", "Cy"]),
    ]:
        db.exec(change)
        seen = [(which, [row["name"] for row in page["rows"]]) for _, which, page in updates(db)]
        assert seen == ([(watch, names)] if names else []), change


def test_a_watch_hears_of_a_new_operator(db):
    db.exec("n := 5; double := method(n * 2); double")
    watch, _ = db.call("watch", ["send", None, "double"])
    db.exec('Number setSlot("*", method(other, "times"))')
    assert updates(db) == [("update", watch, "times")]


def test_a_commit_runs_only_the_watches_that_read_what_it_wrote(db):
    db.exec("cells := list; 500 repeat(cells append(Object clone do(n := 0; other := 0)))")
    watches = [db.finish(each)[0] for each in [db.start("watch", ["get", ["cells", i], "n"]) for i in range(500)]]
    runs = db.call("stats")["watch_runs"]
    db.exec("cells foreach(other = 1); unrelated := 1; cells at(7) n = 1")
    assert db.notification()[1][::2] == [watches[7], 1]
    assert db.call("stats")["watch_runs"] == runs + 1


def test_watches_end_with_their_connection(server, db):
    with server.connect() as leaver:
        leaver.call("watch", ["eval", "Lobby slotNames"])
        assert db.call("stats")["watches"] == 1
    while db.call("stats")["watches"] > 0:
        db.exec("n := 1")


def test_a_watch_that_fails_says_so_and_goes_on(shared_db, watcher):
    shared_db.exec("box := Object clone do(content := 1)")
    watch, _ = watcher.call("watch", ["get", "box", "content"])
    shared_db.call("remove", "box", "content")
    [(method, which, error)] = updates(watcher)
    assert (method, which, error["code"]) == ("watch_error", watch, "not_found")
    shared_db.call("set", "box", "content", 1)
    assert updates(watcher) == [("update", watch, 1)]


@pytest.mark.parametrize("op", [["set", None, "x", 1], ["eval", "Lobby x := 1"], ["eval", "Object clone"]], ids=repr)
def test_a_watch_may_only_read(watcher, op):
    assert watcher.fails("watch", op).code == "denied"


def test_a_slow_client_gets_the_latest_value_and_not_all_between(server, db):
    db.exec('n := 0; padding := "x" repeated(400000)')
    slow = server.connect()
    slow.call("watch", ["eval", "list(n, padding)"])
    for n in range(1, 201):
        db.call("set", None, "n", n)
    seen = []
    while seen[-1:] != [200]:
        seen.append(slow.notification()[1][2][0])
    assert len(seen) < 100 and seen == sorted(seen)


def rows(feed):
    return [{name: value for name, value in change.items() if name != "commit"} for change in feed["changes"]]


def test_the_feed_has_object_slot_and_value_and_is_the_same_after_a_restart(server, db):
    start = db.call("stats")["commit"]
    long, numbers, table = "long" * 100, list(range(3000)), {f"{i}" * 70: i for i in range(1000, 1200)}
    thing = db.call("new", None, {"text": long})
    db.call("set", None, "thing", thing)
    db.call("set", thing, "at", Timestamp(5, 6))
    db.call("remove", thing, "text")
    made = []
    for name, value in [("numbers", numbers), ("table", table), ("sorted", {2.5: "x"})]:
        made.append(db.call("txn", [["set", thing, name, value], ["get", thing, name]], {"refs": True})[1])
    db.call("set", made[0], 1, "one")
    db.call("set", made[1], "k", None)
    db.call("remove", made[2], 2.5)
    feed = db.call("changes", start)
    object_, list_, map_, sorted_ = db.eval("list(Object, List, Map, SortedMap)")
    assert rows(feed) == [
        {"object": thing, "op": "create", "protos": [object_]},
        {"object": thing, "op": "set", "slot": "text", "value": long},
        {"object": ref(1), "op": "set", "slot": "thing", "value": thing},
        {"object": thing, "op": "set", "slot": "at", "value": Timestamp(5, 6)},
        {"object": thing, "op": "remove", "slot": "text"},
        {"object": made[0], "op": "create", "protos": [list_], "value": numbers},
        {"object": thing, "op": "set", "slot": "numbers", "value": made[0]},
        {"object": made[1], "op": "create", "protos": [map_], "value": table},
        {"object": thing, "op": "set", "slot": "table", "value": made[1]},
        {"object": made[2], "op": "create", "protos": [sorted_], "value": {2.5: "x"}},
        {"object": thing, "op": "set", "slot": "sorted", "value": made[2]},
        {"object": made[0], "op": "atPut", "key": 1, "value": "one"},
        {"object": made[1], "op": "atPut", "key": "k", "value": None},
        {"object": made[2], "op": "removeAt", "key": 2.5},
    ]
    assert feed["commit"] == feed["changes"][-1]["commit"] == start + 10
    assert server.restart(kill=True).call("changes", start) == feed
    assert server.restart().call("changes", start) == feed


def test_the_feed_is_paged_by_whole_commits(shared_db):
    after = shared_db.call("stats")["commit"]
    for i in range(5):
        shared_db.start("txn", [["set", None, "left", i], ["set", None, "right", i]])
    pages = []
    while (page := shared_db.call("changes", after, {"limit": 3}))["changes"]:
        pages.append([change["value"] for change in page["changes"]])
        after = page["commit"]
    assert pages == [[0, 0, 1, 1], [2, 2, 3, 3], [4, 4]] and page["commit"] == after


def test_the_feed_waits_for_a_change_and_holds_up_nothing(shared_db):
    after = shared_db.call("stats")["commit"]
    assert shared_db.call("changes", after, {"wait_ms": 20}) == {"commit": after, "changes": []}
    waiting = shared_db.start("changes", after, {"wait_ms": 600_000})
    shared_db.call("txn", [], {"key": "a key is no change"})
    shared_db.call("set", None, "awaited", 1)
    assert rows(shared_db.finish(waiting)) == [{"object": ref(1), "op": "set", "slot": "awaited", "value": 1}]


def test_a_commit_beyond_the_retention_is_a_gap(make_server):
    db = make_server("--retention", "0", "--history-size", "0").connect()
    assert db.fails("changes", 5).code == "gap"
    for i in range(200):
        db.call("set", None, "big", bytes([i]) * 1_000_000)
        db.call("sweep")
        if oldest := db.call("stats")["oldest_commit"]:
            break
    assert db.fails("changes", oldest - 1).code == "gap"


def test_a_feed_too_big_for_one_reply_comes_in_several(make_server):
    db = make_server("--max-reply", "4K").connect()
    for size in (3000, 3000, 5000, 1):
        db.call("set", None, "text", "x" * size)
    assert [db.call("changes", after)["commit"] for after in (0, 1, 3)] == [1, 2, 4]
    assert "commit 3" in db.fails("changes", 2).message


BUMP = [["eval", "Lobby n = n + 1"], ["new", None, {"a": 1, "b": result_of(0)}]]


def test_a_key_takes_effect_once_across_restarts(server, db):
    db.exec("n := 0")
    first = db.call("txn", BUMP, {"key": "k"})
    reordered = [BUMP[0], ["new", None, {"b": result_of(0), "a": 1}]]
    assert db.call("txn", reordered, {"key": "k"}) == first
    assert server.restart(kill=True).call("txn", BUMP, {"key": "k"}) == first
    db = server.restart()
    assert (db.call("txn", BUMP, {"key": "k"}), db.eval("n")) == (first, 1)
    assert db.fails("txn", BUMP[:1], {"key": "k"}).code == "bad_request"
    assert db.call("txn", BUMP, {"key": "other"})[0] == 2


def test_a_key_is_used_once_when_its_copies_are_pipelined(shared_db):
    shared_db.exec("n := 0")
    copies = [shared_db.start("txn", BUMP[:1], {"key": "pipelined"}) for _ in range(5)]
    assert [shared_db.finish(copy) for copy in copies] == [[1]] * 5


def test_an_error_leaves_the_key_unused(shared_db):
    ops = [["send", None, "later"]]
    assert shared_db.fails("txn", ops, {"key": "retry"}).code == "exception"
    shared_db.exec("later := method(5)")
    assert shared_db.call("txn", ops, {"key": "retry"}) == [5]
    assert shared_db.fails("txn", ops, {"key": "k" * 257}).code == "limit"


def test_an_expired_key_is_removed(make_server):
    db = make_server("--key-retention", 0).connect()
    db.exec("n := 0")
    db.call("txn", BUMP[:1], {"key": "k"})
    while db.call("changes", 2, {"wait_ms": 100})["commit"] == 2:
        pass
    assert db.call("txn", BUMP[:1], {"key": "k"}) == [2]
