"""What the inspector needs of the server: watches of workflows, tolerant queries, and the changes in the log."""
import re

from msgpack import Timestamp

from harness import ref_id
from past import commit_of


def update(watcher):
    method, (_, _, value) = watcher.notification()
    assert method == "update"
    return value


def until(watcher, condition):
    while not condition(value := update(watcher)):
        pass
    return value


def test_tasks_can_be_watched_and_found_by_text(server, db):
    db.exec('Class define("Order", slot("number"); slot("buyer"); slot("paid")\n'
            '  ship := method(note,\n    paid await\n    Exception raise("No Courier")))\nnil')
    watcher = server.connect()
    assert watcher.call("watch", ["tasks", {"state": "waiting"}])[1] == {"rows": [], "next": None}
    db.exec('for(n, 4711, 4712, Order make(number := n, buyer := "Ada" .. (n % 2), paid := Promise clone)'
            ' spawn(ship(Map with("by", "air" .. n)))); nil')
    first, second = [row["ref"] for row in until(watcher, lambda page: len(page["rows"]) == 2)["rows"]]
    watcher = server.connect()
    _, shown = watcher.call("watch", ["task", first, "show"])
    assert [(frame["code"].split("\n")[0], frame["codeLine"]) for frame in shown["stack"] if "code" in frame] == [
        ("method(note,", 2)]
    db.exec("Order find(number := 4711) paid resolve(true)")
    assert until(watcher, lambda task: task["state"] == "failed")["error"] == "No Courier"
    for text, found in [("4712", [second]), ("ADA1", [first]), ("air47", [first, second]), ("courier", [first]),
                        ("shi", [first, second]), ("nowhere", [])]:
        assert [row["ref"] for row in db.call("tasks", {"text": text})["rows"]] == found
    assert server.slotdb("tasks", "--text", "air4712").stdout.count("ship") == 1
    assert db.fails("task", {"text": ""}, "cancel").code == "bad_request"
    assert db.fails("watch", ["task", first, "cancel"]).code == "bad_request"
    assert db.call("task", {"text": "4712"}, "cancel")["count"] == 1
    db.call("user", "add", "root", {"password": "secret-1", "role": "admin"})
    db.call("auth", "root", "secret-1")
    db.call("user", "add", "eve", {"password": "secret-2", "role": "read"})
    db.call("auth", "eve", "secret-2")
    assert "arguments" not in db.call("watch", ["tasks"])[1]["rows"][0]
    for op in (["tasks", {"text": "4711"}], ["task", first, "show"]):
        assert db.fails("watch", op).code == db.fails("txn", [op]).code == "denied"


def test_queues_and_schedules_can_be_watched(server, db):
    watcher = server.connect()
    assert watcher.call("watch", ["queues"])[1] == {"rows": [], "omitted": False}
    db.exec('mail := Queue clone setMaxAttempts(1); mail put("a"); nil')
    mail, dead = update(watcher)["rows"]
    assert (mail["name"], mail["depth"], mail["deadLetters"], dead["due"]) == ("mail", 1, dead["ref"], None)
    db.exec('mail fail(mail take(30) at("receipt"), "no")')
    assert [row["depth"] for row in update(watcher)["rows"]] == [0, 1]
    watcher = server.connect()
    watcher.call("watch", ["schedules"])
    db.exec('tick := method(nil); schedule("s", "@daily", "UTC", tick); nil')
    assert update(watcher)["rows"][0]["name"] == "s"


def test_one_item_is_discarded_or_put_back_by_its_id(db):
    db.exec('mail := Queue clone setMaxAttempts(1); dead := mail deadLetters\n'
            'for(n, 1, 3, mail put(n); mail release(mail take(30) at("receipt"))); dead take(30); nil')
    assert "leased" in db.fails("send", "dead", "discard", [1]).message
    assert db.call("send", "dead", "putBackItem", [3]) == 3
    assert db.call("send", "dead", "discard", [2]) is True
    assert db.fails("send", "dead", "discard", [2]).code == "conflict"
    assert db.eval('list(mail, dead) map(peek(9) map(at("value")))') == [[3], [1]]


def test_a_tolerant_query_gives_the_rest_of_its_page(server, db):
    db.exec('Class define("Bill", slot("cents"); slot("next")); odd := Bill make(cents := "12")\n'
            'Bill make(cents := 0); Bill make(cents := 5, next := odd); nil')
    db.call("exec", 'Class define("Bill", slot("cents") ofType(Number); slot("next")\n'
                    'slot("half") virtual(method(if(cents == 0, Exception raise("free")); cents / 2)))',
            "forced.io", {"force": True})
    options = {"select": ["half", "cents", {"next": ["cents"]}]}
    db.fails("query", "Bill", options)
    for page in (db.call("query", "Bill", {**options, "tolerant": True}),
                 db.call("watch", ["query", "Bill", {**options, "tolerant": True}])[1]):
        odd, free, sound = page["rows"]
        assert set(odd) == {"@ref", "@errors"} and "cannot be updated" in odd["@errors"]["half"]
        assert (free["cents"], free["@errors"]) == (0, {"half": "free"})
        assert (sound["half"], list(sound["@errors"])) == (2.5, ["next"])
    db.exec("odd cents = 12")
    assert [row.get("half") for row in update(db)["rows"]] == [6, None, 2.5]


