"""`spawnEach`: each row that matched at the start gets the body once, whatever happens meanwhile."""
import random

import pytest
from harness import RpcError, ref_id, slotdb, wait_until

ROWS = 21_000  # more than a call chooses by itself
PATIENT = ("--budget-ms", 60_000)
CLASS = 'Class define("T", slot("n"); slot("owner") initValue(nil); slot("hits") initValue(0); %s)'
HIT = "spawnEach(r, r hits = r hits + 1)"
FORGETFUL = 'Scheduler hasLocalSlot("choosing") not and Scheduler hasLocalSlot("followed") not'


@pytest.fixture
def server(make_server):
    return make_server(*PATIENT)


def fill(db, count=ROWS, more=""):
    db.exec(CLASS % more + f"; rows := list; for(i, 0, {count} - 1, rows append(T make(n := i))); nil")


def hit(db):
    """The places in `rows` of the rows that got the body, which none did twice."""
    assert db.eval("T where(hits > 1) count") == 0
    assert db.eval(FORGETFUL)
    return db.eval("found := list; rows foreach(i, r, if(r isDeleted not and r hits > 0, found append(i))); found")


def ended(db):
    wait_until(lambda: db.eval("t state") not in ("ready", "waiting"))
    return db.eval("t state")


@pytest.mark.parametrize("index", ["", 'index("n")'])
@pytest.mark.parametrize("query, expected", [
    ("where(n >= 500)", range(500, ROWS)),
    ("where(n % 7 == 0)", range(0, ROWS, 7)),
    ("where(n >= 500) limit(20200)", range(500, 20700)),
    ("orderBy(n) descending limit(20300)", range(700, ROWS)),
    ("orderBy(-n) limit(40)", range(ROWS - 40, ROWS)),
])
def test_rows_are_those_that_matched_at_the_call(db, index, query, expected):
    fill(db, more=index)
    chance = random.Random(1)
    deleted = set(chance.sample(range(ROWS), 40)) | {ROWS - 3}
    alive = sorted(set(range(ROWS)) - deleted)

    def meddle():
        places = chance.sample(alive, 20) + chance.sample(alive[:400] + alive[-400:], 20)
        return "".join(f"rows at({at}) n = {chance.randrange(-99, 2 * ROWS)};" for at in places) + "T make(n := 700);"

    deletes = "".join(f"rows at({at}) delete;" for at in deleted)
    sent = [db.start("exec", f"t := T {query} spawnEach(r, r hits = r hits + 1; r n = -r n); {meddle()} {deletes}")]
    sent += [db.start("exec", meddle()) for _ in range(10)]
    for request in sent:
        db.finish(request)
    while db.eval("t state") == "ready":
        db.exec(meddle())
    assert db.eval("t await") == len(expected)
    assert db.eval("t progress") == {"done": len(expected), "total": len(expected)}
    assert hit(db) == sorted(set(expected) - deleted)
    assert db.eval("T instances sum(hits)") == len(set(expected) - deleted)


@pytest.mark.parametrize("condition, change", [
    ("owner isVip", "vip isVip = false; plain isVip = true"),
    ("owner tags contains(1)", "vip tags empty; plain tags append(1)"),
    ("n % modulus == 999", "modulus = 2"),
    ("n % 1000 == 999 and Date now < soon + Duration clone setSeconds(n - n)", "soon fromNumber(0)"),
    ("Tag where(name == owner) count > 0", "Tag instances foreach(delete); Tag make(name := plain)"),
    ("isLast", (CLASS % "isLast := method(true)")),
    ("n % 1000 == 999", CLASS % "isLast := method(true); migrate(1, method(old, n = n + 1))"),
    ("n % 1000 == 999", 'Class define("Other", slot("n"); slot("hits")); rows last changeClass(Other)'),
])
def test_a_condition_sees_all_that_it_reads_as_it_was(db, condition, change):
    fill(db, more="isLast := method(n % 1000 == 999)")
    db.exec("""vip := Object clone do(isVip := true; tags := list(1))
        plain := Object clone do(isVip := false; tags := list)
        rows foreach(r, r owner = if(r isLast, vip, plain)); modulus := 1000
        soon := Date now + Duration clone setSeconds(999)
        Class define("Tag", slot("name")); Tag make(name := vip); nil""")
    db.exec(f"t := T where({condition}) {HIT}; {change}; nil")
    db.eval("t await")
    assert hit(db) == list(range(999, ROWS, 1000))


