"""What `slotdb gateway` does with clients that are too many, too fast, too slow or silent."""
import contextlib
import socket
import time
from pathlib import Path

import msgpack
import pytest
from wsproto import events

from gateways import Gateway, Refused
from harness import wait_until
from tokens import token


def is_closed(connection):
    """Reads to the end."""
    with contextlib.suppress(ConnectionError):
        while connection.recv(1 << 20):
            pass
    return True


def watches_of(admin):
    return admin.call("stats")["watches"]


def test_silent_and_slow_clients_are_closed_and_one_that_answers_pings_is_not(guarded, admin):
    with Gateway(guarded.address, "--idle-ms", 1500) as own:
        lively = own.websocket("ada")
        silent, stranger, unspoken, dripping = own.websocket("bob"), own.websocket(), own.socket(), own.socket()
        dripping.sendall(b"GET / HTTP/1.1\r\n")
        with pytest.raises(ConnectionError):
            for _ in range(600):
                dripping.sendall(b"a")
                assert lively.call("ping") == "pong"
                time.sleep(0.1)
        assert isinstance(silent.event(), events.Ping)
        assert "ping" in silent.closed().reason
        assert stranger.closed().code == 1008 and is_closed(unspoken)


def test_a_slow_reader_holds_up_nobody_and_skips_to_the_latest_value(gateway, admin):
    slow, quick = gateway.websocket("ada"), gateway.websocket("bob")
    slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
    slow.call("watch", ["send", "counter", "text", [500_000]])
    for count in range(1, 101):
        assert quick.call("send", "counter", "add", [1]) == count
    seen = []
    while seen[-1:] != [100]:
        seen.append(int(slow.notification()[1][2].rstrip("x")))
    assert seen == sorted(seen) and len(seen) < 60


def test_a_client_that_never_reads_stops_being_read_and_is_closed(guarded, admin):
    with Gateway(guarded.address, "--idle-ms", 1000) as own:
        client = own.websocket("ada")
        client.call("watch", ["send", "counter", "who"])
        request = client.frame(events.BytesMessage(msgpack.packb([0, 1, "send", ["counter", "echo", ["x" * 500_000]]])))
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                client.socket.sendall(request)


def test_the_clients_that_hold_most_are_closed_when_buffers_are_full(guarded):
    with Gateway(guarded.address, "--max-buffers-mib", 1) as own:
        modest, greedy = own.websocket("ada"), own.websocket("bob")
        greedy.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        greedy.start("send", "counter", "text", [8 << 20])
        wait_until(lambda: "--max-buffers-mib" in own.log())
        assert greedy.closed().code == 1006 and modest.call("ping") == "pong"


def test_past_the_rate_http_is_refused_and_a_websocket_waits(guarded):
    with Gateway(guarded.address, "--behind-proxy", "--max-rate", 2) as own:
        def status(address):
            return own.rpc(None, "ping", headers={"X-Forwarded-For": f"192.0.2.1, {address}"})[0]

        assert [status("2001:db8::1") for _ in range(20)] == [200] * 20
        wait_until(lambda: status("2001:db8::2") == 429)
        assert status("2001:db8:0:1::1") == status("192.0.2.7") == 200

        client, started = own.websocket(), time.monotonic()
        assert [client.finish(each) for each in [client.start("ping") for _ in range(23)]] == ["pong"] * 23
        assert time.monotonic() - started > 0.9


def test_one_address_has_only_so_many_connections(guarded):
    with Gateway(guarded.address, "--behind-proxy", "--max-per-address", 2) as own:
        one = {"X-Forwarded-For": "192.0.2.1"}
        first, _ = own.websocket("ada", one), own.websocket("bob", one)
        with pytest.raises(Refused, match="429"):
            own.websocket("eve", one)
        own.websocket("eve", {"X-Forwarded-For": "192.0.2.2"})
        first.close()
        wait_until(lambda: own.rpc(None, "ping", headers=one)[0] == 200)


def test_a_full_gateway_drops_strangers_first_and_then_refuses(guarded):
    with Gateway(guarded.address, "--max-connections", 2) as own:
        ada, stranger = own.websocket("ada"), own.websocket()
        bob = own.websocket("bob")
        assert stranger.closed().code == 1006
        assert own.rpc(token(), "ping")[0] == 503
        assert ada.call("ping") == bob.call("ping") == "pong"


def test_closed_clients_leave_nothing_behind(guarded, admin):
    def descriptors():
        return len(list(Path(f"/proc/{own.process.pid}/fd").iterdir()))

    with Gateway(guarded.address) as own:
        own.fetch("/")
        before, watches = descriptors(), watches_of(admin)
        clients = [own.websocket(f"user{number}") for number in range(300)]
        for client in clients:
            client.call("watch", ["send", "counter", "read"])
        wait_until(lambda: descriptors() <= before + 2 * len(clients))
        admin.call("send", "counter", "add", [3])
        assert {client.notification()[1][2] for client in clients} == {3}
        for client in clients:
            client.close()
        wait_until(lambda: descriptors() <= before and watches_of(admin) <= watches)