def test_a_tolerant_query_goes_past_a_damaged_record(server, db):
    db.exec('Class define("Note", slot("text"))\n'
            'list("first", "victim", list("prey"), "last") foreach(each, Note make(text := each)); each := nil')
    db.call("sweep")
    server.stop()
    table = server.data / "data.mdb"
    table.write_bytes(table.read_bytes().replace(b"victim", b"Victim").replace(b"prey", b"Prey"))
    db = server.start().connect()
    assert db.fails("query", "Note", {"select": ["text"]}).code == "storage"
    rows = db.call("query", "Note", {"select": ["text"], "tolerant": True})["rows"]
    assert [row.get("text") for row in rows] == ["first", None, None, "last"]
    assert ["damaged" in row["@errors"]["text"] for row in rows[1:3]] == [True, True]


def test_a_collection_over_the_copy_limit_comes_as_a_reference(db):
    db.exec('Class define("Box", slot("items"))\n'
            'list(list(1, 2, 3), list(1, list(2, 3)), Map with("a", 1)) foreach(each, Box make(items := each))')
    small, large, by_key = [row["items"] for row in
                            db.call("query", "Box", {"select": ["items"], "copyLimit": 3})["rows"]]
    assert (small, by_key, db.call("send", large, "size")) == ([1, 2, 3], {"a": 1}, 2) and ref_id(large)


def test_a_select_with_the_class_may_name_the_slots_of_subclasses(db):
    db.exec('Class define("Pet", slot("name")); Class define("Bird", Pet, slot("wing"))\n'
            'Pet make(name := "Rex"); Bird make(name := "Pip", wing := 9); nil')
    rows = db.call("query", "Pet", {"select": ["wing", "@class"]})["rows"]
    assert [(row["@class"], row.get("wing", "unbound")) for row in rows] == [("Pet", "unbound"), ("Bird", 9)]
    for select in ["wing"], ["@class", "fin"]:
        assert "Pet has no slot" in db.fails("query", "Pet", {"select": select}).message


def test_a_time_before_history_is_told_when_history_begins(db):
    db.exec("first := 1")
    assert re.search(r"is \d+, at 2[-\d]+ [:\d]+ UTC", db.fails("txn", [["classes"]], {"asOf": Timestamp(9)}).message)


def test_the_log_lists_changes_and_keeps_to_a_class(db):
    db.exec('Class define("Pet", slot("age")); Class define("Dog", Pet, slot("tag"))\n'
            'Class define("Car", slot("age")); rex := Dog make(age := 1); car := Car make(age := 1); nil')
    both = commit_of(db, "rex age = 2; car age = 5")
    commit_of(db, "car age = 6")
    deleted = commit_of(db, "rex delete")

    def changes(row):
        return [(change["op"], change.get("old"), change.get("value")) for change in row["changes"]]

    [row] = db.call("log", {"since": both, "until": both, "changes": True})["rows"]
    assert sorted(changes(row)) == [("set", 1, 2), ("set", 1, 5)]
    rows = db.call("log", {"class": "Pet", "changes": True})["rows"]
    assert [row["commit"] for row in rows[:2]] == [deleted, both] and rows[0]["changes"][-1]["deleted"]
    assert [changes(row) for row in rows[1:]] == [[("set", 1, 2)], [("create", None, None), ("set", None, 1)]]
    assert db.fails("log", {"class": "Cat"}).code == "not_found"
    commit_of(db, "150 repeat(Car make(age := 1))")
    [row] = db.call("log", {"class": "Car", "changes": True, "limit": 1})["rows"]
    assert (len(row["changes"]), row["cut"]) == (200, True)


def test_changes_can_wait_for_a_commit_and_skip_it(server, db):
    last = commit_of(db, "n := 1")
    assert db.call("changes", 0, {"skip": True})["commit"] >= last
    last = db.call("stats")["commit"]
    waiting = db.start("changes", last, {"skip": True, "wait_ms": 60_000})
    server.connect().exec("n = 2")
    assert db.finish(waiting) == {"changes": [], "commit": last + 1}


def test_a_dry_run_has_sources_and_slots_before_and_after(db):
    db.exec('Class define("Bill", slot("cents"); euros := method(cents / 10))')
    report = db.call("exec", 'Class define("Bill", slot("cents") required; euros := method(cents / 100))\n'
                             'Class define("Tip", slot("cents"); pay := method(to, nil))', "b.io", {"dryRun": True})
    assert report["methods"] == [{"of": "Bill", "name": "euros", "change": "changed",
                                  "sourceBefore": "method(cents / 10)", "source": "method(cents / 100)"}]
    bill, tip = report["classes"]
    assert [slots[0]["required"] for slots in (bill["slotsBefore"], bill["slots"])] == [False, True]
    assert (tip["slotsBefore"], tip["members"][0]["parameters"]) == ([], ["to"])
