"""No reply shows what is not on disk, however slow the disk is, and a failed sync is never a success."""
import socket

import pytest
from harness import BUILD, RpcError, wait_until


@pytest.fixture
def disk(tmp_path):
    """The directory whose files steer the server's syncs; see faulty_disk.c."""
    (tmp_path / "disk").mkdir()
    return tmp_path / "disk"


@pytest.fixture
def server(make_server, disk):
    yield make_server("--budget-ms", 60_000, env={
        "LD_PRELOAD": BUILD / "tests/server/faulty_disk.so", "FAULTY_DISK": disk,
        "ASAN_OPTIONS": "verify_asan_link_order=0"})
    (disk / "hold").unlink(missing_ok=True)


def hold_a_write(db, disk, source):
    """Slows the disk until syncs leave the loop, then starts a write whose sync does not end."""
    (disk / "slow").touch()
    while not db.call("stats")["syncs_off_loop"]:
        db.exec("warmUp := Object clone")
    (disk / "hold").touch()
    request = db.start("exec", source)
    wait_until((disk / "held").exists)
    return request


def has_been_sent_something(client):
    client.socket.setblocking(False)
    try:
        return bool(client.socket.recv(1, socket.MSG_PEEK))
    except BlockingIOError:
        return False
    finally:
        client.socket.settimeout(60)


def test_only_settled_data_is_shown_during_a_sync(server, db, disk):
    db.exec("hot := Object clone do(n := 1); heir := hot clone; cold := Object clone do(n := 7); table := Map clone")
    db.exec('table atPut("k", 1)')
    watcher, other = server.connect(), server.connect()
    watcher.call("watch", ["get", "hot", "n"])
    write = hold_a_write(db, disk, 'hot n = 2; table atPut("k", 2); 2')
    messages = [["get", "hot", "n"], ["get", "heir", "n"], ["get", "table", "k"], ["eval", "hot n"],
                ["txn", [["check", ["get", "hot", "n"], 1]]], ["eval", "Exception raise(hot n asString)"], ["stats"]]
    readers = [server.connect() for _ in messages]
    reads = [reader.start(*message) for reader, message in zip(readers, messages)]
    for _ in range(20):
        assert (other.call("ping"), other.call("get", "cold", "n")) == ("pong", 7)
    assert [has_been_sent_something(client) for client in [db, watcher, *readers]] == [False] * (2 + len(readers))
    (disk / "hold").unlink()
    assert [db.finish(write), *(reader.finish(read) for reader, read in zip(readers[:4], reads))] == [2] * 5
    assert watcher.notification()[1][2] == 2


@pytest.mark.parametrize("off_loop", [False, True])
def test_a_failed_sync_is_an_unknown_outcome_that_a_key_settles(server, db, disk, off_loop):
    db.exec("n := 0; idle := 0")
    watcher = server.connect()
    watch, _ = watcher.call("watch", ["get", None, "n"])
    bump = ["txn", [["eval", "Lobby n = n + 1"]], {"key": "k"}]
    if off_loop:
        requests = [hold_a_write(db, disk, "idle = 1"), db.start(*bump), db.start("exec", "idle = 2; loop(nil)")]
        assert server.connect().call("ping") == server.connect().call("ping") == "pong"
        (disk / "fail").touch()
        (disk / "hold").unlink()
    else:
        (disk / "fail").touch()
        requests = [db.start(*bump)]
    for request in requests:
        with pytest.raises(RpcError, match="unknown_outcome"):
            db.finish(request)
    assert "the log failed" in server.log()
    assert db.call(*bump) == db.call(*bump) == [1]
    while watcher.notification()[1][::2] != [watch, 1]:
        pass
    assert server.restart(kill=True).eval("list(n, idle < 2)") == [1, True]