def test_variables_of_a_condition_count_as_they_were_at_each_call(db):
    fill(db)
    db.eval("tasks := list; for(k, 0, 2, tasks append(T where(n % 5 == k) " + HIT + ")); tasks foreach(await)")
    assert hit(db) == [at for at in range(ROWS) if at % 5 < 3]


def test_a_condition_that_reads_a_large_collection_which_changed_fails_before_any_row(db):
    fill(db)
    db.exec("wanted := Map clone; 2000 repeat(i, wanted atPut(i asString, true)); nil")
    db.exec(f't := T where(wanted hasKey(n asString)) {HIT}; wanted atPut("20999", true); nil')
    error = db.fails("eval", "t await")
    assert error.code == "conflict" and "no row has been run" in error.message
    assert hit(db) == []
    db.eval("t retry await")
    assert hit(db) == [*range(2000), 20999]


def test_rows_come_in_the_order_of_the_query(db):
    fill(db, 50, 'index("n")')
    db.exec("rows at(7) n = nil; seen := list")
    for query in ("orderBy(n) descending", "orderBy(n % 3, n) limit(9)", "where(n in(list(9, 3, 5)))",
                  "instances limit(0)"):
        assert db.eval(f"seen empty; T {query} spawnEach(i, r, seen append(list(i, r))) await; "
                       f"seen == T {query} asList map(i, r, list(i, r))")


def test_a_wrong_query_raises_and_starts_nothing(db):
    fill(db, 5)
    assert "compared with a Sequence" in db.fails("eval", f'T where(n > "3") {HIT}').message
    assert "cannot write" in db.fails("eval", f"T where(thisRow delete) {HIT}").message
    assert "needs the code" in db.fails("eval", "rows spawnEach").message
    assert "name of a variable" in db.fails("eval", "rows spawnEach(1, 2)").message
    assert db.call("tasks")["rows"] == []


@pytest.mark.parametrize("seed", range(4))
def test_a_list_gives_the_items_that_it_had(db, seed):
    db.exec("items := list; 3000 repeat(i, items append(i)); seen := list; nil")
    last = ["nil", "items empty", "items sortInPlace", "items reverseInPlace"][seed]
    db.exec("""meddle := method(at := Random value(items size) floor; kind := Random value(5) floor
        if(items isEmpty or kind == 0, return items append(-1))
        if(kind == 1, items atInsert(at, -2)); if(kind == 2, items removeAt(at))
        if(kind == 3, items atPut(at, -3)); if(kind == 4, items removeFirst))""")
    db.exec(f"t := items spawnEach(i, x, seen append(x - i); if(i > 200 * {seed}, meddle);"
            f"if(i == 200 * {seed} + 1, {last}))")
    while db.eval(f"if(seen size > 200 * {seed}, 9 repeat(meddle)); t state") == "ready":
        pass
    assert db.eval("t await") == 3000 and db.eval("seen") == [0] * 3000 and db.eval(FORGETFUL)


@pytest.mark.parametrize("kind, key", [("Map", "asString"), ("SortedMap", "abs")])
@pytest.mark.parametrize("last", ["nil", "entries empty"])
def test_a_map_gives_the_entries_that_it_had(db, kind, key, last):
    db.exec(f"""entries := {kind} clone; 2000 repeat(i, entries atPut((2 * i) {key}, i)); seen := list
        meddle := method(k := Random value(4100) floor {key}
            if(Random value < 0.5, entries atPut(k, -1), entries removeAt(k)))
        had := entries map(k, v, list(k, v)); nil""")
    db.exec(f"t := entries spawnEach(k, v, seen append(list(k, v)); meddle; if(seen size == 900, {last}));"
            "99 repeat(meddle)")
    assert db.eval("t await") == 2000 and db.eval("seen == had") and db.eval(FORGETFUL)


def test_a_collection_that_a_task_goes_through_cannot_become_another(db):
    db.exec("items := list(1, 2); gate := Promise clone")
    db.exec("t := items spawnEach(x, gate await)")
    db.fails("exec", "items become(list(3))")
    assert db.eval("gate resolve(1); t await") == 2


