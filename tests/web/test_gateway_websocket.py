"""`slotdb gateway` over WebSocket: frames, logins, watches, and a server that goes away."""
import base64
import signal

import msgpack
import pytest
from wsproto import events

from gateways import PASSWORD, Gateway, admin_of, furnish
from harness import RpcError, wait_until
from tokens import secret_options, token

READ = ["send", "counter", "read"]


def masked(first_byte, payload):
    """A short frame with a mask of zeros."""
    return bytes([first_byte, 0x80 | len(payload), 0, 0, 0, 0]) + payload


def test_each_client_has_its_own_login(gateway):
    ada, bob, nobody = gateway.websocket("ada"), gateway.websocket("bob"), gateway.websocket()
    assert [client.call("send", "counter", "who") for client in (ada, bob, ada)] == ["ada", "bob", "ada"]
    ada.close()
    assert nobody.fails("login", "nonsense").code == "denied"
    assert nobody.fails("send", "counter", "who").code == "denied"
    nobody.start("auth", "admin", PASSWORD)
    assert nobody.call("eval", "System caller role") == "admin"


def test_a_refused_login_is_not_mistaken_for_another_request_of_its_id(gateway):
    client = gateway.websocket()
    requests = [[0, 7, "ping", []], [0, 7, "login", ["nonsense"]], [0, 7, "ping", []], [0, 7, "help", []]]
    client.send_event(events.BytesMessage(b"".join(map(msgpack.packb, requests))))
    replies = [client.receive()[2:] for _ in requests]
    assert sorted(error["code"] if error else result for error, result in replies) == ["denied"] * 2 + ["pong"] * 2


def test_passwords_can_be_turned_off(guarded):
    with Gateway(guarded.address, "--no-passwords") as own:
        assert "takes no passwords" in own.websocket().fails("auth", "admin", PASSWORD).message
        assert own.websocket("ada").call("send", "counter", "who") == "ada"


def test_watches_output_and_cancel_keep_the_clients_ids(gateway, admin):
    client = gateway.websocket()
    client.call("auth", "admin", PASSWORD)
    client._last_id = 5000
    assert [client.call("watch", READ), client.call("watch", ["get", "counter", "value"])] == [[1, 0], [2, 0]]
    client.call("unwatch", 1)
    assert client.fails("unwatch", 1).code == "not_found" and client.fails("unwatch", "1").code == "bad_request"
    napping = client.start("send", "counter", "nap")
    assert client.notification() == ("update", [2, admin.call("stats")["commit"], 1])
    assert client.call("cancel", napping) is True and client.call("cancel", napping) is False
    with pytest.raises(RpcError, match="budget"):
        client.finish(napping)
    printing = client.start("eval", '"hello" print')
    assert client.notification() == ("output", [printing, "hello"])


def test_many_pipelined_requests_run_in_order(gateway, admin):
    client = gateway.websocket()
    client.start("login", token())
    ids = [client.start("send", "counter", "add", [1]) for _ in range(2500)]
    assert [client.finish(each) for each in ids] == list(range(1, 2501))


def test_requests_may_be_cut_into_frames_and_bytes_in_any_way(gateway):
    client = gateway.websocket("ada")
    request = msgpack.packb([0, 9, "send", ["counter", "echo", ["x" * 300]]])
    stream = b"".join(map(client.frame, [
        events.BytesMessage(request[:5], message_finished=False), events.Ping(b"between"),
        events.BytesMessage(b"", message_finished=False), events.BytesMessage(request[5:200]),
        events.BytesMessage(request[200:] + msgpack.packb([2, "ignored", []]))]))
    for byte in stream:
        client.socket.sendall(bytes([byte]))
    assert client.finish(9) == "x" * 300 and client.pongs == [b"between"]
    client.send_event(events.CloseConnection(1000))
    assert client.closed().code == 1000


def test_frames_may_follow_the_handshake_at_once(gateway):
    connection = gateway.socket()
    connection.sendall(b"GET /ws HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n"
                       b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " + base64.b64encode(bytes(16)) + b"\r\n\r\n"
                       + masked(0x82, msgpack.packb([0, 1, "ping", []])))
    received = b""
    while not received.endswith(b"pong"):
        received += (more := connection.recv(4096))
        assert more, received
    assert received.startswith(b"HTTP/1.1 101")


