"""Classes over the wire: the requests, lazy updates as commits, the background pass, and dry runs."""

import base64
import time

import pytest

from harness import PATIENCE_SECONDS, RpcError, ref_id

PERSON = """
Class define("Person",
    slot("name") required
    slot("email") readOnly
    slot("age") initKeyword("years")
    slot("label") virtual(method(name .. "!"))
    index("age")
    uniqueIndex("email")
    greet := method("Hello, " .. name)
)
"""


def item(body=""):
    return f'Class define("Item", slot("n"); {body}); nil'


def force(db, source):
    return db.call("exec", source, None, {"force": True})


def fill(db, count, body=""):
    db.exec(item(body))
    for start in range(0, count, 5000):
        db.eval("for(i, from, to, Item make(n := i)); nil", **{"from": start, "to": min(start + 5000, count) - 1})


def until(db, is_reached):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_reached(stats := db.call("stats")):
        assert time.monotonic() < deadline, stats
    return stats


def settled(db):
    return until(db, lambda stats: stats["migration_pending"] == stats["index_pending"] == 0)


def info(db, name):
    return next(row for row in db.call("classes") if row["name"] == name)


def test_requests_follow_the_instance_protocol(db):
    db.exec(PERSON)
    ada = db.call("new", "Person", {"name": "Ada", "years": 36, "email": "a"})
    assert [db.call("get", ada, "age"), db.call("get", ada, "label")] == [36, "Ada!"]
    assert db.call("send", ada, "greet") == "Hello, Ada"
    shown = db.call("inspect", ada)
    assert (shown["type"], shown["protos"]) == ("Person", [db.call("get", None, "Person")])
    db.call("set", ada, "age", 37)
    assert db.call("query", "Person", {"where": [["age", "==", 37]]}) == {"rows": [ada], "next": None}
    db.call("remove", ada, "age")
    failures = [
        db.fails("get", ada, "age"),
        db.fails("get", ada, "phone"),
        db.fails("set", ada, "phone", 1),
        db.fails("set", ada, "name", None),
        db.fails("new", "Person", {}),
        db.fails("new", "Person", {"name": "Twin", "email": "a"}),
        db.fails("new", ada),
    ]
    assert [failure.code for failure in failures] == (
        ["not_found"] * 2 + ["exception"] + ["constraint"] * 3 + ["exception"]
    )
    db.call("send", ada, "delete")
    assert db.call("get", ada, "name") == "Ada"
    assert db.fails("set", ada, "age", 1).code == "not_found"


def test_classes_describes_slots_and_indexes(db):
    db.exec(PERSON + 'Class define("Pupil", Person) make(name := "P")')
    person = info(db, "Person")
    assert (person["count"], person["version"], person["ref"]) == (1, 1, db.call("get", None, "Person"))
    assert [(slot["keyword"], slot["stored"]) for slot in person["slots"]] == [
        ("name", True), ("email", True), ("years", True), ("label", False)
    ]
    assert [(index["name"], index["unique"]) for index in info(db, "Pupil")["indexes"]] == [
        ("age", False), ("email", True)
    ]


def test_select_gives_the_bound_slots(db):
    db.exec(PERSON)
    ada = db.call("new", "Person", {"name": "Ada", "email": None})
    page = db.call("query", "Person", {"select": ["email", "age", "label"]})
    assert page["rows"] == [{"@ref": ada, "email": None, "label": "Ada!"}]


