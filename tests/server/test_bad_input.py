"""Bad input gets the protocol's error at once, changes nothing, and harms no other client."""
import random
import socket

import msgpack
import pytest
from harness import RpcError


def request(request_id, method, *params):
    return msgpack.packb([0, request_id, method, params])


@pytest.mark.parametrize("message, says", [
    (["nonsense"], "no request 'nonsense'"), (["get"], "target is missing"), (["ping", 1], "too many params"),
    (["send", None, 5], "name must be a string"), (["send", None, "x", 5], "args must be an array"),
    (["get", 5, "x"], "a target is"), (["get", None, None], "a step is"), (["eval", "1", {1: 2}], "must be strings"),
    (["new", None, {1: 2}], "must be strings"), (["txn", [], {"readOnly": True}], "unknown option 'readOnly'"),
    (["txn", [], {"key": 5}], "must be a string"), (["inspect", None, {"after": 5}], "earlier page"),
    (["changes", -1], "integer from 0"), ([b"\xff" * 300], "no request"), (["watch", ["ping"]], "cannot be an op"),
], ids=lambda value: repr(value)[:40])
def test_wrong_params_are_named(shared_db, message, says):
    error = shared_db.fails(*message)
    assert error.code == "bad_request" and says in error.message
    assert shared_db.call("ping") == "pong"


@pytest.mark.parametrize("rest", [["ping"], [5, []], ["ping", {}], ["ping", [], 1]], ids=repr)
def test_a_malformed_request_with_an_id_is_answered(shared_db, rest):
    shared_db.socket.sendall(msgpack.packb([0, 7, *rest]))
    reply = shared_db.receive()
    assert (reply[1], reply[2]["code"]) == (7, "bad_request")
    assert shared_db.call("ping") == "pong"


@pytest.mark.parametrize("data", [
    b"\xc1", b"GET / HTTP/1.1\r\n\r\n", msgpack.packb({"a": 1}), msgpack.packb([9, 1, "ping", []]),
    msgpack.packb([0, -1, "ping", []]), msgpack.packb([0, 2**32, "ping", []]), b"\xdd\xff\xff\xff\xff", b"\x91" * 99,
], ids=lambda data: repr(data)[:30])
def test_what_is_no_request_ends_the_connection_after_the_ones_before(shared_db, data):
    shared_db.socket.sendall(request(5, "eval", "1") + data + request(6, "ping"))
    assert shared_db.receive() == [1, 5, None, 1]
    reply = shared_db.receive()
    assert reply[1] == 0 and reply[2]["code"] in ("bad_request", "limit")
    with pytest.raises(ConnectionError):
        shared_db.receive()


def test_notifications_and_responses_are_ignored(shared_db):
    shared_db.socket.sendall(msgpack.packb([2, b"hello", [1]]) + msgpack.packb([1, 1, None, 1]) + request(3, b"ping"))
    assert shared_db.receive() == [1, 3, None, "pong"]


def test_a_request_may_come_a_byte_at_a_time(shared_server, shared_db):
    with shared_server.connect() as other:
        for byte in request(300, "eval", "x", {"x": ["é" * 20, 2**40]}):
            shared_db.socket.sendall(bytes([byte]))
            assert other.call("ping") == "pong"
    assert shared_db.receive() == [1, 300, None, ["é" * 20, 2**40]]


def test_a_client_that_has_stopped_sending_still_gets_its_answers(make_server):
    db = make_server("--budget-ms", 60_000).connect()
    db.socket.sendall(request(1, "eval", "500000 repeat(nil); 1") + request(2, "sweep") + b"\x94\x00")
    db.socket.shutdown(socket.SHUT_WR)
    assert [db.receive(), db.receive()] == [[1, 1, None, 1], [1, 2, None, None]]
    with pytest.raises(ConnectionError):
        db.receive()