@pytest.mark.parametrize("rows, name", [("T instances", "T @"), ("rows", "item 1234 (T @")])
@pytest.mark.parametrize("fault, cause", [('Constraint raise("too odd")', "too odd"),
                                          ("Must allocateInstance", "'x'"),
                                          ("f := method(1 + f); f", "nested")])
def test_a_row_that_fails_is_undone_and_named_and_retry_goes_on_from_it(make_server, rows, name, fault, cause):
    db = make_server(*PATIENT, "--budget-memory", "8m").connect()
    fill(db, 2000)
    db.exec(f'Class define("Must", slot("x") required); broken := true; '
            f"t := {rows} spawnEach(r, r hits = r hits + 1; if(r n == 1234 and broken, {fault}))")
    error = db.fails("eval", "t await")
    assert error.message.startswith(f'{name}{ref_id(db.call("get", "rows", 1234))}'), error.message
    assert cause in error.message
    assert db.eval("t exception row n") == 1234
    assert db.eval("T instances sum(hits)") == db.eval("T where(hits == 1 and n < 1234) count") == 1234
    assert db.call("tasks")["rows"][0]["progress"] == {"done": 1234, "total": 2000}
    db.eval("broken = false; t retry await")
    assert hit(db) == list(range(2000))


def test_a_body_that_waits_commits_and_holds_back_the_later_rows(server, db):
    fill(db, 10)
    db.exec("gate := Promise clone; broken := true; t := T instances spawnEach(r, r hits = r hits + 1;"
            'if(r n == 4, gate await; r owner = "woke"; if(broken, Exception raise("late"))))')
    wait_until(lambda: db.eval("t state") == "waiting")
    assert db.eval("rows map(hits)") == [1] * 5 + [0] * 5 and db.eval("t progress") == {"done": 4, "total": 10}
    db = server.restart(kill=True)
    assert db.fails("eval", "gate resolve(1); t await").message.endswith(f'@{ref_id(db.call("get", "rows", 4))}: late')
    assert db.eval("rows at(4) owner") is None
    db.eval("broken = false; t retry await")
    assert hit(db) == list(range(10)) and db.eval("rows at(4) owner") == "woke"


def test_cancel_restart_and_break_stop_it(db):
    fill(db)
    assert db.eval("rows spawnEach(r, if(r n == 1, continue); if(r n == 3, break); r hits = 1) await") == 4
    for start in (f"T instances {HIT}", f"rows {HIT}"):
        assert db.eval(f"t := {start}; t cancel; t state") == "cancelled"
        assert db.eval(f"t := {start}; t restart(list(7) first) await") == 7
    db.exec("t := rows spawnEach(r, if(r n == 5, try(wait(9999))); r owner = 1)")
    wait_until(lambda: db.eval("t state") == "waiting")
    db.eval("t cancel")
    assert ended(db) == "cancelled" and db.eval("T where(owner == 1) count") == 6
    assert "undo" in db.fails("exec", f'T instances {HIT}; rows {HIT}; Exception raise("undo")').message
    assert hit(db) == [0, 2] and db.call("tasks")["rows"] == []


@pytest.mark.parametrize("method", ["eval", "exec"])
@pytest.mark.parametrize("loop", [
    "for(k, 1, 3, START)",
    "list(1, 2, 3) foreach(k, START)",
    "list(1, 2, 3) map(k, if(k > 0, yield; START))",
    "for(k, 1, 3, yield; block(START) call)",
    "T where(n > 0) foreach(row, k := row n; yield; START)",
    'Map with("a", 1, "b", 2, "c", 3) foreach(name, value, k := value; START)',
    "k := 1; while(k < 4, START; k = k + 1)",
    "T where(n > 0) foreach(row, k := row n; 1 repeat(START))",
])
def test_a_call_in_a_loop_keeps_the_variables_of_its_round(db, method, loop):
    fill(db, 4)
    start = "t := T where(n == k) spawnEach(r, go await; r hits = k * factor; sum = sum + k); tasks append(t)"
    source = "tasks := list; go := Promise clone; sum := 0; factor := 1; " + loop.replace("START", start)
    source += "; factor = 10; go resolve(true); tasks foreach(await); list(rows map(hits), sum)"
    assert getattr(db, method)(source) == [[0, 10, 20, 30], 6]


