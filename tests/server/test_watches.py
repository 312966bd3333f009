"""Which watches a write runs, sharing them, and where and when they run. test_live_data.py has what they send."""
import pytest
from harness import RpcError, wait_until
from watched_world import WatchedWorld, settle

ROW = 'Class define("Row", slot("org"); slot("n"); slot("v"); index("org", "n"); {}); nil'


def runs_of(db, source):
    before = settle(db)["watch_runs"]
    db.exec(source + "; nil")
    return settle(db)["watch_runs"] - before


def last_values(client):
    settle(client)
    values = {params[0]: params[-1] for _, params in client.notifications}
    client.notifications.clear()
    return values


def first_page(org, **options):
    return ["query", "Row", {"where": [["org", "==", org]], "order": "n", "limit": 20, "select": ["n"], **options}]


@pytest.mark.parametrize("cache", ["1G", "1K"])
def test_no_change_is_missed_and_other_tenants_are_not_run(make_server, cache):
    db = make_server("--cache", cache).connect()
    world = WatchedWorld(db.eval, seed=cache)
    world.watch(db)
    for step in range(80):
        if step % 10 == 0:
            db.call("sweep")
        before = world.runs()
        most = world.step()
        assert most is None or world.runs() - before <= most


def test_inserts_for_one_tenant_of_2000_run_only_its_watch(db):
    db.exec(ROW.format(""))
    for first in range(0, 2000, 200):
        db.eval("for(org, first, first + 199, for(n, 1, 22, Row make(org := org * 2, n := n))); nil", first=first)
    db.exec("Row make(org := -1, n := 0.5)")  # the first float in an index runs its watches
    watches = [db.finish(each)[0] for each in [db.start("watch", first_page(org * 2)) for org in range(2000)]]
    for org in (-1, 2001, 5000):
        assert runs_of(db, f"for(n, 1, 500, Row make(org := {org}, n := n))") == 0
    assert runs_of(db, "for(org, 0, 1999, Row make(org := org * 2, n := 20.5))") == 0
    assert runs_of(db, "Row make(org := 14, n := 19.5)") == 1
    assert [(watch, page["rows"][-1]["n"]) for watch, page in last_values(db).items()] == [(watches[7], 19.5)]


@pytest.mark.parametrize("op, past, within", [
    (first_page("a"), [20, 20.5, 99], 19.5),
    (first_page("a", descending=True), [11, 10.5, -1], 11.5),
    (["eval", 'Row where(org == "a") orderBy(n) limit(20) map(n)'], [20, 20.5], 0),
    (["eval", 'Row where(org == "a" and n % 2 == 0) orderBy(n) limit(5) map(n)'], [10, 11, 12], 8),
    (["eval", 'Row where(org == "a" and n >= 5 and n < 9) count'], [4.5, 9], 8.5),
    (["eval", 'Row where(org == "a" and n < 0 and v > 0) count'], [1], -1),
], ids=["page", "descending", "io", "filtered", "count", "doubted"])
def test_a_range_ends_where_its_scan_stopped(db, op, past, within):
    db.exec(ROW.format("") + '; Class define("Sub", Row); Sub make(org := "b", n := 0.5, v := 1)')
    db.exec('Row make(org := "b", n := 0.5, v := 1)')  # the first value of a kind in an index runs its watches
    db.exec('for(n, 1, 30, Row make(org := "a", n := n, v := 1)); nil')
    watch, _ = db.call("watch", op)
    for n in past:
        for kind in ("Row", "Sub"):
            assert runs_of(db, f'{kind} make(org := "a", n := {n}, v := 1)') == 0, (kind, n)
    assert runs_of(db, f'Sub make(org := "a", n := {within}, v := 1)') == 1
    assert last_values(db) == {watch: db.call(*op)}


def test_a_full_page_hears_whether_another_follows(db):
    db.exec(ROW.format("") + '; for(n, 1, 20, Row make(org := "a", n := n))')
    watch, page = db.call("watch", first_page("a"))
    assert page["next"] is None
    db.exec('last := Row make(org := "a", n := 99)')
    assert last_values(db)[watch]["next"] is not None
    db.exec("last delete")
    assert last_values(db)[watch]["next"] is None


def test_a_key_of_a_map_is_watched_alone_present_or_absent(db):
    db.exec('table := Map with("here", 1)')
    here, gone, size = (db.call("watch", ["eval", f"table {read}"])[0] for read in ('at("here")', 'at("gone")', "size"))
    assert runs_of(db, "for(i, 1, 3000, table atPut(i asString, i))") == 1
    assert runs_of(db, 'table atPut("7", 0); table removeAt("8"); table atPut("here2", 0)') == 0
    assert runs_of(db, 'table atPut("gone", 2); table removeAt("here")') == 2
    assert last_values(db) == {here: None, gone: 2, size: 3001}