@pytest.mark.parametrize("options, cause", [
    ({"wehre": []}, "wehre"),
    ({"where": ["age", "==", 1]}, "[slot, operator, value]"),
    ({"where": [["age", "=", 1]]}, "one of =="),
    ({"where": [["agee", "==", 1]]}, "no slot 'agee'"),
    ({"where": [["age", "in", 1]]}, "List"),
    ({"where": [["name", "prefix", 1]]}, "text"),
    ({"order": "agee"}, "no slot 'agee'"),
    ({"select": "name"}, "select"),
    ({"limit": -1}, "limit"),
    ({"descending": 1}, "descending"),
    ({"descending": True}, "needs an `order`"),
    ({"select": ["agee"]}, "no slot 'agee'"),
    ({"after": "iAAAA"}, "after"),
    ({"after": 5}, "after"),
])
def test_a_wrong_option_is_named(shared_db, options, cause):
    shared_db.exec(PERSON)
    failure = shared_db.fails("query", "Person", options)
    assert failure.code == "bad_request" and cause in failure.error["message"]


@pytest.mark.parametrize("order", [{}, {"order": "n"}, {"order": "n", "descending": True}])
def test_paging_survives_writes_and_an_index_that_comes_and_goes(db, order):
    db.exec(item('slot("odd")') + "; 60 repeat(i, Item make(n := i % 7, odd := i isOdd))")
    options = {"where": [["n", ">=", 1]], "limit": 4, "select": ["odd"], **order}
    steady = [row for row in db.call("query", "Item", {**options, "limit": 100})["rows"] if not row["odd"]]
    seen, after = [], None
    for page_number in range(100):
        page = db.call("query", "Item", {**options, "after": after})
        seen += [row for row in page["rows"] if not row["odd"]]
        if (after := page["next"]) is None:
            break
        db.exec(item('slot("odd")' + '; index("n")' * (page_number % 2)))
        db.eval("Item find(odd := true) delete; Item make(n := k % 7, odd := true); nil", k=page_number)
    assert after is None and seen == steady


def test_a_cursor_serves_only_its_class_and_order(db):
    db.exec(item('slot("m")') + '; Class define("Part", Item); 3 repeat(i, Part make(n := i, m := -i))')
    after = db.call("query", "Item", {"order": "n", "limit": 1})["next"]
    assert len(db.call("query", "Item", {"order": "n", "after": after})["rows"]) == 2
    for name, order in [("Item", {"order": "m"}), ("Part", {"order": "n"}), ("Item", {}),
                        ("Item", {"order": "n", "descending": True})]:
        assert "`after`" in db.fails("query", name, {**order, "after": after}).message


def test_a_cursor_of_format_1_goes_on(db):
    db.exec(item() + "; 3 repeat(i, Item make(n := i))")
    first, *rest = db.call("query", "Item")["rows"]
    after = "i" + base64.urlsafe_b64encode(b"\x60" + first.data).decode()
    assert db.call("query", "Item", {"after": after})["rows"] == rest


def test_an_operand_must_fit_the_declared_type(db):
    db.exec('Class define("Typed", slot("n") ofType(Number)); nil')
    failure = db.fails("query", "Typed", {"where": [["n", "==", "5"]]})
    assert failure.code == "bad_request" and "Number" in failure.message and "Sequence" in failure.message


@pytest.mark.parametrize("index", ["", 'index("n")'])
def test_a_watched_range_fails_while_its_slot_has_only_another_kind(db, index):
    db.exec(item(index))
    db.call("watch", ["query", "Item", {"where": [["n", ">", 0]]}])
    db.call("new", "Item", {"n": "text"})
    method, (_, error) = db.notification()
    assert method == "watch_error" and "no instance has one" in error["message"]
    db.call("new", "Item", {"n": -1})
    method, (_, _, page) = db.notification()
    assert method == "update" and page["rows"] == []


def test_a_range_of_the_wrong_kind_raises_however_many_rows_have_nil(make_server):
    db = make_server("--budget-ms", "600000").connect()
    body = 'slot("late"); index("n")'
    fill(db, 12000, body)
    query = 'Item where(n == 5 and late > "3") count'

    def assert_raises(source=query):
        with pytest.raises(RpcError, match="one has a Number"):
            db.eval(source)

    assert db.eval(query) == 0
    assert_raises("Item find(n := 9000) late = 7; " + query)
    assert db.eval(query) == 0
    db.eval("Item find(n := 11000) late = 7")
    assert_raises()
    # An answer that was right for a transaction which was undone is not remembered.
    db.call("txn", [["eval", "Item find(n := 11000) late = nil; " + query]], {"dryRun": True})
    assert_raises()
    assert db.eval("Item find(n := 11000) delete; " + query) == 0
    assert db.eval(query) == 0
    assert_raises("Item make(late := 1); " + query)
    db.exec(item(body + "; migrate(1, method(old, if(n == 10000, late = 7)))"))
    until(db, lambda stats: stats["migration_pending"] == 0)
    assert_raises()


