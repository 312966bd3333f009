"""Long reads leave the loop for readers, and snapshots hold one moment."""
import signal
import socket

import pytest
from harness import RpcError, ref_id, wait_until

FOREVER = '"started" println; loop(nil)'
TICK = "tick := method(loop(wait(0.005))); spawn(tick); nil"
ROWS = 'Class define("Row", slot("n"); index("n")); for(i, 1, %d, Row make(n := i)); nil'


def stat(db, name):
    return db.call("stats")[name]


def as_of(db, commit, *op):
    return db.call("txn", [list(op)], {"asOf": commit})[0]


def printed(db):
    return "".join(params[1] for method, params in db.notifications if method == "output")


def start_on_reader(db, other, source, **options):
    """Starts a read, and waits until it has left the loop."""
    before = stat(other, "reader_runs")
    request = db.start("txn", [["eval", source]], options)
    wait_until(lambda: stat(other, "reader_runs") > before)
    return request


def pause(seconds):
    """In many parts, so that a server that is held up once does not find it over before its next look."""
    return f"25 repeat(t := Date now; while(Date now secondsSince(t) < {seconds / 25}, nil)); "


@pytest.fixture
def patient(make_server):
    """A server whose budget never ends a read, and on which a task is always waiting for the loop."""
    server = make_server("--budget-ms", 600000, "--readers", 1, "--snapshot-growth", "256K")
    server.connect().exec(TICK)
    return server


def test_writes_go_on_beside_a_read_which_sees_none_of_them(patient):
    db, other = patient.connect(), patient.connect()
    db.exec("a := 1; b := 1")
    request = start_on_reader(db, other, "first := a; " + pause(0.3) + "list(first, b)")
    other.exec("a = 2; b = 2")
    assert db.finish(request) == [[1, 1]]
    assert [row["method"] for row in db.call("slowlog") if row["ms"] >= 300] == ["txn"]


def test_a_read_that_is_in_nobodys_way_keeps_to_a_small_budget_of_its_own(make_server):
    db = make_server("--budget-ms", 6000000).connect()
    with pytest.raises(RpcError, match="its 20 ms"):
        db.call("txn", [["eval", "loop(nil)"]], {"budgetMs": 20})


def test_a_read_sees_the_commit_just_before_it_and_the_next_request_waits(patient):
    db, other = patient.connect(), patient.connect()
    db.exec("n := 0")
    requests = [db.start("set", None, "n", 1), db.start("eval", pause(0.1) + "n"), db.start("set", None, "n", 2)]
    assert [db.receive()[1::2] for _ in requests] == [[requests[0], None], [requests[1], 1], [requests[2], None]]
    assert stat(other, "reader_runs") == 1


def test_later_requests_pass_a_read_that_cannot_write(patient):
    db = patient.connect()
    request = db.start("txn", [["eval", FOREVER]], {"readonly": True})
    assert db.eval("1 + 1") == 2
    assert db.call("cancel", request) is True
    with pytest.raises(RpcError, match="cancelled"):
        db.finish(request)


def test_a_request_that_writes_after_all_takes_effect_and_prints_once(patient):
    db, other = patient.connect(), patient.connect()
    db.exec("n := 0")
    source = '"one" println; ' + pause(0.1) + '"two" println; Lobby n = n + 1; "three" println; n'
    assert db.finish(start_on_reader(db, other, source)) == [1]
    assert printed(db) == "one\ntwo\nthree\n"
    assert patient.restart(kill=True).eval("n") == 1


@pytest.mark.parametrize("source", ["Object clone", "wait(0); list(1)"])
def test_a_new_object_or_a_wait_sends_a_read_back_to_the_loop(patient, source):
    db, other = patient.connect(), patient.connect()
    [result] = db.finish(start_on_reader(db, other, pause(0.1) + source))
    assert result == [1] or db.call("inspect", result)["id"] == ref_id(result)


def test_a_key_is_recorded_with_the_result_of_a_reader(patient):
    db, other = patient.connect(), patient.connect()
    db.exec("n := 1")
    source = pause(0.1) + "n"
    assert db.finish(start_on_reader(db, other, source, key="k")) == [1]
    db.exec("n = 2")
    assert db.call("txn", [["eval", source]], {"key": "k"}) == [1]


def test_of_two_requests_with_one_key_both_give_the_first_outcome(patient):
    db, other = patient.connect(), patient.connect()
    db.exec("n := 1")
    source = f"if(n == 1, {pause(0.5)} nil); n"
    request = start_on_reader(db, other, source, key="k")
    other.exec("n = 2")
    assert other.call("txn", [["eval", source]], {"key": "k"}) == db.finish(request)