def test_a_slot_with_the_name_of_an_inlined_method_runs_no_other_watch(db):
    db.exec('Class define("Shift", slot("loop")); shift := Shift make(loop := 1); n := 0')
    db.call("watch", ["get", None, "n"])
    assert runs_of(db, 'shift setSlot("loop", 2)') == 0


def test_freeing_old_code_runs_no_watch_but_freeing_its_target_does(db):
    db.exec("n := 0; old := method(1); old")
    db.call("watch", ["get", None, "n"])
    watch, _ = db.call("watch", ["get", db.call("new", None, {"n": 1}), "n"])
    db.exec("old := nil")
    before = settle(db)["watch_runs"]
    db.call("gc", {"grace": 0})
    assert last_values(db)[watch]["code"] == "not_found"
    assert settle(db)["watch_runs"] == before + 1


def test_a_watch_of_very_many_objects_depends_on_their_slots(db):
    db.exec(ROW.format("") + '; Class define("Other", slot("v")); other := Other make(v := 0)')
    db.exec("Thing := Object clone; things := list; table := Map clone; nil")
    for first in (0, 5000):
        db.eval("for(n, first, first + 4999, Row make(org := 1, n := n, v := 1); table atPut(n asString, 1)\n"
                "things append(Thing clone do(v := 1))); nil", first=first)
    rows, things, keys = (db.call("watch", ["eval", source])[0] for source in [
        "Row instances sum(v)", "things map(v) sum", 'all := 0; for(n, 0, 9999, all = all + table at("" .. n)); all'])
    assert runs_of(db, "other v = 1; Row instances first n = -1; things last w := 1") == 0
    db.exec('Row where(n == 9999) first v = 3; things last v = 4; table atPut("9998", 5); nil')
    assert last_values(db) == {rows: 10002, things: 10003, keys: 10004}
    db.exec("Row where(n == 9999) first delete; things last become(Object clone do(v := 0)); nil")
    assert last_values(db) == {rows: 9999, things: 9999}


def test_a_watched_range_hears_of_a_value_among_rows_known_to_have_nil(db):
    db.exec(ROW.format("") + "; for(n, 1, 3000, Row make(org := n % 100, n := n))")
    op = ["eval", 'Row where(org == 5 and v > "3") count']
    db.call(*op)
    watch, _ = db.call("watch", op)
    db.exec("Row instances first v = 1")
    assert "one has a Number" in last_values(db)[watch]["message"]


def test_equal_watches_share_one_run(server, db):
    db.exec("n := 1")
    clients = [server.connect() for _ in range(5)]
    assert [client.call("watch", ["get", None, "n"]) for client in clients * 2] == [[1, 1]] * 5 + [[2, 1]] * 5
    clients.pop(0).close()
    wait_until(lambda: db.call("stats")["watches"] == 8)
    assert runs_of(db, "n = 2") == 1
    assert [last_values(client) for client in clients] == [{1: 2, 2: 2}] * 4
    stats = db.call("stats")
    assert (stats["distinct_watches"], stats["watch_runs"], stats["watch_runs_shared"]) == (1, 2, 9 + 7)


def test_a_new_subscriber_sees_the_write_just_before_it(db):
    db.exec("n := 0")
    firsts = []
    for n in range(20):
        db.start("set", None, "n", n)
        firsts.append(db.start("watch", ["get", None, "n"]))
    assert [db.finish(first)[1] for first in firsts] == list(range(20))


def test_a_new_subscriber_to_a_watch_of_the_clock_gets_a_new_run(db):
    op = ["eval", "Date now asNumber"]
    assert db.call("watch", op)[1] < db.call("watch", op)[1]


def test_users_and_roles_do_not_share_and_a_watch_follows_its_login(server, db):
    def log_in(name):
        client = server.connect()
        client.call("auth", name, "secret")
        return client

    db.exec('n := 0; desk := Object clone do(who := method(list(System caller name, n)); expose("who", "read")); nil')
    db.call("user", "add", "root", {"password": "secret", "role": "admin"})
    root = log_in("root")
    for name in ("ada", "bo"):
        root.call("user", "add", name, {"password": "secret", "role": "read"})
    ada, twin, bo = log_in("ada"), log_in("ada"), log_in("bo")
    assert [each.call("watch", ["send", "desk", "who"])[1][0] for each in (ada, twin, bo)] == ["ada", "ada", "bo"]
    assert root.call("stats")["distinct_watches"] == 2
    twin.call("auth", "bo", "secret")
    root.exec("n = 1")
    while (update := twin.notification()[1][2]) != ["bo", 1]:
        assert update == ["bo", 0]
    assert bo.notification()[1][2] == ["bo", 1]
    assert ada.notification()[1][2] == ["ada", 1]


def test_a_slow_subscriber_does_not_hold_up_the_others(server, db):
    db.exec('n := 0; padding := "x" repeated(400000)')
    slow, quick = server.connect(), server.connect()
    for client in slow, quick:
        client.call("watch", ["eval", "list(n, padding)"])
    for n in range(1, 101):
        db.call("set", None, "n", n)
        assert quick.notification()[1][2][0] == n
    seen = []
    while seen[-1:] != [100]:
        seen.append(slow.notification()[1][2][0])
    assert len(seen) < 100 and seen == sorted(seen)


