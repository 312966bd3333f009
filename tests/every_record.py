"""A database with every kind of record, and the questions that prove that one is whole."""
from pathlib import Path

FIXTURE = Path(__file__).resolve().parent / "fixtures/format-1"
ANSWERS = {
    "values": [None, True, False, 0, -1, 2**63 - 1, 1.0, 0.1, 1e300, float("inf"), "", 'é\n"\\'],
    "long": "long text " * 100,
    'buffer appendSeq("!")': "changing!",
    "numbers sum": 6,
    "list(when asNumber, lasting asNumber)": [1700000000, 90],
    "pattern pattern": "a+b",
    "list(ring next next == ring, weak link == ring, holder first == ring)": [True, True, True],
    "account deposit(5)": 5,
    "list(counter call, counter call)": [1, 2],
    "caller message name": "call",
    "code code": 'a +(b c(1, "two"))',
    'getSlot("append") == List getSlot("append")': True,
    "list(4, 5) second2 double": 10,
    "list(many size, many sum, many at(2000))": [3000, sum(range(3000)), 2000],
    'list(table size, table at("key 777"), table at("k" repeated(600)) size)': [1001, 777, 1000],
    'list(sorted at(-7), sorted at(when), sorted at(list(1, "x")), sorted values size)': ["int", "date", "list", 5],
    'list(Person where(age == 7) count, Person find(name := "p3") greet)': [4, "Hello, p3"],
    'try(Person make(name := "p3")) type': "Constraint",
    "try(grace last) isNil": False,
    "Lobby ready = true": True,
    "grace last": "Hopper",
    "task state": "waiting",
    "approval resolve(2); task await": 42,
    'list(mail take(30) at("value"), mail take(30) at("value"))': ["first", "second"],
    "while(many size > 0, many removeFirst); table keys foreach(k, table removeAt(k)); many size + table size": 0,
}


def fill(db):
    # The file leaves a migration that fails, which only `force` lets through.
    db.call("exec", (FIXTURE / "contents.io").read_text(), "contents.io", {"force": True})
    while db.eval("task state") != "waiting":
        pass
    db.call("txn", [["new", None, {"kept": b"\x00\xff"}]], {"key": "once"})


def assert_whole(db):
    answers = {source: db.eval(source) for source in ANSWERS}
    wrong = {source: answer for source, answer in answers.items() if answer != ANSWERS[source]}
    assert not wrong, wrong
    assert repr(answers["values"]) == repr(ANSWERS["values"])
    assert db.fails("txn", [["new"]], {"key": "once"}).code == "bad_request"
    kept = db.call("txn", [["new", None, {"kept": b"\x00\xff"}]], {"key": "once"})[0]
    assert db.call("get", kept, "kept") == b"\x00\xff"