def test_a_reference_from_a_reader_has_its_grace_renewed(make_server):
    db = make_server("--gc-grace", 3600).connect()
    db.exec("thing := Object clone; nil")
    commit = db.call("snapshot")
    db.exec('removeSlot("thing"); nil')
    db.eval("wait(1.3)")
    thing = as_of(db, commit, "get", None, "thing")
    db.call("gc", {"grace": 1})
    assert db.call("inspect", thing)["type"] == "Object"
    db.call("gc", {"grace": 0})
    assert db.fails("inspect", thing).code == "not_found"
    assert as_of(db, commit, "inspect", thing)["type"] == "Object"


def test_long_reads_queue_and_a_short_one_passes_them(patient):
    first, second, other = patient.connect(), patient.connect(), patient.connect()
    requests = [start_on_reader(db, other, FOREVER) for db in (first, second)]
    wait_until(lambda: (stat(other, "reads_running"), stat(other, "reads_queued")) == (1, 1))
    assert as_of(other, other.call("snapshot"), "eval", "6 * 7") == 42
    for db, request in zip((second, first), reversed(requests)):
        assert db.call("cancel", request) is True
        with pytest.raises(RpcError, match="cancelled"):
            db.finish(request)
        assert printed(db) == "started\n"


def test_closing_the_connection_stops_a_read_but_ending_the_input_does_not(patient):
    db, half, other = patient.connect(), patient.connect(), patient.connect()
    request = start_on_reader(half, other, pause(0.1) + "7")
    half.socket.shutdown(socket.SHUT_WR)
    assert half.finish(request) == [7]
    start_on_reader(db, other, "loop(nil)")
    db.close()
    wait_until(lambda: stat(other, "reads_running") == 0)


def test_stopping_the_server_answers_a_read(patient):
    db, other = patient.connect(), patient.connect()
    other.call("snapshot")
    request = start_on_reader(db, other, FOREVER)
    patient.process.send_signal(signal.SIGTERM)
    with pytest.raises(RpcError, match="the server is stopping"):
        db.finish(request)
    assert patient.wait() == 0


def test_the_budget_grows_with_what_a_read_reaches(make_server):
    server = make_server("--budget-ms", 60000)
    server.connect().exec(ROWS % 20000 + "; numbers := List clone; for(i, 1, 100000, numbers append(i % 7)); nil")
    server.options = ["--budget-ms", "5", "--cache", "1M"]
    db = server.restart()
    assert db.eval("sum := 0; Row instances foreach(row, sum = sum + row n); sum") == 200010000
    assert db.eval("count := 0; numbers foreach(n, count = count + 1); count") == 100000
    heavy = "t := Date now; while(Date now secondsSince(t) < 0.0003, nil)"
    assert db.eval(f"Row where(n > 19000) map(row, {heavy}; 1) sum") == 1000
    for runaway in ["loop(nil)", "loop(Row where(n < 50) foreach(row, row n))"]:
        error = db.fails("eval", runaway)
        assert error.code == "budget" and "its 5 ms" in error.message
    scan = "Row instances foreach(row, row n); "
    assert db.fails("eval", scan + "Lobby x := 1; " + scan).code == "budget"


def test_an_admin_may_give_a_read_more_time(make_server):
    db = make_server("--budget-ms", 2).connect()
    ops = [["eval", "n := 0; 500000 repeat(n = n + 1); n"]]
    assert db.fails("txn", ops).code == "budget"
    assert db.call("txn", ops, {"budgetMs": 600000}) == [500000]
    assert db.fails("txn", [["eval", "Lobby x := 1; loop(nil)"]], {"budgetMs": 600000}).code == "budget"
    assert db.fails("txn", ops, {"budgetMs": 0}).code == "bad_request"


def test_the_options_need_their_roles(server):
    admin = server.connect()
    commit = admin.call("snapshot")
    for role in ("admin", "write", "call"):
        admin.call("user", "add", role, {"password": "a long password", "role": role})
        if role == "admin":
            admin.call("auth", role, "a long password")
    for role, options in [("write", {"budgetMs": 10}), ("call", {"asOf": commit})]:
        db = server.connect()
        db.call("auth", role, "a long password")
        assert db.fails("txn", [], options).code == "denied"


@pytest.mark.parametrize("step", ["m = n * 2", "Date now; m = n * 2"])
@pytest.mark.parametrize("memory", ["256M", "2M"])
def test_a_read_in_the_middle_of_a_migration(make_server, step, memory):
    server = make_server("--budget-ms", 60000)
    server.connect().exec(ROWS % 10000)
    server.options += ["--budget-memory", memory]
    db = server.restart()
    db.exec(TICK)
    db.start("exec", f'Class define("Row", slot("n"); slot("m"); index("n"); migrate(1, method(old, {step}))); nil')
    assert db.eval(pause(0.03) + "sum := 0; Row instances foreach(row, sum = sum + row m); sum") == 10000 * 10001
    assert stat(db, "reader_runs") > 0