def test_a_slot_that_is_nil_everywhere_is_scanned_once(make_server):
    server = make_server("--budget-ms", "600000", "--cache", "1M")
    db = server.connect()
    fill(db, 30000, 'slot("late"); index("n")')
    db.call("sweep")
    query = "Item where(n == 5 and late > 3) count"
    assert db.eval(query) == 0
    before = db.call("stats")["loads"]
    assert db.eval("Item find(n := 7) n = 8; Item make(n := -1); " + query) == 0
    assert db.eval(query) == 0
    assert db.call("stats")["loads"] - before < 500


def test_a_step_that_a_query_sets_off_reads_nil_as_any_code_does(db):
    db.exec(item('slot("low")') + "; Item make(n := nil)")
    assert db.call("txn", [["exec", item('slot("low"); migrate(1, method(old, low = n < 1))') + "; nil"],
                           ["exec", 'Class define("Box", slot("item")) make(item := Item instances first); nil'],
                           ["exec", "Box where(item low) count"]])[-1] == 1


def test_pages_by_id_over_a_wide_range_equal_the_scan(db):
    fill(db, 9000, 'index("n")')
    db.exec("Item where(n % 1000 == 3) foreach(row, row n = -row n); nil")
    for low in (0, 3000):
        expected = db.eval("Item instances select(n >= low) map(uniqueId)", low=low)
        rows, after = [], None
        for limit in (1, 10, 200, 9000):
            page = db.call("query", "Item", {"where": [["n", ">=", low]], "limit": limit, "after": after})
            rows, after = rows + page["rows"], page["next"]
        assert after is None and [ref_id(row) for row in rows] == expected


def test_a_watched_query_follows_rows_and_definitions(db):
    db.exec(item('index("n")'))
    db.call("watch", ["query", "Item", {"where": [["n", ">", 0]], "select": ["n"]}])

    def watched():
        return [row["n"] for row in db.notification()[1][2]["rows"]]

    first = db.call("new", "Item", {"n": 1})
    assert watched() == [1]
    db.call("set", first, "n", 2)
    assert watched() == [2]
    db.exec(item('index("n"); migrate(1, method(old, n = n * 10))'))
    assert watched() == [20]
    db.call("send", first, "delete")
    assert watched() == []


def test_an_unchanged_definition_commits_nothing(server, db):
    schema = PERSON + """
    Class defineAllocation("global", method(name, Lobby slotRef(name)), method(name, v, Lobby slotSet(name, v)))
    Class define("Pupil", Person,
        slot("marks") initValue(list(1, 2)) validate(block(marks, marks size < 9))
        slot("school") allocation("class") initThunk(block(Map clone))
        slot("bell") allocation("global")
        seen := Map clone
        migrate(1, method(old, nil))
        expose("greet", "call")
    )
    """
    db.exec(schema + 'Pupil make(name := "P"); Pupil seen atPut("a", 1); nil')
    db = server.restart()
    before = db.call("stats")["commit"]
    db.exec(schema)
    assert db.call("stats")["commit"] == before


def test_defining_again_logs_the_same_for_any_number_of_instances(db):
    fill(db, 5000)
    redefine = item('slot("m") initValue(1); index("m")')
    requests = [db.start("stats"), db.start("exec", redefine, None, {"force": True}), db.start("stats")]
    before, _, after = [db.finish(request) for request in requests]
    assert after["migration_pending"] > 2500
    assert after["log_bytes"] - before["log_bytes"] < 3000 + 400 * (5000 - after["migration_pending"])


