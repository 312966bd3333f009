"""A real server whose wall clock is set to wrong times. tests/unit/test_clock.c has the rules in detail."""
import time

from harness import BUILD, wait_until

HOUR, YEAR = 3600, 365 * 86400
BUMP = ("txn", [["eval", "Lobby n = n + 1"]], {"key": "k"})


def test_nothing_expires_early_and_nothing_stalls(make_server, tmp_path):
    server = make_server(env={"LD_PRELOAD": BUILD / "tests/server/faulty_clock.so", "FAULTY_CLOCK": tmp_path / "error",
                              "ASAN_OPTIONS": "verify_asan_link_order=0"})
    db = server.connect()

    def set_error(seconds):
        noticed = server.log().count("the system's clock was set")
        (tmp_path / "new").write_text(str(seconds))
        (tmp_path / "new").replace(tmp_path / "error")
        assert abs(db.eval("Date now asNumber") - time.time() - seconds) < HOUR / 2
        wait_until(lambda: server.log().count("the system's clock was set") > noticed)

    def assert_nothing_has_expired():
        assert db.call(*BUMP) == [1]
        assert db.call("gc")["freed"] == 0
        assert db.eval('list(rang, slow take(1))') == [False, None]

    db.exec("n := 0; rang := false; ring := method(wait(1800); Lobby rang = true); spawn(ring); nil")
    db.exec("slow := Queue clone; slow put(1); slow take(1800); quick := Queue clone; quick put(2); nil")
    db.call("new")
    assert db.call(*BUMP) == [1]
    for error in [YEAR, 0, -HOUR]:
        db.eval("quick take(0.5, 600)")
        nap = db.start("eval", "wait(0.5); 7")
        poll = db.start("changes", db.call("stats")["commit"], {"wait_ms": 500})
        set_error(error)
        assert db.finish(nap) == 7
        db.finish(poll)
        assert_nothing_has_expired()
        db = server.restart(kill=True)
        assert_nothing_has_expired()
    assert db.eval('quick take(1, 600) at("attempts")') == 4
