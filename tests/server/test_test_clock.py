"""--test-clock and `advance`."""
import msgpack
import pytest

from harness import slotdb

DAY = 86400


@pytest.fixture
def server(make_server):
    return make_server("--test-clock")


def test_timers_run_in_order_each_at_its_own_time(db):
    db.exec("start := Date now; seen := list\n"
            "nap := method(name, seconds, wait(seconds); seen append(list(name, Date now secondsSince(start))))\n"
            'spawn(nap("c", 300 * 86400)); spawn(nap("a", 0.001)); 9 repeat(i, spawn(nap(i, 10))); nil')
    start = db.call("advance", 0)
    assert db.eval("list(Date now, seen)") == [start, []]
    db.call("advance", 9.999)
    assert db.eval("seen") == [["a", 0.001]]
    db.call("advance", 0.001)
    assert db.eval("seen rest") == [[i, 10] for i in range(9)]
    end = msgpack.Timestamp(start.seconds + 365 * DAY)
    assert db.call("advance", end) == end
    assert db.eval("list(Date now, seen last)") == [end, ["c", 300 * DAY]]


def test_timeouts_and_leases_end_on_the_dot(db):
    db.exec('mail := Queue clone; mail put("x"); mail take(60, 0); nil')
    waiting = db.start("eval", "try(Promise clone await(60)) type")
    db.call("advance", 59)
    assert db.eval("mail take(60, 0)") is None
    db.call("advance", 1)
    assert db.finish(waiting) == "Timeout"
    assert db.eval("mail take(60, 0)")["attempts"] == 2


def test_advances_that_overlap_add_up(db):
    start = db.call("advance", 0).seconds
    ids = [db.start("advance", 10) for _ in range(3)]
    assert [db.finish(each).seconds - start for each in ids] == [10, 20, 30]


def test_the_time_and_the_timers_outlast_a_crash(server, db):
    db.exec("days := 0; count := method(loop(wait(86400); Lobby days = days + 1)); spawn(count); nil")
    now = db.call("advance", 100.5 * DAY)
    db = server.restart(kill=True)
    assert db.eval("list(Date now, days)") == [now, 100]
    db.call("advance", DAY / 2)
    assert db.eval("days") == 101


def test_history_has_the_test_time(db):
    db.exec("price := 1")
    then = db.call("advance", DAY)
    db.call("advance", DAY)
    db.exec("price = 2")
    assert db.call("txn", [["get", None, "price"]], {"asOf": then}) == [1]


def test_a_task_that_never_waits_holds_up_only_the_advance(db):
    db.exec("spin := method(loop(yield)); busy := spawn(spin); nil")
    advance = db.start("advance", 1)
    db.exec("busy cancel")
    assert db.finish(advance) == db.eval("Date now")


def test_bad_amounts_leave_the_clock_alone(db):
    now = db.call("advance", 0)
    for amount, cause in [(-1, "cannot go back"), (msgpack.Timestamp(5), "cannot go back"), ("3d", "a number"),
                          (None, "a number"), (float("nan"), "a number"), (1e12, "2099"), (float("inf"), "2099")]:
        assert cause in db.fails("advance", amount).message
    assert db.eval("Date now") == now


def test_a_database_keeps_its_kind_of_clock(make_server, server, db):
    real = make_server()
    real.connect().exec("a := 1")
    assert "--test-clock" in real.connect().fails("advance", 1).message
    real.stop()
    assert "runs on the real clock" in make_server("--test-clock", data=real.data, start=False).start_fails()
    assert real.start().connect().eval("a") == 1
    db.exec("a := 2")
    server.kill()
    assert "its times are false" in make_server(data=server.data, start=False).start_fails()


def test_the_command_moves_a_private_server(tmp_path):
    def run(*arguments, **options):
        return slotdb("--data", tmp_path / "trial", "--test-clock", *arguments, **options)

    run("eval", "Lobby done := false; Lobby nap := method(wait(86400); Lobby done = true); spawn(nap); nil")
    run("advance", "23h")
    assert run("eval", "done").stdout == "false\n"
    assert run("advance", "2090-01-31T14:00:00+01:00").stdout == "2090-01-31T13:00:00Z\n"
    assert run("eval", "done").stdout == "true\n"
    assert "with its offset" in run("advance", "2091-01-31", check=False).stderr


def test_a_wait_in_slotdb_test_takes_no_time(tmp_path):
    (tmp_path / "a.io").write_text("""
        days := 0; count := method(loop(wait(86400); Lobby days = days + 1)); spawn(count)
        test("advance", assertEqual(days, 0); advance(365 * 86400); assertEqual(days, 365))
        test("wait", start := Date now; wait(1e6); assertEqual(Date now secondsSince(start), 1e6))
        test("eventually", assertEventually(days == 30, 31 * 86400))
    """)
    assert "3 passed, 0 failed" in slotdb("test", tmp_path / "a.io").stdout