@pytest.mark.parametrize("header", [b"\xdb\xff\xff\xff\xff", b"\xdd\xff\xff\xff\xff", b"\xdf\x01\0\0\0"], ids=repr)
def test_a_huge_header_is_refused_before_its_body_comes(shared_db, header):
    shared_db.socket.sendall(request(9, "eval", None)[:-1] + header)
    reply = shared_db.receive()
    assert (reply[1], reply[2]["code"]) == (9, "limit")


def test_a_request_nested_too_deeply_is_skipped(shared_db):
    shared_db.socket.sendall(request(9, "set", None, "deep", None)[:-1] + b"\x91" * 100_000 + b"\x01")
    assert shared_db.receive()[2]["code"] == "limit"
    assert shared_db.fails("get", None, "deep").code == "not_found"


def test_mangled_requests_never_stop_the_server(server, db):
    db.exec('m := Map clone atPut("k", list(1, 2)); o := Object clone')
    chance = random.Random(1)
    seeds = [request(1, "set", ["m", "k"], 0, {"a": [1.5, b"x", msgpack.Timestamp(1, 2)]}),
             request(2, "txn", [["new", "o", {"a": 1}], ["check", ["get", msgpack.ExtType(2, bytes(4)), "a"], 1]], {}),
             request(3, "inspect", "m", {"after": ["key", b"k"]}), request(4, "watch", ["send", "m", "at", ["k"]])]
    for _ in range(400):
        data = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        with server.connect() as client, pytest.raises(ConnectionError):
            client.socket.sendall(data)
            client.socket.shutdown(socket.SHUT_WR)
            while True:
                client.receive()
    assert db.call("ping") == "pong"


def test_sizes_hold_at_their_edges(make_server):
    db = make_server("--max-message", "64K", "--max-reply", "32K", "--max-source", "1K").connect()
    room = 65536 - len(request(1, "set", None, "big", "x" * 1000)) + 1000
    db.call("set", None, "big", "x" * room)
    assert "--max-message" in db.fails("set", None, "big", "y" * (room + 1)).message
    assert db.fails("set", None, "big", "y" * 20_000_000).code == "limit"
    assert len(db.eval("big exSlice(0, 32765)")) == 32765
    assert "--max-reply" in db.fails("eval", "big exSlice(0, 32766)").message
    assert db.exec("1" + " " * 1023) == 1
    assert "--max-source" in db.fails("exec", "1" + " " * 1024).message
    assert db.eval('big beginsWithSeq("x")') is True


def test_depths_hold_at_their_edges(make_server):
    db = make_server("--max-nesting", 10, "--max-source-depth", 20).connect()
    db.call("set", None, "deep", [[[[[[[[1]]]]]]]])
    assert db.exec("(" * 20 + "1" + ")" * 20) == 1
    for error, flag in [(db.fails("set", None, "deep", [[[[[[[[[1]]]]]]]]]), "--max-nesting"),
                        (db.fails("exec", "(" * 21 + "1" + ")" * 21), "--max-source-depth")]:
        assert error.code == "limit" and flag in error.message


def test_a_reply_that_grows_at_each_level_is_refused(make_server):
    db = make_server("--max-reply", "256K", "--budget-ms", 60_000).connect()
    assert db.fails("eval", "x := list(1); 23 repeat(x = list(x, x, x, x)); x").code == "limit"


@pytest.mark.parametrize("source", [
    "loop(nil)", "loop(try(loop(nil)))", "f := method(f + 1); f", 'x := list; loop(x append("y" repeated(100000)))'])
def test_a_runaway_script_is_stopped_and_undone(make_server, source):
    db = make_server("--budget-ms", 200, "--budget-memory", "16M").connect()
    assert db.fails("exec", "before := 1; " + source).code == "budget"
    assert db.fails("get", None, "before").code == "not_found"


