"""Background work that is running at several crashes in a row is set aside, and other work is not."""
import os
import random
import signal
import struct
import time

import pytest
from harness import wait_until

# The step runs until the server is killed, unless `stuck` is cleared.
STUCK_TASK = "stuck := true; done := 0; job := method(while(stuck, nil); Lobby done = done + 1); task := spawn(job)"


@pytest.fixture
def server(make_server):
    return make_server("--budget-ms", 600000)


def crash(server, times):
    """A step that is due starts before the server answers a ping."""
    for _ in range(times):
        server.connect().call("ping")
        db = server.restart(kill=True)
    return db


def test_a_task_is_set_aside_and_can_be_retried(server, db):
    db.exec(STUCK_TASK + "; other := spawn(yield); nil")
    db = crash(server, 3)
    [row] = db.call("tasks", {"state": "failed"})["rows"]
    assert (row["method"], "crashed 3 times in a row" in row["error"]) == ("job", True)
    assert f"the task @{db.eval('task uniqueId')} (job) is set aside" in server.log()
    wait_until(lambda: db.eval("other status") == "done")

    db = server.restart(kill=True)
    db.exec("stuck = false")
    db.call("task", row["ref"], "retry")
    wait_until(lambda: db.eval("done") == 1)


def test_a_clean_stop_ends_the_row(server, db):
    db.exec(STUCK_TASK + "; nil")
    crash(server, 2).call("ping")
    server.restart()
    crash(server, 2).call("ping")
    server.stop()
    assert "set aside" not in server.log()
    assert not (server.data / "running").exists()


def test_a_task_that_is_always_running_but_gets_on_is_not_blamed(server, db):
    db.exec("n := 0; spin := method(loop(for(i, 1, 300000, nil); Lobby n = n + 1; yield)); spawn(spin); nil")
    for _ in range(8):
        before = db.eval("n")
        wait_until(lambda: db.eval("n") > before)
        db = crash(server, 1)
    assert db.call("tasks", {"state": "failed"})["rows"] == []
    assert "crashes" not in server.log()


def test_a_migration_is_set_aside_and_can_be_retried(server, db):
    db.exec('Class define("Row", slot("n")); 10 repeat(i, Row make(n := i)); nil')
    redefine = 'Class define("Row", slot("n"); slot("twice") initThunk(block(%s; 2))); nil'
    db.call("exec", redefine % "while(stuck, nil)" + "; stuck := true", None, {"force": True})
    db = crash(server, 3)
    wait_until(lambda: db.call("stats")["migration_failed"] == 10)
    assert "the migration of the instance @" in server.log()
    assert "crashed 3 times in a row" in str(db.call("classes"))

    db.exec("stuck = false; " + redefine % "nil")
    wait_until(lambda: db.call("stats")["migration_pending"] == 0)
    assert db.call("stats")["migration_failed"] == 0
    assert db.eval("Row where(twice == 2) count") == 10


def test_an_index_build_is_set_aside_and_can_be_retried(server, db):
    define = 'Class define("Row", slot("n"); %s); nil'
    db.exec(define % "nil" + "; 40000 repeat(i, Row make(n := i)); nil")
    docket = struct.Struct("48x Qq Qq Q")  # the migration's: what runs, the suspect, and its strikes
    running = server.data / "running"

    def is_stopped_in_a_build():
        if db.call("stats")["index_pending"] == 0:
            db.exec(define % "nil")
            db.exec(define % 'index("n")')
        time.sleep(random.uniform(0, 0.01))  # so that the stop does not always follow a request
        server.process.send_signal(signal.SIGSTOP)
        os.waitpid(server.process.pid, os.WUNTRACED)
        is_caught = running.exists() and docket.unpack_from(running.read_bytes())[0]
        server.process.send_signal(signal.SIGKILL if is_caught else signal.SIGCONT)
        return is_caught

    # No build crashes at will, so the first two strikes are written in.
    wait_until(is_stopped_in_a_build)
    server.kill()
    noted = running.read_bytes()
    running.write_bytes(noted[:docket.size - 8] + struct.pack("Q", 2) + noted[docket.size:])
    db = server.start().connect()
    assert "the build of the index @" in server.log()
    assert db.eval("Class catchUp; Row where(n >= 39990) count") == 10
    assert db.call("stats")["index_pending"] > 0
    db.exec(define % 'index("n"); twice := method(2 * n)')
    wait_until(lambda: db.call("stats")["index_pending"] == 0)