@pytest.mark.parametrize("frame, code", [
    (masked(0x81, b"text"), 1003), (b"\x82\x01\x90", 1002), (masked(0xc2, b""), 1002), (masked(0x80, b""), 1002),
    (masked(0x83, b""), 1002), (masked(0x09, b""), 1002), (masked(0x02, b"") * 2, 1002), (masked(0x82, b"\xc1"), 1007),
    (masked(0x82, b"\x05"), 1007), (masked(0x82, b"\xdd\xff\xff\xff\xff"), 1009),
    (masked(0x82, b"\x94\x00\x01\xdb\x00\x01\x00\x00"), 1009),
])
def test_a_bad_frame_closes_with_its_code(gateway, frame, code):
    client = gateway.websocket()
    client.socket.sendall(frame)
    assert client.closed().code == code


def test_a_request_past_a_limit_is_answered_and_skipped(gateway):
    client, deep = gateway.websocket("ada"), []
    for _ in range(40):
        deep = [deep]
    assert "--max-message-kib" in client.fails("send", "counter", "echo", ["x" * (256 << 10)]).message
    assert client.fails("send", "counter", "echo", deep).code == "limit"
    client.send_event(events.BytesMessage(msgpack.packb([0, 99, 5, []])))
    with pytest.raises(RpcError, match="bad_request"):
        client.finish(99)
    assert client.call("send", "counter", "echo", ["x" * (255 << 10)]) == "x" * (255 << 10)


def test_a_session_outlives_a_crash_of_the_server(make_server, tmp_path):
    server = make_server(*secret_options(tmp_path), listen=f"unix:{tmp_path}/s")
    admin = furnish(server)
    with Gateway(server.address, "--failover-ms", 60_000) as own:
        client, changed = own.websocket("ada"), own.websocket("eve")
        watches = [client.call("watch", op)[0] for op in (["send", "counter", "who"], READ, READ)]
        client.call("unwatch", watches[1])
        changed.call("watch", READ)
        changed.call("login", token("bob"))
        napping = client.start("send", "counter", "nap")
        assert client.notification()[1][::2] == [watches[2], 1]
        assert own.rpc(token(), *READ) == (200, {"result": 1})

        own.process.send_signal(signal.SIGSTOP)
        server.restart(kill=True)
        admin = admin_of(server)
        admin.call("set", "counter", "value", 10)
        own.process.send_signal(signal.SIGCONT)
        with pytest.raises(RpcError, match="unknown_outcome"):
            client.finish(napping)
        assert client.notification()[1][::2] == [watches[2], 10]
        assert client.call("send", "counter", "add", [1]) == 11
        assert client.notification() == ("update", [watches[2], admin.call("stats")["commit"], 11])
        assert client.call("send", "counter", "who") == "ada" and client.notifications == []
        assert own.rpc(token(), *READ) == (200, {"result": 11})
        assert changed.call("send", "counter", "who") == "bob"
        assert [method for method, _ in changed.notifications] == ["watch_error"]

        (tmp_path / "token.key").write_bytes(b"another secret, of a good length too")
        server.restart()
        assert "cannot be restored" in client.closed().reason


def test_without_a_server_clients_are_told_to_try_again(make_server, tmp_path):
    server = make_server(*secret_options(tmp_path), listen=f"unix:{tmp_path}/s")
    furnish(server)
    with Gateway(server.address, "--failover-ms", 0) as own:
        client = own.websocket("ada")
        client.call("watch", READ)
        server.stop()
        assert client.closed().code == 1013
        assert own.rpc(token(), *READ)[0] == 503
        server.start()
        wait_until(lambda: own.rpc(token(), *READ)[0] == 200)


def test_stopping_says_goodbye(guarded):
    with Gateway(guarded.address) as own:
        client = own.websocket("ada")
        own.process.terminate()
        assert client.closed().code == 1001


def test_a_probe_is_answered_by_the_server_itself(guarded, gateway):
    client = gateway.websocket("ada")
    guarded.process.send_signal(signal.SIGSTOP)
    try:
        probe, unwatch = client.start("cancel", 0), client.start("unwatch", 7)
        assert client.receive()[1] == unwatch  # which the gateway answers
    finally:
        guarded.process.send_signal(signal.SIGCONT)
    assert client.finish(probe) is False