@pytest.mark.parametrize("source", ["Row where(org == 1) orderBy(n) first n", "Row instances min(n)"])
def test_a_watch_waits_for_a_migration(make_server, source):
    server = make_server("--budget-memory", "4M")
    db, late = server.connect(), server.connect()
    db.exec(ROW.format(""))
    for first in range(0, 4000, 100):
        db.eval("for(n, first + 1, first + 100, Row make(org := 1, n := n)); nil", first=first)
    watch, _ = db.call("watch", ["eval", source])
    db.exec(ROW.format('migrate(1, method(old, v = "x" repeated(2000); n = n * 10))'))
    assert late.call("watch", ["eval", source + " + 1"])[1] == 11
    assert db.notification()[1][::2] == [watch, 10]
    assert last_values(db) == {}


def test_a_watch_hears_of_what_its_own_update_of_an_instance_made(db):
    db.exec(ROW.format("") + "; 3000 repeat(row := Row make(org := 1, n := 1)); nil")
    redefine = db.start("exec", ROW.format('slot("tags") initThunk(block(list))'))
    watch, tags = db.call("watch", ["get", "row", "tags"])
    db.exec("row tags append(1); nil")
    assert (db.finish(redefine), tags, last_values(db)) == (None, [], {watch: [1]})


SLOWLY = "600000 repeat(1 + 1)"


def test_an_expensive_watch_leaves_the_loop_and_returns_once_it_is_cheap(db):
    db.exec("n := 0; rounds := 600000")
    watch, _ = db.call("watch", ["eval", "rounds repeat(1 + 1); n"])
    assert db.call("stats")["watch_runs_on_readers"] == 1
    assert runs_of(db, "unrelated := 1") == 0
    assert (runs_of(db, "n = 1; rounds = 0"), last_values(db)) == (1, {watch: 1})
    assert (runs_of(db, "n = 2"), last_values(db)) == (1, {watch: 2})
    assert db.call("stats")["watch_runs_on_readers"] == 2


def test_an_expensive_watch_is_not_held_to_the_budget_of_the_loop(server, db):
    db.exec(ROW.format("") + "; 10000 repeat(row := Row make(org := 1, n := 1, v := 1)); nil")
    server.options += ["--budget-ms", "1"]
    db = server.restart()
    watch, total = db.call("watch", ["eval", "Row instances map(row, row v) sum"])
    db.call("set", "row", "v", 2)
    assert (total, db.notification()[1][::2]) == (10000, [watch, 10001])


@pytest.mark.parametrize("write", ['table atPut("b", 1)', 'Row make(org := 1, n := 1)', "box n = 1"])
def test_a_write_to_what_a_run_on_a_reader_has_newly_read_is_not_missed(db, write):
    db.exec(ROW.format("") + "; table := Map clone; box := Object clone do(n := 0); isOn := false")
    reads = f'if(isOn, table at("b", 0) + box n + Row where(org == 1) count, -1) + ({SLOWLY}; 0)'
    watch, _ = db.call("watch", ["eval", reads])
    db.exec("isOn = true")
    wait_until(lambda: db.call("stats")["watch_runs_on_readers"] == 2)
    db.exec(write + "; nil")
    assert last_values(db) == {watch: 1}


@pytest.mark.lengthy
def test_expensive_watches_deliver_under_constant_writes_and_leave_readers_for_clients(make_server):
    server = make_server("--readers", 1)
    db, watcher, late, reporter = (server.connect() for _ in range(4))
    db.exec("n := 0")
    ops = [["eval", f"{SLOWLY}; n + {extra}"] for extra in (0, 0.5)]
    watches = [watcher.call("watch", op)[0] for op in ops]
    commits = {}
    while min(sum(params[0] == watch for _, params in watcher.notifications) for watch in watches) < 2:
        n = db.eval("Lobby n = n + 1")
        commits[db.call("stats")["commit"]] = n
        if n == 2:
            first, report = late.start("watch", ops[0]), reporter.start("eval", f"{SLOWLY}; 7")
        watcher.call("ping")
    assert all(int(value) == commits[commit] for _, (_, commit, value) in watcher.notifications)
    assert late.finish(first)[1] >= 2 and reporter.finish(report) == 7
    assert last_values(watcher) == {watches[0]: n, watches[1]: n + 0.5}


def test_a_first_value_that_is_cancelled_or_fails_on_a_reader_leaves_no_watch(db):
    endless = db.start("watch", ["eval", "loop(nil)"])
    wait_until(lambda: db.call("stats")["watch_runs_on_readers"] == 1)
    assert db.call("cancel", endless) is True
    with pytest.raises(RpcError, match="cancelled"):
        db.finish(endless)
    assert db.fails("watch", ["eval", f"{SLOWLY}; nothing"]).code == "exception"
    assert db.call("stats")["distinct_watches"] == 0