def test_pages_of_a_snapshot_show_one_moment(make_server):
    db = make_server("--sweep-after", "4K").connect()
    db.exec(ROWS % 250 + "; items := List clone; for(i, 1, 2500, items append(i)); name := method(\"old\"); nil")
    commit = db.call("snapshot")
    seen, after = [], None
    while not seen or after:
        db.exec('Row instances foreach(row, row n = row n + 100); name = method("new"); nil')
        page = as_of(db, commit, "query", "Row", {"order": "n", "limit": 40, "select": ["n"], "after": after})
        seen, after = seen + [row["n"] for row in page["rows"]], page["next"]
    assert seen == list(range(1, 251))
    seen = []
    while not seen or after:
        db.exec("500 repeat(items removeFirst)")
        page = as_of(db, commit, "inspect", "items", {"after": after})
        seen, after = seen + page["items"], page["next"]
    assert seen == list(range(1, 2501))
    assert as_of(db, commit, "send", None, "name") == "old"
    assert db.fails("txn", [["eval", "items pop"]], {"asOf": commit}).code == "denied"
    assert db.fails("txn", [["set", None, "x", 1]], {"asOf": commit}).code == "denied"


def test_the_slow_log_names_a_read_of_a_snapshot(make_server):
    db = make_server("--slow-ms", 0).connect()
    as_of(db, db.call("snapshot"), "eval", "6 * 7")
    assert [row["summary"] for row in db.call("slowlog") if row["method"] == "txn"] == ["eval 6 * 7"]


def test_holds_are_counted_limited_and_end_with_their_connection(make_server):
    server = make_server("--max-snapshots", 2)
    db, other = server.connect(), server.connect()
    db.exec("n := 1")
    commit = db.call("snapshot")
    assert db.call("snapshot") == commit
    assert db.fails("snapshot").code == "limit"
    assert other.fails("release", commit).code == "not_found"
    db.exec("n = 2")
    db.call("release", commit)
    assert as_of(other, commit, "get", None, "n") == 1
    assert stat(other, "snapshots") == 1
    db.close()
    wait_until(lambda: stat(other, "snapshots") == 0)
    assert other.fails("txn", [], {"asOf": commit + 100}).code in ("gap", "bad_request")


def churn(db):
    db.exec("if(hasSlot(\"blob\") not, blob := Sequence clone setSize(300000)); blob atPut(0, 1 - blob at(0)); nil")
    db.call("sweep")


def test_a_snapshot_that_makes_the_files_grow_is_given_up(make_server):
    db = make_server("--snapshot-growth", "1M").connect()
    commit = db.call("snapshot")
    wait_until(lambda: churn(db) or stat(db, "snapshots_lost") == 1)
    size = stat(db, "data_file_bytes")
    for _ in range(20):
        churn(db)
    assert stat(db, "data_file_bytes") < size + (2 << 20)
    db.call("release", commit)


def test_a_read_that_makes_the_files_grow_is_stopped(patient):
    db, other = patient.connect(), patient.connect()
    request = start_on_reader(db, other, FOREVER)
    wait_until(lambda: churn(other) or stat(other, "reads_outgrown") == 1)
    with pytest.raises(RpcError, match="gap: .* --snapshot-growth"):
        db.finish(request)


def test_a_backup_that_makes_the_files_grow_is_ended(make_server):
    server = make_server("--snapshot-growth", "64K")
    db = server.connect()
    stream = db.call("backup")["stream"]
    wait_until(lambda: churn(db) or "a backup has ended early" in server.log())
    assert "--snapshot-growth" in db.fails("chunk", stream).message


def test_a_snapshot_gives_way_before_writes_run_out_of_room(make_server):
    db = make_server("--max-database", "8M").connect()
    db.call("snapshot")
    for _ in range(60):
        churn(db)
    assert stat(db, "snapshots") == 0 and not stat(db, "full")


def test_a_process_that_is_forked_while_a_reader_looks_for_a_zone_can_read_zones(patient):
    db, other = patient.connect(), patient.connect()
    db.exec('due := Date now inZone("Europe/Paris"); nil')
    start_on_reader(db, other, 'loop(try(due inZone("Europe/Nowhere")))', readonly=True)
    for _ in range(3):
        assert patient.slotdb("check").returncode == 0