def test_ping_stats_and_cancel_answer_while_a_script_runs(make_server):
    server = make_server("--budget-ms", 600_000)
    db, other = server.connect(), server.connect()
    db.exec("n := 1")
    script = db.start("exec", 'n = 2; "running" println; loop(nil)')
    db.notification()
    assert (db.call("ping"), other.call("ping"), other.call("stats")["connections"]) == ("pong", "pong", 2)
    assert other.call("cancel", script) is False
    read, kept, dropped = other.start("get", None, "n"), db.start("eval", "n + 10"), db.start("exec", "n = 3")
    assert (db.call("cancel", dropped), db.call("cancel", 999), db.call("cancel", script)) == (True, False, True)
    for cancelled in (script, dropped):
        with pytest.raises(RpcError, match="budget: .*cancelled"):
            db.finish(cancelled)
    assert (other.finish(read), db.finish(kept), db.eval("n")) == (1, 11, 1)


@pytest.mark.parametrize("ending", ["cancel", "close", "stop"])
def test_a_single_endless_primitive_holds_up_no_ping(make_server, ending):
    server = make_server("--budget-ms", 600_000)
    db, other = server.connect(), server.connect()
    db.exec("n := 1")
    # The search takes quadratic time, all of it inside one call.
    script = db.start("exec", 'n = 2; ("a" repeated(3000000)) hasMatchOfRegex("(?=a*[^a])")')
    while other.call("stats")["requests"] < 20:
        assert db.call("ping") == "pong"
    if ending == "cancel":
        assert db.call("cancel", script) is True
        with pytest.raises(RpcError, match="cancelled"):
            db.finish(script)
        assert db.eval("n") == 1
        return
    if ending == "close":
        db.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        db.close()
        while other.call("stats")["connections"] > 1:
            pass
    assert server.restart().eval("n") == 1


def test_a_script_that_has_written_outlives_its_client(make_server):
    server = make_server("--budget-ms", 60_000)
    db, leaver = server.connect(), server.connect()
    leaver.start("exec", 'done := false; "running" println; 1000000 repeat(nil); "unheard" println; done = true')
    leaver.notification()
    leaver.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
    leaver.close()
    assert db.call("get", None, "done") is True


def test_a_client_that_does_not_read_is_held_back_and_loses_nothing(make_server):
    server = make_server("--max-unread", "64K")
    db, slow = server.connect(), server.connect()
    db.exec('n := 0; big := "x" repeated(500000)')
    slow.socket.sendall(b"".join(request(i, "eval", "Lobby n = n + 1; big") for i in range(200)))
    for _ in range(300):
        assert db.eval("n") < 100
    assert [slow.receive()[1] for _ in range(200)] == list(range(200))
    assert db.eval("n") == 200


def test_endless_output_is_cut_off(make_server):
    server = make_server("--max-unread", "64K", "--max-reply", "256K", "--budget-ms", 60_000)
    db, deaf = server.connect(), server.connect()
    db.exec("done := false")
    printing = deaf.start("exec", 'line := "x" repeated(10000); 3000 repeat(line print); done = true')
    while not db.eval("done"):
        pass
    assert deaf.finish(printing) is True
    texts = [params[1] for _, params in deaf.notifications]
    assert "dropped" in texts[-1] and sum(map(len, texts)) < 20_000_000


def test_one_connection_too_many_is_told_so(make_server):
    server = make_server("--max-connections", 2)
    first, second = server.connect(), server.connect()
    assert first.call("ping") == second.call("ping") == "pong"
    with server.connect() as third:
        assert "--max-connections" in third.receive()[2]["message"]
    second.close()
    while first.call("stats")["connections"] > 1:
        pass
    assert server.connect().call("ping") == "pong"


def test_waiting_requests_and_watches_are_limited(make_server):
    db = make_server("--max-waiting", 2, "--max-watches", 1).connect()
    now = db.call("stats")["commit"]
    waiting = [db.start("changes", now, {"wait_ms": 600_000}) for _ in range(2)]
    assert "--max-waiting" in db.fails("changes", now).message
    assert db.call("cancel", waiting[0]) is True
    assert db.call("changes", now)["changes"] == []
    watch, _ = db.call("watch", ["eval", "1"])
    assert "--max-watches" in db.fails("watch", ["eval", "1"]).message
    db.call("unwatch", watch)
    assert db.call("watch", ["eval", "2"])[1] == 2