def left_outdated(make_server, slot):
    """An instance that the background pass will not reach, since it gives up at the one before."""
    server = make_server("--budget-ms", "300")
    db = server.connect()
    fill(db, 2)
    last = db.eval("Item find(n := 1)")
    force(db, item(f"{slot}; migrate(1, method(old, while(n == 0, nil)))"))
    assert settled(db)["migration_failed"] == 2
    return server, db, last


@pytest.mark.parametrize("touch", ["reads", "fails"])
def test_an_update_stays_whatever_becomes_of_the_request(make_server, touch):
    server, db, last = left_outdated(make_server, 'slot("token") initThunk(block(Object clone))')
    if touch == "reads":
        token, = db.call("txn", [["get", last, "token"]], {"readonly": True})
    else:
        db.fails("eval", 'last token; Exception raise("no")', {"last": last})
        until(db, lambda stats: stats["migration_failed"] == 1)
    db = server.restart(kill=True)
    assert db.eval("last classVersion", last=last) == 2
    assert touch == "fails" or db.call("get", last, "token") == token


@pytest.mark.parametrize("source", ["last tags append(1)", "last n = last n + 1"])
def test_a_read_only_request_cannot_write_what_it_has_updated(make_server, source):
    _, db, last = left_outdated(make_server, 'slot("tags") initThunk(block(list))')
    assert db.fails("txn", [["eval", source, {"last": last}]], {"readonly": True}).code == "denied"
    assert db.eval("list(last n, last tags)", last=last) == [1, []]


def test_the_pass_resumes_after_crashes_and_runs_each_step_once(server, db):
    fill(db, 12000)
    db.exec(item('index("n"); migrate(1, method(old, n = old n + 1000000))'))
    for left in (10000, 7000):
        until(db, lambda stats, left=left: stats["migration_pending"] < left)
        db = server.restart(kill=True)
    settled(db)
    assert db.eval("Item instances map(classVersion) unique") == [2]
    assert db.eval("list(Item where(n between(1000000, 1011999)) count, Item instances sum(n - 1000000))") == [
        12000, sum(range(12000))
    ]


def test_an_index_builds_in_the_background_and_is_unique_meanwhile(server, db):
    fill(db, 12000)
    db.exec("Item make(n := 5); nil")
    during = """
    list(Item where(n == 1) explain at("index"), Item where(n > 11990) count, try(Item make(n := 11999)) type)
    """
    assert force(db, item('uniqueIndex("n")') + during) == [None, 9, "Constraint"]
    db = server.restart(kill=True)
    settled(db)
    until(db, lambda _: info(db, "Item")["indexes"][0]["ready"])
    assert db.exec(during) == ["n", 9, "Constraint"]
    assert info(db, "Item")["indexes"][0]["duplicates"] == 1


def test_a_request_waits_for_a_large_migration_of_its_index(server, db):
    fill(db, 6000, 'uniqueIndex("n")')
    other = server.connect()
    db.exec(item('uniqueIndex("n"); migrate(1, method(old, 500 repeat(nil); n = -1 - n))'))
    cancelled = other.start("query", "Item", {"order": "n"})
    was_waiting = other.call("cancel", cancelled)
    assert was_waiting or db.call("stats")["migration_pending"] <= 2000
    made = db.start("new", "Item", {"n": 5999})
    behind = db.start("eval", "list(Item find(n := 5999), Item find(n := -6000) n)")
    assert other.eval("Item instances count") in (6000, 6001)
    assert db.finish(behind) == [db.finish(made), -6000]