def test_the_body_has_the_locals_and_the_rights_of_its_caller(server, db):
    fill(db, 3)
    db.exec('stamp := method(mark, T instances spawnEach(r, '
            'r owner = mark .. System caller name .. System caller role) await); Lobby expose("stamp", "call")')
    for name, role in (("root", "admin"), ("ann", "call")):
        db.call("user", "add", name, {"password": "a long password", "role": role})
        db.call("auth", "root", "a long password")
    ann = server.connect()
    ann.call("auth", "ann", "a long password")
    assert ann.call("send", None, "stamp", ["by "]) == 3
    assert db.eval("rows map(owner)") == ["by anncall"] * 3


@pytest.mark.lengthy
def test_each_row_once_through_crashes_with_a_tiny_cache_in_mid_migration(make_server):
    server = make_server(*PATIENT, "--cache", "2m")
    db = server.connect()
    fill(db, more='index("n")')
    db.exec(CLASS % 'index("n"); migrate(1, method(old, n = n + 5))' +
            "; t := T where(n >= 105) spawnEach(r, r hits = r hits + 1; r n = r n + 1); rows last n = 0")
    for goal in (0, 1, 9000):
        wait_until(lambda: db.eval('t progress at("done")') >= goal)
        db = server.restart(kill=True)
    db.eval("t await")
    assert hit(db) == list(range(100, ROWS))
    server.slotdb("check")


@pytest.mark.parametrize("rows", ["T where(n >= 100 and owner not)", "T orderBy(n) descending limit(20900)", "later"])
def test_a_dump_in_the_middle_loads_and_goes_on(make_server, tmp_path, rows):
    server = make_server(*PATIENT)
    db = server.connect()
    fill(db, more='index("n")')
    db.exec("later := rows slice(100); slow := true; nil")
    db.exec(f"t := {rows} spawnEach(r, if(slow, Exception raise); r hits = r hits + 1)"
            "; rows last n = 0; rows first n = 999999; later removeAt(20000)"
            "; held := Scheduler agenda clone; Scheduler agenda empty; nil")
    (tmp_path / "dump").write_text(server.slotdb("dump").stdout)
    slotdb("--data", tmp_path / "loaded", "load", tmp_path / "dump")
    loaded = make_server(*PATIENT, data=tmp_path / "loaded")
    loaded.slotdb("check")
    db = loaded.connect()
    db.eval("slow = false; held foreach(due, task, Scheduler agenda atPut(due, task)); t await")
    assert hit(db) == list(range(100, ROWS))


@pytest.mark.parametrize("work, deleted", [
    ("T where(n >= 0) spawnEach(r, r delete)", lambda made: made),
    ("T orderBy(n) limit(5000) spawnEach(r, r delete)", lambda made: 5000),
    ("T where(n % 2 == 0) spawnEach(r, if(r n > 3000, r delete))", lambda made: len(range(3002, made, 2))),
])
@pytest.mark.lengthy
def test_a_body_that_deletes_runs_in_a_full_database(make_server, work, deleted):
    db = make_server(*PATIENT, "--max-database", "8m").connect()
    db.exec(CLASS % "" + "; made := 0")
    for batch in (500, 20, 1):
        with pytest.raises(RpcError, match="max-database"):
            for _ in range(2000):
                db.eval('batch repeat(T make(n := made, owner := "x" repeated(200)); made = made + 1)', batch=batch)
    made = db.eval("made")
    assert made > 21_000
    db.eval(f"{work} await")
    assert db.eval("T instances count") == made - deleted(made)


def test_a_write_that_is_too_large_names_spawn_each(make_server):
    db = make_server("--budget-ms", 50, "--budget-memory", "4m").connect()
    db.exec("n := 0; items := list")
    assert "spawnEach" in db.fails("exec", "loop(n = n + 1)").message
    assert "spawnEach" in db.fails("exec", 'loop(items append("x" repeated(9999)))').message


def test_the_command_shows_and_follows_progress(server, db):
    db.exec('t := list(1, 2, 3) spawnEach(x, if(x == 3 and Lobby hasSlot("mended") not, Exception raise("no")))')
    task = ref_id(db.call("get", None, "t"))
    failed = server.slotdb("tasks", "follow", task, check=False)
    assert failed.returncode == 1 and "item 2 (3): no" in failed.stdout
    assert "2 of 3" in server.slotdb("tasks").stdout
    db.exec("mended := true; t retry")
    assert "3 of 3" in server.slotdb("tasks", "follow", task).stdout