def test_a_request_does_not_wait_for_the_migration_of_another_class(make_server):
    server = make_server("--budget-ms", 60000)
    db, other = server.connect(), server.connect()
    define = 'Class define("{}", slot("n"); index("n"); {})'.format
    for name, count in ("Heavy", 6000), ("Light", 3000):
        db.exec(define(name, "") + f"; for(i, 1, {count}, {name} make(n := i)); nil")
    force(db, define("Heavy", "migrate(1, method(old, 1000000 repeat(nil); n = -n))") + "; "
          + define("Light", "migrate(1, method(old, n = -n))"))
    other.start("eval", "Heavy find(n := -1)")
    assert db.eval("Light find(n := -3000) n") == -3000
    assert db.call("stats")["migration_pending"] > 3000


def test_a_write_waits_for_a_large_build_of_its_unique_index(db):
    fill(db, 30000)
    requests = [db.start("exec", item('uniqueIndex("n")'), None, {"force": True}),
                db.start("new", "Item", {"n": -1}), db.start("classes")]
    entered = [db.finish(request) for request in requests][2][0]
    assert entered["count"] == 30001 and db.call("stats")["index_pending"] <= 20000
    assert db.fails("new", "Item", {"n": 29999}).code == "constraint"


@pytest.mark.parametrize("flaw, failed, cause", [
    ('if(n % 10 == 0, Exception raise("odd one"))', 3, "step 1 of Item failed: odd one"),
    ("if(n % 10 == 0, Lobby x := 1)", 3, "may change only its instance"),
    ("if(n == 10, loop(nil))", 20, "ran for more than"),
])
def test_the_pass_skips_failures_until_the_step_is_corrected(make_server, flaw, failed, cause):
    db = make_server("--budget-ms", "300").connect()
    fill(db, 30)
    force(db, item(f'slot("m"); migrate(1, method(old, {flaw}; m = n))'))
    assert settled(db)["migration_failed"] == failed
    assert cause in info(db, "Item")["error"] and "Item @" in info(db, "Item")["error"]
    db.exec(item('slot("m"); migrate(1, method(old, m = -n))'))
    assert settled(db)["migration_failed"] == 0
    assert db.eval("Item where(m == -n) count") == failed + ("loop" in flaw)


def test_a_dry_run_reports_and_stores_nothing(server, db, tmp_path):
    db.exec(item('slot("old")') + '; Class define("Part", Item); stock := Map clone; rate := 2; f := method(1)')
    db.exec('list(1, 2, "three") foreach(k, Item make(n := k)); Part make(n := 4); nil')
    odd = db.eval('Item find(n := "three") uniqueId')
    source = item('slot("m"); dropSlot("old"); migrate(1, method(old, m = n sqrt + n floor; n isOdd))') + """
    Class define("Fresh"); stock := Map clone; rate := 2; f := method(1); added := 1
    """
    before = db.call("stats")["commit"]
    report = db.call("exec", source, "schema.io", {"dryRun": True})
    rows = {row["name"]: row for row in report["classes"]}
    assert report["replaced"] == ["stock"]
    assert {name: (row["change"], row["affected"], row["dropped"], row["failed"]) for name, row in rows.items()} == {
        "Fresh": ("created", 0, [], 0), "Item": ("new version", 3, ["old"], 1), "Part": ("new version", 1, ["old"], 0)
    }
    assert rows["Item"]["failures"][0]["id"] == odd and "step 1 of Item" in rows["Item"]["failures"][0]["error"]

    (tmp_path / "schema.io").write_text(source)
    printed = server.slotdb("exec", "--dry-run", str(tmp_path / "schema.io"), check=False).stdout
    assert all(part in printed for part in ("3 instances", "old", f"@{odd}", "step 1 of Item", "stock"))
    assert db.call("stats")["commit"] == before
    assert db.eval('list(Item classVersion, Lobby hasSlot("added"))') == [1, False]


def test_a_dry_run_reports_a_step_that_writes_elsewhere(db):
    fill(db, 3)
    source = item("migrate(1, method(old, if(n == 1, Lobby x := 1)))")
    row, = db.call("exec", source, None, {"dryRun": True})["classes"]
    assert (row["checked"], row["failed"]) == (3, 1)
